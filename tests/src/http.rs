//! The learner's HTTP API, and a stand-in for the servers that it calls.

use serde_json::Value;
use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::mpsc,
};
use ureq::{
    Agent,
    http::{HeaderMap, Request},
};

pub struct Api {
    url: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Api {
    pub fn at(url: &str) -> Self {
        Self { url: url.to_owned(), headers: Vec::new() }
    }

    pub fn with(&self, header: &str, value: &str) -> Self {
        Self { url: self.url.clone(), headers: [&self.headers[..], &[(header.into(), value.into())]].concat() }
    }

    pub fn get(&self, route: &str) -> Answer {
        self.send("GET", route, "")
    }

    pub fn send(&self, method: &str, route: &str, body: impl ToString) -> Answer {
        let request = Request::builder().method(method).uri(format!("{}{route}", self.url));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.header("content-type", "application/json").body(body.to_string()).unwrap();
        let agent: Agent =
            Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None).build().into();
        let mut answer = agent.run(request).unwrap();
        Answer {
            status: answer.status().as_u16(),
            headers: answer.headers().clone(),
            text: String::from_utf8_lossy(&answer.body_mut().with_config().read_to_vec().unwrap()).into(),
        }
    }
}

impl Answer {
    /// Of a request that must succeed.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }
}

/// Gives every request the same answer, until the test ends.
pub struct Stub {
    pub url: String,
    /// Each one's path and body.
    pub requests: mpsc::Receiver<(String, String)>,
}

impl Stub {
    pub fn answering(status: u16, answer: String) -> Self {
        let (listener, (seen, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().map(BufReader::new) {
                let head: Vec<_> =
                    stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let body = std::io::read_to_string(stream.by_ref().take(length.unwrap_or(0))).unwrap();
                drop(seen.send((head[0].split(' ').nth(1).unwrap().to_owned(), body)));
                drop(write!(
                    stream.get_mut(),
                    "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n{answer}",
                    answer.len()
                ));
            }
        });
        Self { url, requests }
    }
}

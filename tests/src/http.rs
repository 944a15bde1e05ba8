//! The learner's HTTP API.

use serde_json::Value;
use ureq::{Agent, http::Request};

pub struct Api {
    url: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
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
        let agent: Agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let mut answer = agent.run(request).unwrap();
        Answer {
            status: answer.status().as_u16(),
            text: String::from_utf8_lossy(&answer.body_mut().read_to_vec().unwrap()).into(),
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

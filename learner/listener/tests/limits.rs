//! Slow and silent clients, against a server on loopback.
#![allow(clippy::unwrap_used)]

use axum::{Router, routing::get};
use std::{net::SocketAddr, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Barrier,
};
use trimtab_listener::Limits;

const HALF_A_HEAD: &str = "GET /healthz HTTP/1.1\r\nHost: loc";
const HALF_A_BODY: &str = "POST /healthz HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf";
const PROBE: &str = "GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n";
/// Only the cap closes a connection.
const NO_TIMEOUT: Limits = Limits { connections: 8, timeout: Duration::from_secs(3600) };

/// `/slow` waits at the barrier twice: once to say that it has begun, and once for leave to answer.
async fn start(limits: Limits) -> (SocketAddr, Arc<Barrier>) {
    let barrier = Arc::new(Barrier::new(2));
    let shared = barrier.clone();
    let slow = move |body: String| async move {
        shared.wait().await;
        shared.wait().await;
        format!("done{body}")
    };
    let router = Router::new()
        .route("/healthz", get(async || "ok").post(async |body: String| body))
        .route("/slow", get(slow.clone()).post(slow));

    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(trimtab_listener::serve(listener, None, router, limits));
    (address, barrier)
}

async fn send(address: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// All that the server sends before it closes or resets the connection.
async fn until_closed(mut stream: TcpStream) -> String {
    let mut answer = Vec::new();
    let read = tokio::time::timeout(Duration::from_secs(60), stream.read_to_end(&mut answer)).await;
    assert!(read.is_ok(), "the connection is still open");
    String::from_utf8(answer).unwrap()
}

#[tokio::test]
async fn half_sent_requests_give_way_to_a_probe() {
    let limits = Limits { timeout: NO_TIMEOUT.timeout, ..Limits::default() };
    let (address, _) = start(limits).await;
    let mut open = std::collections::VecDeque::new();

    for half in [HALF_A_HEAD, HALF_A_BODY, ""].into_iter().cycle().take(1100) {
        open.push_back(send(address, half).await);
        if open.len() > limits.connections {
            assert_eq!(until_closed(open.pop_front().unwrap()).await, "");
        }
    }

    assert!(until_closed(send(address, PROBE).await).await.ends_with("ok"));
}

#[tokio::test]
async fn a_whole_request_outlasts_newer_half_sent_ones() {
    let (address, barrier) = start(NO_TIMEOUT).await;
    for (request, answer) in [
        ("GET /slow HTTP/1.1\r\nConnection: close\r\n\r\n", "done"),
        ("POST /slow HTTP/1.1\r\nConnection: close\r\nContent-Length: 1\r\n\r\n!", "done!"),
    ] {
        let slow = send(address, request).await;
        barrier.wait().await;

        let mut open = Vec::new();
        for _ in 0..3 * NO_TIMEOUT.connections {
            open.push(send(address, HALF_A_BODY).await);
        }
        assert!(until_closed(send(address, PROBE).await).await.ends_with("ok"));

        let (_, text) = tokio::join!(tokio::time::timeout(Duration::from_secs(60), barrier.wait()), until_closed(slow));
        assert!(text.ends_with(answer), "{text:?}");
    }
}

#[tokio::test]
async fn a_probe_is_answered_when_every_connection_is_busy() {
    let (address, barrier) = start(Limits { connections: 1, ..NO_TIMEOUT }).await;
    let slow = send(address, "GET /slow HTTP/1.1\r\n\r\n").await;
    barrier.wait().await;

    assert!(until_closed(send(address, PROBE).await).await.ends_with("ok"));
    assert_eq!(until_closed(slow).await, "");
}

#[tokio::test]
async fn a_silent_connection_is_closed() {
    let (address, _) = start(Limits { timeout: Duration::from_millis(200), ..NO_TIMEOUT }).await;
    for (sent, status) in [("", ""), (HALF_A_HEAD, ""), (HALF_A_BODY, "400"), ("GET /healthz HTTP/1.1\r\n\r\n", "200")]
    {
        let answer = until_closed(send(address, sent).await).await;
        assert_eq!(answer.split(' ').nth(1).unwrap_or_default(), status, "{sent:?}");
    }
}

#[tokio::test]
async fn a_head_of_64_kib_is_refused() {
    let (address, _) = start(NO_TIMEOUT).await;
    let head = HALF_A_HEAD.to_owned() + &"a".repeat((64 << 10) - HALF_A_HEAD.len());
    assert!(until_closed(send(address, &head).await).await.starts_with("HTTP/1.1 431"));
}

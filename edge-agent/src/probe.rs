//! Times HTTP requests to this node's pods.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

/// A pod that takes longer counts as having taken this long.
const PATIENCE: Duration = Duration::from_secs(3);
const MOST_BYTES: u64 = 64 << 10;

/// `None` for a refusal or an error page, which come quickly and say nothing of speed.
pub async fn time(address: SocketAddr, path: &str) -> Option<Duration> {
    let started = Instant::now();
    let exchange = async {
        let mut stream = TcpStream::connect(address).await.ok()?;
        let request = format!("GET {path} HTTP/1.0\r\nHost: {address}\r\nUser-Agent: trimtab-agent\r\n\r\n");
        stream.write_all(request.as_bytes()).await.ok()?;
        let mut status = [0; "HTTP/1.1 200".len()];
        stream.read_exact(&mut status).await.ok()?;
        tokio::io::copy(&mut stream.take(MOST_BYTES), &mut tokio::io::sink()).await.ok()?;
        matches!(status[9], b'2' | b'3').then(|| started.elapsed())
    };
    tokio::time::timeout(PATIENCE, exchange).await.unwrap_or(Some(PATIENCE))
}

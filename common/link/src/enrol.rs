//! How an agent gets and renews its certificate: one request and one answer over TLS, straight to the learner.
//!
//! Each is a version byte and then postcard, and ends when its sender closes its half of the connection.

use crate::{
    Address,
    tls::{self, Identity, Trust},
};
use rustls::pki_types::ServerName;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{io, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub const PORT: u16 = 8884;
const VERSION: u8 = 1;
const MOST_BYTES: u64 = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(10);

/// The learner renews the certificate if it can, and otherwise goes by the token.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// `<cluster>.<node>`.
    pub identity: String,
    /// In PEM. It may have expired: a renewal is for the same key, so it is of use only to that key's holder.
    pub certificate: Option<String>,
    /// A service-account token, and a new P-256 public key.
    pub token: Option<(String, Vec<u8>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Granted {
        /// In PEM. It is the one in the request while that has half of its life left.
        certificate: String,
        /// It is for the key that came with the token.
        new_key: bool,
        ask_again_in_seconds: u32,
    },
    Refused(String),
}

fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_extend(message, vec![VERSION]).map_err(io::Error::other)
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&encode(message)?).await?;
    stream.shutdown().await
}

async fn receive<T: DeserializeOwned>(stream: impl AsyncRead + Unpin) -> io::Result<T> {
    let mut bytes = Vec::new();
    stream.take(MOST_BYTES).read_to_end(&mut bytes).await?;
    let body = bytes.strip_prefix(&[VERSION]).ok_or_else(|| io::Error::other("an unknown version of enrolment"))?;
    postcard::from_bytes(body).map_err(io::Error::other)
}

/// `authority` is Trimtab's own, in PEM.
pub async fn ask(learner: &Address, authority: &str, request: &Request) -> io::Result<Answer> {
    let config = tls::client(Trust { authority, name: Some(tls::LEARNER) }, None).map_err(io::Error::other)?;
    let name = ServerName::try_from(tls::LEARNER).map_err(io::Error::other)?;
    let exchange = async {
        let socket = TcpStream::connect(learner.to_string()).await?;
        let mut stream = TlsConnector::from(config).connect(name, socket).await?;
        send(&mut stream, request).await?;
        receive(stream).await
    };
    tokio::time::timeout(PATIENCE, exchange).await?
}

#[derive(Clone)]
pub struct Server(TlsAcceptor);

impl Server {
    pub fn new(identity: &Identity) -> Result<Self, tls::Error> {
        Ok(Self(tls::server(identity)?.into()))
    }

    pub async fn answer<F>(&self, socket: TcpStream, decide: impl FnOnce(Request) -> F) -> io::Result<()>
    where
        F: Future<Output = Answer>,
    {
        let exchange = async {
            let mut stream = self.0.accept(socket).await?;
            let answer = decide(receive(&mut stream).await?).await;
            send(&mut stream, &answer).await
        };
        tokio::time::timeout(PATIENCE, exchange).await?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_messages_keep_their_bytes() {
        let request =
            Request { identity: "i".into(), certificate: Some("c".into()), token: Some(("t".into(), vec![7])) };
        assert_eq!(encode(&request).unwrap(), b"\x01\x01i\x01\x01c\x01\x01t\x01\x07");
        let granted = Answer::Granted { certificate: "c".into(), new_key: true, ask_again_in_seconds: 9 };
        assert_eq!(encode(&granted).unwrap(), b"\x01\x00\x01c\x01\x09");
        assert_eq!(encode(&Answer::Refused("r".into())).unwrap(), b"\x01\x01\x01r");
    }
}

//! The flags of the API and the dashboard that `run` and `demo` share.

use crate::{language, notifier};
use anyhow::{Context, Result, ensure};
use std::net::SocketAddr;
use tokio::{net::TcpListener, sync::mpsc};
use trimtab_web::{Keys, Question};

#[derive(clap::Args)]
#[group(id = "serving")]
pub struct Args {
    /// A second token, with which the API and the dashboard can only be read
    #[arg(long, env = "TRIMTAB_READ_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    read_token: Option<String>,
    #[command(flatten)]
    pub notifier: notifier::Args,
    #[command(flatten)]
    language: language::Args,
}

impl Args {
    /// Also returns the address that it got.
    pub async fn serve(
        &self,
        address: SocketAddr,
        token: Option<String>,
    ) -> Result<(SocketAddr, mpsc::Receiver<Question>)> {
        let keys = Keys { token, read_token: self.read_token.clone() };
        ensure!(keys.token.as_deref() != Some(""), "--token is empty");
        ensure!(
            address.ip().is_loopback() || keys.token.is_some(),
            "--listen {address} needs a --token, since the API can change policies"
        );
        let is_usable = |read: &String| !read.is_empty() && keys.token.as_ref().is_some_and(|token| token != read);
        ensure!(
            keys.read_token.iter().all(is_usable),
            "--read-token must not be empty, and needs a --token that differs from it"
        );
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok((listener.local_addr()?, trimtab_web::serve(listener, keys, self.language.endpoint()?)))
    }
}

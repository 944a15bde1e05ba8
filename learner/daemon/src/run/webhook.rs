//! Where the webhook listens, and how the API server finds it.

use anyhow::{Context, Result, ensure};
use std::net::{SocketAddr, TcpListener};
use tokio::sync::mpsc;
use trimtab_cluster::webhook::{self, Address, Question, Registration};

#[derive(clap::Args)]
#[group(id = "webhook")]
pub struct Args {
    /// Do not size new pods
    #[arg(long, env = "TRIMTAB_NO_WEBHOOK")]
    pub no_webhook: bool,
    /// Where to serve the webhook. The default suits a learner on the API server's own host
    #[arg(long, env = "TRIMTAB_WEBHOOK_LISTEN", default_value = "127.0.0.1:0", value_name = "ADDR")]
    webhook_listen: SocketAddr,
    /// The name or address by which the API server reaches it, if not the one that it listens on
    #[arg(long, env = "TRIMTAB_WEBHOOK_HOST", value_name = "HOST")]
    webhook_host: Option<String>,
    /// Or a Service in --learner-namespace, with the same port
    #[arg(long, env = "TRIMTAB_WEBHOOK_SERVICE", value_name = "NAME", conflicts_with = "webhook_host")]
    webhook_service: Option<String>,
}

impl Args {
    pub async fn serve(&self, namespace: &str) -> Result<(Option<Registration>, mpsc::Receiver<Question>)> {
        if self.no_webhook {
            return Ok((None, mpsc::channel(1).1));
        }
        let listener = TcpListener::bind(self.webhook_listen)
            .with_context(|| format!("cannot listen on {}", self.webhook_listen))?;
        let bound = listener.local_addr()?;
        let address = match (self.webhook_service.clone(), self.webhook_host.clone()) {
            (Some(name), _) => Address::Service { namespace: namespace.to_owned(), name, port: bound.port() },
            (_, Some(host)) => Address::Host(host, bound.port()),
            _ => {
                ensure!(
                    !bound.ip().is_unspecified(),
                    "--webhook-listen {bound} needs --webhook-host or --webhook-service"
                );
                Address::Host(
                    if bound.is_ipv6() { format!("[{}]", bound.ip()) } else { bound.ip().to_string() },
                    bound.port(),
                )
            }
        };
        let (registration, questions) = webhook::serve(listener, &address).await?;
        Ok((Some(registration), questions))
    }
}

//! Where the scheduler extender listens, what a site is, and which users may be measured.

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use std::net::{IpAddr, SocketAddr};
use tokio::{net::TcpListener, sync::mpsc};
use trimtab_cluster::extender::{self, Question, Reply};
use trimtab_common::wire::MOST_USERS;
use trimtab_engine::{Engine, Settings, Users};

#[derive(clap::Args)]
#[group(id = "placement")]
#[command(next_help_heading = "Placement")]
pub struct Args {
    /// Serve the scheduler extender here
    #[arg(long, env = "TRIMTAB_EXTENDER_LISTEN", value_name = "ADDR")]
    extender_listen: Option<SocketAddr>,
    /// The path of the scheduler's urlPrefix, which any address but loopback needs
    #[arg(long, env = "TRIMTAB_EXTENDER_SECRET", hide_env_values = true, value_name = "SECRET")]
    extender_secret: Option<String>,
    /// The node label whose values are the sites
    #[arg(long, env = "TRIMTAB_SITE_LABEL", default_value_t = Settings::default().site_label, value_name = "KEY")]
    pub site_label: String,
    /// A user that pods may name, and where agents measure it
    #[arg(long = "user", env = "TRIMTAB_USERS", value_delimiter = ',', value_parser = user, value_name = "NAME=HOST:PORT")]
    users: Vec<(String, String)>,
    /// A network in which pods may give any IP:PORT as their user
    #[arg(long = "user-network", env = "TRIMTAB_USER_NETWORKS", value_delimiter = ',', value_parser = network, value_name = "CIDR")]
    networks: Vec<IpNet>,
}

fn user(text: &str) -> Result<(String, String), &'static str> {
    let has_port = |address: &str| {
        address.rsplit_once(':').is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
    };
    let parts = text.split_once('=').map(|(name, address)| (name.trim().to_owned(), address.trim().to_owned()));
    parts.filter(|(name, address)| !name.is_empty() && has_port(address)).ok_or("write it like office=192.0.2.1:443")
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    text.trim()
        .parse()
        .or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from))
        .map_err(|_| "write it like 192.0.2.0/24")
}

impl Args {
    pub fn users(&self) -> Result<Users> {
        ensure!(self.users.len() <= MOST_USERS, "there may be {MOST_USERS} of --user at most");
        Ok(Users { named: self.users.iter().cloned().collect(), networks: self.networks.clone() })
    }

    pub async fn serve(&self) -> Result<mpsc::Receiver<Question>> {
        let Some(address) = self.extender_listen else { return Ok(mpsc::channel(1).1) };
        let is_plain =
            |secret: &String| !secret.is_empty() && secret.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
        ensure!(self.extender_secret.iter().all(is_plain), "--extender-secret must be letters, digits and dashes");
        ensure!(
            address.ip().is_loopback() || self.extender_secret.is_some(),
            "--extender-listen {address} needs an --extender-secret"
        );
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        Ok(extender::serve(listener, self.extender_secret.clone()))
    }
}

pub fn answer(engine: &mut Engine, Question { pod, nodes, reply }: Question) {
    match reply {
        // An answer that nobody waits for must not count as a pod on its way.
        Reply::Filter(reply) if !reply.is_closed() => drop(reply.send(engine.filter(&pod, &nodes))),
        Reply::Scores(reply) if !reply.is_closed() => drop(reply.send(engine.scores(&pod, &nodes))),
        _ => {}
    }
}

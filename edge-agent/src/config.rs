//! Settings, from flags, environment variables and a TOML file.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::{
    path::{Path, PathBuf},
    time::Duration,
};
use trimtab_common::topic::{ClusterName, check_node_name};
use trimtab_link::Address;

#[derive(clap::Args, Deserialize, Default)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// The MQTT broker, as HOST[:PORT] [default: localhost:1883]
    #[arg(long, env = "TRIMTAB_BROKER")]
    broker: Option<String>,
    #[arg(long, env = "TRIMTAB_BROKER_USER")]
    broker_user: Option<String>,
    #[arg(long, env = "TRIMTAB_BROKER_PASSWORD", hide_env_values = true)]
    broker_password: Option<String>,
    /// The cluster's name, the same as the learner's [default: default]
    #[arg(long, env = "TRIMTAB_CLUSTER")]
    cluster: Option<String>,
    /// This node's name in Kubernetes [default: the host name]
    #[arg(long, env = "TRIMTAB_NODE")]
    node: Option<String>,
    /// How often to report, from 1s to 60s [default: 10s]
    #[arg(long, env = "TRIMTAB_REPORT_EVERY", value_name = "DURATION")]
    report_every: Option<String>,
    /// Where the host's /sys and /var/log are found [default: /]
    #[arg(long, global = true, env = "TRIMTAB_ROOT", value_name = "DIR")]
    root: Option<PathBuf>,
    /// Where orders and the model are kept [default: var/lib/trimtab-agent under the root]
    #[arg(long, global = true, env = "TRIMTAB_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

pub struct Config {
    pub broker: Address,
    pub login: Option<(String, String)>,
    pub cluster: ClusterName,
    node: Option<String>,
    pub report_every: Duration,
    pub root: PathBuf,
    pub state_dir: PathBuf,
}

impl Config {
    pub fn load(given: Options, file: Option<&Path>) -> Result<Self> {
        let read = |path: &Path| -> Result<Options> { Ok(toml::from_str(&std::fs::read_to_string(path)?)?) };
        let file = file.map(|path| read(path).with_context(|| path.display().to_string())).transpose()?;
        let file = file.unwrap_or_default();

        let every = given.report_every.or(file.report_every).unwrap_or("10s".into());
        let report_every = humantime::parse_duration(&every).with_context(|| format!("report-every {every:?}"))?;
        ensure!((1..=60).contains(&report_every.as_secs()), "report-every {every:?} must be from 1s to 60s");
        let password = given.broker_password.or(file.broker_password).unwrap_or_default();
        let root = given.root.or(file.root).unwrap_or("/".into());
        Ok(Self {
            broker: given.broker.or(file.broker).as_deref().unwrap_or("localhost").parse()?,
            login: given.broker_user.or(file.broker_user).map(|user| (user, password)),
            cluster: given.cluster.or(file.cluster).as_deref().unwrap_or("default").parse()?,
            node: given.node.or(file.node),
            report_every,
            state_dir: given.state_dir.or(file.state_dir).unwrap_or_else(|| root.join("var/lib/trimtab-agent")),
            root,
        })
    }

    /// Only the daemon needs it, so an odd host name does not stand in the way of `release`.
    pub fn node(&self) -> Result<String> {
        let node = match &self.node {
            Some(node) => node.clone(),
            None => sysinfo::System::host_name().context("no host name; give --node")?.to_lowercase(),
        };
        check_node_name(&node)?;
        Ok(node)
    }
}

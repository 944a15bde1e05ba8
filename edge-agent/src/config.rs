//! Settings, from flags, environment variables and a TOML file.

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use std::{
    path::{Path, PathBuf},
    time::Duration,
};
use trimtab_common::topic::{ClusterName, check_node_name};
use trimtab_link::{Address, enrol, tls::Identity};

#[derive(clap::Args, Deserialize, Default)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Options {
    /// The MQTT broker, as HOST[:PORT]. Any but loopback needs TLS, unless mqtt:// is in front [default: localhost]
    #[arg(long, env = "TRIMTAB_BROKER")]
    broker: Option<String>,
    #[arg(long, env = "TRIMTAB_BROKER_USER")]
    broker_user: Option<String>,
    #[arg(long, env = "TRIMTAB_BROKER_PASSWORD", hide_env_values = true)]
    broker_password: Option<String>,
    /// The authority of a broker whose certificate is not from Trimtab
    #[arg(long, env = "TRIMTAB_BROKER_CA", value_name = "FILE")]
    broker_ca: Option<PathBuf>,
    /// Where the learner issues and renews certificates [default: the broker's host, port 8884]
    #[arg(long, env = "TRIMTAB_ENROL", value_name = "HOST[:PORT]")]
    enrol: Option<String>,
    /// The certificate of Trimtab's authority
    #[arg(long, env = "TRIMTAB_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A service-account token for the audience `trimtab`, to enrol with
    #[arg(long, env = "TRIMTAB_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    // These three come in a bundle, as PEM.
    #[arg(skip)]
    ca: Option<String>,
    #[arg(skip)]
    certificate: Option<String>,
    #[arg(skip)]
    key: Option<String>,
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

/// What the agent starts from to get its TLS settings. Files are read at each use, since the kubelet replaces them.
#[derive(Clone)]
pub struct Trust {
    pub enrol: Address,
    pub broker_ca: Option<PathBuf>,
    pub ca: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub bundled: Option<Identity>,
}

pub struct Config {
    pub broker: Address,
    pub login: Option<(String, String)>,
    pub trust: Trust,
    pub cluster: ClusterName,
    node: Option<String>,
    pub report_every: Duration,
    pub root: PathBuf,
    pub state_dir: PathBuf,
}

impl Config {
    pub fn load(given: Options, file: Option<&Path>) -> Result<Self> {
        let read = |path: &Path| -> Result<Options> {
            let text = std::io::read_to_string(encoding_rs_io::DecodeReaderBytes::new(std::fs::File::open(path)?))?;
            // The parser's own message would quote the line, which may be a password or a key.
            toml::from_str(&text).map_err(|error| {
                let before = &text[..error.span().map_or(0, |span| span.start)];
                anyhow!("line {}: {}", before.split('\n').count(), error.message())
            })
        };
        let file = file.map(|path| read(path).with_context(|| path.display().to_string())).transpose()?;
        let file = file.unwrap_or_default();

        let every = given.report_every.or(file.report_every).unwrap_or("10s".into());
        let report_every = humantime::parse_duration(&every).with_context(|| format!("report-every {every:?}"))?;
        ensure!((1..=60).contains(&report_every.as_secs()), "report-every {every:?} must be from 1s to 60s");
        let password = given.broker_password.or(file.broker_password).unwrap_or_default();
        let root = given.root.or(file.root).unwrap_or("/".into());
        let broker: Address = given.broker.or(file.broker).as_deref().unwrap_or("localhost").parse()?;
        let enrol = given.enrol.or(file.enrol).unwrap_or(broker.host.clone());
        ensure!(file.certificate.is_some() == file.key.is_some(), "a bundle has both a certificate and a key");
        let trust = Trust {
            enrol: Address::read(&enrol, [enrol::PORT; 2]).context("--enrol")?,
            broker_ca: given.broker_ca.or(file.broker_ca),
            ca: file.ca,
            ca_file: given.ca_file.or(file.ca_file),
            token_file: given.token_file.or(file.token_file),
            bundled: file.certificate.zip(file.key).map(|(certificate, key)| Identity { certificate, key }),
        };
        Ok(Self {
            broker,
            trust,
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

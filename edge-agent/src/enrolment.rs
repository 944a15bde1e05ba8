//! Gets the node's certificate and keeps it fresh. It never looks at the clock: the learner says when to ask again.

use crate::{
    config::{Config, Trust},
    state::StateDir,
};
use anyhow::{Context, Result, bail, ensure};
use rcgen::KeyPair;
use serde::{Deserialize, Serialize};
use std::{fs, path::PathBuf, sync::Arc, time::Duration};
use tokio::sync::{Notify, mpsc, watch};
use trimtab_link::{
    enrol::{self, Answer, Request},
    tls::{self, Identity},
};

const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(30);

/// A certificate as it is stored, with the authority that it is from.
#[derive(Serialize, Deserialize)]
pub struct Enrolled {
    ca: String,
    #[serde(flatten)]
    identity: Identity,
}

pub struct Enrolment {
    /// New TLS settings, to connect again with.
    pub renewed: mpsc::Receiver<tls::Client>,
    /// To be told when the broker is lost, as it may have refused the certificate.
    pub doubt: Arc<Notify>,
    pub failing: watch::Receiver<bool>,
}

struct Holder {
    name: String,
    trust: Trust,
    state: StateDir,
    held: Option<Enrolled>,
}

fn read(path: &PathBuf) -> Result<String> {
    fs::read_to_string(path).with_context(|| path.display().to_string())
}

/// Also returns the settings to start with, unless there is no TLS, or no certificate yet.
pub fn start(config: &Config, node: &str) -> Result<(Option<tls::Client>, Enrolment)> {
    let ((sender, renewed), (failures, failing)) = (mpsc::channel(1), watch::channel(false));
    let enrolment = Enrolment { renewed, doubt: Arc::default(), failing };
    if !config.broker.tls {
        return Ok((None, enrolment));
    }
    let (trust, state) = (config.trust.clone(), StateDir(config.state_dir.clone()));
    let mut holder = Holder { name: config.cluster.identity(node), trust, state, held: None };
    let Some(ca) = holder.authority()? else {
        ensure!(
            holder.trust.broker_ca.is_some(),
            "the broker {} needs TLS: give --config a file from `trimtab fleet bundle`, or --ca-file and --token-file, \
             or --broker-ca; or write mqtt://{0} to go without",
            config.broker
        );
        return Ok((Some(holder.settings()?), enrolment));
    };
    let bundled = holder.trust.bundled.clone();
    ensure!(bundled.is_some() || holder.trust.token_file.is_some(), "--ca-file needs a --token-file to enrol with");
    // A new bundle wins over what was renewed from the old one.
    let fits = |held: &Enrolled| held.ca == ca && bundled.as_ref().is_none_or(|new| new.key == held.identity.key);
    let stored = holder.state.load_identity()?.filter(fits);
    let usable = |held: &Enrolled| tls::client(tls::Trust { authority: &ca, name: None }, Some(&held.identity)).is_ok();
    holder.held = stored.filter(usable).or(bundled.map(|identity| Enrolled { ca, identity }));
    let settings = holder.held.as_ref().map(|_| holder.settings()).transpose()?;
    tokio::spawn(holder.keep_fresh(sender, enrolment.doubt.clone(), failures));
    Ok((settings, enrolment))
}

impl Holder {
    fn authority(&self) -> Result<Option<String>> {
        Ok(self.trust.ca_file.as_ref().map(read).transpose()?.or(self.trust.ca.clone()))
    }

    fn settings(&self) -> Result<tls::Client> {
        let trust = match (self.trust.broker_ca.as_ref().map(read).transpose()?, &self.held) {
            (Some(theirs), _) => (theirs, None),
            (None, held) => (held.as_ref().context("no certificate yet")?.ca.clone(), Some(tls::BROKER)),
        };
        let identity = self.held.as_ref().map(|held| &held.identity);
        Ok(tls::client(tls::Trust { authority: &trust.0, name: trust.1 }, identity)?)
    }

    async fn keep_fresh(
        mut self,
        renewed: mpsc::Sender<tls::Client>,
        doubt: Arc<Notify>,
        failing: watch::Sender<bool>,
    ) {
        let (mut retry, mut complaint) = (FIRST_RETRY, String::new());
        loop {
            let asked = self.ask(&renewed).await;
            failing.send_replace(asked.is_err());
            let pause = *asked.as_ref().unwrap_or(&retry);
            retry = if asked.is_ok() { FIRST_RETRY } else { LAST_RETRY.min(2 * retry) };
            let trouble = asked.err().map(|error| format!("{error:#}")).unwrap_or_default();
            if std::mem::replace(&mut complaint, trouble) != complaint && !complaint.is_empty() {
                tracing::warn!(learner = %self.trust.enrol, "cannot enrol or renew; will keep trying: {complaint}");
            }
            let doubted = async {
                tokio::time::sleep(LAST_RETRY).await;
                doubt.notified().await;
            };
            drop(tokio::time::timeout(pause, doubted).await);
        }
    }

    /// Returns when to ask again.
    async fn ask(&mut self, renewed: &mpsc::Sender<tls::Client>) -> Result<Duration> {
        let (ca, spare) =
            (self.authority()?.unwrap_or_default(), KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?);
        let token = self.trust.token_file.as_ref().map(read).transpose()?;
        let held = self.held.as_ref().map(|held| held.identity.clone());
        let request = Request {
            identity: self.name.clone(),
            certificate: held.as_ref().map(|held| held.certificate.clone()),
            token: token.map(|token| (token.trim().to_owned(), spare.public_key_raw().to_vec())),
        };
        let (certificate, new_key, seconds) = match enrol::ask(&self.trust.enrol, &ca, &request).await? {
            Answer::Granted { certificate, new_key, ask_again_in_seconds } => {
                (certificate, new_key, ask_again_in_seconds)
            }
            Answer::Refused(why) => bail!("refused: {why}"),
        };
        if request.certificate.as_ref() != Some(&certificate) {
            let key = held.filter(|_| !new_key).map_or_else(|| spare.serialize_pem(), |held| held.key);
            let enrolled = self.held.insert(Enrolled { ca, identity: Identity { certificate, key } });
            // On a full disk it serves from memory, and the next start asks for another.
            drop(self.state.store_identity(enrolled).inspect_err(|error| tracing::error!("{error:#}")));
            tracing::info!("{}", if new_key { "enrolled" } else { "certificate renewed" });
            drop(renewed.send(self.settings()?).await);
        }
        Ok(Duration::from_secs(seconds.max(1).into()))
    }
}

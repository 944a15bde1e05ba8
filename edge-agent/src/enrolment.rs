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
    pub broker_lost: Arc<Notify>,
    pub failing: watch::Receiver<bool>,
}

struct Enroller {
    name: String,
    trust: Trust,
    state: StateDir,
    current: Option<Enrolled>,
}

fn read(path: &PathBuf) -> Result<String> {
    fs::read_to_string(path).with_context(|| path.display().to_string())
}

/// Also returns the settings to start with, unless there is no TLS, or no certificate yet.
pub fn start(config: &Config, node: &str) -> Result<(Option<tls::Client>, Enrolment)> {
    let ((sender, renewed), (failures, failing)) = (mpsc::channel(1), watch::channel(false));
    let enrolment = Enrolment { renewed, broker_lost: Arc::default(), failing };
    if !config.broker.tls {
        return Ok((None, enrolment));
    }
    let (trust, state) = (config.trust.clone(), StateDir(config.state_dir.clone()));
    let mut enroller = Enroller { name: config.cluster.identity(node), trust, state, current: None };
    let Some(ca) = enroller.authority()? else {
        ensure!(
            enroller.trust.broker_ca.is_some(),
            "the broker {} needs TLS: give --config a file from `trimtab fleet bundle`, or --ca-file and --token-file, \
             or --broker-ca; or write mqtt://{0} to go without",
            config.broker
        );
        return Ok((Some(enroller.settings()?), enrolment));
    };
    let bundled = enroller.trust.bundled.clone();
    ensure!(bundled.is_some() || enroller.trust.token_file.is_some(), "--ca-file needs a --token-file to enrol with");
    // A new bundle wins over what was renewed from the old one.
    let fits =
        |current: &Enrolled| current.ca == ca && bundled.as_ref().is_none_or(|new| new.key == current.identity.key);
    let stored = enroller.state.load_identity()?.filter(fits);
    let usable =
        |current: &Enrolled| tls::client(tls::Trust { authority: &ca, name: None }, Some(&current.identity)).is_ok();
    enroller.current = stored.filter(usable).or(bundled.map(|identity| Enrolled { ca, identity }));
    let settings = enroller.current.as_ref().map(|_| enroller.settings()).transpose()?;
    tokio::spawn(enroller.keep_fresh(sender, enrolment.broker_lost.clone(), failures));
    Ok((settings, enrolment))
}

impl Enroller {
    fn authority(&self) -> Result<Option<String>> {
        Ok(self.trust.ca_file.as_ref().map(read).transpose()?.or(self.trust.ca.clone()))
    }

    fn settings(&self) -> Result<tls::Client> {
        let trust = match (self.trust.broker_ca.as_ref().map(read).transpose()?, &self.current) {
            (Some(theirs), _) => (theirs, None),
            (None, current) => (current.as_ref().context("no certificate yet")?.ca.clone(), Some(tls::BROKER)),
        };
        let identity = self.current.as_ref().map(|current| &current.identity);
        Ok(tls::client(tls::Trust { authority: &trust.0, name: trust.1 }, identity)?)
    }

    async fn keep_fresh(
        mut self,
        renewed: mpsc::Sender<tls::Client>,
        broker_lost: Arc<Notify>,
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
            let broker_was_lost = async {
                tokio::time::sleep(LAST_RETRY).await;
                broker_lost.notified().await;
            };
            drop(tokio::time::timeout(pause, broker_was_lost).await);
        }
    }

    /// Returns when to ask again.
    async fn ask(&mut self, renewed: &mpsc::Sender<tls::Client>) -> Result<Duration> {
        let (ca, spare) =
            (self.authority()?.unwrap_or_default(), KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?);
        let token = self.trust.token_file.as_ref().map(read).transpose()?;
        let current = self.current.as_ref().map(|current| current.identity.clone());
        let request = Request {
            identity: self.name.clone(),
            certificate: current.as_ref().map(|current| current.certificate.clone()),
            token: token.map(|token| (token.trim().to_owned(), spare.public_key_raw().to_vec())),
        };
        let (certificate, new_key, seconds) = match enrol::ask(&self.trust.enrol, &ca, &request).await? {
            Answer::Granted { certificate, new_key, ask_again_in_seconds } => {
                (certificate, new_key, ask_again_in_seconds)
            }
            Answer::Refused(why) => bail!("refused: {why}"),
        };
        if request.certificate.as_ref() != Some(&certificate) {
            let key = current.filter(|_| !new_key).map_or_else(|| spare.serialize_pem(), |current| current.key);
            let enrolled = self.current.insert(Enrolled { ca, identity: Identity { certificate, key } });
            // On a full disk it serves from memory, and the next start asks for another.
            drop(self.state.store_identity(enrolled).inspect_err(|error| tracing::error!("{error:#}")));
            tracing::info!("{}", if new_key { "enrolled" } else { "certificate renewed" });
            drop(renewed.send(self.settings()?).await);
        }
        Ok(Duration::from_secs(seconds.max(1).into()))
    }
}

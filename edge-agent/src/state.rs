//! The agent's folder: `state.json`, the certificate, the models, the backlog, and the lock that keeps out a second daemon.

mod writer;

pub use writer::StateWriter;

use crate::enrolment::Enrolled;
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    fs::{self, File, TryLockError},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};
use trimtab_agent_core::{Backlog, Models, Stored};
use trimtab_common::{topic::Channel, wire::Message};

const VERSION: u32 = 1;
const STATE: &str = "state.json";
const IDENTITY: &str = "identity.json";
const BACKLOG: &str = "backlog";
const BACKLOG_VERSION: u8 = 1;
const LOCK: &str = "lock";
/// Each file is the last message of its channel.
const MODELS: [(Channel, &str); 2] = [(Channel::Model, "model.message"), (Channel::Specialists, "specialists.message")];

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

#[derive(Deserialize)]
struct Anything {}

pub struct StateDir(pub PathBuf);

impl StateDir {
    pub fn create(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("cannot create {}; see --state-dir", path.display()))?;
        let state = Self(path.to_owned());

        // The agent's are empty files or sockets, and it replaces them without a look.
        let markers =
            [state.release_request(), state.shutdown_request(), state.watchdog_socket(), state.systemd_socket()];
        for file in markers.into_iter().chain([path.join(LOCK)]) {
            let is_foreign = fs::metadata(&file).is_ok_and(|found| found.is_file() && found.len() > 0);
            ensure!(!is_foreign, "{} is not the agent's; give --state-dir a folder of its own", file.display());
        }
        Ok(state)
    }

    /// `None` if a daemon holds it.
    pub fn lock(&self) -> Result<Option<File>> {
        let path = self.0.join(LOCK);
        let file = File::create(&path).with_context(|| path.display().to_string())?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| path.display().to_string()),
        }
    }

    /// While this file exists, `release` is waiting for the daemon.
    pub fn release_request(&self) -> PathBuf {
        self.0.join("release")
    }

    pub fn shutdown_request(&self) -> PathBuf {
        self.0.join("shutdown")
    }

    /// Where a watchdog in another container listens.
    pub fn watchdog_socket(&self) -> PathBuf {
        self.0.join("watchdog")
    }

    /// Where that watchdog takes requests for systemd.
    pub fn systemd_socket(&self) -> PathBuf {
        self.0.join("systemd")
    }

    pub fn load(&self) -> Result<Stored> {
        Ok(self.read(STATE)?.unwrap_or_default())
    }

    pub fn load_identity(&self) -> Result<Option<Enrolled>> {
        self.read(IDENTITY)
    }

    /// A damaged file is set aside, since the learner can replace it. One from a newer agent is left alone.
    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.0.join(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| path.display().to_string())?,
        };
        if let Ok(Versioned { version, content: Anything {} }) = serde_json::from_slice(&bytes)
            && version != VERSION
        {
            bail!("{} has format version {version}, and this agent reads {VERSION}: upgrade it", path.display());
        }
        serde_json::from_slice(&bytes).map(|file: Versioned<T>| Some(file.content)).or_else(|error| {
            let aside = path.with_extension("damaged");
            tracing::warn!(%error, "{} is damaged; moved to {}", path.display(), aside.display());
            fs::rename(&path, aside)?;
            Ok(None)
        })
    }

    pub fn store(&self, stored: &Stored) -> Result<()> {
        if stored.is_retired() {
            return self.erase();
        }
        self.replace(STATE, &serde_json::to_vec(&Versioned { version: VERSION, content: stored })?)
    }

    pub fn store_identity(&self, enrolled: &Enrolled) -> Result<()> {
        self.replace(IDENTITY, &serde_json::to_vec(&Versioned { version: VERSION, content: enrolled })?)
    }

    /// By name, since the folder may hold what is not ours.
    fn erase(&self) -> Result<()> {
        let names = [STATE, IDENTITY, BACKLOG, "state.damaged", "identity.damaged"]
            .into_iter()
            .chain(MODELS.map(|(_, name)| name));
        let mut paths = names.map(|name| self.0.join(name)).filter(|path| path.exists());
        paths.try_for_each(|path| fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display())))
    }

    /// Removes the rest, if the agent has been retired.
    pub fn leave(&self) {
        if !self.0.join(STATE).exists() {
            drop(fs::remove_file(self.0.join(LOCK)));
        }
    }

    pub fn load_models(&self) -> Models {
        let mut models = Models::default();
        for (channel, name) in MODELS {
            let Ok(bytes) = fs::read(self.0.join(name)) else { continue };
            if let Err(error) = Message::decode(channel, &bytes).and_then(|message| models.take(&message)) {
                tracing::warn!(%error, "the stored {name} is unusable; the rule stands in");
            }
        }
        models
    }

    pub fn store_models(&self, message: &Message) -> Result<()> {
        let mut names = MODELS.into_iter().filter(|(channel, _)| *channel == message.channel());
        names.try_for_each(|(_, name)| self.replace(name, &message.encode()))
    }

    /// Its times count from the boot, so that of another boot is dropped: a board's clock cannot tell how long ago it was.
    pub fn load_backlog(&self, boot_id: &str) -> Backlog {
        let bytes = fs::read(self.0.join(BACKLOG)).unwrap_or_default();
        match postcard::from_bytes::<(u8, &str, Backlog)>(&bytes) {
            Ok((BACKLOG_VERSION, of_boot, backlog)) if of_boot == boot_id => backlog,
            _ => Backlog::default(),
        }
    }

    pub fn store_backlog(&self, boot_id: &str, backlog: &Backlog) -> Result<()> {
        self.replace(BACKLOG, &postcard::to_stdvec(&(BACKLOG_VERSION, boot_id, backlog))?)
    }

    /// A power cut leaves the old file or the new one, whole. Only its owner can read it.
    fn replace(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let path = self.0.join(name);
        let write = || -> Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(bytes)?;
            file.as_file().sync_data()?;
            file.persist(&path)?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;
    use trimtab_common::wire::{Usage, UsageSummary};

    #[test]
    fn a_version_1_backlog_is_read_unless_it_is_of_another_boot_or_cut_short() {
        const SAMPLE: &[u8] = b"\x01\x04boot\x01\x64\0\0\x0a\x01\x07\x01\x02\x01\x03";
        let folder = tempfile::tempdir().unwrap();
        let recall = |bytes: &[u8], boot_id| {
            fs::write(folder.path().join(BACKLOG), bytes).unwrap();
            StateDir(folder.path().into()).load_backlog(boot_id).recall(Duration::from_secs(102), Duration::MAX)
        };
        let usage = vec![Usage { key: 7, millicores: Some(2), kibibytes: Some(3) }];
        assert_eq!(recall(SAMPLE, "boot"), [UsageSummary { age_ms: 2000, span_ms: 10, usage }]);
        assert_eq!(recall(SAMPLE, "next"), []);
        assert_eq!(recall(&SAMPLE[..12], "boot"), []);
    }
}

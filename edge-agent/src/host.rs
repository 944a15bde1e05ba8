//! The containers of this host: reading them all, and carrying out writes.

use crate::cgroup::{Cgroup, Depth, FileWrite, Found, Tree};
use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};
use trimtab_agent_core::{Reading, Write};

/// Writes that reclaim memory at the same time. One that finds no room is asked for again later.
const MOST_BLOCKING: usize = 8;

pub struct Host {
    pub tree: Tree,
    containers: Vec<(Found, Cgroup)>,
    blocking: Vec<JoinHandle<bool>>,
}

impl Host {
    pub fn under(root: &Path) -> anyhow::Result<Self> {
        let mut host = Self { tree: Tree::under(root)?, containers: Vec::new(), blocking: Vec::new() };
        host.rescan();
        Ok(host)
    }

    /// Finds the containers anew, and returns the folders in which others will appear.
    pub fn rescan(&mut self) -> Vec<PathBuf> {
        let scan = self.tree.scan();
        self.containers = scan.containers.into_iter().map(|found| (found.clone(), self.tree.open(&found))).collect();
        scan.parents
    }

    pub fn containers(&self) -> impl Iterator<Item = &(Found, Cgroup)> {
        self.containers.iter()
    }

    /// Reads the containers for which `depth` gives one, leaving out those that have vanished.
    pub fn read(&self, depth: impl Fn(&Found) -> Option<Depth>) -> Vec<Reading> {
        let readings = self.containers().filter_map(|(found, cgroup)| Some(cgroup.read(found, depth(found)?)));
        readings.filter(|reading| reading.cpu.is_some() || reading.memory.is_some()).collect()
    }

    /// Returns false if the kernel refused. A write that may block gets a thread, and counts as done.
    pub fn write(&mut self, id: &str, write: Write) -> bool {
        let Some((_, cgroup)) = self.containers.iter().find(|(found, _)| found.id == id) else { return true };
        let files = cgroup.files(write);
        if !matches!(write, Write::Reclaim(_) | Write::MemoryHigh { reclaims: true, .. }) {
            return apply(&files);
        }
        self.blocking.retain(|thread| !thread.is_finished());
        if self.blocking.len() < MOST_BLOCKING {
            self.blocking.extend(thread::Builder::new().spawn(move || apply(&files)));
        }
        true
    }

    /// Waits for the writes in progress, so that none lands after its undoing.
    pub fn settle(&mut self) {
        for thread in self.blocking.drain(..) {
            drop(thread.join());
        }
    }
}

fn apply(files: &[FileWrite]) -> bool {
    files.iter().all(|file| match file.apply() {
        // The container has just gone, or had less cache to give than was asked for.
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::WouldBlock) => {
            tracing::warn!(path = %file.path.display(), value = file.value, %error, "write refused");
            false
        }
        _ => true,
    })
}

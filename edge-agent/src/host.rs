//! The containers of this host: reading them all, and carrying out writes.

use crate::{
    cgroup::{Cgroup, Depth, FileWrite, Found, Tree},
    jvm,
    processes::Listed,
};
use rustix::{
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};
use trimtab_agent_core::{Memory, Reading, Write};

/// Writes that reclaim memory at the same time. One that finds no room is asked for again later.
const MOST_BLOCKING: usize = 8;
/// Past this share of its limit, cache can turn into held memory with no change in the total.
const NEAR_THE_LIMIT: f64 = 0.7;

pub struct Host {
    pub tree: Tree,
    containers: Vec<(Found, Cgroup)>,
    /// The last thorough reading of each container, by ID, until it is written to.
    known: BTreeMap<String, Reading>,
    /// The IDs of the containers that were seen to run one.
    jvms: BTreeSet<String>,
    blocking: Vec<JoinHandle<bool>>,
}

impl Host {
    pub fn under(root: &Path) -> anyhow::Result<Self> {
        // Some files of each container stay open, which can pass the usual soft limit.
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
        let mut host = Self {
            tree: Tree::under(root)?,
            containers: Vec::new(),
            known: BTreeMap::new(),
            jvms: BTreeSet::new(),
            blocking: Vec::new(),
        };
        host.rescan();
        Ok(host)
    }

    /// Finds the containers anew, and returns the folders in which others will appear.
    pub fn rescan(&mut self) -> Vec<PathBuf> {
        let scan = self.tree.scan();
        self.containers = scan.containers.into_iter().map(|found| (found.clone(), self.tree.open(&found))).collect();
        self.known.clear();
        scan.parents
    }

    /// Looks at the processes of the `wanted` containers that are not yet known to be JVMs.
    pub fn find_jvms(&mut self, root: &Path, wanted: impl Fn(&Found) -> bool) {
        self.jvms.retain(|id| self.containers.iter().any(|(found, _)| found.id == *id));
        let unknown = self.list_processes(|found| wanted(found) && !self.jvms.contains(&found.id));
        self.jvms.extend(jvm::among(root, &unknown));
    }

    pub fn list_processes(&self, wanted: impl Fn(&Found) -> bool) -> Vec<Listed> {
        self.containers().filter(|(found, _)| wanted(found)).map(Listed::new).collect()
    }

    /// The cgroup of the host's own services, unless the pods are inside it.
    pub fn services(&self) -> Option<Cgroup> {
        let is_apart = !self.containers().any(|(found, _)| found.is_inside_a_service());
        is_apart.then(|| self.tree.open_services())
    }

    /// Whether systemd manages this container's cgroup.
    pub fn has_unit(&self, id: &str) -> bool {
        self.containers().any(|(found, _)| found.id == id && found.unit(false).is_some())
    }

    pub fn containers(&self) -> impl Iterator<Item = &(Found, Cgroup)> {
        self.containers.iter()
    }

    /// Reads the containers for which `depth` gives one, leaving out those that have vanished.
    pub fn read(&self, depth: impl Fn(&Found) -> Option<Depth>) -> Vec<Reading> {
        let readings = self.containers().filter_map(|(found, cgroup)| Some(cgroup.read(found, depth(found)?)));
        readings.filter(|reading| reading.cpu.is_some() || reading.memory.is_some()).collect()
    }

    pub fn read_memory(&self, id: &str) -> Option<Memory> {
        self.read(|found| (found.id == id).then_some(Depth::Memory)).first()?.memory
    }

    /// Like [`Self::read`], but cheap: most files are read again only if the container has changed, or `must_read_all` says so.
    pub fn read_cheaply(
        &mut self,
        depth: impl Fn(&Found) -> Option<Depth>,
        must_read_all: impl Fn(&Found) -> bool,
    ) -> Vec<Reading> {
        let mut readings = Vec::with_capacity(self.containers.len());
        for (found, cgroup) in &self.containers {
            let Some(depth) = depth(found) else { continue };
            let is_near = |reading: &Reading| {
                let memory = reading.memory.filter(|_| depth == Depth::Full);
                memory.is_some_and(|it| it.max.finite().is_some_and(|max| it.current > max.times(NEAR_THE_LIMIT)))
            };
            let known = self.known.get_mut(&found.id).filter(|known| !must_read_all(found) && !is_near(known));
            if !known.is_some_and(|known| cgroup.refresh(known)) {
                let jvm = self.jvms.contains(&found.id);
                self.known.insert(found.id.clone(), Reading { jvm, ..cgroup.read(found, depth) });
            }
            readings.extend(self.known.get(&found.id).filter(|it| it.cpu.is_some() || it.memory.is_some()).cloned());
        }
        readings
    }

    /// Makes the next cheap read of this container a full one.
    pub fn forget(&mut self, id: &str) {
        self.known.remove(id);
    }

    /// Returns false if the kernel refused. A write that may block gets a thread, and counts as done.
    pub fn write(&mut self, id: &str, write: Write) -> bool {
        let Some((_, cgroup)) = self.containers.iter().find(|(found, _)| found.id == id) else { return true };
        let files = cgroup.files(write);
        match (write, self.known.get_mut(id).and_then(|known| known.bandwidth.as_mut())) {
            // The next tick reads it back.
            (Write::CpuQuota { quota_usec, .. }, Some(known)) => known.quota_usec = quota_usec,
            // Its siblings share the pod's files.
            (Write::PodMemoryMax(_) | Write::PodCpuWeight(_), _) => self.known.clear(),
            _ => self.forget(id),
        }
        if !matches!(write, Write::Reclaim(_) | Write::Offload { .. } | Write::MemoryHigh { reclaims: true, .. }) {
            return apply(id, &files);
        }
        self.blocking.retain(|thread| !thread.is_finished());
        if self.blocking.len() < MOST_BLOCKING {
            let id = id.to_owned();
            self.blocking.extend(thread::Builder::new().spawn(move || apply(&id, &files)));
        }
        true
    }

    /// Waits for the writes in progress, so that none lands after its undoing.
    pub fn wait_for_writes(&mut self) {
        for thread in self.blocking.drain(..) {
            drop(thread.join());
        }
    }
}

fn apply(container: &str, files: &[FileWrite]) -> bool {
    files.iter().all(|file| match file.apply() {
        // The container has just gone, or had less cache to give than was asked for.
        Err(error) if !matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::NODEV | Errno::AGAIN)) => {
            tracing::warn!(container, file = file.name, value = file.value, %error, "write refused");
            false
        }
        _ => true,
    })
}

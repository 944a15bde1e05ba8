//! Writes floors to the cgroup tree, and again when systemd undoes them, as the kubelet has it do every minute.
//!
//! Only cgroup v2 has these files. The kernel honours a floor only as far as those of all cgroups above it cover it.

use crate::{
    cgroup::{SERVICES, parse},
    host::Host,
};
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};
use trimtab_agent_core::{Floors, floor_to_write};
use trimtab_common::units::Bytes;

/// For systemd itself, and for someone to log in.
const OF_THE_HOST: [(&str, Bytes); 2] = [("init.scope", Bytes::mib(16)), ("user.slice", Bytes::mib(32))];
/// The `cpu.weight` of the host's services. Ours gives them over half of four contended cores, and is no round number.
const DEFAULT_WEIGHT: u64 = 100;
const OUR_WEIGHT: u64 = 201;

#[derive(Default)]
pub struct FloorKeeper {
    floors: Floors,
    /// By file, what was last wanted there. One that is not listed is read again.
    settled: BTreeMap<PathBuf, Bytes>,
}

impl FloorKeeper {
    /// Returns whether they have begun or ended, so that there are other files to watch.
    pub fn set(&mut self, host: &Host, floors: Floors) -> bool {
        let is_other_mode = self.floors.services.is_some() != floors.services.is_some();
        self.floors = floors;
        self.write_changes(host);
        if is_other_mode || self.floors.services.is_none() {
            self.set_weight(host);
        }
        is_other_mode
    }

    /// Reads them all back, while there are any.
    pub fn restore(&mut self, host: &Host) {
        if self.floors.services.is_some() {
            self.settled.clear();
            self.write_changes(host);
            self.set_weight(host);
        }
    }

    /// Those whose change calls for that.
    pub fn files(&self, host: &Host) -> Vec<PathBuf> {
        if self.floors.services.is_some() { self.wanted(host).into_keys().collect() } else { Vec::new() }
    }

    fn write_changes(&mut self, host: &Host) {
        let wanted = self.wanted(host);
        for (file, &amount) in wanted.iter().filter(|(file, amount)| self.settled.get(*file) != Some(amount)) {
            if let Some(amount) = read(file).and_then(|found| floor_to_write(Bytes(found), amount)) {
                write(file, amount.0);
            }
        }
        self.settled = wanted;
    }

    /// The host's are hard: the kernel would rather kill. Those of pods give way when nothing else is left.
    fn wanted(&self, host: &Host) -> BTreeMap<PathBuf, Bytes> {
        let mut wanted = BTreeMap::<_, Bytes>::new();
        for (folder, amount) in OF_THE_HOST.into_iter().chain([(SERVICES, self.floors.services.unwrap_or_default())]) {
            wanted.insert(
                host.tree.file(folder, "memory.min"),
                if self.floors.services.is_some() { amount } else { Bytes(0) },
            );
        }

        let floors: BTreeMap<_, _> = self.floors.containers.iter().map(|floor| (&floor.id, floor)).collect();
        for (found, _) in host.containers() {
            let (amount, in_use) = floors.get(&found.id).map(|floor| (floor.amount, floor.in_use)).unwrap_or_default();
            for (height, folder) in found.folders().enumerate() {
                let is_above_pod = height > 1;
                let sum = wanted.entry(host.tree.file(folder, "memory.low")).or_default();
                *sum = *sum + if is_above_pod { in_use } else { amount };
            }
        }
        wanted
    }

    fn set_weight(&self, host: &Host) {
        let file = host.tree.file(SERVICES, "cpu.weight");
        let (from, to) =
            if self.floors.services.is_some() { (DEFAULT_WEIGHT, OUR_WEIGHT) } else { (OUR_WEIGHT, DEFAULT_WEIGHT) };
        if read(&file) == Some(from) {
            write(&file, to);
        }
    }
}

fn read(file: &Path) -> Option<u64> {
    parse::number(&fs::read_to_string(file).ok()?)
}

fn write(file: &Path, value: u64) {
    if let Err(error) = fs::write(file, value.to_string()) {
        tracing::warn!(file = %file.display(), value, %error, "write refused");
    }
}

//! Reports that name each container only once. Its ID, pod and name are three quarters of a plain [`Report`].
//!
//! Both ends keep the [`Names`] of the last report. A learner that lacks one, because it has restarted or a report was
//! lost, sends [`super::Message::ResendNames`].

use super::{ContainerReport, CpuReport, MemoryReport, Report};
use crate::units::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShortReport {
    /// With no containers.
    rest: Report,
    containers: Vec<ShortContainer>,
}

/// The checksum of a container's ID.
type Key = [u8; 4];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ShortContainer {
    key: Key,
    /// Left out if the last report had the same.
    name: Option<FullName>,
    cpu: Option<CpuReport>,
    memory_in_kibibytes: Option<MemoryReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct FullName {
    id: String,
    pod_uid: String,
    name: Option<String>,
}

/// Of the containers in one node's last report.
#[derive(Clone, Debug, Default)]
pub struct Names(BTreeMap<Key, FullName>);

impl Names {
    /// Use is rounded up to a kibibyte. A limit stays exact, since the kernel counts it in pages.
    pub fn shorten(&mut self, mut report: Report) -> ShortReport {
        let mut known = std::mem::take(&mut self.0);
        let mut containers = Vec::new();
        for ContainerReport { id, pod_uid, name, cpu, memory } in std::mem::take(&mut report.containers) {
            let key = crc32fast::hash(id.as_bytes()).to_le_bytes();
            let name = FullName { id, pod_uid, name };
            let is_new = known.remove(&key).as_ref() != Some(&name);
            containers.push(ShortContainer {
                key,
                name: is_new.then(|| name.clone()),
                cpu,
                memory_in_kibibytes: memory.map(|memory| convert(memory, |bytes| Bytes(bytes.0.div_ceil(1024)))),
            });
            self.0.insert(key, name);
        }
        ShortReport { rest: report, containers }
    }

    /// `None` if a name is missing.
    pub fn expand(&mut self, short: ShortReport) -> Option<Report> {
        let mut known = std::mem::take(&mut self.0);
        let mut containers = Vec::new();
        for ShortContainer { key, name, cpu, memory_in_kibibytes } in short.containers {
            // Each name serves once, so that a small message cannot grow into a large one.
            let FullName { id, pod_uid, name } = name.or_else(|| known.remove(&key))?;
            self.0.insert(key, FullName { id: id.clone(), pod_uid: pod_uid.clone(), name: name.clone() });
            let memory = memory_in_kibibytes.map(|memory| convert(memory, |kib| Bytes(kib.0.saturating_mul(1024))));
            containers.push(ContainerReport { id, pod_uid, name, cpu, memory });
        }
        Some(Report { containers, ..short.rest })
    }
}

fn convert(memory: MemoryReport, unit: fn(Bytes) -> Bytes) -> MemoryReport {
    MemoryReport {
        usage: unit(memory.usage),
        working_set: unit(memory.working_set),
        held: unit(memory.held),
        held_peak: unit(memory.held_peak),
        limit: memory.limit.map(unit),
        ..memory
    }
}

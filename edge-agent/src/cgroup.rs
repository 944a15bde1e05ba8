//! Containers' cgroups, on v1 and v2. A file that is absent or has vanished is unknown, not an error.

mod dir;
mod handle;
mod layout;
pub mod parse;
mod v1;
mod v2;

pub use dir::{FileWrite, read_file};
pub use handle::Handle;
pub use layout::{Found, SERVICES, Tree};

use dir::Dir;
use trimtab_agent_core::{CacheStat, Reading, Swap, Write};
use trimtab_common::{units::Bytes, wire::Services};

/// How much of a container to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// What a report needs.
    Usage,
    /// Also what the agent might write.
    Full,
    /// What a rescue needs.
    Memory,
}

pub enum Cgroup {
    V1(v1::Cgroup),
    V2(v2::Cgroup),
}

impl Cgroup {
    pub fn read(&self, found: &Found, depth: Depth) -> Reading {
        let mut reading = found.names();
        match self {
            Self::V1(cgroup) => cgroup.read(depth, &mut reading),
            Self::V2(cgroup) => cgroup.read(depth, &mut reading),
        }
        reading
    }

    /// Brings an earlier reading up to date from its use and its CPU quota. Returns false if memory has
    /// moved, or the quota was written, so that the rest must be read too.
    pub fn refresh(&self, reading: &mut Reading) -> bool {
        let (cpu, current) = match self {
            Self::V1(cgroup) => (cgroup.read_cpu_stat(), cgroup.read_usage()),
            Self::V2(cgroup) => (cgroup.read_cpu_stat(), cgroup.read_usage()),
        };
        let quota = || match self {
            Self::V1(cgroup) => cgroup.read_quota(),
            Self::V2(cgroup) => cgroup.read_quota().map(|(quota, _)| quota),
        };
        reading.cpu = cpu;
        let steady = match (reading.memory, current) {
            (Some(before), Some(now)) => before.resident().current.0.abs_diff(now.0) <= before.current.0 / 100,
            (before, now) => before.is_none() && now.is_none(),
        };
        steady && reading.bandwidth.is_none_or(|before| quota() == Some(before.quota_usec))
    }

    /// The files to write for a change, in order.
    pub fn files(&self, write: Write) -> Vec<FileWrite> {
        match self {
            Self::V1(cgroup) => cgroup.files(write),
            Self::V2(cgroup) => cgroup.files(write),
        }
    }

    /// The files that change when the container meets its brake or its limit, and when another writer sets either.
    pub fn files_to_watch(&self) -> Vec<std::path::PathBuf> {
        match self {
            Self::V1(cgroup) => vec![cgroup.memory.path("memory.limit_in_bytes")],
            Self::V2(cgroup) => ["memory.events", "memory.high", "memory.max"].map(|name| cgroup.dir.path(name)).into(),
        }
    }

    /// The IDs of its first few hundred processes.
    pub fn processes(&self) -> Vec<u32> {
        let dir = match self {
            Self::V1(cgroup) => &cgroup.memory,
            Self::V2(cgroup) => &cgroup.dir,
        };
        dir.read("cgroup.procs", |text| Some(text.lines().flat_map(str::parse).collect())).unwrap_or_default()
    }

    /// The memory of a cgroup that holds the host's services.
    pub fn read_services(&self) -> Option<Services> {
        let stat = match self {
            Self::V1(cgroup) => cgroup.read_memory_stat()?,
            Self::V2(cgroup) => cgroup.read_memory_stat()?,
        };
        Some(Services { held: stat.held, code: stat.code() })
    }
}

struct MemoryStat {
    held: Bytes,
    inactive_file: Bytes,
    mapped_file: Bytes,
    shared: Bytes,
    unwritten: Bytes,
    cache: CacheStat,
    /// Without what is out.
    swap: Swap,
}

impl MemoryStat {
    /// The kernel counts shared memory as a mapped file, but it is held.
    fn code(&self) -> Bytes {
        self.mapped_file - self.shared
    }

    /// What is only in swap, given `memory.swap.current`.
    fn out(&self, in_swap: Option<u64>) -> Bytes {
        Bytes(in_swap.unwrap_or(0)) - self.swap.cached
    }
}

/// Zero where this kernel has no such count.
pub fn pages(count: Option<u64>) -> Bytes {
    Bytes(count.unwrap_or(0).saturating_mul(rustix::param::page_size() as u64))
}

//! The older hierarchies, one per controller. They have no brake, no pressure and no reclaim on request.

use super::{Depth, Dir, FileWrite, MemoryStat, pages, parse};
use trimtab_agent_core::{Bandwidth, CacheStat, CpuStat, CpuWeight, Limit, Memory, Reading, Swap, Write};
use trimtab_common::units::Bytes;

/// "No limit" reads as the largest count of pages, which on a 32-bit board is just under 8 TiB.
const UNLIMITED: u64 = 1 << 42;

pub struct Cgroup {
    pub(super) cpu: Dir,
    pub(super) cpuacct: Dir,
    pub(super) memory: Dir,
}

impl Cgroup {
    pub fn read(&self, depth: Depth, reading: &mut Reading) {
        reading.memory = self.read_memory(depth);
        if depth != Depth::Memory {
            reading.cpu = self.read_cpu_stat();
        }
        if depth == Depth::Full {
            reading.bandwidth = self.read_cfs();
            reading.pod_cpu_weight = self.cpu.read("../cpu.shares", parse::number).map(CpuWeight::Shares);
        }
    }

    pub fn read_usage(&self) -> Option<Bytes> {
        self.memory.read("memory.usage_in_bytes", parse::number).map(Bytes)
    }

    pub fn read_quota(&self) -> Option<Limit<u64>> {
        self.cpu.read("cpu.cfs_quota_us", parse::limit)
    }

    pub fn read_cpu_stat(&self) -> Option<CpuStat> {
        let usage_usec = self.cpuacct.read("cpuacct.usage", parse::number)? / 1000;
        let stat =
            self.cpu.read("cpu.stat", |t| Some(parse::keyed(t, ["nr_periods", "nr_throttled", "throttled_time"])));
        let [nr_periods, nr_throttled, throttled_time] = stat.unwrap_or_default().map(Option::unwrap_or_default);
        Some(CpuStat { usage_usec, nr_periods, nr_throttled, throttled_usec: throttled_time / 1000 })
    }

    fn read_cfs(&self) -> Option<Bandwidth> {
        Some(Bandwidth {
            quota_usec: self.read_quota()?,
            period_usec: self.cpu.read("cpu.cfs_period_us", parse::number)?,
            burst_usec: self.cpu.read("cpu.cfs_burst_us", parse::number).unwrap_or(0),
        })
    }

    fn read_limit(&self, name: &str) -> Option<Limit<Bytes>> {
        let bytes = self.memory.read(name, parse::number)?;
        Some(if bytes < UNLIMITED { Limit::At(Bytes(bytes)) } else { Limit::Max })
    }

    pub(super) fn read_memory_stat(&self) -> Option<MemoryStat> {
        self.memory.read("memory.stat", memory_stat)
    }

    fn read_memory(&self, depth: Depth) -> Option<Memory> {
        let current = self.read_usage()?;
        let stat = self.read_memory_stat()?;
        Some(Memory {
            current,
            working_set: current - stat.inactive_file,
            held: stat.held,
            code: stat.code(),
            cache: stat.cache,
            oom_kills: self.memory.read("memory.oom_control", |text| parse::keyed(text, ["oom_kill"])[0]).unwrap_or(0),
            max: self.read_limit("memory.limit_in_bytes").unwrap_or(Limit::Max),
            pod_max: (depth != Depth::Usage).then(|| self.read_limit("../memory.limit_in_bytes")).flatten(),
            ..Memory::default()
        })
    }

    pub fn files(&self, write: Write) -> Vec<FileWrite> {
        match write {
            Write::CpuQuota { quota_usec, .. } => {
                let value = quota_usec.finite().map_or("-1".into(), |quota| quota.to_string());
                vec![self.cpu.prepare_write("cpu.cfs_quota_us", value)]
            }
            Write::CpuBurst(usec) => vec![self.cpu.prepare_write("cpu.cfs_burst_us", usec)],
            Write::LiftPodCpuQuota => vec![self.cpu.prepare_write("../cpu.cfs_quota_us", -1)],
            Write::PodCpuWeight(CpuWeight::Shares(value) | CpuWeight::Weight(value)) => {
                vec![self.cpu.prepare_write("../cpu.shares", value)]
            }
            Write::MemoryMax(limit) => self.limit_files("", limit),
            Write::PodMemoryMax(limit) => self.limit_files("../", limit),
            Write::MemoryHigh { .. } | Write::Reclaim(_) | Write::Offload { .. } | Write::SwapMax(_) => Vec::new(),
        }
    }

    /// The limit on memory plus swap may never be below the one on memory, so it rises first and falls last.
    fn limit_files(&self, place: &str, limit: Bytes) -> Vec<FileWrite> {
        let [plain, with_swap] = ["limit_in_bytes", "memsw.limit_in_bytes"].map(|name| format!("{place}memory.{name}"));
        let names = match self.read_limit(&with_swap) {
            Some(Limit::At(found)) if found < limit => vec![with_swap, plain],
            Some(found @ Limit::At(_)) if Some(found) == self.read_limit(&plain) => vec![plain, with_swap],
            _ => vec![plain],
        };
        names.iter().map(|name| self.memory.prepare_write(name, limit.0)).collect()
    }
}

pub(super) fn memory_stat(text: &str) -> Option<MemoryStat> {
    let keys = [
        "total_inactive_file",
        "total_mapped_file",
        "total_workingset_refault_file",
        "total_pgmajfault",
        "total_rss",
        "total_shmem",
        "total_active_anon",
        "total_inactive_anon",
    ];
    let [inactive_file, mapped_file, refaulted, major_faults, rss, shmem, anon_lists @ ..] = parse::keyed(text, keys);
    Some(MemoryStat {
        // Linux 4.9 has no figure for shared memory, but keeps it on the anonymous lists.
        held: Bytes(parse::sum([rss, shmem]).max(parse::sum(anon_lists))),
        inactive_file: Bytes(inactive_file?),
        mapped_file: Bytes(mapped_file.unwrap_or(0)),
        // With no brake, nothing could be done about it.
        unwritten: Bytes(0),
        shared: Bytes(shmem.unwrap_or(0)),
        // Older kernels count only the faults, and not what was read with each.
        cache: CacheStat { refaulted: pages(refaulted.or(major_faults)), ..CacheStat::default() },
        swap: Swap::default(),
    })
}

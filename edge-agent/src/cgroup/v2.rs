//! The unified hierarchy.

use super::{Depth, Dir, FileWrite, MemoryStat, pages, parse};
use trimtab_agent_core::{Bandwidth, CacheStat, CpuStat, CpuWeight, Limit, Memory, Reading, Swap, Write};
use trimtab_common::units::Bytes;

pub struct Cgroup {
    pub(super) dir: Dir,
}

impl Cgroup {
    pub fn read(&self, depth: Depth, reading: &mut Reading) {
        reading.memory = self.read_memory(depth);
        if depth != Depth::Memory {
            reading.cpu = self.read_cpu_stat();
            reading.cpu_pressure = self.dir.read("cpu.pressure", parse::pressure);
            reading.memory_pressure = self.dir.read("memory.pressure", parse::pressure);
        }
        if depth == Depth::Full {
            reading.bandwidth = self.read_cpu_max();
            reading.pod_cpu_weight = self.dir.read("../cpu.weight", parse::number).map(CpuWeight::Weight);
        }
    }

    pub fn read_usage(&self) -> Option<Bytes> {
        self.dir.read("memory.current", parse::number).map(Bytes)
    }

    fn read_limit(&self, name: &str) -> Option<Limit<Bytes>> {
        Some(self.dir.read(name, parse::limit)?.map(Bytes))
    }

    /// With its period.
    pub fn read_quota(&self) -> Option<(Limit<u64>, u64)> {
        self.dir.read("cpu.max", |text| {
            let (quota, period) = text.split_once(' ')?;
            parse::limit(quota).zip(parse::number(period))
        })
    }

    pub fn read_cpu_stat(&self) -> Option<CpuStat> {
        self.dir.read("cpu.stat", |text| {
            // Without the CPU controller only usage is there, and nothing is throttled.
            let [usage, rest @ ..] = parse::keyed(text, ["usage_usec", "nr_periods", "nr_throttled", "throttled_usec"]);
            let [nr_periods, nr_throttled, throttled_usec] = rest.map(Option::unwrap_or_default);
            Some(CpuStat { usage_usec: usage?, nr_periods, nr_throttled, throttled_usec })
        })
    }

    fn read_cpu_max(&self) -> Option<Bandwidth> {
        let (quota_usec, period_usec) = self.read_quota()?;
        Some(Bandwidth {
            quota_usec,
            period_usec,
            burst_usec: self.dir.read("cpu.max.burst", parse::number).unwrap_or(0),
        })
    }

    pub(super) fn read_memory_stat(&self) -> Option<MemoryStat> {
        self.dir.read("memory.stat", memory_stat)
    }

    fn read_memory(&self, depth: Depth) -> Option<Memory> {
        let current = self.read_usage()?;
        let stat = self.read_memory_stat()?;
        let writable = |name| if depth == Depth::Usage { None } else { self.read_limit(name) };
        let out = stat.out(self.dir.read("memory.swap.current", parse::number));
        Some(Memory {
            current: current + out,
            working_set: current - stat.inactive_file + out,
            held: stat.held + out,
            swap: Swap { anonymous: stat.swap.anonymous + out, out, max: writable("memory.swap.max"), ..stat.swap },
            code: stat.code(),
            unwritten: stat.unwritten,
            cache: stat.cache,
            oom_kills: self.dir.read("memory.events", |text| parse::keyed(text, ["oom_kill"])[0]).unwrap_or(0),
            max: self.read_limit("memory.max").unwrap_or(Limit::Max),
            pod_max: writable("../memory.max"),
            high: writable("memory.high"),
        })
    }

    pub fn files(&self, write: Write) -> Vec<FileWrite> {
        let text = |limit: Limit<u64>| limit.finite().map_or("max".into(), |amount| amount.to_string());
        let (name, value) = match write {
            Write::CpuQuota { quota_usec, period_usec } => ("cpu.max", format!("{} {period_usec}", text(quota_usec))),
            Write::CpuBurst(usec) => ("cpu.max.burst", usec.to_string()),
            Write::LiftPodCpuQuota => ("../cpu.max", "max".into()),
            Write::PodCpuWeight(CpuWeight::Weight(value) | CpuWeight::Shares(value)) => {
                ("../cpu.weight", value.to_string())
            }
            Write::MemoryMax(limit) => ("memory.max", limit.0.to_string()),
            Write::PodMemoryMax(limit) => ("../memory.max", limit.0.to_string()),
            Write::MemoryHigh { to, .. } => ("memory.high", text(to.map(|level| level.0))),
            Write::Reclaim(amount) => ("memory.reclaim", amount.0.to_string()),
            Write::SwapMax(limit) => ("memory.swap.max", limit.0.to_string()),
            Write::Offload { amount, swap_max } => {
                let limit = |place: usize| swap_max.map(|it| self.dir.prepare_write("memory.swap.max", it[place].0));
                // At the highest swappiness the kernel takes anonymous memory before any file.
                let reclaim = self.dir.prepare_write("memory.reclaim", format!("{} swappiness=200", amount.0));
                return limit(0).into_iter().chain([reclaim]).chain(limit(1)).collect();
            }
        };
        vec![self.dir.prepare_write(name, value)]
    }
}

pub(super) fn memory_stat(text: &str) -> Option<MemoryStat> {
    let keys = [
        "inactive_file",
        "file_mapped",
        "pgdeactivate",
        "workingset_refault_file",
        "file_dirty",
        "file_writeback",
        "swapcached",
        "workingset_refault_anon",
        "shmem",
        "anon",
        "kernel_stack",
        "pagetables",
        "percpu",
        "sock",
        "slab_unreclaimable",
    ];
    let [inactive_file, mapped_file, deactivated, refaulted, dirty, writeback, swap_cached, returned, held @ ..] =
        parse::keyed(text, keys);
    let [shmem, anon, ..] = held;
    // Before Linux 5.9 only files refault, and the counter has the shorter name.
    let refaulted = refaulted.or_else(|| parse::keyed(text, ["workingset_refault"])[0]);
    Some(MemoryStat {
        held: Bytes(parse::sum(held)),
        inactive_file: Bytes(inactive_file?),
        mapped_file: Bytes(mapped_file.unwrap_or(0)),
        unwritten: Bytes(parse::sum([dirty, writeback])),
        shared: Bytes(shmem.unwrap_or(0)),
        cache: CacheStat { refaulted: pages(refaulted), deactivated: pages(deactivated) },
        swap: Swap {
            anonymous: Bytes(parse::sum([anon, shmem])),
            cached: Bytes(swap_cached.unwrap_or(0)),
            returned: pages(returned),
            ..Swap::default()
        },
    })
}

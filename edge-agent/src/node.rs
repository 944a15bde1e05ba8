//! The node as a whole: its memory, its load, and what its kernel cannot do.

use crate::{board::Board, zram};
use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use std::{path::Path, time::Duration};
use sysinfo::{MemoryRefreshKind, System};
use trimtab_agent_core::{NodeReading, Reading};
use trimtab_common::{
    units::{Bytes, Millicores},
    wire::{MissingFeature, Services},
};

/// Before this a container can stall at `memory.high` for ever.
pub const SAFE_BRAKE: (u32, u32) = (5, 9);
pub const RECLAIM: (u32, u32) = (5, 19);
/// From here `memory.reclaim` takes a swappiness.
pub const OFFLOAD: (u32, u32) = (6, 11);

pub struct Node {
    pub board: Board,
    system: System,
    reading: NodeReading,
}

impl Node {
    pub fn under(root: &Path) -> Result<Self> {
        let system = System::new().context("cannot read /proc")?;
        let has_clock_alarm = root.join("sys/class/rtc/rtc0/wakealarm").exists();
        Ok(Self {
            board: Board::under(root),
            system,
            reading: NodeReading { cores: cores(root), has_clock_alarm, ..NodeReading::default() },
        })
    }

    pub fn set_lacks(&mut self, lacks: Vec<MissingFeature>) {
        for lack in lacks.iter().filter(|lack| !self.reading.lacks.contains(lack)) {
            tracing::warn!("{lack}");
        }
        self.reading.lacks = lacks;
    }

    pub fn set_cannot_renew(&mut self, cannot: bool) {
        self.reading.cannot_renew = cannot;
    }

    pub fn set_services(&mut self, services: Option<Services>) {
        self.reading.services = services;
    }

    pub fn read_zram(&mut self, root: &Path, is_v2: bool) {
        self.reading.zram = Some(zram::read(root, is_v2));
    }

    pub fn set_measures_idle(&mut self, measures_idle: bool) {
        self.reading.measures_idle = measures_idle;
    }

    pub fn read_sensors(&mut self) {
        self.reading.sensors = self.board.read();
    }

    pub fn measure_cpu(&mut self) {
        self.system.refresh_cpu_usage();
        let cores = f64::from(self.system.global_cpu_usage()) / 100.0 * self.system.cpus().len() as f64;
        self.reading.cpu_usage = Some(Millicores::from_cores(cores));
    }

    /// Free memory comes from the node, not from a sum over pods: GPU buffers are charged to no cgroup.
    pub fn read(&mut self, watched: bool, disk_refuses: bool) -> &NodeReading {
        self.system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        self.reading.memory_total = Bytes(self.system.total_memory());
        self.reading.memory_available = Bytes(self.system.available_memory());
        self.reading.disk_refuses = disk_refuses;
        self.reading.may_brake = watched && !disk_refuses && !self.reading.lacks.contains(&MissingFeature::Brake);
        &self.reading
    }
}

/// With those that are switched off for now, as in a Jetson's power modes. The file reads like `0-3`.
fn cores(root: &Path) -> Option<u32> {
    let present = std::fs::read_to_string(root.join("sys/devices/system/cpu/present")).ok()?;
    present.trim().rsplit(['-', ',']).next()?.parse::<u32>().ok()?.checked_add(1)
}

/// Judged by the files that containers really have, which `/proc/cgroups` does not tell.
pub fn lacks(root: &Path, is_v2: bool, readings: &[Reading]) -> Vec<MissingFeature> {
    let kernel = kernel_version(root);
    let older_than = |version| !is_v2 || kernel.is_some_and(|kernel| kernel < version);
    let none_has = |has: fn(&Reading) -> bool| !readings.is_empty() && !readings.iter().any(has);
    // With no pod yet, the top of the tree tells some.
    let top = |name: &str| std::fs::read_to_string(root.join("sys/fs/cgroup").join(name)).ok();
    let unseen = |found: bool| readings.is_empty() && !found;
    let has_memory =
        top("cgroup.controllers").map_or(top("memory/memory.stat").is_some(), |all| all.contains("memory"));
    let checks = [
        (MissingFeature::MemoryController, none_has(|reading| reading.memory.is_some()) || unseen(has_memory)),
        (MissingFeature::CpuBandwidth, none_has(|reading| reading.bandwidth.is_some())),
        (
            MissingFeature::Pressure,
            none_has(|reading| reading.cpu_pressure.is_some()) || unseen(top("cpu.pressure").is_some()),
        ),
        (MissingFeature::Brake, older_than(SAFE_BRAKE)),
        (MissingFeature::Reclaim, older_than(RECLAIM)),
    ];
    checks.into_iter().filter_map(|(lack, found)| found.then_some(lack)).collect()
}

/// It changes with every boot, and is the same in a container as on its host.
pub fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Unlike an `Instant`, it means the same to the next run of the agent.
pub fn since_boot() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}

/// A container shares its host's kernel, so ours will do where the host's `/proc` is not mounted.
pub fn kernel_version(root: &Path) -> Option<(u32, u32)> {
    let release = std::fs::read_to_string(root.join("proc/sys/kernel/osrelease"));
    let release = release.ok().or_else(|| System::kernel_version().ok())?;
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|part| part.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

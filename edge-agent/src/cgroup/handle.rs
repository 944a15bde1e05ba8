//! The files by which the last resort reads and ends a container. They are opened ahead, and their use allocates nothing.

use super::{Cgroup, MemoryStat, parse, read_file, v1, v2};
use std::{
    fs::File,
    io::{self, Cursor, Write},
    os::unix::fs::FileExt,
    sync::atomic::{AtomicU64, Ordering},
};
use trimtab_common::units::Bytes;

/// cgroup v1 refuses a limit that the container has passed since its use was read.
const ALLOWANCE: Bytes = Bytes::mib(4);

pub struct Handle {
    stat: File,
    in_swap: Option<File>,
    parse: fn(&str) -> Option<MemoryStat>,
    refaulted: AtomicU64,
    /// `None` where they cannot be written.
    means: Option<Means>,
}

/// A signal would need a capability, and the host's process IDs.
enum Means {
    /// `cgroup.kill`, from Linux 5.14.
    Kill(File),
    /// `memory.max`. At zero, the kernel's OOM killer ends the container.
    Limit(File),
    /// cgroup v1 takes no limit below use, so the OOM killer comes only as the container grows on.
    LimitAtUse { usage: File, limit: File, limit_with_swap: Option<File> },
}

impl Handle {
    pub fn open(cgroup: &Cgroup) -> Option<Self> {
        let (dir, parse): (_, fn(&str) -> Option<MemoryStat>) = match cgroup {
            Cgroup::V1(cgroup) => (&cgroup.memory, v1::memory_stat),
            Cgroup::V2(cgroup) => (&cgroup.dir, v2::memory_stat),
        };
        let writable = |name| File::options().write(true).open(dir.path(name)).ok();
        let means = match cgroup {
            Cgroup::V1(_) => {
                let files = File::open(dir.path("memory.usage_in_bytes")).ok().zip(writable("memory.limit_in_bytes"));
                let limit_with_swap = writable("memory.memsw.limit_in_bytes");
                files.map(|(usage, limit)| Means::LimitAtUse { usage, limit, limit_with_swap })
            }
            Cgroup::V2(_) => {
                writable("cgroup.kill").map(Means::Kill).or_else(|| writable("memory.max").map(Means::Limit))
            }
        };

        let [stat, in_swap] = ["memory.stat", "memory.swap.current"].map(|name| File::open(dir.path(name)).ok());
        let handle = Self { stat: stat?, in_swap, parse, refaulted: AtomicU64::new(0), means };
        handle.read()?;
        Some(handle)
    }

    /// What it holds, and what it has read again since the last call. `None` once it is gone.
    pub fn read(&self) -> Option<(Bytes, Bytes)> {
        let stat = read_file(&self.stat, self.parse)?;
        let before = self.refaulted.swap(stat.cache.refaulted.0, Ordering::Relaxed);
        let out = stat.out(self.in_swap.as_ref().and_then(|file| read_file(file, parse::number)));
        Some((stat.held + out, stat.cache.refaulted - Bytes(before)))
    }

    pub fn end(&self) -> io::Result<()> {
        match self.means.as_ref().ok_or(io::ErrorKind::PermissionDenied)? {
            Means::Kill(file) => write_number(file, 1),
            Means::Limit(file) => write_number(file, 0),
            Means::LimitAtUse { usage, limit, limit_with_swap } => {
                let at_use = read_file(usage, parse::number).ok_or(io::ErrorKind::NotFound)? + ALLOWANCE.0;
                write_number(limit, at_use)?;
                // Otherwise it would fill the swap first. That is refused if it is there already.
                drop(limit_with_swap.as_ref().map(|file| write_number(file, at_use)));
                Ok(())
            }
        }
    }
}

fn write_number(file: &File, number: u64) -> io::Result<()> {
    let mut text = Cursor::new([0; 20]);
    write!(text, "{number}")?;
    file.write_all_at(&text.get_ref()[..text.position() as usize], 0)
}

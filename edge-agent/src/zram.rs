//! The node's swap. Pages go out only while all of it is compressed memory, since the kernel chooses the device.

use crate::node;
use std::{fs, path::Path};
use trimtab_common::{
    units::Bytes,
    wire::{NoOffload, Zram},
};

pub fn read(root: &Path, is_v2: bool) -> Result<Zram, NoOffload> {
    if !is_v2 || node::kernel_version(root) < Some(node::OFFLOAD) {
        return Err(NoOffload::OldKernel);
    }

    let mut all = None::<Zram>;
    for device in fs::read_to_string(root.join("proc/swaps")).unwrap_or_default().lines().skip(1) {
        let one = read_device(root, device)?;
        let sum = all.unwrap_or_default();
        all = Some(Zram {
            size: sum.size + one.size,
            stored: sum.stored + one.stored,
            compressed: sum.compressed + one.compressed,
            used: sum.used + one.used,
        });
    }
    all.ok_or(NoOffload::NoZram)
}

/// By its line of `/proc/swaps`. A container sees only the end of a device's path.
fn read_device(root: &Path, line: &str) -> Result<Zram, NoOffload> {
    let [path, "partition", kibibytes, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err(NoOffload::SwapOnDisk);
    };
    let folder = root.join("sys/block").join(path.rsplit('/').next().unwrap_or_default());
    let stat = fs::read_to_string(folder.join("mm_stat")).unwrap_or_default();
    let [stored, compressed, used, ..] =
        stat.split_whitespace().flat_map(str::parse).map(Bytes).collect::<Vec<_>>()[..]
    else {
        return Err(NoOffload::SwapOnDisk);
    };

    if fs::read_to_string(folder.join("backing_dev")).is_ok_and(|device| device.trim() != "none") {
        return Err(NoOffload::ZramWritesBack);
    }
    Ok(Zram { size: Bytes(kibibytes.parse().unwrap_or(0)).times(1024.0), stored, compressed, used })
}

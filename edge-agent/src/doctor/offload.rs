//! How to make a board ready for offload, with the tools of its distribution.

use super::fixes::Kernel;
use crate::{board::Family, node};
use std::{
    io::{self, Write},
    path::Path,
};
use trimtab_common::wire::NoOffload;

/// Raspberry Pi OS has it from Debian 13 on. By default its zram writes on to the SD card.
const RPI_SWAP: &str = "etc/rpi/swap.conf";
/// Before that, it has this swap file.
const DPHYS_SWAPFILE: &str = "etc/dphys-swapfile";
const KUBELET: &str =
    "k3s needs no setting. Any other kubelet needs `failSwapOn: false`; leave its `swapBehavior` at NoSwap";

pub fn steps(root: &Path, kernel: &Kernel, family: Family, why: NoOffload) -> Vec<String> {
    let mut steps = Vec::new();
    if why == NoOffload::OldKernel {
        return vec![kernel.cgroup_v2_on(node::OFFLOAD)];
    }

    if root.join(RPI_SWAP).exists() {
        steps.push("sudo mkdir -p /etc/rpi/swap.conf.d");
        steps.push(r"printf '[Main]\nMechanism=zram\n' | sudo tee /etc/rpi/swap.conf.d/90-zram.conf");
    } else if why == NoOffload::ZramWritesBack {
        steps.push(
            "remove `writeback-device` from /etc/systemd/zram-generator.conf, or whatever sets zram's `backing_dev`",
        );
    } else {
        if why == NoOffload::SwapOnDisk && root.join(DPHYS_SWAPFILE).exists() {
            steps.push("sudo systemctl disable --now dphys-swapfile");
        } else if why == NoOffload::SwapOnDisk {
            steps.push("remove the lines of type `swap` from /etc/fstab");
        }
        if family == Family::Jetson {
            steps.push("sudo systemctl enable nvzramconfig");
        } else {
            steps.push(
                "sudo apt install systemd-zram-generator; on Fedora and its kin, sudo dnf install zram-generator",
            );
            steps.push(r"printf '[zram0]\nzram-size = ram\ncompression-algorithm = zstd\n' | sudo tee /etc/systemd/zram-generator.conf");
        }
    }
    steps.into_iter().chain([KUBELET, "sudo reboot"]).map(Into::into).collect()
}

pub fn print(
    out: &mut impl Write,
    problem: Option<NoOffload>,
    steps: &[String],
    measures_idle: bool,
) -> io::Result<()> {
    match problem {
        Some(why) => writeln!(out, "\nThis board cannot offload idle memory yet: {why}. If you want that:")?,
        None => writeln!(out, "\nThis board can offload idle memory, under a policy with `allow: [Offload]`.")?,
    }
    for (step, number) in steps.iter().zip(1..) {
        writeln!(out, "  {number}. {step}")?;
    }
    if !measures_idle {
        writeln!(
            out,
            "Its kernel does not tell which memory is idle, so there is no estimate of what that would free."
        )?;
    }
    Ok(())
}

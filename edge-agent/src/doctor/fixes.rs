//! What to do about each thing that a kernel lacks, given how it was booted.

use crate::{board::Family, node};
use std::{fs, path::Path};
use trimtab_common::wire::MissingFeature;

const PI_BOOT_FILE: &str = "boot/firmware/cmdline.txt";
const ENABLE_MEMORY: &str = "cgroup_enable=memory";
const DISABLE_MEMORY: &str = "cgroup_disable=memory";
const ENABLE_V2: &str = "systemd.unified_cgroup_hierarchy=1";
const ENABLE_PSI: &str = "psi=1";
const FIRST_WITH_PSI: (u32, u32) = (4, 20);

pub struct Kernel {
    family: Family,
    is_v2: bool,
    version: Option<(u32, u32)>,
    /// What it was booted with.
    command_line: String,
    /// What a Pi will be booted with next. Empty where that file is out of sight, as in a pod.
    boot_file: String,
}

fn has(text: &str, flag: &str) -> bool {
    text.split_whitespace().any(|word| word == flag)
}

impl Kernel {
    pub fn under(root: &Path, family: Family, is_v2: bool) -> Self {
        // A container sees its host's command line, so ours will do where the host's `/proc` is not mounted.
        let command_line =
            fs::read_to_string(root.join("proc/cmdline")).or_else(|_| fs::read_to_string("/proc/cmdline"));
        Self {
            family,
            is_v2,
            version: node::kernel_version(root),
            command_line: command_line.unwrap_or_default(),
            boot_file: fs::read_to_string(root.join(PI_BOOT_FILE)).unwrap_or_default(),
        }
    }

    pub fn fix(&self, lack: MissingFeature) -> String {
        match lack {
            MissingFeature::MemoryController => self.memory_controller(),
            MissingFeature::CpuBandwidth => "use a kernel built with CONFIG_CFS_BANDWIDTH=y".into(),
            MissingFeature::Pressure => self.pressure(),
            MissingFeature::Brake => self.cgroup_v2_on(node::SAFE_BRAKE),
            MissingFeature::Reclaim => self.cgroup_v2_on(node::RECLAIM),
        }
    }

    fn memory_controller(&self) -> String {
        // The last of the two counts. A Pi's device tree puts the one that disables before those of cmdline.txt.
        let last = self.command_line.split_whitespace().rfind(|word| [ENABLE_MEMORY, DISABLE_MEMORY].contains(word));
        let is_disabled = last == Some(DISABLE_MEMORY);
        let is_pi = self.family == Family::Pi;

        if is_pi && !has(&self.command_line, ENABLE_MEMORY) {
            return self.add_flag(ENABLE_MEMORY);
        }
        if is_disabled {
            return format!("remove `{DISABLE_MEMORY}` from {}, and reboot", self.place_of_flags());
        }
        if is_pi {
            return format!(
                "`{ENABLE_MEMORY}` is already set, and this kernel does not act on it: update the kernel and firmware. \
                 From Linux 6.12 it also needs cgroup v2"
            );
        }
        "use a kernel built with CONFIG_MEMCG=y".into()
    }

    fn pressure(&self) -> String {
        if !self.is_v2 {
            return format!("it needs cgroup v2 and CONFIG_PSI=y; {}", self.cgroup_v2_on(FIRST_WITH_PSI));
        }
        if has(&self.command_line, ENABLE_PSI) {
            return format!("`{ENABLE_PSI}` is already set, so use a kernel built with CONFIG_PSI=y");
        }
        if self.family == Family::Jetson {
            return "use a kernel built with CONFIG_PSI=y; no boot flag helps with JetPack 6's own".into();
        }
        self.add_flag(ENABLE_PSI)
    }

    /// For something that needs cgroup v2 on at least this version of Linux.
    pub fn cgroup_v2_on(&self, least: (u32, u32)) -> String {
        let (major, minor) = least;
        if self.is_v2 || self.version.is_some_and(|version| version < least) {
            let jetpacks =
                if self.family == Family::Jetson { "; JetPack 4 has 4.9, 5 has 5.10, and 6 has 5.15" } else { "" };
            return format!("use Linux {major}.{minor} or later, with cgroup v2{jetpacks}");
        }
        if has(&self.command_line, ENABLE_V2) {
            return format!("`{ENABLE_V2}` is already set, so use an init system that mounts cgroup v2");
        }
        self.add_flag(ENABLE_V2)
    }

    /// For a flag that the kernel was not booted with.
    fn add_flag(&self, flag: &str) -> String {
        if has(self.boot_file.lines().next().unwrap_or_default(), flag) {
            return format!("`{flag}` is already in /{PI_BOOT_FILE}; reboot");
        }
        if has(&self.boot_file, flag) {
            return format!(
                "`{flag}` is already in /{PI_BOOT_FILE}, but is not read: move it to the first line, and reboot"
            );
        }
        format!("add `{flag}` to {}, and reboot", self.place_of_flags())
    }

    fn place_of_flags(&self) -> &'static str {
        match self.family {
            Family::Pi => "the one line of /boot/firmware/cmdline.txt",
            Family::Jetson => "the APPEND line of /boot/extlinux/extlinux.conf",
            Family::Other => "the kernel command line",
        }
    }
}

//! A folder that looks like a node's file system, for an agent that must not touch this machine's cgroups.

use crate::{Process, process::agent};
use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};
use tempfile::TempDir;

pub const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    Cgroupfs,
    Systemd,
}

pub struct Host {
    root: TempDir,
    v2: bool,
    driver: Driver,
}

/// A container with half a core and 64 MiB, in a pod with the same.
pub struct Container {
    pub id: String,
    cpu: PathBuf,
    memory: PathBuf,
    v2: bool,
}

fn put(path: &Path, text: impl ToString) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // The agent must never see half a file.
    fs::write(path.with_extension("new"), format!("{}\n", text.to_string())).unwrap();
    fs::rename(path.with_extension("new"), path).unwrap();
}

impl Host {
    pub fn v2(driver: Driver) -> Self {
        let host = Self::with(true, driver, "6.1.0");
        put(&host.root().join("sys/fs/cgroup/cgroup.controllers"), "cpu memory");
        host
    }

    pub fn v1(driver: Driver) -> Self {
        Self::with(false, driver, "4.9.253-tegra")
    }

    fn with(v2: bool, driver: Driver, kernel: &str) -> Self {
        let host = Self { root: TempDir::new().unwrap(), v2, driver };
        put(&host.root().join("proc/sys/kernel/osrelease"), kernel);
        host
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn put(&self, path: &str, text: impl ToString) {
        put(&self.root().join(path), text);
    }

    pub fn state_file(&self) -> PathBuf {
        self.root().join("var/lib/trimtab-agent/state.json")
    }

    pub fn store_state(&self, state: &str) {
        put(&self.state_file(), state);
    }

    /// One with no name has no log link, like a pod's sandbox.
    pub fn add(&self, pod_uid: &str, id: &str, name: Option<&str>) -> Container {
        let path = match self.driver {
            Driver::Cgroupfs => format!("kubepods/burstable/pod{pod_uid}/{id}"),
            Driver::Systemd => format!(
                "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice/cri-containerd-{id}.scope",
                pod_uid.replace('-', "_")
            ),
        };
        if let Some(name) = name {
            put(&self.root().join(format!("var/log/containers/pod-1_shop_{name}-{id}.log")), "");
        }
        let tops = if self.v2 { ["", ""] } else { ["cpu,cpuacct", "memory"] };
        let [cpu, memory] = tops.map(|top| self.root().join("sys/fs/cgroup").join(top).join(&path));
        let container = Container { id: id.into(), cpu, memory, v2: self.v2 };
        let pressure = "some avg10=1.50 avg60=0.00 avg300=0.00 total=9\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=0";
        let v2_files = [
            ("cpu.stat", "usage_usec 2000000\nuser_usec 1\nnr_periods 9\nnr_throttled 3\nthrottled_usec 500000"),
            ("cpu.max", "50000 100000"),
            ("cpu.max.burst", "0"),
            ("cpu.pressure", pressure),
            ("memory.pressure", pressure),
            ("memory.events", "low 0\nhigh 0\nmax 4\noom 1\noom_kill 0"),
            ("memory.high", "max"),
            ("memory.max", "67108864"),
            ("../memory.max", "67108864"),
        ];
        let v1_files = [
            ("cpuacct.usage", "2000000000"),
            ("cpu.stat", "nr_periods 9\nnr_throttled 3\nthrottled_time 500000000"),
            ("cpu.cfs_quota_us", "50000"),
            ("cpu.cfs_period_us", "100000"),
            ("memory.oom_control", "oom_kill_disable 0\nunder_oom 0"),
            ("memory.limit_in_bytes", "67108864"),
            ("../memory.limit_in_bytes", "67108864"),
        ];
        if self.v2 { &v2_files[..] } else { &v1_files }.iter().for_each(|(file, text)| container.set(file, text));
        container.hold(20 * MIB);
        container
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(agent());
        command.arg("--root").arg(self.root());
        command
    }

    pub fn start_agent(&self, node: &str, broker: &str) -> Process {
        Process::start(self.command().args(["--node", node, "--broker", broker, "--report-every", "1s"]))
    }
}

impl Container {
    pub fn path(&self, file: &str) -> PathBuf {
        if file.contains("memory") { &self.memory } else { &self.cpu }.join(file)
    }

    pub fn set(&self, file: &str, text: impl ToString) {
        put(&self.path(file), text);
    }

    /// As the kernel does it: the file stays the same one. The text must be no shorter than before.
    pub fn overwrite(&self, file: &str, text: &str) {
        let file = fs::File::options().write(true).open(self.path(file)).unwrap();
        std::os::unix::fs::FileExt::write_all_at(&file, text.as_bytes(), 0).unwrap();
    }

    pub fn get(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap().trim().to_owned()
    }

    /// Returns after that long. On cgroup v2 only.
    pub fn use_cpu(&self, cores: f64, span: Duration) {
        let (started, stat) = (Instant::now(), self.get("cpu.stat"));
        let (usage, rest) = stat.trim_start_matches("usage_usec ").split_once('\n').unwrap();
        while started.elapsed() < span {
            let usec = usage.parse::<f64>().unwrap() + cores * started.elapsed().as_micros() as f64;
            self.set("cpu.stat", format!("usage_usec {usec:.0}\n{rest}"));
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// With 3 MiB of inactive cache and 1 MiB of active cache on top.
    pub fn hold(&self, bytes: u64) {
        let (inactive, current) = (3 * MIB, bytes + 4 * MIB);
        if self.v2 {
            self.set("memory.stat", format!("anon {bytes}\nfile {}\nshmem 0\ninactive_file {inactive}", 4 * MIB));
            self.set("memory.current", current);
        } else {
            self.set("memory.stat", format!("inactive_file 7\ntotal_rss {bytes}\ntotal_inactive_file {inactive}"));
            self.set("memory.usage_in_bytes", current);
        }
    }
}

//! The seven applications, and what can be read of them.

use crate::{
    traffic::{APPS, Client},
    vm::{Vm, container_status},
};
use serde_json::{Value, json};
use std::{
    thread,
    time::{Duration, Instant},
};

pub const MANIFEST: &str = include_str!("../lab/apps.yaml");

/// Who uses the node's CPU, each with its cgroups.
pub const CPU_USERS: [(&str, &str); 3] = [
    ("all pods", "kubepods.slice"),
    ("Trimtab's own", "$(for pid in $(pgrep 'trimtab|mosquitto'); do cut -d: -f3 /proc/$pid/cgroup; done | sort -u)"),
    ("the kubelet, the runtime and other services", "system.slice"),
];

pub struct Apps {
    pub vm: Vm,
}

/// As `eventually`, with patience for an emulated node that starts them all at once.
#[track_caller]
pub fn wait_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(900), "gave up waiting");
        thread::sleep(Duration::from_secs(1));
    }
}

impl Apps {
    pub fn deploy(vm: Vm) -> Self {
        vm.lab.apply(MANIFEST);
        Self { vm }
    }

    pub fn wait_for_answers(&self) {
        for (app, _) in APPS {
            wait_until(|| Client::new(app).request().is_ok());
        }
    }

    /// In the order of [`APPS`].
    fn pods(&self) -> [Value; APPS.len()] {
        let all = self.vm.lab.get(&["pods"])["items"].take();
        APPS.map(|(app, _)| {
            let mut pods = all.as_array().unwrap().iter();
            pods.find(|pod| pod["metadata"]["labels"]["app"] == app).unwrap().clone()
        })
    }

    pub fn size_of(&self, app: &str) -> Value {
        self.vm.lab.pod(app)["spec"]["containers"][0]["resources"].take()
    }

    /// As the kubelet has applied them.
    pub fn sizes_in_force(&self) -> [Value; APPS.len()] {
        self.pods().map(|pod| container_status(&pod)["resources"].clone())
    }

    /// In the order of [`CPU_USERS`].
    pub fn cpu_seconds(&self) -> [f64; CPU_USERS.len()] {
        CPU_USERS.map(|(_, cgroups)| {
            let script = format!("for cgroup in {cgroups}; do grep usage_usec /sys/fs/cgroup/$cgroup/cpu.stat; done");
            self.vm
                .node
                .shell(&script)
                .split_whitespace()
                .filter_map(|word| word.parse::<f64>().ok())
                .fold(0.0, |sum, micros| sum + micros / 1e6)
        })
    }

    /// Each change of a pod's spec adds one to its generation.
    pub fn resizes(&self) -> u64 {
        self.pods().iter().map(|pod| pod["metadata"]["generation"].as_u64().unwrap() - 1).sum()
    }

    pub fn restarts(&self) -> u64 {
        self.pods().iter().map(|pod| container_status(pod)["restartCount"].as_u64().unwrap()).sum()
    }

    /// Gives Redis 300 MB of data, where its limit is 256Mi. It stops at a request that fails, or after two
    /// minutes: a Redis at its limit is not always killed, and may instead read its code from the disk again and again.
    pub fn fill_redis(&self) {
        let mut client = Client::new("redis");
        let deadline = Instant::now() + Duration::from_secs(120);
        for key in 0..600 {
            if Instant::now() > deadline || client.redis(&format!("SETRANGE data-{key} 500000 x")).is_err() {
                return;
            }
        }
    }

    /// As VPA or a person would. It returns when the kubelet has applied it.
    pub fn resize_redis(&self, cpu: &str) {
        let pod = self.vm.lab.pod("redis")["metadata"]["name"].take();
        let patch = json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": cpu}}}]}});
        self.vm.lab.kubectl(&["patch", "pod", pod.as_str().unwrap(), "--subresource=resize", "-p", &patch.to_string()]);
        wait_until(|| self.cpu_in_force("redis") == cpu);
    }

    pub fn cpu_in_force(&self, app: &str) -> Value {
        container_status(&self.vm.lab.pod(app))["resources"]["requests"]["cpu"].clone()
    }

    pub fn redis_is_empty(&self) -> bool {
        Client::new("redis").redis("EXISTS data-0").is_ok_and(|count| count == 0)
    }
}

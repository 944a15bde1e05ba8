//! The whole loop on real kubelets and kernels.
#![allow(clippy::unwrap_used)]

mod remedies;
mod sizing;

use serde_json::{Value, json};
use trimtab_e2e::{
    eventually,
    lab::workload,
    vm::{NODE, Vm, container_status},
};

const IDLE: &str = "sleep 1000000";
const BUSY: &str = "while :; do :; done";
fn deploy(vm: &Vm, name: &str, cpu: &str, script: &str) {
    let resources = json!({"requests": {"cpu": cpu, "memory": "48Mi"}, "limits": {"memory": "64Mi"}});
    vm.lab.apply(workload("Deployment", name, NODE, resources, script));
}

fn applied(vm: &Vm, name: &str) -> Value {
    container_status(&vm.lab.pod(name))["resources"].clone()
}

/// Over 20 s of the node's own clock.
fn cores(vm: &Vm, cgroups: &[String]) -> f64 {
    let files = cgroups.iter().map(|cgroup| format!(" {cgroup}/cpu.stat")).collect::<String>();
    let look = format!("awk '/^usage_usec/ {{ sum += $2 }} END {{ print sum / 1000000, $1 }}' {files} /proc/uptime");
    let output = vm.node.shell(&format!("{look}; sleep 20; {look}"));
    let numbers: Vec<f64> = output.split_whitespace().map(|number| number.parse().unwrap()).collect();
    (numbers[2] - numbers[0]) / (numbers[3] - numbers[1])
}

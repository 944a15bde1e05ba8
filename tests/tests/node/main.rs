//! The whole loop on real kubelets and kernels.
#![allow(clippy::unwrap_used)]

mod calls;
mod offload;
mod protect;
mod remedies;
mod rescue;
mod sizing;
// Its tests replace the node, so its name puts them last.
mod variants;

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

fn restarts(vm: &Vm, name: &str) -> Value {
    container_status(&vm.lab.pod(name))["restartCount"].clone()
}

fn wait_for_brake(vm: &Vm, cgroup: &str) {
    eventually(|| vm.node.read(cgroup, "memory.high"), |high| high.parse::<u64>().is_ok());
}

/// Until the container uses more than the limit that [`deploy`] gives it.
fn wait_for_growth(vm: &Vm, cgroup: &str, file: &str) {
    eventually(|| vm.node.read(cgroup, file).parse::<u64>().unwrap(), |used| *used > 75 << 20);
}

/// Changes a request as VPA or a person would, and returns when the kubelet has applied it.
fn resize_by_hand(vm: &Vm, name: &str, resource: &str, request: &str) {
    let pod = vm.lab.pod(name)["metadata"]["name"].as_str().unwrap().to_owned();
    let patch = json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {resource: request}}}]}});
    vm.lab.kubectl(&["patch", "pod", &pod, "--subresource", "resize", "--patch", &patch.to_string()]);
    eventually(|| applied(vm, name), |now| now["requests"][resource] == request);
}

/// Over 20 s of the node's own clock.
fn cores(vm: &Vm, cgroups: &[String]) -> f64 {
    let files = cgroups.iter().map(|cgroup| format!(" {cgroup}/cpu.stat")).collect::<String>();
    let look = format!("awk '/^usage_usec/ {{ sum += $2 }} END {{ print sum / 1000000, $1 }}' {files} /proc/uptime");
    let output = vm.node.shell(&format!("{look}; sleep 20; {look}"));
    let numbers: Vec<f64> = output.split_whitespace().map(|number| number.parse().unwrap()).collect();
    (numbers[2] - numbers[0]) / (numbers[3] - numbers[1])
}

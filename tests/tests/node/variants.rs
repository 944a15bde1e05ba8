//! Other kinds of node, each booted for one short run.

use crate::*;

/// By 2 MiB a second, which the agent can follow with no brake.
const CREEPS: &str = "until [ -e /flags/grow ]; do sleep 1; done
    for step in $(seq 40); do dd if=/dev/zero bs=2M count=1 | sleep 1000000 & sleep 1; done; wait";

/// Returns the container's cgroup.
fn rescue_and_resize(vm: &Vm, usage_file: &str) -> String {
    vm.lab.apply_policy("WorkloadPolicy", "{mode: Enforce, manage: {cpu: Off}}");
    deploy(vm, "grower", "50m", CREEPS);
    let cgroup = vm.cgroup("grower");
    eventually(|| vm.node.shell("cat /var/lib/trimtab-agent/state.json"), |state| state.contains("rescue_ceiling"));

    vm.node.shell("touch /run/flags/grow");
    wait_for_growth(vm, &cgroup, usage_file);
    eventually(|| applied(vm, "grower"), |now| now["limits"]["memory"] == "128Mi");
    resize_by_hand(vm, "grower", "cpu", "120m");
    vm.node.shell("systemctl daemon-reload");

    assert_eq!(vm.node.shell("dmesg | grep oom-kill"), "");
    assert_eq!(restarts(vm, "grower"), 0);
    cgroup
}

fn doctor(vm: &Vm) -> Value {
    serde_json::from_str(&vm.node.shell("trimtab-agent doctor --output json")).unwrap()
}

#[test]
#[ignore = "needs the lab's nodes"]
fn a_pod_is_rescued_under_the_cgroupfs_driver() {
    let vm = Vm::of_kind("cgroupfs");
    let cgroup = rescue_and_resize(&vm, "memory.current");
    assert!(cgroup.starts_with("/sys/fs/cgroup/kubepods/burstable/pod"), "{cgroup}");
    assert_eq!(doctor(&vm)["findings"], json!([]));
}

#[test]
#[ignore = "needs the lab's nodes"]
fn kernel_with_cgroup_v1_has_its_pod_rescued_and_its_leak_ended() {
    let mut vm = Vm::of_kind("cgroup-v1");
    let cgroup = rescue_and_resize(&vm, "memory.usage_in_bytes");
    assert_eq!(vm.node.read(&cgroup, "../memory.limit_in_bytes"), "134217728");
    assert_eq!(doctor(&vm)["cgroup_version"], 1);
    vm.lab.wait_for_risk("no memory brake");
    protect::end_a_leak_offline(&mut vm);
}

#[test]
#[ignore = "needs the lab's nodes"]
fn kernel_without_pressure_figures_has_its_pod_rescued_and_the_shipped_units_shut_it_down() {
    let mut vm = Vm::of_kind("no-psi");
    rescue_and_resize(&vm, "memory.current");
    assert!(doctor(&vm)["findings"][0]["problem"].as_str().unwrap().contains("no pressure figures"));
    vm.lab.wait_for_risk("no pressure figures");
    protect::end_a_leak_offline(&mut vm);

    vm.node.shell("systemctl start trimtab-shutdown.path");
    vm.lab.broker.publish("trimtab/default.vm1/requests", &trimtab_common::wire::Message::ShutDown.encode(), false);
    eventually(|| vm.node.is_off(), |off| *off);
}

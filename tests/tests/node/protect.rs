//! A leak on a protected node.

use crate::*;
use trimtab_e2e::hog::hog;

/// The database is larger than the leak ever gets, and further over its request.
pub fn end_a_leak_offline(vm: &mut Vm) {
    vm.lab.apply(include_str!("../../../deploy/examples/protect.yaml"));
    vm.lab.apply(hog("database", "take_all_but(600); rest()"));
    eventually(|| vm.node.shell("cat /var/log/containers/database*"), |log| log.contains("resting"));
    vm.lab.apply(hog("leak", "while not os.path.exists('/dev/shm/go'): time.sleep(1)\nleak(20)"));
    let leak = eventually(|| vm.lab.get(&["pod", "leak"]), |pod| container_status(pod)["ready"] == true);
    let uid = leak["metadata"]["uid"].as_str().unwrap();
    eventually(|| vm.node.shell("cat /var/lib/trimtab-agent/state.json"), |state| state.contains(uid));

    vm.lab.broker.stop();
    vm.node.stop_agent();
    vm.node.start_agent();
    assert_eq!(vm.node.shell("for shm in /run/containerd/*/sandboxes/*/shm; do touch $shm/go; done"), "");
    let phase = |vm: &Vm, pod| vm.lab.get(&["pod", pod])["status"]["phase"].take();
    eventually(|| phase(vm, "leak"), |phase| phase == "Failed");
    assert_eq!(phase(vm, "database"), "Running");
    assert_eq!(vm.node.shell("dmesg | grep global_oom"), "");

    vm.lab.broker.restart();
    eventually(|| vm.lab.events(), |events| events.contains(&"EndedToSaveNode".into()));
    vm.lab.kubectl(&["delete", "pods", "--selector=role=hog"]);
}

#[test]
#[ignore = "needs the lab's nodes"]
fn a_leak_is_ended_offline_and_not_the_larger_database_and_floors_go_with_the_policy() {
    let mut vm = Vm::new("protect");
    deploy(&vm, "bystander", "50m", IDLE);
    let bystander = vm.cgroup("bystander");
    end_a_leak_offline(&mut vm);
    assert_eq!(restarts(&vm, "bystander"), 0);
    assert!(!vm.node.shell(&format!("grep VmLck /proc/{}/status", vm.node.agent_pid())).ends_with(" 0 kB"));

    for cgroup in ["/sys/fs/cgroup/system.slice", &format!("{bystander}/../..")] {
        vm.node.make_systemd_rewrite(cgroup);
    }
    let files = format!("/sys/fs/cgroup/system.slice/memory.min {bystander}/{{.,..,../..,../../..}}/memory.low");
    let floors =
        || vm.node.shell(&format!("cat {files}")).lines().map(|line| line.parse().unwrap()).collect::<Vec<u64>>();
    eventually(floors, |floors| floors[0] > 100 << 20 && floors[1] >> 20 == 48 && !floors.contains(&0));
    vm.lab.kubectl(&["delete", "nodepolicy", "protect"]);
    eventually(floors, |floors| *floors == [0; 5]);
}

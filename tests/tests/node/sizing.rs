//! Right-sizing, node quotas and rescues.

use crate::*;

/// dd keeps its buffer while it waits for a reader.
const GROWS: &str = "until [ -e /flags/grow ]; do sleep 1; done; dd if=/dev/zero bs=90M count=1 | sleep 1000000";

fn wait_for_brake(vm: &Vm, cgroup: &str) {
    eventually(|| vm.node.read(cgroup, "memory.high"), |high| high.parse::<u64>().is_ok());
}

#[test]
#[ignore = "needs the lab's nodes"]
fn advice_writes_nothing_and_then_enforcing_shrinks_a_deployment_with_no_restart() {
    let vm = Vm::new("shrink");
    deploy(&vm, "web", "800m", IDLE);
    vm.lab.apply_policy("WorkloadPolicy", "{mode: Advise}");
    vm.lab.apply_policy("NodePolicy", "{quota: {cpu: {limit: 100m}}}");
    let cgroup = vm.cgroup("web");
    let settings =
        || vm.node.shell(&format!("cd {cgroup}; cat cpu.max cpu.weight memory.high memory.max ../memory.max"));
    let (before, declared) = (settings(), applied(&vm, "web"));
    let advice = || vm.lab.trimtab(&["advise", "-n", &vm.lab.namespace])["workloads"][0].take();
    let advice = eventually(advice, |advice| advice["history_seconds"].as_u64() > Some(25));
    assert!(advice["cpu_request"].as_f64().unwrap() < 0.4, "{advice}");
    assert_eq!(
        (settings(), applied(&vm, "web"), vm.lab.events()),
        (before.clone(), declared.clone(), vec!["Advising".into()])
    );
    assert!(!vm.lab.kubectl(&["get", "pods,deployments", "-o", "json", "--show-managed-fields"]).contains("trimtab"));

    vm.lab.kubectl(&["delete", "nodepolicy", "test"]);
    vm.lab.apply_policy("WorkloadPolicy", "{mode: Enforce}");
    let shrunk = eventually(|| applied(&vm, "web"), |now| now["requests"]["cpu"] != "800m");
    let number = |resource: &str, unit| shrunk["requests"][resource].as_str()?.strip_suffix(unit)?.parse::<u32>().ok();
    assert!(number("cpu", "m").unwrap() < 400 && number("memory", "Mi").unwrap() < 24, "{shrunk}");
    assert_eq!(shrunk["limits"], declared["limits"]);
    assert_eq!(vm.cgroup("web"), cgroup, "the container was replaced");

    assert_eq!(vm.lab.trimtab(&["revert", "web", "-n", &vm.lab.namespace])["changed"], json!([]));
    assert_eq!((applied(&vm, "web"), settings()), (declared, before));
    assert_eq!(container_status(&vm.lab.pod("web"))["restartCount"], 0);
}

#[test]
#[ignore = "needs the lab's nodes"]
fn busy_pods_are_held_to_the_node_quota_also_with_the_broker_stopped() {
    let mut vm = Vm::new("quota");
    vm.lab.apply_policy("NodePolicy", "{mode: Enforce, quota: {cpu: {ofCapacity: 0.2}}}");
    let names = ["first", "second"];
    names.iter().for_each(|name| deploy(&vm, name, "50m", BUSY));
    let cgroups = names.map(|name| vm.cgroup(name));
    let assert_held = |vm: &Vm, when: &str| {
        let quota = |cgroup: &String| {
            vm.node.read(cgroup, "cpu.max").split(' ').next().unwrap().parse::<u32>().unwrap_or(u32::MAX)
        };
        eventually(|| cgroups.each_ref().map(quota), |quotas| quotas.iter().all(|quota| *quota < 30_000));
        // On a busy host the VM itself runs short, so too little is measured again. Too much never is.
        let used = eventually(|| cores(vm, &cgroups), |used| *used >= 0.38);
        println!("{when}: {used:.3} cores of 0.400");
        assert!(used <= 0.42, "{when}: {used} cores");
    };
    assert_held(&vm, "connected");
    assert!(vm.lab.events().contains(&"CPUCapped".into()));

    vm.lab.broker.stop();
    vm.node.end_agent("TERM");
    assert_eq!(vm.node.read(&cgroups[0], "cpu.max"), "max 100000");
    vm.node.start_agent();
    assert_held(&vm, "restarted with no broker");

    vm.node.shell("trimtab-agent release");
    assert_eq!(cgroups.each_ref().map(|cgroup| vm.node.read(cgroup, "cpu.max")), ["max 100000"; 2]);
}

#[test]
#[ignore = "needs the lab's nodes"]
fn a_growing_pod_survives_what_kills_its_twin_and_a_killed_agent_leaves_no_brake() {
    let vm = Vm::new("rescue");
    let exclude = "[{kind: Deployment, name: twin}]";
    vm.lab.apply_policy("WorkloadPolicy", &format!("{{mode: Enforce, manage: {{cpu: Off}}, exclude: {exclude}}}"));
    for (name, script) in [("grower", GROWS), ("twin", GROWS), ("bystander", IDLE)] {
        deploy(&vm, name, "50m", script);
    }
    let [grower, _, bystander] = ["grower", "twin", "bystander"].map(|name| vm.cgroup(name));
    wait_for_brake(&vm, &grower);
    vm.node.shell("touch /run/flags/grow");
    eventually(|| container_status(&vm.lab.pod("twin")).to_string(), |status| status.contains("OOMKilled"));
    vm.lab.kubectl(&["delete", "deployment", "twin"]);
    eventually(|| applied(&vm, "grower"), |now| now["limits"]["memory"] == "128Mi");
    eventually(|| vm.node.read(&grower, "memory.current").parse::<u64>().unwrap(), |used| *used > 90 << 20);
    eventually(|| vm.lab.events(), |events| events.contains(&"MemoryRescued".into()));

    let resize = json!({"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "120m"}}}]}});
    let pod = vm.lab.pod("grower")["metadata"]["name"].as_str().unwrap().to_owned();
    vm.lab.kubectl(&["patch", "pod", &pod, "--subresource", "resize", "--patch", &resize.to_string()]);
    eventually(|| applied(&vm, "grower"), |now| now["requests"]["cpu"] == "120m");
    vm.node.end_agent("TERM");
    vm.node.start_agent();

    wait_for_brake(&vm, &bystander);
    let brakes = "cat /sys/fs/cgroup/kubepods/*/pod*/*/memory.high | sort -u";
    assert_eq!(vm.node.shell(&format!("kill -s KILL $(cat /run/agent.pid); sleep 5; {brakes}")), "max");
    assert_eq!(vm.node.read(&grower, "memory.max"), (128 << 20).to_string());
    assert!(vm.node.read(&grower, "memory.current").parse::<u64>().unwrap() > 90 << 20);
    assert_eq!(container_status(&vm.lab.pod("grower"))["restartCount"], 0);
}

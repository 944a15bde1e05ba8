//! The graph of a real application, from a real kernel's tables.

use crate::*;
use std::{process::Command, time::Instant};
use trimtab_e2e::{apps::wait_until, lab::movable, program, stdout, traffic::Client};

const REDIS: &str = "exec redis-server --port 8080 --protected-mode no --save ''";

fn start(vm: &Vm, name: &str, script: &str) {
    let mut tier = movable(workload("Deployment", name, NODE, json!({"requests": {"cpu": "100m"}}), script));
    let pod = &mut tier["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "tiers", "configMap": {"name": "tiers"}}]);
    let container = &mut pod["containers"][0];
    container["image"] = json!("lab.test/apps:v1");
    container["volumeMounts"] = json!([{"name": "tiers", "mountPath": "/tiers"}]);
    container["readinessProbe"] = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 2, "timeoutSeconds": 5});
    vm.lab.apply(tier);
}

fn calls(vm: &Vm) -> Vec<String> {
    let all = vm.lab.trimtab(&["graph"])["calls"].take();
    let name = |end: &Value| end.as_str().unwrap().replace(&format!("{}/", vm.lab.namespace), "");
    all.as_array().unwrap().iter().map(|call| format!("{}>{}", name(&call["from"]), name(&call["to"]))).collect()
}

#[test]
#[ignore = "needs the lab's nodes"]
fn one_request_through_three_tiers_shows_their_graph_and_no_other_call() {
    let mut vm = Vm::new("calls");
    // With its default settings.
    vm.node.shell("sed -i /report-every/d /etc/trimtab/agent.toml; systemctl restart trimtab-agent");
    vm.lab.apply(include_str!("../../lab/tiers.yaml"));
    vm.lab.apply_policy("ServiceGraph", "{}");
    for (name, script) in [("cache", REDIS), ("bystander", REDIS), ("web", "sh /tiers/web.sh")] {
        start(&vm, name, script);
    }
    let is_ready = |name| container_status(&vm.lab.pod(name))["ready"] == true;
    wait_until(|| is_ready("cache"));
    start(&vm, "api", "exec python3 /tiers/api.py");
    wait_until(|| is_ready("web") && is_ready("api"));

    wait_until(|| Client::new("flask").request().is_ok());
    let asked = Instant::now();
    assert_eq!(eventually(|| calls(&vm), |calls| calls.len() >= 2), ["api>cache", "web>api"]);
    println!("The graph was found {:.0?} after the request", asked.elapsed());

    vm.lab.wait_for_policy("servicegraph/test", |status| status["matched"] == 3);
    vm.lab.apply(stdout(Command::new(program("trimtab")).args(["graph", &vm.lab.namespace, "-o", "yaml"])));
    let services = vm.lab.get(&["servicegraph", "found"])["spec"]["services"].take();
    assert_eq!(services[0], json!({"name": "web", "minReplicas": 1, "maxReplicas": 4, "calls": [{"service": "api"}]}));
    assert_eq!(services[2], json!({"name": "cache", "minReplicas": 1, "maxReplicas": 1, "calls": []}));

    vm.node.stop_agent();
    vm.lab.start_learner(&[]);
    assert_eq!(calls(&vm), ["api>cache", "web>api"]);
}

#[test]
#[ignore = "needs the lab's nodes"]
fn the_shipped_units_set_the_clock_alarm_that_the_learner_asks_for() {
    let vm = Vm::new("alarm");
    let stay_on = "sed -i /poweroff/d /etc/systemd/system/trimtab-shutdown.service; systemctl daemon-reload";
    vm.node.shell(&format!("{stay_on}; systemctl start trimtab-shutdown.path"));
    eventually(|| vm.lab.trimtab(&["status"])["nodes"][0]["reporting"].clone(), |reporting| reporting == true);

    let request = trimtab_common::wire::Message::ShutDownFor { seconds: 3600 };
    vm.lab.broker.publish("trimtab/default.vm1/requests", &request.encode(), false);
    let left = || vm.node.shell("cd /sys/class/rtc/rtc0; echo $(($(cat wakealarm) - $(cat since_epoch)))");
    eventually(left, |seconds| (3500..=3600).contains(&seconds.parse::<i64>().unwrap()));
}

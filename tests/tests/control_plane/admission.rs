//! The webhook, and CPU for a start.

use crate::stage::*;

fn millicores(size: &Value) -> u32 {
    let cpu = size["requests"]["cpu"].as_str().unwrap();
    cpu.strip_suffix('m').map_or_else(|| 1000 * cpu.parse::<u32>().unwrap(), |cpu| cpu.parse().unwrap())
}

fn recreate(stage: &Stage, workload: &str) -> Value {
    stage.lab.kubectl(&["delete", "pod", name_of(&stage.lab.pod(workload))]);
    stage.scheduled(workload, 1).remove(0)
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_heavy_start_gets_its_cpu_in_a_new_pod_and_after_a_restart_and_with_no_learner_pods_start_as_declared() {
    let mut stage = Stage::new("start");
    let declared = json!({"requests": {"cpu": "3", "memory": "60Mi"}});
    stage.lab.apply(stage.workload("Deployment", "web", declared.clone()));
    let pod = stage.scheduled("web", 1).remove(0);
    stage.start(&pod, 0, false).use_cpu(2.0, Duration::from_secs(6));
    stage.set_status(&pod, json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    stage.lab.apply_policy("WorkloadPolicy", "{mode: Enforce}");
    eventually(|| stage.size("web"), |size| millicores(size) < 1000);

    let pod = recreate(&stage, "web");
    let size = &pod["spec"]["containers"][0]["resources"];
    assert!((1500..3000).contains(&millicores(size)) && size["requests"]["memory"] != "60Mi", "{size}");
    stage.start(&pod, 0, true);
    eventually(|| stage.size("web"), |size| millicores(size) < 1000);
    stage.start(&pod, 1, false);
    eventually(|| stage.size("web"), |size| millicores(size) >= 1500);

    stage.lab.learner = None;
    assert_eq!(recreate(&stage, "web")["spec"]["containers"][0]["resources"], declared);
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_best_effort_pod_waits_for_a_restart_until_its_policy_allows_one() {
    let stage = Stage::new("restart");
    stage.run(&movable(stage.workload("Deployment", "web", json!({}))));
    let old = stage.lab.pod("web");
    stage.lab.apply_policy("WorkloadPolicy", "{mode: Enforce}");
    let waiting = |status: &Value| status["conditions"][2]["status"] == "True";
    assert_eq!(stage.lab.wait_for_policy("workloadpolicy/test", waiting)["conditions"][2]["type"], "WaitingForRestart");
    assert_eq!(stage.lab.pods("web").len(), 1);

    stage.lab.apply_policy("WorkloadPolicy", "{mode: Enforce, allow: [Resize, Restart]}");
    let new = stage.scheduled("web", 2).into_iter().find(|pod| name_of(pod) != name_of(&old)).unwrap();
    assert_eq!(new["status"]["qosClass"], "Burstable");
    stage.start(&new, 0, true);
    eventually(|| stage.lab.pods("web"), |pods| pods.len() == 1 && name_of(&pods[0]) == name_of(&new));
    stage.lab.wait_for_policy("workloadpolicy/test", |status| !waiting(status));

    stage.lab.kubectl(&["delete", "workloadpolicy", "test"]);
    eventually(|| stage.lab.get(&["mutatingwebhookconfigurations"]), |list| list["items"] == json!([]));
}

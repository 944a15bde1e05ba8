//! Right-sizing, within what the cluster allows.

use crate::stage::*;

#[test]
#[ignore = "needs the lab's control plane"]
fn pods_of_each_kind_and_a_native_sidecar_are_resized_and_put_back_when_the_policy_goes() {
    let stage = Stage::new("kinds");
    stage.deploy("StatefulSet", "db");
    stage.deploy("DaemonSet", "logs");
    let mut web = stage.workload("Deployment", "web", declared());
    web["spec"]["template"]["spec"]["initContainers"] = json!([{"name": "proxy", "image": "i", "restartPolicy": "Always", "resources": declared()},
            {"name": "migrate", "image": "i", "resources": {"requests": {"cpu": "100m"}}}]);
    stage.run(&web);
    stage.lab.apply_policy("WorkloadPolicy", "{mode: Enforce, bounds: {cpu: {min: 0.02}}}");

    for name in ["db", "logs", "web"] {
        let size = stage.wait_until_resized(name);
        assert_eq!((&size["requests"]["cpu"], &size["limits"]), (&json!("20m"), &declared()["limits"]), "{name}");
    }
    let sidecar = || stage.lab.pod("web")["spec"]["initContainers"][0]["resources"].take();
    eventually(sidecar, |size| size["requests"]["cpu"] == "20m");
    // The plain init container runs beside the sidecar, and the two need more than the pod does later.
    assert_eq!(stage.status()["reserved"]["now"]["cpu"], 0.02 + 0.02 + 0.12);
    let template = stage.lab.get(&["deployment", "web"])["spec"]["template"].take();
    assert_eq!(template["spec"]["containers"][0]["resources"], declared());
    let policy = || stage.lab.get(&["workloadpolicy", "test"])["status"].take();
    eventually(policy, |status| status["phase"] == "Applied" && status["matched"] == 3);
    assert!(stage.lab.events().contains(&"Resized".into()));
    assert!(stage.status()["nodes"][0]["model"].is_u64(), "the agent has no model");

    stage.lab.kubectl(&["delete", "workloadpolicy", "test"]);
    eventually(|| stage.lab.get(&["pods"]).to_string(), |pods| !pods.contains("trimtab.dev/original"));
    assert_eq!([stage.size("db"), stage.size("logs"), stage.size("web"), sidecar()], [(); 4].map(|()| declared()));

    let patches = stdout(Command::new(program("trimtab")).args(["advise", "-o", "patch", "--workload", "/web/"]));
    stage.lab.kubectl(&["patch", "deployment", "web", "--patch", &patches]);
    let pod = stage.lab.get(&["deployment", "web"])["spec"]["template"]["spec"].take();
    for list in ["containers", "initContainers"] {
        assert_eq!(pod[list][0]["resources"]["requests"]["cpu"], "5m", "{patches}");
    }
}

/// How often its CPU request and its memory request were changed.
fn applied(stage: &Stage, workload: &str) -> [usize; 2] {
    let journal = stage.lab.journal(workload);
    assert!(journal.iter().all(|entry| entry["outcome"]["state"] != "failed"), "{journal:#?}");
    ["cpu_request", "memory_request"]
        .map(|field| journal.iter().filter(|entry| entry["to"]["app"][field].is_u64()).count())
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_limit_range_and_a_resource_quota_give_one_admissible_change_and_then_none() {
    let stage = Stage::new("limits");
    let web = stage.run(&stage.workload("Deployment", "web", json!({"requests": {"cpu": "400m", "memory": "60Mi"}})));
    web.hold(500 << 20);
    stage.lab.apply("{apiVersion: v1, kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, min: {cpu: 150m}}]}}");
    stage
        .lab
        .apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.memory: 200Mi}}}");
    eventually(|| stage.lab.get(&["resourcequota", "q"]), |quota| quota["status"]["used"]["requests.memory"] == "60Mi");
    stage.lab.apply_policy("WorkloadPolicy", "{mode: Enforce}");

    assert_eq!(stage.wait_until_resized("web")["requests"], json!({"cpu": "150m", "memory": "200Mi"}));
    stage.lab.wait_for_risk("a ResourceQuota has no room");
    stage.lab.wait_for_risk("a LimitRange keeps its cpu request at 150m");
    stage.watch("web", 8);
    assert_eq!(applied(&stage, "web"), [1, 1]);
}

#[test]
#[ignore = "needs the lab's control plane"]
fn advice_beyond_the_node_is_clamped_to_the_room_left_and_reported_and_nothing_is_evicted() {
    let stage = Stage::new("room");
    stage.run(&stage.workload("Deployment", "neighbour", json!({"requests": {"memory": "512Mi"}})));
    let web = stage.run(&stage.workload("Deployment", "web", json!({"requests": {"cpu": "400m", "memory": "60Mi"}})));
    web.hold(3 << 30);
    let before = stage.lab.pod("web");
    stage.lab.apply_policy("WorkloadPolicy", "{target: {name: web}, mode: Enforce, allow: [Resize, Move, Restart]}");

    assert_eq!(stage.wait_until_resized("web")["requests"]["memory"], "1536Mi");
    stage.lab.wait_for_risk("for which the node has no room");
    stage.watch("web", 5);
    assert_eq!((name_of(&stage.lab.pod("web")), applied(&stage, "web")), (name_of(&before), [1, 1]));
}

#[test]
#[ignore = "needs the lab's control plane"]
fn the_cpu_and_replicas_of_an_autoscaled_workload_are_left_alone_with_the_reason() {
    let stage = Stage::new("hpa");
    let mut web = stage.workload("Deployment", "web", declared());
    web["spec"]["replicas"] = json!(2);
    stage.run(&web);
    stage.lab.kubectl(&["autoscale", "deployment", "web", "--min", "1", "--max", "4", "--cpu", "80%"]);
    stage.lab.apply_policy("WorkloadPolicy", "{mode: Enforce, allow: [Resize, Scale], quota: {cpu: {ofUsage: 0.5}}}");

    let size = eventually(|| stage.size("web"), |size| size["requests"]["memory"] != "60Mi");
    let status = stage.lab.wait_for_policy("workloadpolicy/test", |status| status["phase"] == "Applied");
    assert!(status["reason"].to_string().contains("left to the autoscaler web"), "{status}");
    assert_eq!((&size["requests"]["cpu"], stage.lab.replicas("web")), (&json!("400m"), 2));
}

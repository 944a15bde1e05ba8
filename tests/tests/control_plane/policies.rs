//! Policies: what is refused, what conflicts, and who else writes.

use crate::stage::*;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");

#[test]
#[ignore = "needs the lab's control plane"]
fn the_examples_are_valid_and_an_invalid_policy_is_refused_with_the_field_and_the_cause() {
    let lab = Lab::new("invalid");
    lab.kubectl(&["apply", "--dry-run=server", "--filename", &format!("{DEPLOY}/examples")]);
    for (spec, field, cause) in [
        ("{quota: {memory: {limit: 512m}}}", "spec.quota.memory.limit", "such as 512Mi"),
        ("{quota: {memory: {limit: 6GB}}}", "spec.quota.memory.limit", "such as 512Mi"),
        ("{quota: {cpu: {limit: lots}}}", "spec.quota.cpu.limit", "should match"),
        ("{quota: {cpu: {ofCapacity: 80}}}", "spec.quota.cpu", "up to 1, such as 0.8"),
        ("{quota: {cpu: {ofUsage: -1}}}", "spec.quota.cpu", "above 0"),
        ("{quota: {cpu: {ofUsage: 0.5, limit: 1}}}", "spec.quota.cpu", "at most 1"),
        ("{bounds: {memory: {min: 2Gi, max: 1Gi}}}", "spec.bounds.memory", "min must not be above max"),
        ("{mode: enforce}", "spec.mode", "\"Enforce\""),
        ("{allow: [Migrate]}", "spec.allow[0]", "\"Move\""),
        ("{manage: {cpu: Limits}}", "spec.manage.cpu", "RequestsAndLimits"),
        ("{latency: {preset: Istio, probe: {port: 80}}}", "spec.latency", "at most one"),
        ("{latency: {probe: {port: 70000}}}", "spec.latency.probe.port", "65535"),
        ("{qouta: {}}", "spec.qouta", "unknown field"),
    ] {
        let message = lab.refusal(policy("WorkloadPolicy", "test", spec));
        assert!(message.contains(field) && message.contains(cause), "{spec}: {message}");
    }
    for spec in [
        "{manage: {cpu: Off}, quota: {cpu: {limit: 0.5}}}",
        "{quota: {cpu: {ofUsage: 2}, memory: {limit: 1073741824}}}",
    ] {
        lab.apply_policy("WorkloadPolicy", spec);
    }
}

#[test]
#[ignore = "needs the lab's control plane"]
fn the_conflicts_of_the_paper_can_be_replayed_and_reset() {
    let lab = Lab::new("paper");
    let kubectl = |arguments: &[&str]| stdout(Command::new("kubectl").args(arguments));
    let policies = || {
        let list = lab.get(&["workloadpolicies", "--all-namespaces", "--sort-by", ".metadata.name"]);
        list["items"].as_array().unwrap().iter().map(|policy| policy["status"].clone()).collect::<Vec<_>>()
    };
    let phases = |wanted: &[&str]| eventually(policies, |all| all.iter().map(|status| &status["phase"]).eq(wanted));
    for file in ["1-workloads", "2-policy-a", "3-policy-b", "4-policy-c"] {
        kubectl(&["apply", "--filename", &format!("{DEPLOY}/conflicts/{file}.yaml")]);
    }

    let loser = phases(&["Applied", "Disabled", "Applied"]).remove(1);
    let reason = "policy a sets another memory quota for conflicts-1/deployment/consumer-app, and is older";
    assert_eq!((&loser["reason"], &loser["conditions"][0]["status"]), (&json!(reason), &json!("False")));
    eventually(|| kubectl(&["events", "--namespace", "conflicts-1", "--types", "Warning"]), |all| all.contains(reason));

    kubectl(&["delete", "--filename", &format!("{DEPLOY}/conflicts/2-policy-a.yaml")]);
    phases(&["Applied", "Applied"]);
    kubectl(&["delete", "--ignore-not-found", "--wait=false", "--filename", &format!("{DEPLOY}/conflicts")]);
    phases(&[]);
}

#[test]
#[ignore = "needs the lab's control plane"]
fn when_git_keeps_resetting_the_replicas_trimtab_backs_off_and_names_the_writer() {
    let stage = Stage::new("git");
    let mut web = stage.workload("Deployment", "web", declared());
    web["spec"]["replicas"] = json!(3);
    stage.run(&web);
    stage.lab.apply_policy("WorkloadPolicy", "{mode: Enforce, allow: [Scale], quota: {memory: {ofUsage: 0.7}}}");
    for _ in 0..4 {
        eventually(|| stage.lab.replicas("web"), |replicas| *replicas == 2);
        let sync = ["--field-manager", "argocd-controller", "--patch", r#"{"spec": {"replicas": 3}}"#];
        stage.lab.kubectl(&[&["patch", "deployment", "web"][..], &sync].concat());
    }
    let status = stage.lab.wait_for_policy("workloadpolicy/test", |status| status["phase"] == "Conflicting");
    let reason = status["reason"].to_string();
    assert!(reason.contains("argocd-controller") && reason.contains("ignoreDifferences"), "{status}");
    stage.watch("web", 6);
    assert_eq!((stage.lab.replicas("web"), &status["reapplied"]), (3, &json!(3)));
}

#[test]
#[ignore = "needs the lab's control plane"]
fn set_limits_creates_and_updates_a_policy_for_each_scope() {
    let lab = Lab::new("set-limits");
    let set = |scope: &str, namespace: &str, quota: Value| {
        let names = json!({"namespace": namespace, "node_name": "worker-1", "deployment_name": "web"});
        let mut body = json!({"scope": scope, "resources": {"resourceQuota": quota}});
        body.as_object_mut().unwrap().extend(names.as_object().unwrap().clone());
        lab.api().send("PUT", "/set-limits", body)
    };
    for (scope, kind) in [("node", "nodepolicy"), ("namespace", "workloadpolicy"), ("deployment", "workloadpolicy")] {
        set(scope, &lab.namespace, json!({"cpu": 0.85, "memory": 0.7})).json();
        let answer = set(scope, &lab.namespace, json!({"cpu": 2})).json();
        let spec = lab.get(&[kind, answer["name"].as_str().unwrap()])["spec"].take();
        assert_eq!(spec["quota"], json!({"cpu": {"ofUsage": 2}}));
        assert_eq!((&spec["mode"], &spec["allow"]), (&json!("Enforce"), &json!(["Resize", "Move", "Scale"])));
    }
    let refused = set("namespace", "absent", json!({"cpu": 0.5}));
    assert!(refused.status == 422 && refused.text.contains("absent"), "{refused:?}");
}

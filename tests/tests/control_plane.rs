//! The learner and its commands against a real API server and broker. The test stands in for the kubelet,
//! and the real agent reads a made-up cgroup tree.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::process::Command;
use trimtab_common::wire;
use trimtab_e2e::{
    Process, eventually,
    host::{Driver, Host},
    lab::{Lab, workload},
    program, refusal, stdout,
};

struct Node {
    name: String,
    host: Host,
    _agent: Process,
    lab: Lab,
}

fn declared() -> Value {
    json!({"requests": {"cpu": "400m", "memory": "60Mi"}, "limits": {"memory": "64Mi"}})
}

impl Node {
    fn new(test: &str) -> Self {
        let (lab, host) = (Lab::new(test), Host::v2(Driver::Systemd));
        let (name, size) = (lab.namespace.clone(), json!({"cpu": "4", "memory": "4Gi", "pods": "110"}));
        let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
        lab.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"capacity": size}}));
        Self { _agent: host.start_agent(&name, &lab.broker.address()), name, host, lab }
    }

    fn deploy(&self, kind: &str, name: &str) {
        self.lab.apply(workload(kind, name, &self.name, declared(), ""));
        self.start(name);
    }

    /// The applied sizes are empty, so that every resize counts as landed. Without them the API server takes none.
    fn start(&self, workload: &str) {
        let pod = eventually(|| self.lab.pod(workload), |pod| pod["spec"]["nodeName"].is_string());
        let statuses = |list: &str| {
            let containers = pod["spec"][list].as_array().into_iter().flatten();
            let statuses = containers.map(|container| {
                let name = container["name"].as_str().unwrap();
                let id = self.host.add(pod["metadata"]["uid"].as_str().unwrap(), &format!("{workload}{name}"), Some(name)).id;
                json!({
                    "name": name, "image": "i", "imageID": "", "ready": true, "restartCount": 0, "resources": {},
                    "containerID": format!("containerd://{id}"), "state": {"running": {"startedAt": "2020-01-01T00:00:00Z"}},
                })
            });
            statuses.collect::<Value>()
        };
        let status = json!({"status": {
            "phase": "Running", "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": statuses("containers"), "initContainerStatuses": statuses("initContainers"),
        }});
        let name = pod["metadata"]["name"].as_str().unwrap();
        self.lab.kubectl(&["patch", "pod", name, "--subresource", "status", "--patch", &status.to_string()]);
    }

    fn size(&self, workload: &str) -> Value {
        self.lab.pod(workload)["spec"]["containers"][0]["resources"].take()
    }

    fn wait_until_resized(&self, workload: &str) -> Value {
        eventually(|| self.size(workload), |size| size["requests"]["cpu"] != declared()["requests"]["cpu"])
    }

    fn status(&self) -> Value {
        let mut status = self.lab.trimtab(&["status"]);
        status["nodes"].as_array_mut().unwrap().retain(|node| node["name"] == *self.name);
        status
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        drop(Command::new("kubectl").args(["delete", "node", &self.name]).output());
    }
}

#[test]
#[ignore = "needs the lab's control plane"]
fn pods_of_each_kind_and_a_native_sidecar_are_resized_and_put_back_when_the_policy_goes() {
    let node = Node::new("kinds");
    node.deploy("StatefulSet", "db");
    node.deploy("DaemonSet", "logs");
    let mut web = workload("Deployment", "web", &node.name, declared(), "");
    web["spec"]["template"]["spec"]["initContainers"] =
        json!([{"name": "proxy", "image": "i", "restartPolicy": "Always", "resources": declared()}]);
    node.lab.apply(&web);
    node.start("web");
    node.lab.apply_policy("WorkloadPolicy", "{mode: Enforce, bounds: {cpu: {min: 0.02}}}");

    for name in ["db", "logs", "web"] {
        let size = node.wait_until_resized(name);
        assert_eq!((&size["requests"]["cpu"], &size["limits"]), (&json!("20m"), &declared()["limits"]), "{name}");
    }
    let sidecar = || node.lab.pod("web")["spec"]["initContainers"][0]["resources"].take();
    eventually(sidecar, |size| size["requests"]["cpu"] == "20m");
    let template = node.lab.get(&["deployment", "web"])["spec"]["template"].take();
    assert_eq!(template["spec"]["containers"][0]["resources"], declared());
    let policy = || node.lab.get(&["workloadpolicy", "test"])["status"].take();
    eventually(policy, |status| status["phase"] == "Applied" && status["matched"] == 3);
    assert!(node.lab.events().contains(&"Resized".into()));
    assert!(node.status()["nodes"][0]["model"].is_u64(), "the agent has no model");

    node.lab.kubectl(&["delete", "workloadpolicy", "test"]);
    eventually(|| node.lab.get(&["pods"]).to_string(), |pods| !pods.contains("trimtab.dev/original"));
    assert_eq!([node.size("db"), node.size("logs"), node.size("web"), sidecar()], [(); 4].map(|()| declared()));

    let patches = stdout(Command::new(program("trimtab")).args(["advise", "-o", "patch", "--workload", "/web/"]));
    node.lab.kubectl(&["patch", "deployment", "web", "--patch", &patches]);
    let pod = node.lab.get(&["deployment", "web"])["spec"]["template"]["spec"].take();
    for list in ["containers", "initContainers"] {
        assert_eq!(pod[list][0]["resources"]["requests"]["cpu"], "5m", "{patches}");
    }
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_killed_learner_restarts_with_its_history_and_journal_whole() {
    let mut node = Node::new("killed");
    node.deploy("Deployment", "web");
    node.lab.apply_policy("WorkloadPolicy", "{mode: Enforce}");
    node.wait_until_resized("web");
    let explain = |lab: &Lab| lab.trimtab(&["explain", "deploy/web", "-n", &lab.namespace]);
    let before = eventually(|| explain(&node.lab), |answer| answer["entries"][0]["outcome"]["state"] == "applied");

    node.lab.start_learner(&[]);
    let after = eventually(|| explain(&node.lab), |answer| answer["advice"][0].is_object());
    assert!(after["entries"].as_array().unwrap().ends_with(before["entries"].as_array().unwrap()), "{before} {after}");
    assert!(after["advice"][0]["history_seconds"].as_u64() >= before["advice"][0]["history_seconds"].as_u64());
    let scored = node.lab.trimtab(&["backtest"])["results"].take();
    assert_eq!((scored.as_array().unwrap().len(), &scored[0]["workloads"]), (15, &json!(1)));
}

#[test]
#[ignore = "needs the lab's control plane"]
fn bad_messages_are_counted_and_dropped_and_the_loop_outlives_them_and_its_broker() {
    let mut node = Node::new("bad");
    eventually(|| node.status(), |status| status["nodes"][0]["reporting"] == true);
    for payload in [vec![1, 0xff, 0xff], vec![1; 4 * wire::MAX_BYTES], vec![200, 0]] {
        for channel in ["reports", "orders"] {
            node.lab.broker.publish(&format!("trimtab/default.{}/{channel}", node.name), &payload, false);
        }
    }
    let each = json!({"malformed": 1, "oversized": 1, "unknown_version": 1});
    eventually(|| node.status(), |status| status["dropped"] == each && status["nodes"][0]["dropped"] == each);

    node.lab.broker.restart();
    node.deploy("Deployment", "web");
    node.lab.apply_policy("WorkloadPolicy", "{mode: Enforce}");
    node.wait_until_resized("web");
}

#[test]
#[ignore = "needs the lab's control plane"]
fn pause_and_revert_hold_until_resume() {
    let mut node = Node::new("holds");
    node.deploy("Deployment", "web");
    assert_eq!(node.lab.trimtab(&["pause"])["confirmed"], true);
    node.lab.apply_policy("WorkloadPolicy", "{mode: Enforce}");
    let advice = || node.lab.trimtab(&["advise", "-n", &node.lab.namespace])["workloads"][0].take();
    eventually(advice, |advice| advice["history_seconds"].as_u64() > Some(15));
    assert_eq!((node.size("web"), &node.status()["paused"]), (declared(), &json!(true)));

    node.lab.trimtab(&["resume"]);
    node.wait_until_resized("web");
    assert!(refusal(Command::new(program("trimtab")).args(["revert", "wbe"])).contains("found no workload"));
    for how in [&["revert", "--since", "1h"][..], &["revert", "--all"]] {
        assert_eq!((&node.lab.trimtab(how)["changed"], node.size("web")), (&json!([]), declared()));
        assert_eq!(node.lab.trimtab(&["resume"])["lifted"].as_array().unwrap().len(), 1);
        node.wait_until_resized("web");
    }

    node.lab.learner = None;
    assert_eq!(node.lab.trimtab(&["pause"])["confirmed"], false);
    node.lab.start_learner(&[]);
    assert_eq!(node.status()["paused"], true);
}

#[test]
#[ignore = "needs the lab's control plane"]
fn the_example_policies_are_valid_and_a_mistaken_one_says_what_is_wrong() {
    let lab = Lab::new("examples");
    let deploy = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy");
    lab.kubectl(&["apply", "--dry-run=server", "--recursive", "--filename", deploy]);
    lab.apply_policy("NodePolicy", "{mode: Enforce, quota: {memory: {limit: 512m}}}");
    let status = eventually(|| lab.get(&["nodepolicy", "test"])["status"].take(), Value::is_object);
    assert!(status["phase"] == "Pending" && status["reason"].to_string().contains("quota.memory.limit"), "{status}");
}

#[test]
#[ignore = "needs the lab's control plane"]
fn commands_reach_a_learner_in_a_pod_through_the_api_server_and_only_with_its_token() {
    let mut lab = Lab::new("proxy");
    // The API server proxies to no loopback address, so the lab's namespace gets another.
    stdout(Command::new("ip").args(["address", "replace", "192.0.2.9/32", "dev", "lo"]));
    let pod = |verb: &str, rest: &[&str]| lab.kubectl(&[&[verb], rest, &["--namespace", "trimtab-system"]].concat());
    pod("run", &[&lab.namespace, "--image", "i", "--overrides", r#"{"spec": {"schedulerName": "none"}}"#]);
    pod(
        "patch",
        &["pod", &lab.namespace, "--subresource", "status", "--patch", r#"{"status": {"podIP": "192.0.2.9"}}"#],
    );
    lab.start_learner(&["--listen", "192.0.2.9:8480", "--pod", &lab.namespace.clone()]);
    assert!(lab.learner.as_ref().unwrap().log().contains("/proxy"));

    assert!(
        refusal(Command::new(program("trimtab")).args(["status", "--learner", "192.0.2.9:8480"])).contains("token")
    );
}

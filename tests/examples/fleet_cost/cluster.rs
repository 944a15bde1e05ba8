//! Fills the API server with nodes and running pods.

use crate::agents::Agent;
use serde_json::{Value, json};
use std::thread;
use trimtab_e2e::http::Api;

const PODS_ON_A_NODE: usize = 15;

fn create(api: &Api, route: &str, object: Value) -> Value {
    let answer = api.send("POST", route, object);
    assert_eq!(answer.status, 201, "{}", answer.text);
    serde_json::from_str(&answer.text).unwrap()
}

fn node(api: &Api, namespace: &str, number: usize, replicas: usize, names: &[&str]) -> Agent {
    let mut agent = Agent { node: format!("node-{number}"), containers: Vec::new() };
    let status =
        json!({"capacity": {"cpu": "8", "memory": "8Gi"}, "conditions": [{"type": "Ready", "status": "True"}]});
    create(api, "/api/v1/nodes", json!({"metadata": {"name": agent.node}, "status": status}));
    for place in 0..PODS_ON_A_NODE {
        let name = format!("app-{}-{place}", number / replicas);
        let resources = json!({"requests": {"cpu": "200m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}});
        let containers: Vec<_> =
            names.iter().map(|name| json!({"name": name, "image": "app:1", "resources": resources})).collect();
        if number.is_multiple_of(replicas) {
            let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}});
            let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
            create(
                api,
                &format!("/apis/apps/v1/namespaces/{namespace}/deployments"),
                json!({"metadata": {"name": name}, "spec": spec}),
            );
        }
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{name}-h"), "uid": name, "controller": true});
        let (pod_name, pods) = (format!("{name}-h-{number}"), format!("/api/v1/namespaces/{namespace}/pods"));
        let metadata =
            json!({"name": pod_name, "labels": {"app": name, "pod-template-hash": "h"}, "ownerReferences": [owner]});
        let mut pod = create(
            api,
            &pods,
            json!({"metadata": metadata, "spec": {"nodeName": agent.node, "containers": containers}}),
        );
        let statuses = names.iter().map(|&name| {
            let id = format!("{:064}", 100 * number + agent.containers.len());
            agent.containers.push((pod["metadata"]["uid"].as_str().unwrap().into(), name.into(), id.clone()));
            // With no applied sizes, every resize counts as landed.
            json!({
                "name": name, "image": "app:1", "imageID": "i", "ready": true, "restartCount": 0, "resources": {},
                "containerID": format!("containerd://{id}"), "state": {"running": {"startedAt": "2026-01-01T00:00:00Z"}},
            })
        });
        let statuses: Vec<_> = statuses.collect();
        pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": statuses});
        assert_eq!(api.send("PUT", &format!("{pods}/{pod_name}/status"), pod).status, 200);
    }
    agent
}

/// A Deployment has `replicas` pods, on as many nodes.
pub fn fill(api: &Api, namespace: &str, nodes: usize, replicas: usize, containers: &[&str]) -> Vec<Agent> {
    create(api, &format!("/api/v1/namespaces/{namespace}/serviceaccounts"), json!({"metadata": {"name": "default"}}));
    thread::scope(|scope| {
        let share = |first| {
            move || (first..nodes).step_by(8).map(|n| node(api, namespace, n, replicas, containers)).collect::<Vec<_>>()
        };
        let workers: Vec<_> = (0..8).map(|first| scope.spawn(share(first))).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

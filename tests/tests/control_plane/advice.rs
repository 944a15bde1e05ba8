//! Patches against the API server, and the kinds of workload that the learner watches for its advice.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use std::fs;
use trimtab_e2e::{
    Broker,
    history::{Container, HOUR, History, MIB, advise},
    lab::{Lab, policy},
    stdout,
};

/// Within the namespace's LimitRange, and as the API server would complete it.
fn container(name: &str, is_guaranteed: bool, random: &mut ChaCha8Rng) -> Container {
    let request = [*[0.05, 0.25, 1.0].choose(random).unwrap(), *[64.0, 200.0, 1000.0].choose(random).unwrap() * MIB];
    let limit =
        request.map(|request| request * if is_guaranteed { 1.0 } else { *[1.0, 1.5, 2.0].choose(random).unwrap() });
    let has_cpu_limit = is_guaranteed || random.random_bool(0.5);
    Container {
        uses: Some(limit.map(|limit| limit * *[0.01, 0.3, 0.99].choose(random).unwrap())),
        requests: [(has_cpu_limit || random.random_bool(0.8)).then_some(request[0]), Some(request[1])],
        limits: [has_cpu_limit.then_some(limit[0]), Some(limit[1])],
        ..Container::new(name)
    }
}

fn manifest(kind: &str, name: &str, containers: &[Container]) -> Value {
    let mut pod = json!({"nodeSelector": {"nowhere": "true"}, "containers": [], "initContainers": []});
    for container in containers {
        let list = |sizes: [Option<f64>; 2]| -> Value {
            ["cpu", "memory"].into_iter().zip(sizes).filter_map(|(it, size)| Some((it, size?.to_string()))).collect()
        };
        let mut resources = json!({"requests": list(container.requests), "limits": list(container.limits)});
        resources["requests"]["ephemeral-storage"] = json!("1Mi");
        let policy = container.restart_policy.filter(|policy| !policy.is_empty());
        let spec =
            json!({"name": container.name, "image": container.image, "resources": resources, "restartPolicy": policy});
        pod[if container.restart_policy.is_some() { "initContainers" } else { "containers" }]
            .as_array_mut()
            .unwrap()
            .push(spec);
    }

    let mut template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    if kind == "CronJob" {
        template["spec"]["restartPolicy"] = json!("Never");
        let spec = json!({"schedule": "0 0 1 1 *", "suspend": true, "jobTemplate": {"spec": {"template": template}}});
        return json!({"apiVersion": "batch/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    }
    let mut spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    if kind != "DaemonSet" {
        spec["replicas"] = json!(0);
    }
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn without_sizes(mut value: Value) -> Value {
    match &mut value {
        Value::Object(map) => {
            map.retain(|key, _| key != "cpu" && key != "memory");
            map.values_mut().for_each(|value| *value = without_sizes(value.take()));
        }
        Value::Array(items) => items.iter_mut().for_each(|value| *value = without_sizes(value.take())),
        _ => {}
    }
    value
}

/// The QoS class of a pod of each. It fails unless they are all admitted.
fn classes(lab: &Lab, workloads: &[Value]) -> Vec<Value> {
    let pods = workloads.iter().map(|workload| {
        let spec = workload["spec"].pointer("/jobTemplate/spec").unwrap_or(&workload["spec"]);
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": workload["metadata"]["name"]}, "spec": spec["template"]["spec"]})
    });
    let file = lab.data.path().join("pods.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": pods.collect::<Value>()}).to_string())
        .unwrap();
    let classes = lab.kubectl(&[
        "create",
        "--dry-run=server",
        "-f",
        file.to_str().unwrap(),
        "-o",
        "jsonpath={.status.qosClass} ",
    ]);
    classes.split_whitespace().map(Value::from).collect()
}

#[test]
#[ignore = "needs the lab's control plane"]
fn the_api_server_takes_every_patch_and_its_pods_and_only_sizes_change() {
    let (lab, mut random) = (Lab::bare("patches", Broker::start()), ChaCha8Rng::seed_from_u64(16));
    let mut history = History::new(8, 900);
    history.namespace.clone_from(&lab.namespace);
    let range = json!({"type": "Container", "min": {"memory": "64Mi"}, "maxLimitRequestRatio": {"memory": 3}, "max": {"memory": "2500Mi"}});
    lab.apply(
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "all"}, "spec": {"limits": [range]}}),
    );
    for (constraint, amount) in [("min", 64.0 * MIB), ("maxLimitRequestRatio", 3.0), ("max", 2500.0 * MIB)] {
        history.limit_range(constraint, "memory", amount);
    }

    let mut manifests = Vec::new();
    for name in (0..40).map(|number| format!("w{number}")) {
        let (kind, is_guaranteed) = (
            *["Deployment", "StatefulSet", "DaemonSet", "CronJob"].choose(&mut random).unwrap(),
            random.random_bool(0.25),
        );
        let mut containers = vec![container("app", is_guaranteed, &mut random)];
        for (name, restart_policy) in [("helper", None), ("logs", Some("Always")), ("setup", Some(""))] {
            if random.random_bool(0.3) {
                containers.push(Container { restart_policy, ..container(name, is_guaranteed, &mut random) });
            }
        }
        manifests.push(manifest(kind, &name, &containers));

        containers.extend(random.random_bool(0.2).then(|| Container::new("linkerd-proxy")));
        let pod = history.workload(kind, &name, &containers);
        if random.random_bool(0.3) {
            history.deaths(&pod, "OOMKilled", -3 * HOUR..0);
        }
        if random.random_bool(0.2) {
            history.autoscaler(kind, &name);
        }
    }
    lab.apply(json!({"apiVersion": "v1", "kind": "List", "items": manifests}));
    let all = || lab.get(&["deployments,statefulsets,daemonsets,cronjobs"])["items"].as_array().unwrap().clone();
    let before = all();

    let patches = stdout(advise(&history.serve().url()).args(["--step", "15m", "-o", "patch"]));
    let patches: Vec<Value> = serde_saphyr::from_multiple(&patches).unwrap();
    assert_eq!(patches.len(), 40);
    for patch in &patches {
        let [kind, name] = [&patch["kind"], &patch["metadata"]["name"]].map(|text| text.as_str().unwrap());
        lab.kubectl(&["patch", kind, name, "--patch", &patch.to_string()]);
    }

    let after = all();
    assert!(before.iter().zip(&after).filter(|(before, after)| before["spec"] != after["spec"]).count() > 30);
    for (before, after) in before.iter().zip(&after) {
        assert_eq!(without_sizes(before["spec"].clone()), without_sizes(after["spec"].clone()));
    }
    let declared = classes(&lab, &before);
    assert!(declared.len() == 40 && declared.contains(&json!("Guaranteed")), "{declared:?}");
    assert_eq!(classes(&lab, &after), declared);
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_cron_job_between_runs_and_a_rollout_are_workloads_that_a_policy_governs() {
    let mut lab = Lab::new("cron");
    // Argo CD alone must not keep it waiting for Rollouts.
    lab.define("argoproj.io", "v1alpha1", "Application", "applications");
    lab.start_learner(&[]);
    lab.define("argoproj.io", "v1alpha1", "Rollout", "rollouts");
    lab.start_learner(&[]);

    let mut rollout = manifest("Rollout", "canary", &[Container::new("app")]);
    rollout["apiVersion"] = json!("argoproj.io/v1alpha1");
    lab.apply(rollout);
    lab.apply(manifest("CronJob", "nightly", &[Container::new("app")]));
    lab.apply(policy("WorkloadPolicy", "all", "{mode: Enforce}"));
    lab.wait_for_policy("workloadpolicy/all", |status| status["matched"] == 2);

    let route = format!("/api/v1/explanation?namespace={}&kind=CronJob&name=nightly", lab.namespace);
    assert_eq!(lab.api().get(&route).json()["policy"], "all");
}

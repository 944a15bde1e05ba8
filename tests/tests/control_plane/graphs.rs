//! Service graphs against the real API server.

use crate::stage::*;

fn apply(stage: &Stage, services: &str) {
    stage.lab.apply_policy("ServiceGraph", &format!("{{mode: Enforce, training: Job, services: [{services}]}}"));
}

fn wait_for(stage: &Stage, phase: &str, text: &str) {
    let says = |status: &Value| status["phase"] == phase && status["reason"].to_string().contains(text);
    stage.lab.wait_for_policy("servicegraph/test", says);
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_graph_names_what_is_wrong_with_it_scales_by_the_subresource_and_trains_in_a_job() {
    let stage = Stage::new("graphs");
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/helm/trimtab");
    let script = r#"helm template "$0" -n trimtab-system --set training.jobs=true -s templates/rbac.yaml -s templates/training.yaml | kubectl apply -f -"#;
    stdout(Command::new("sh").args(["-c", script, chart]));
    let (web, _api) = (stage.deploy("Deployment", "web"), stage.deploy("Deployment", "api"));
    let reversed = policy("ServiceGraph", "bad", "{services: [{name: web, minReplicas: 3, maxReplicas: 2}]}");
    assert!(stage.lab.refusal(reversed).contains("minReplicas must not be above"));

    let of_web = "{name: web, maxReplicas: 2, calls: [{service: api}]}";
    apply(&stage, &format!("{of_web}, {{name: api, maxReplicas: 2, calls: [{{service: web}}]}}"));
    wait_for(&stage, "Disabled", "cycle: web → api → web");
    apply(&stage, &format!("{of_web}, {{name: api, maxReplicas: 2}}, {{name: gone, maxReplicas: 2}}"));
    wait_for(&stage, "Pending", "the Deployment gone is missing");
    apply(&stage, &format!("{of_web}, {{name: api, minReplicas: 2, maxReplicas: 2}}"));
    eventually(|| stage.lab.replicas("api"), |replicas| *replicas == 2);
    stage.lab.kubectl(&["autoscale", "deployment", "api", "--min=2", "--max=3"]);
    wait_for(&stage, "Conflicting", "api is left alone, because the autoscaler api scales it");
    stage.lab.kubectl(&["delete", "hpa", "api"]);
    wait_for(&stage, "Applied", "the HPA rule decides");

    let busy = || {
        web.use_cpu(1.0, Duration::from_secs(2));
        stage.lab.replicas("web")
    };
    eventually(busy, |replicas| *replicas == 2);
    let managers = stage.lab.get(&["deployment", "web", "--show-managed-fields"])["metadata"]["managedFields"].take();
    assert!(managers.as_array().unwrap().iter().any(|it| it["manager"] == "trimtab" && it["subresource"] == "scale"));

    // No kubelet runs the Job, so its command is run here.
    let job = || {
        stage.lab.get(&["jobs", "-n", "trimtab-system"])["items"][0]["spec"]["template"]["spec"]["containers"][0]["args"].clone()
    };
    let arguments: Vec<String> = serde_json::from_value(eventually(job, Value::is_array)).unwrap();
    let (out, flags) = (stage.lab.data.path().join("model.ttm"), &arguments[..arguments.len() - 1]);
    stdout(Command::new(program("trimtab")).args(flags).arg(out).args(["--steps", "5"]));
    wait_for(&stage, "Applied", "is in shadow");
    eventually(
        || stage.status()["graphs"][0]["services"][0].clone(),
        |web| web["vote"].is_u64() && web["by"] == "rule",
    );

    stage.lab.kubectl(&["delete", "jobs,podtemplates", "--all", "-n", "trimtab-system"]);
    stage.lab.kubectl(&["delete", "servicegraph", "test"]);
    eventually(|| ["web", "api"].map(|name| stage.lab.replicas(name)), |replicas| *replicas == [1, 1]);
}

#[test]
#[ignore = "needs the lab's control plane"]
fn keda_keeps_a_workloads_replicas_until_it_is_paused_at_no_count() {
    // The learner starts before KEDA is installed.
    let stage = Stage::new("keda");
    stage.deploy("Deployment", "web");
    stage.lab.define("keda.sh", "v1alpha1", "ScaledObject", "scaledobjects");
    let annotations = json!({"autoscaling.keda.sh/paused": "true", "autoscaling.keda.sh/paused-replicas": "1"});
    stage.lab.apply(json!({
        "apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject",
        "metadata": {"name": "web", "annotations": annotations}, "spec": {"scaleTargetRef": {"name": "web"}},
    }));
    apply(&stage, "{name: web, maxReplicas: 3}");
    wait_for(&stage, "Conflicting", "the autoscaler web (KEDA) scales it");

    // KEDA was the last to write the replicas.
    stage.lab.kubectl(&[
        "patch",
        "deployment",
        "web",
        "--field-manager=keda",
        "--patch",
        r#"{"spec": {"replicas": 2}}"#,
    ]);
    stage.lab.kubectl(&["annotate", "scaledobject", "web", "autoscaling.keda.sh/paused-replicas-"]);
    apply(&stage, "{name: web, minReplicas: 3, maxReplicas: 3}");
    eventually(|| stage.lab.replicas("web"), |replicas| *replicas == 3);
}

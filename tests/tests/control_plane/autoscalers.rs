//! Sizing beside the real controller of HorizontalPodAutoscalers. The test is the metrics server.

use crate::stage::*;
use std::thread;

/// The controller looks every 15 s.
const ONE_LOOK: Duration = Duration::from_secs(17);

/// Has the API server serve `metrics.k8s.io` from objects that the test writes.
struct Metrics<'a>(&'a Stage);

impl<'a> Metrics<'a> {
    fn serve(stage: &'a Stage) -> Self {
        stage.lab.define("metrics.k8s.io", "v1beta1", "PodMetrics", "pods");
        Self(stage)
    }

    /// Of each pod of `web`. A sample counts only if it is from well after its pod became ready.
    fn set(&self, cpu: &str) {
        for pod in self.0.lab.pods("web") {
            self.0.lab.apply(json!({
                "apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics",
                "metadata": {"name": name_of(&pod), "labels": {"app": "web"}},
                "timestamp": "2100-01-01T00:00:00Z", "window": "15s", "containers": [{"name": "app", "usage": {"cpu": cpu}}],
            }));
        }
    }
}

impl Drop for Metrics<'_> {
    fn drop(&mut self) {
        drop(Command::new("kubectl").args(["delete", "crd", "pods.metrics.k8s.io"]).output());
    }
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_request_is_cut_and_put_back_under_an_autoscaler_that_goes_on_scaling_at_the_same_load() {
    let stage = Stage::new("autoscalers");
    let (lab, metrics) = (&stage.lab, Metrics::serve(&stage));
    let autoscaler = || lab.get(&["hpa", "web"]);
    let target = || autoscaler()["spec"]["metrics"][0]["resource"]["target"].take();
    let seen = || autoscaler()["status"]["currentMetrics"][0]["resource"]["current"].clone();
    let request = || stage.size("web")["requests"]["cpu"].take();

    // Half of 400m is a threshold of 200m. Against a request of 220m, 190m would be far over half.
    stage.deploy("Deployment", "web");
    stage.set_status(&lab.pod("web"), json!({"startTime": "2020-01-01T00:00:00Z"}));
    metrics.set("190m");
    lab.kubectl(&["autoscale", "deployment", "web", "--cpu=50%", "--min=1", "--max=5"]);
    eventually(seen, |now| now["averageUtilization"] == 47);
    let advice =
        || lab.trimtab(&["advise", "--namespace", &lab.namespace])["workloads"][0]["with_autoscaler"][0].clone();
    let pair = eventually(advice, Value::is_object);
    assert_eq!((&pair["request"], &pair["average_value"]), (&json!(0.22), &json!(0.2)));

    lab.apply_policy("WorkloadPolicy", "{mode: Enforce, allow: [Resize, Scale], manage: {memory: Off}}");
    eventually(request, |cpu| cpu == "220m");
    assert_eq!(target(), json!({"type": "AverageValue", "averageValue": "199m"}));
    thread::sleep(ONE_LOOK);
    assert_eq!((seen(), lab.replicas("web")), (json!({"averageValue": "190m"}), 1));

    assert_eq!(lab.trimtab(&["revert", "--all"])["changed"], json!([]));
    assert_eq!((request(), target()), (json!("400m"), json!({"type": "Utilization", "averageUtilization": 50})));
    assert_eq!(autoscaler()["metadata"]["annotations"]["trimtab.dev/original-targets"], Value::Null);
    eventually(seen, |now| now["averageUtilization"] == 47);
    assert_eq!(lab.replicas("web"), 1);
    let kinds: Vec<_> = lab.journal("web").iter().rev().map(|entry| entry["step"]["kind"].clone()).collect();
    assert_eq!([&kinds[0], &kinds[1], kinds.last().unwrap()], [&json!("retarget"), &Value::Null, &json!("retarget")]);

    lab.trimtab(&["resume"]);
    eventually(request, |cpu| cpu == "220m");
    metrics.set("230m");
    eventually(|| lab.replicas("web"), |replicas| *replicas == 2);
}

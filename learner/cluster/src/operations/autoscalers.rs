//! Sets an autoscaler's targets.

use super::params;
use crate::{
    Client,
    convert::{self, RETARGETED, Retargeted, note, quantity},
};
use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscaler, MetricTarget};
use kube::{Api, api::Patch};
use serde_json::json;
use trimtab_engine::cluster::Threshold;

/// One write, so that no target is ever changed without its note. The API server takes the metrics only as a whole.
pub async fn retarget(
    client: &Client,
    namespace: &str,
    name: &str,
    version: &str,
    to: &[Threshold],
) -> kube::Result<()> {
    let api = Api::<HorizontalPodAutoscaler>::namespaced(client.clone(), namespace);
    let mut spec = api.get(name).await?.spec.unwrap_or_default();
    for ((resource, _, target), threshold) in convert::targets(&mut spec).zip(to) {
        let Some(percent) = threshold.utilization else { continue };
        *target = match threshold.average_value.map(|amount| quantity::format(resource, amount)) {
            Some(amount) => {
                MetricTarget { type_: "AverageValue".into(), average_value: Some(amount), ..Default::default() }
            }
            None => MetricTarget {
                type_: "Utilization".into(),
                average_utilization: Some(percent.cast_signed()),
                ..Default::default()
            },
        };
    }

    let noted = Retargeted { thresholds: to.iter().filter(|threshold| threshold.is_retargeted()).cloned().collect() };
    let metadata = json!({"resourceVersion": version, "annotations": {RETARGETED: note::text_unless_empty(&noted)}});
    let patch = json!({"metadata": metadata, "spec": {"metrics": spec.metrics}});
    api.patch(name, &params(), &Patch::Merge(patch)).await.map(drop)
}

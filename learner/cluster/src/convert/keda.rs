//! KEDA's ScaledObject, as far as it says whether KEDA sets a workload's replicas.

use kube::{CustomResource, ResourceExt};
use serde::{Deserialize, Serialize};
use trimtab_engine::{
    cluster::{Autoscaler, WorkloadId},
    event::Object,
};

const PAUSED: &str = "autoscaling.keda.sh/paused";
const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "keda.sh", version = "v1alpha1", kind = "ScaledObject", namespaced, schema = "disabled")]
#[serde(rename_all = "camelCase")]
pub struct ScaledObjectSpec {
    scale_target_ref: Target,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Target {
    name: String,
    kind: Option<String>,
}

/// One that is paused sets no replicas, unless it is paused at a count, which KEDA then holds.
pub fn scaled_object(object: ScaledObject) -> Option<Object> {
    let annotations = object.annotations();
    let is_paused = annotations.get(PAUSED).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if is_paused && !annotations.contains_key(PAUSED_REPLICAS) {
        return None;
    }

    let Target { name, kind } = object.spec.scale_target_ref;
    Some(Object::Autoscaler(Autoscaler {
        name: format!("{} (KEDA)", object.metadata.name?),
        target: WorkloadId { namespace: object.metadata.namespace?, kind: kind.unwrap_or("Deployment".into()), name },
        // The HorizontalPodAutoscaler that KEDA makes says which requests it reads.
        ..Autoscaler::default()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_paused_object_scales_nothing_unless_it_holds_a_count() {
        for (annotations, scales) in [
            (json!({}), true),
            (json!({PAUSED: "false"}), true),
            (json!({PAUSED: "true"}), false),
            (json!({PAUSED_REPLICAS: "2"}), true),
            (json!({PAUSED: "true", PAUSED_REPLICAS: "2"}), true),
        ] {
            let metadata = json!({"name": "cart", "namespace": "shop", "annotations": annotations});
            let object = json!({"metadata": metadata, "spec": {"scaleTargetRef": {"name": "cart"}, "triggers": []}});
            assert_eq!(scaled_object(serde_json::from_value(object).unwrap()).is_some(), scales, "{annotations}");
        }
    }
}

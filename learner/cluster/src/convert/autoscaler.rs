//! HorizontalPodAutoscalers, and the note in which they carry the percentages that Trimtab has changed.

use super::{controller, note, quantity};
use k8s_openapi::{
    api::autoscaling::v2::{HorizontalPodAutoscaler, HorizontalPodAutoscalerSpec, MetricTarget},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize};
use trimtab_common::units::Resource;
use trimtab_engine::{
    cluster::{Autoscaler, Scope, Threshold, WorkloadId},
    event::Object,
    resources::RESOURCES,
};

pub const RETARGETED: &str = "trimtab.dev/original-targets";

/// What applies a manifest again and again, by the start of its field manager's name.
const RECONCILERS: [(&str, &str); 4] =
    [("argocd", "Argo CD"), ("kustomize-controller", "Flux"), ("helm-controller", "Flux"), ("fleet", "Fleet")];

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Retargeted {
    pub thresholds: Vec<Threshold>,
}

/// Of its metrics of CPU and memory, in their order.
pub fn targets(spec: &mut HorizontalPodAutoscalerSpec) -> impl Iterator<Item = (Resource, Scope, &mut MetricTarget)> {
    spec.metrics.iter_mut().flatten().filter_map(|metric| {
        let (name, scope, target) = match (&mut metric.resource, &mut metric.container_resource) {
            (Some(it), _) => (&it.name, Scope::Pod, &mut it.target),
            (None, Some(it)) => (&it.name, Scope::Container(it.container.clone()), &mut it.target),
            (None, None) => return None,
        };
        Some((RESOURCES.into_iter().find(|resource| resource.to_string() == *name)?, scope, target))
    })
}

fn owner(meta: &ObjectMeta) -> Option<String> {
    if let Some(owner) = controller(meta) {
        return Some(format!("the {} {}", owner.kind, owner.name));
    }
    meta.managed_fields.iter().flatten().find_map(|entry| {
        let manager = entry.manager.as_deref()?;
        match RECONCILERS.into_iter().find(|(start, _)| manager.starts_with(start)) {
            Some((_, name)) => Some(name.into()),
            None => (entry.operation.as_deref() == Some("Apply")).then(|| format!("{manager}'s server-side apply")),
        }
    })
}

pub fn autoscaler(HorizontalPodAutoscaler { metadata, spec, .. }: HorizontalPodAutoscaler) -> Option<Object> {
    let (mut spec, noted) = (spec?, note::read::<Retargeted>(&metadata, RETARGETED).unwrap_or_default().thresholds);
    let thresholds = targets(&mut spec).map(|(resource, scope, target)| {
        let average_value = target.average_value.as_ref().and_then(|amount| quantity::parse(resource, &amount.0));
        let ours =
            noted.iter().find(|it| (it.resource, &it.scope, it.average_value) == (resource, &scope, average_value));
        // The controller goes by an amount wherever there is one, whatever the type says.
        let utilization = target.average_utilization.filter(|_| target.average_value.is_none()).map(i32::unsigned_abs);
        ours.cloned().unwrap_or(Threshold { resource, scope, utilization, average_value })
    });
    let thresholds: Vec<_> = thresholds.collect();

    let target = spec.scale_target_ref;
    Some(Object::Autoscaler(Autoscaler {
        owner: owner(&metadata),
        is_undone: noted.iter().any(|threshold| !thresholds.contains(threshold)),
        thresholds,
        name: metadata.name?,
        target: WorkloadId { namespace: metadata.namespace?, kind: target.kind, name: target.name },
        version: metadata.resource_version.unwrap_or_default(),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    const NOTE: &str =
        r#"{"version":1,"thresholds":[{"resource":"cpu","scope":"pod","utilization":50,"average_value":1000}]}"#;

    fn read(mut metadata: Value, target: Value) -> Autoscaler {
        (metadata["name"], metadata["namespace"]) = (json!("cart"), json!("shop"));
        let spec = json!({
            "scaleTargetRef": {"kind": "Deployment", "name": "cart"}, "maxReplicas": 5,
            "metrics": [{"type": "External"}, {"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        });
        let object = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        let Some(Object::Autoscaler(scaler)) = autoscaler(object) else { panic!() };
        scaler
    }

    #[test]
    fn version_1_of_the_note_counts_while_the_target_is_the_one_that_it_names() {
        for (target, expected) in [
            (json!({"type": "AverageValue", "averageValue": "1"}), (Some(50), Some(1000), false)),
            (json!({"type": "AverageValue", "averageValue": "900m"}), (None, Some(900), true)),
            (json!({"type": "Utilization", "averageUtilization": 60}), (Some(60), None, true)),
        ] {
            let Autoscaler { thresholds, is_undone, .. } = read(json!({"annotations": {RETARGETED: NOTE}}), target);
            assert_eq!((thresholds[0].utilization, thresholds[0].average_value, is_undone), expected);
        }
    }

    #[test]
    fn keda_and_gitops_own_their_autoscalers_and_kubectl_does_not() {
        let keda = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "name": "cart", "uid": "u", "controller": true});
        for (metadata, owner) in [
            (json!({"ownerReferences": [keda]}), Some("the ScaledObject cart")),
            (json!({"managedFields": [{"manager": "argocd-controller"}]}), Some("Argo CD")),
            (json!({"managedFields": [{"manager": "helm", "operation": "Apply"}]}), Some("helm's server-side apply")),
            (json!({"managedFields": [{"manager": "kubectl-client-side-apply"}]}), None),
        ] {
            assert_eq!(read(metadata, json!({"type": "Utilization"})).owner.as_deref(), owner);
        }
    }
}

//! Where a pod may run, and what ties it to where it is.

use k8s_openapi::api::core::v1::{Container, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, Volume};
use trimtab_engine::cluster::{Placement, Selector, Taint, Term};

/// The one field that an affinity can match. A node has it among its labels here.
pub const NAME: &str = "metadata.name";

pub fn required_terms(spec: &PodSpec) -> &[NodeSelectorTerm] {
    let required =
        || spec.affinity.as_ref()?.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref();
    required().map_or(&[], |required| &required.node_selector_terms)
}

/// A comparison of numbers is taken to match no node.
fn term(NodeSelectorRequirement { key, operator, values }: &NodeSelectorRequirement) -> Term {
    let values = match operator.as_str() {
        "In" | "NotIn" => Some(values.clone().unwrap_or_default()),
        "Exists" | "DoesNotExist" => None,
        _ => Some(Vec::new()),
    };
    Term { key: key.clone(), values, negated: matches!(operator.as_str(), "NotIn" | "DoesNotExist") }
}

/// A claim might be shared, but a pod that is not moved loses nothing.
fn holds_data(volume: &Volume) -> bool {
    let scratch = volume.empty_dir.as_ref().is_some_and(|dir| dir.medium.as_deref() == Some("Memory"));
    let given = [
        volume.config_map.is_some(),
        volume.secret.is_some(),
        volume.projected.is_some(),
        volume.downward_api.is_some(),
    ];
    !(scratch || given.contains(&true) || volume.nfs.is_some() || volume.image.is_some())
}

/// On a Jetson the runtime class alone gives a pod the GPU, with no device to request.
pub fn uses_gpu(spec: &PodSpec) -> bool {
    let asks_for_it = |container: &Container| {
        let mut limits = container.resources.iter().flat_map(|resources| &resources.limits).flat_map(|all| all.keys());
        let mut variables = container.env.iter().flatten();
        limits.any(|name| name.starts_with("nvidia.com/"))
            || variables.any(|it| {
                it.name == "NVIDIA_VISIBLE_DEVICES" && !matches!(it.value.as_deref(), Some("" | "void" | "none"))
            })
    };
    spec.runtime_class_name.as_ref().is_some_and(|name| name.contains("nvidia"))
        || spec.containers.iter().chain(spec.init_containers.iter().flatten()).any(asks_for_it)
}

fn pinned(spec: &PodSpec) -> Option<String> {
    let containers = || spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let limits = containers()
        .filter_map(|container| container.resources.as_ref()?.limits.as_ref())
        .flat_map(|limits| limits.keys());
    let device = limits
        .filter(|name| name.contains('/'))
        .chain(spec.resource_claims.iter().flatten().map(|claim| &claim.name))
        .next();
    let privileged =
        containers().any(|container| container.security_context.as_ref().is_some_and(|it| it.privileged == Some(true)));
    let volume = spec.volumes.iter().flatten().find(|volume| holds_data(volume));
    (volume.map(|volume| format!("its volume {} may be local or have a single writer", volume.name)))
        .or(device.map(|name| format!("it uses the device {name}")))
        .or(uses_gpu(spec).then(|| "it uses its node's GPU".into()))
        .or(privileged.then(|| "it is privileged, and may use its node's devices".into()))
}

/// A required anti-affinity is taken to be against its own replicas. The scheduler checks the rest.
fn is_apart(spec: &PodSpec) -> bool {
    let repels = || {
        spec.affinity.as_ref()?.pod_anti_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
    };
    let mut ports = spec.containers.iter().flat_map(|container| container.ports.iter().flatten());
    repels().is_some_and(|terms| !terms.is_empty()) || ports.any(|port| port.host_port.is_some())
}

/// `steered` says that the affinity for a node's name is Trimtab's own.
pub fn placement(spec: &PodSpec, steered: bool) -> Placement {
    let labels = spec.node_selector.iter().flatten().map(|(key, value)| Term {
        key: key.clone(),
        values: Some(vec![value.clone()]),
        negated: false,
    });
    let of_term = |required: &NodeSelectorTerm| {
        let fields = required.match_fields.iter().flatten().filter(|_| !steered);
        Selector(required.match_expressions.iter().flatten().chain(fields).map(term).chain(labels.clone()).collect())
    };
    let terms = required_terms(spec);
    let tolerations = spec.tolerations.iter().flatten().map(|it| Taint {
        key: it.key.clone().filter(|key| !key.is_empty()),
        value: (it.operator.as_deref() != Some("Exists")).then(|| it.value.clone().unwrap_or_default()),
        effect: it.effect.clone().filter(|effect| !effect.is_empty()),
    });
    Placement {
        pinned: pinned(spec),
        apart: is_apart(spec),
        any_of: if terms.is_empty() {
            vec![Selector(labels.clone().collect())]
        } else {
            terms.iter().map(of_term).collect()
        },
        tolerations: tolerations.collect(),
    }
}

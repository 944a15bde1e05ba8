//! Advice as strategic merge patches, one YAML document per workload, for a repository or `kubectl patch`.

use crate::{Error, convert::quantity::requirements};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use trimtab_common::units::Millicores;
use trimtab_engine::{
    cluster::WorkloadId,
    report::{Advice, Confidence, Target},
    resources::Resources,
};

/// Requests, and a memory limit only where there is one. That limit is lowered only on a week of history.
fn size(advice: &Advice, target: &Target) -> Resources {
    let current = advice.current.unwrap_or_default();
    let cpu_request = advice.cpu_request.map(|cores| cores.min(current.cpu_limit.unwrap_or(f64::INFINITY)));
    let may_set =
        |advised: &_| current.memory_limit.is_some_and(|now| *advised > now || advice.confidence == Confidence::High);
    Resources {
        cpu_request: cpu_request.map(Millicores::from_cores).filter(|_| !target.autoscaled.cpu),
        memory_request: advice.memory_request.filter(|_| !target.autoscaled.memory),
        memory_limit: advice.memory_limit.filter(may_set),
        cpu_limit: None,
    }
}

/// By whether it is a sidecar, and its name.
pub type Containers = BTreeMap<(bool, String), Resources>;

/// A workload whose kind the history does not give is taken for a Deployment.
pub fn sizes(workloads: &[Advice]) -> BTreeMap<WorkloadId, Containers> {
    let mut all = BTreeMap::<WorkloadId, Containers>::new();
    for advice in workloads {
        let by_name = || Target { workload: advice.name.clone(), container: advice.name.clone(), ..Target::default() };
        let target = advice.target.clone().unwrap_or_else(by_name);
        let size = size(advice, &target);
        let kind = target.kind.unwrap_or("Deployment".into());
        let id = WorkloadId { namespace: target.namespace, kind, name: target.workload };
        if id.is_sized_kind() && !size.is_empty() {
            // One template must serve a DaemonSet's every kind of node.
            let known = all.entry(id).or_default().entry((target.sidecar, target.container)).or_default();
            *known = Resources::from_fn(|field| known.get(field).max(size.get(field)));
        }
    }
    all
}

pub fn documents(all: &BTreeMap<WorkloadId, Containers>) -> Result<String, Error> {
    let documents: Vec<_> = all.iter().map(|(id, containers)| document(id, containers)).collect();
    serde_saphyr::to_string_multiple(&documents).map_err(|error| Error::Refused(error.to_string()))
}

pub fn document(id: &WorkloadId, containers: &Containers) -> Value {
    let mut lists = BTreeMap::<_, Vec<_>>::new();
    for ((sidecar, name), size) in containers {
        let list = lists.entry(if *sidecar { "initContainers" } else { "containers" }).or_default();
        list.push(json!({"name": name, "resources": requirements(size)}));
    }
    let metadata = [("name", &id.name), ("namespace", &id.namespace)].into_iter().filter(|(_, text)| !text.is_empty());
    let metadata: BTreeMap<_, _> = metadata.collect();
    json!({"apiVersion": "apps/v1", "kind": id.kind, "metadata": metadata, "spec": {"template": {"spec": lists}}})
}

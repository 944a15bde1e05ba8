//! Advice as strategic merge patches, one YAML document per workload, for a repository or `kubectl patch`.

use crate::{Error, convert::quantity::requirements};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use trimtab_engine::{adviser::Advice, cluster::WorkloadId, resources::Resources};

/// By whether it is a sidecar, and its name.
pub type Containers = BTreeMap<(bool, String), Resources>;

/// Also the sizes that do not change, since this patch may take the place of an earlier one that set them.
/// A workload whose kind the history does not give is taken for a Deployment.
pub fn sizes(workloads: &[Advice]) -> BTreeMap<WorkloadId, Containers> {
    let mut all = BTreeMap::<WorkloadId, Containers>::new();
    for advice in workloads.iter().filter(|advice| advice.left_out.is_none()) {
        let (target, mut size) = (advice.target_or_guess(), advice.sizes());
        if advice.current.is_none() {
            size.memory_limit = None;
        }
        if size.is_empty() {
            continue;
        }

        let kind = target.kind.unwrap_or("Deployment".into());
        let id = WorkloadId { namespace: target.namespace, kind, name: target.workload };
        // One template must serve a DaemonSet's every kind of node.
        let known = all.entry(id).or_default().entry((target.sidecar, target.container)).or_default();
        *known = known.max(&size);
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
    let spec = json!({"template": {"spec": lists}});
    if id.kind == "CronJob" {
        let spec = json!({"jobTemplate": {"spec": spec}});
        return json!({"apiVersion": "batch/v1", "kind": id.kind, "metadata": metadata, "spec": spec});
    }
    json!({"apiVersion": "apps/v1", "kind": id.kind, "metadata": metadata, "spec": spec})
}

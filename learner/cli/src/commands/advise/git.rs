//! Advice for a repository: a Kustomize component, and Helm values.

use super::patch::{self, Containers};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::{collections::BTreeMap, fs, path::Path};
use trimtab_cluster::requirements;
use trimtab_engine::cluster::WorkloadId;

pub fn write(path: &Path, text: String) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

/// Each patch names its target, so that one for a workload that is not in the build does no harm.
pub fn kustomize(folder: &Path, all: &BTreeMap<WorkloadId, Containers>) -> Result<()> {
    let patch = |(id, containers): (&WorkloadId, &Containers)| -> Result<Value> {
        // Kustomize reads the name as a pattern, and manifests often leave the namespace to the overlay.
        let mut target = json!({"kind": id.kind, "name": id.name.replace('.', "\\.")});
        if all.keys().any(|other| other != id && (&other.kind, &other.name) == (&id.kind, &id.name)) {
            target["namespace"] = json!(id.namespace);
        }
        Ok(json!({"target": target, "patch": serde_saphyr::to_string(&patch::document(id, containers))?}))
    };
    let patches = all.iter().map(patch).collect::<Result<Vec<_>>>()?;
    let component = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches});
    fs::create_dir_all(folder).with_context(|| format!("cannot write {}", folder.display()))?;
    write(&folder.join("kustomization.yaml"), serde_saphyr::to_string(&component)?)
}

/// `WORKLOAD.resources`, under its namespace if there are several, and with its container's name if it has several.
pub fn helm(path: &Path, all: &BTreeMap<WorkloadId, Containers>) -> Result<()> {
    let (mut values, first) = (json!({}), all.keys().next().map(|id| &id.namespace));
    let is_one_namespace = all.keys().all(|id| Some(&id.namespace) == first);
    for (id, containers) in all {
        for ((_, name), size) in containers {
            let keys =
                [(!is_one_namespace).then_some(&id.namespace), Some(&id.name), (containers.len() > 1).then_some(name)];
            keys.into_iter().flatten().fold(&mut values, |value, key| &mut value[key])["resources"] =
                json!(requirements(size));
        }
    }
    write(path, serde_saphyr::to_string(&values)?)
}

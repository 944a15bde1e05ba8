//! Advice for a repository: a Kustomize component, and Helm values, as files of their own.

use crate::files::{Kind, write};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};
use trimtab_cluster::{
    patch::{self, Containers},
    quantity::requirements,
};
use trimtab_engine::{adviser::Advice, cluster::WorkloadId};

pub const KUSTOMIZATION: &str = "kustomization.yaml";

/// What the patches assume, and what they leave out.
pub fn caveats(workloads: &[Advice]) -> Vec<String> {
    let mut caveats = Vec::new();
    let patched = || workloads.iter().filter(|advice| advice.left_out.is_none());
    let guessed = patched().filter(|advice| advice.target_or_guess().kind.is_none()).count();
    if guessed > 0 {
        caveats.push(format!(
            "The history does not give the kind of {guessed} workloads; their patches assume a Deployment."
        ));
    }
    if patched().any(|advice| advice.current.is_none()) {
        caveats.push(
            "The history does not say what is declared, so check the requests against it, or use --write.".into(),
        );
    }
    caveats.extend(workloads.iter().filter_map(|advice| Some(format!("{}: {}", advice.name, advice.why_no_patch()?))));
    caveats
}

/// Each patch names its target, so that one for a workload that is not in the build does no harm.
pub fn kustomize(folder: &Path, all: &BTreeMap<WorkloadId, Containers>) -> Result<()> {
    let mut patches = Vec::new();
    for (id, containers) in all {
        // Kustomize reads these as patterns. A manifest that leaves its namespace to the overlay is in `default` so far.
        let mut target = json!({"kind": id.kind, "name": id.name.replace('.', "\\.")});
        if all.keys().any(|other| other != id && (&other.kind, &other.name) == (&id.kind, &id.name)) {
            target["namespace"] = json!(id.namespace);
        } else if !id.namespace.is_empty() {
            target["namespace"] = json!(format!("{}|default", id.namespace));
        }
        patches.push(json!({"target": target, "patch": serde_saphyr::to_string(&patch::document(id, containers))?}));
    }
    let component = json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches});
    for name in ["kustomization.yml", "Kustomization"] {
        // Kustomize refuses a folder with two of them.
        ensure!(!folder.join(name).exists(), "{} has a {name} already; choose another folder", folder.display());
    }
    fs::create_dir_all(folder).with_context(|| format!("cannot write {}", folder.display()))?;
    write(&folder.join(KUSTOMIZATION), Kind::Yaml, serde_saphyr::to_string(&component)?)
}

/// The namespace and name of each workload with several containers, whether or not they all have advice.
pub fn crowded(workloads: &[Advice]) -> BTreeSet<(String, String)> {
    let mut first = BTreeMap::new();
    let targets = workloads.iter().filter_map(|advice| advice.target.as_ref());
    let later =
        targets.filter(|it| *first.entry((&it.namespace, &it.workload)).or_insert(&it.container) != &it.container);
    later.map(|it| (it.namespace.clone(), it.workload.clone())).collect()
}

/// `WORKLOAD.resources`, under its namespace if there are several, and with its container's name if it is `crowded`.
pub fn helm(path: &Path, all: &BTreeMap<WorkloadId, Containers>, crowded: &BTreeSet<(String, String)>) -> Result<()> {
    let (mut values, first) = (json!({}), all.keys().next().map(|id| &id.namespace));
    let is_one_namespace = all.keys().all(|id| Some(&id.namespace) == first);
    for (id, containers) in all {
        let is_crowded = containers.len() > 1 || crowded.contains(&(id.namespace.clone(), id.name.clone()));
        for ((_, name), size) in containers {
            let keys = [(!is_one_namespace).then_some(&id.namespace), Some(&id.name), is_crowded.then_some(name)];
            let place = &mut keys.into_iter().flatten().fold(&mut values, |value, key| &mut value[key])["resources"];
            ensure!(place.is_null(), "--helm has one key for {id} and another workload of that name; use --kustomize");
            *place = json!(requirements(size));
        }
    }
    write(path, Kind::Yaml, serde_saphyr::to_string(&values)?)
}

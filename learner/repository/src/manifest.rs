//! The workloads that are written out, as manifests and patches.

use crate::{
    files::Files,
    kustomize::Object,
    workload::{Container, Workload},
    yaml::{self, Step},
};
use serde_json::Value;
use trimtab_cluster::manifests::for_advice;
use trimtab_engine::{
    cluster::{Template, WorkloadId},
    event,
};

/// One container in a manifest.
pub struct Listed<'a> {
    pub name: &'a str,
    pub is_init: bool,
    pub path: Vec<Step>,
    pub spec: &'a Value,
}

pub fn containers<'a>(kind: &str, manifest: &'a Value) -> Vec<Listed<'a>> {
    let pod = if kind == "CronJob" { "spec.jobTemplate.spec.template.spec" } else { "spec.template.spec" };
    let mut all = Vec::new();
    for (list, is_init) in [("containers", false), ("initContainers", true)] {
        let path: Vec<Step> = pod.split('.').chain([list]).map(Step::from).collect();
        for (index, spec) in yaml::lookup(manifest, &path).and_then(Value::as_array).into_iter().flatten().enumerate() {
            let Some(name) = spec["name"].as_str() else { continue };
            all.push(Listed { name, is_init, path: [path.clone(), vec![index.into()]].concat(), spec });
        }
    }
    all
}

pub fn template(manifest: &Value) -> Template {
    match for_advice(manifest.clone(), "") {
        Some(event::Object::Workload(workload)) => workload.template.unwrap_or_default(),
        _ => Template::default(),
    }
}

pub fn workloads(files: &Files, objects: &[Object]) -> Vec<Workload> {
    let (mut all, mut referred) = (Vec::new(), Vec::new());
    for object in objects {
        match files.get(&object.base)["spec"]["workloadRef"]["name"].as_str() {
            Some(name) if object.kind == "Rollout" => referred.push((object, object.renamed(name))),
            _ => all.extend(workload(files, object)),
        }
    }

    // Such a Rollout runs the template of a Deployment, which itself has no pods.
    for (rollout, name) in referred {
        let is_it = |it: &&mut Workload| {
            it.name == name && it.namespace == rollout.namespace && it.kind.as_deref() == Some("Deployment")
        };
        if let Some(workload) = all.iter_mut().find(is_it) {
            (workload.kind, workload.name) = (Some(rollout.kind.clone()), rollout.name().into());
        }
    }
    all
}

fn workload(files: &Files, object: &Object) -> Option<Workload> {
    let (base, kind) = (files.get(&object.base), object.kind.as_str());
    // With neither, it is a patch that no kustomization here names.
    let is_whole =
        !base["spec"]["selector"].is_null() || containers(kind, base).iter().any(|it| !it.spec["image"].is_null());
    if !WorkloadId::KINDS.contains(&kind) || !is_whole {
        return None;
    }

    let mut all = Vec::<Container>::new();
    for listed in object.layers().flat_map(|layer| containers(kind, files.get(layer))) {
        let runs_on = !listed.is_init || listed.spec["restartPolicy"] == "Always";
        if !runs_on || all.iter().any(|known| known.name == listed.name) {
            continue;
        }
        let mut container = Container { name: listed.name.into(), sidecar: listed.is_init, ..Container::default() };
        container.add_places(files, object, |layer| {
            let same = containers(kind, layer).into_iter().find(|other| other.name == listed.name)?;
            Some([same.path, vec!["resources".into()]].concat())
        });
        all.push(container);
    }

    Some(Workload {
        namespace: object.namespace.clone(),
        kind: Some(object.kind.clone()),
        name: object.name().into(),
        template: template(base),
        containers: all,
        origin: object.origin(files),
        // Kustomize does not know how to merge the lists of a Rollout.
        overlay: object.overlay.clone().filter(|_| kind != "Rollout"),
        is_guessed: false,
    })
}

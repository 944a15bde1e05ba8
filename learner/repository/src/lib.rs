//! Finds where a folder of manifests declares each size, and edits it there.
//!
//! ```text
//! files ─► kustomize (objects, with their patches) ─┬─► manifest ─┬─► workloads ─► plan ─► yaml (edits in place)
//!                                                   └─► helm ─────┘
//! ```
//!
//! Internal to Trimtab; not a stable API.

mod files;
mod helm;
mod kustomize;
mod manifest;
mod plan;
mod wanted;
mod workload;
mod yaml;

pub use files::Edit;
pub use plan::{Change, Plan, Unchanged};
pub use workload::{Container, Workload};

use files::{Files, MOST_FILES};
use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    path::{Path, PathBuf},
};
use trimtab_cluster::manifests::for_advice;
use trimtab_engine::{adviser::Target, event::Object, resources::Resources};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] io::Error),
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] io::Error),
    #[error("{} has more than {MOST_FILES} YAML and JSON files; name a folder within it", .0.display())]
    TooMany(PathBuf),
    #[error("{} was edited meanwhile, so nothing is written; run it again", .0.display())]
    Edited(PathBuf),
}

pub struct Repository {
    files: Files,
    workloads: Vec<Workload>,
    /// By name.
    index: BTreeMap<String, Vec<usize>>,
    /// Its autoscalers and LimitRanges. One with no namespace has an empty one.
    pub others: Vec<Object>,
}

/// A workload and one of its containers, by their positions.
type Slot = (usize, usize);

impl Repository {
    /// Charts are searched for `targets`, since what they make depends on the name of a release.
    pub fn read(folder: &Path, targets: &[Target]) -> Result<Self, Error> {
        let mut files = Files::find(folder)?;
        let objects = kustomize::objects(&mut files).objects;
        let mut workloads = manifest::workloads(&files, &objects);
        let names: BTreeSet<_> = workloads.iter().map(|workload| workload.name.clone()).collect();
        let elsewhere: Vec<_> = targets.iter().filter(|target| !names.contains(&target.workload)).collect();
        workloads.extend(helm::workloads(&mut files, &objects, &elsewhere));

        let others = objects.iter().filter(|it| matches!(it.kind.as_str(), "HorizontalPodAutoscaler" | "LimitRange"));
        let others = others.filter_map(|object| {
            let mut other = for_advice(object.merged(&files), object.namespace.as_deref().unwrap_or_default())?;
            if let Object::Autoscaler(scaler) = &mut other {
                scaler.target.name = object.renamed(&scaler.target.name);
            }
            Some(other)
        });

        let mut index = BTreeMap::<_, Vec<_>>::new();
        for (position, workload) in workloads.iter().enumerate() {
            index.entry(workload.name.clone()).or_default().push(position);
        }
        Ok(Self { others: others.collect(), files, workloads, index })
    }

    /// Where this container is declared, if that is clear.
    pub fn find(&self, target: &Target) -> Option<(&Workload, &Container)> {
        let (workload, container) = self.locate(target, None).ok()?;
        Some((&self.workloads[workload], &self.workloads[workload].containers[container]))
    }

    /// Of several, the one with the sizes that are `running`. An error says why there is none.
    fn locate(&self, target: &Target, running: Option<Resources>) -> Result<Slot, String> {
        let named = self.index.get(&target.workload).into_iter().flatten().map(|at| (*at, &self.workloads[*at]));
        let mut found: Vec<_> = named.filter(|(_, workload)| workload.may_be(target)).collect();
        if found.iter().any(|(_, workload)| workload.namespace.as_ref() == Some(&target.namespace)) {
            found.retain(|(_, workload)| workload.namespace.is_some());
        }
        let Some((_, first)) = found.first() else { return Err("nothing here declares its workload".into()) };

        let mut slots: Vec<_> = found.iter().filter_map(|(at, it)| Some((*at, it.position_of(target)?))).collect();
        let runs = |slot: &Slot| Some(self.container(*slot).sizes.defaulted()) == running;
        if slots.iter().any(runs) {
            slots.retain(runs);
        }
        match slots[..] {
            [only] => Ok(only),
            [] => Err(format!("{} has no container of that name, so a webhook may inject it", first.origin)),
            [one, other, ..] => {
                let [one, other] = [one, other].map(|slot| &self.workloads[slot.0].origin);
                Err(format!("both {one} and {other} declare it; give --write a folder that has only one of them"))
            }
        }
    }

    fn container(&self, (workload, container): Slot) -> &Container {
        &self.workloads[workload].containers[container]
    }
}

/// What `trimtab check` reads of a folder.
pub struct Survey {
    /// Each with the namespaces that Kustomize puts it in, if any.
    pub manifests: Vec<(PathBuf, BTreeSet<String>)>,
    /// What would have to be built or rendered first.
    pub passed_over: Vec<String>,
}

pub fn survey(folder: &Path) -> Result<Survey, Error> {
    let mut files = Files::find(folder)?;
    let built = kustomize::objects(&mut files);
    let mut namespaces = BTreeMap::<_, BTreeSet<_>>::new();
    for object in built.objects.iter().filter(|object| object.overlay.is_some()) {
        namespaces.entry(files.path(object.base.file)).or_default().extend(object.namespace.clone());
    }

    let patches: BTreeSet<_> = built.patch_files.iter().map(|file| files.path(*file)).collect();
    let charts = files.charts.iter().map(|chart| format!("the templates of the chart {}", files.shown_path(chart)));
    let passed_over =
        charts.chain((!patches.is_empty()).then(|| format!("{} patch files of Kustomize", patches.len())));
    let manifests = files.found.iter().filter(|path| !patches.contains(path.as_path()));
    let manifests = manifests
        .map(|path| (folder.join(files.shown_path(path)), namespaces.get(path.as_path()).cloned().unwrap_or_default()));
    Ok(Survey { manifests: manifests.collect(), passed_over: passed_over.collect() })
}

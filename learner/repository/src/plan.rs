//! Decides which place gets which size. A place that others read too is changed only if that is right for them all.

use crate::{
    Edit, Repository, Slot,
    files::{Address, FileId},
    kustomize::Overlay,
    wanted,
    yaml::Step,
};
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use trimtab_cluster::{patch, quantity};
use trimtab_engine::{
    adviser::{Advice, Confidence, Current},
    cluster::WorkloadId,
    resources::{Field, RESOURCES, Resources},
};

#[derive(Default, Serialize)]
pub struct Plan {
    pub changed: Vec<Change>,
    /// Their advice could not be written.
    pub unplaced: Vec<Unchanged>,
    /// Theirs is not worth writing.
    pub skipped: Vec<Unchanged>,
    /// Files and charts that could not be read.
    pub troubles: Vec<String>,
    #[serde(skip)]
    pub edits: Vec<Edit>,
}

#[derive(Serialize)]
pub struct Change {
    pub name: String,
    pub from: Current,
    pub to: Current,
    pub files: BTreeSet<String>,
    /// Its key in Helm values could not be checked by rendering.
    pub unchecked: bool,
}

#[derive(Serialize)]
pub struct Unchanged {
    pub name: String,
    pub why: String,
}

#[derive(Clone, Copy)]
enum Destination<'a> {
    At(&'a Address),
    NewPatch(&'a Overlay),
}

/// Of one container: each field that changes, and where.
type Destinations<'a> = Vec<(Field, Destination<'a>)>;

struct Planner<'a> {
    repository: &'a Repository,
    /// The containers whose size would change with a place.
    readers: BTreeMap<&'a Address, Vec<Slot>>,
    wanted: BTreeMap<Slot, Resources>,
    /// With why.
    blocked: BTreeMap<Slot, String>,
}

impl Repository {
    pub fn plan(&self, all: &[Advice]) -> Plan {
        let mut plan = Plan { troubles: self.files.troubles.clone(), ..Plan::default() };
        let mut planner = Planner::new(self);
        let mut placed = Vec::new();
        for advice in all {
            let slot = match advice.left_out.filter(|why| !why.is_for_lack_of_manifest()) {
                Some(why) => Err(why.to_string()),
                None => self.locate(&advice.target_or_guess(), advice.current.map(Into::into)),
            };
            match slot {
                Ok(slot) => placed.push((advice, planner.want(slot, advice))),
                Err(why) => plan.unplaced.push(Unchanged { name: advice.name.clone(), why }),
            }
        }

        let (destinations, edits) = planner.settle();
        plan.edits = edits;
        for (advice, slot) in placed {
            let (name, declared) = (advice.name.clone(), self.container(slot).sizes);
            if let Some(why) = planner.blocked.get(&slot) {
                plan.unplaced.push(Unchanged { name, why: why.clone() });
            } else if let Some(own) = destinations.get(&slot).filter(|own| !own.is_empty()) {
                let files = own.iter().map(|(_, destination)| self.files.shown(destination.file())).collect();
                let (from, to) = (declared.into(), planner.result(slot, own).into());
                plan.changed.push(Change { name, from, to, files, unchecked: self.workloads[slot.0].is_guessed });
            } else if advice.confidence < Confidence::Medium {
                plan.skipped.push(Unchanged { name, why: "it has less than a day of history".into() });
            } else {
                plan.skipped.push(Unchanged { name, why: "its sizes are close to the advice".into() });
            }
        }
        plan
    }
}

impl Destination<'_> {
    fn address(&self) -> &Address {
        match self {
            Self::At(place) => place,
            Self::NewPatch(overlay) => &overlay.kustomization,
        }
    }

    fn file(&self) -> FileId {
        self.address().file
    }
}

impl<'a> Planner<'a> {
    fn new(repository: &'a Repository) -> Self {
        let mut planner =
            Self { repository, readers: BTreeMap::new(), wanted: BTreeMap::new(), blocked: BTreeMap::new() };
        for (at, workload) in repository.workloads.iter().enumerate() {
            for slot in (0..workload.containers.len()).map(|container| (at, container)) {
                for place in Field::ALL.into_iter().flat_map(|field| repository.effective_places(slot, field)) {
                    planner.readers.entry(place).or_default().push(slot);
                }
            }
        }
        planner
    }

    /// One manifest may serve several namespaces, or several kinds of node, and must do for the largest.
    fn want(&mut self, slot: Slot, advice: &Advice) -> Slot {
        let container = self.repository.container(slot);
        let sizes = wanted::sizes(advice, container.sizes);
        self.wanted.entry(slot).and_modify(|known| *known = known.max(&sizes)).or_insert(sizes);
        if let Some(obstacle) = container.obstacle.as_ref().filter(|_| sizes != container.sizes) {
            self.blocked.insert(slot, obstacle.clone());
        }
        slot
    }

    /// A container that turns out to be blocked may block those that share a place with it, so it starts over.
    fn settle(&mut self) -> (BTreeMap<Slot, Destinations<'a>>, Vec<Edit>) {
        loop {
            let (mut destinations, mut blocked) = (BTreeMap::new(), BTreeMap::new());
            for slot in self.wanted.keys().filter(|slot| !self.blocked.contains_key(slot)) {
                match self.destinations(*slot) {
                    Ok(own) => drop(destinations.insert(*slot, own)),
                    Err(why) => drop(blocked.insert(*slot, why)),
                }
            }
            if blocked.is_empty() {
                match self.edits(&destinations) {
                    Ok(edits) => return (destinations, edits),
                    Err(failed) => blocked = failed,
                }
            }
            self.blocked.append(&mut blocked);
        }
    }

    fn destinations(&self, slot: Slot) -> Result<Destinations<'a>, String> {
        let declared = self.repository.container(slot).sizes;
        let mut all = Vec::new();
        for (field, wanted) in self.wanted[&slot].fields() {
            let destination = match self.destination(slot, field) {
                Ok(destination) => destination,
                Err(_) if Some(wanted) == declared.get(field) => continue,
                Err(why) => return Err(why),
            };
            if Some(self.amount(slot, field, destination)) != declared.get(field) {
                all.push((field, destination));
            }
        }

        let result = self.result(slot, &all);
        let is_above_limit = |it| result.get(Field::Limit(it)).is_some_and(|limit| result.request(it) > limit);
        if !all.is_empty() && RESOURCES.into_iter().any(is_above_limit) {
            return Err("it shares its request with a container that needs more than its limit".into());
        }
        Ok(all)
    }

    fn destination(&self, slot: Slot, field: Field) -> Result<Destination<'a>, String> {
        let (repository, files) = (self.repository, &self.repository.files);
        let workload = &repository.workloads[slot.0];
        let mut places: Vec<_> =
            repository.effective_places(slot, field).iter().filter(|it| files.is_inside(it.file)).collect();
        // A new size goes beside those that there are.
        if places.iter().all(|place| files.get(place).is_null()) {
            let has_others = |place: &Address| {
                let path = place.path[..place.path.len().saturating_sub(2)].into();
                files.get(&Address { path, ..*place }).as_object().is_some_and(|sizes| !sizes.is_empty())
            };
            let last_with_others = places.iter().rposition(|place| has_others(place)).unwrap_or(0);
            places.rotate_left(last_with_others);
        }

        if let Some(own) = places.iter().find(|place| self.readers[**place].len() == 1) {
            return Ok(Destination::At(own));
        }
        // A new patch comes last of all but `patchesJson6902`.
        let overlay = workload.overlay.as_ref().filter(|it| files.is_inside(it.kustomization.file));
        if let Some(overlay) = overlay.filter(|it| !files.get(&it.kustomization)["patchesJson6902"].is_array()) {
            return Ok(Destination::NewPatch(overlay));
        }

        let shared = places.first().ok_or_else(|| format!("nothing in this folder can set its {field}"))?;
        let has_no_advice = |other: &&Slot| !self.wanted.contains_key(other) || self.blocked.contains_key(other);
        match self.readers[*shared].iter().find(has_no_advice) {
            None => Ok(Destination::At(shared)),
            Some(other) => {
                let (workload, container) = (&repository.workloads[other.0], repository.container(*other));
                let (file, origin) = (files.shown(shared.file), &workload.origin);
                Err(format!(
                    "its {field} in {file} is also that of {}/{} of {origin}, which must keep it",
                    workload.name, container.name
                ))
            }
        }
    }

    /// A shared place gets the most that any of its readers wants.
    fn amount(&self, slot: Slot, field: Field, destination: Destination<'_>) -> u64 {
        let readers = if let Destination::At(place) = destination { &self.readers[place][..] } else { &[slot] };
        readers.iter().filter_map(|reader| self.wanted.get(reader)?.get(field)).max().unwrap_or(0)
    }

    fn result(&self, slot: Slot, destinations: &Destinations<'_>) -> Resources {
        let mut sizes = self.repository.container(slot).sizes;
        for (field, destination) in destinations {
            sizes.set(*field, Some(self.amount(slot, *field, *destination)));
        }
        sizes
    }

    /// Or the containers of a document that cannot be edited.
    fn edits(&self, destinations: &BTreeMap<Slot, Destinations<'a>>) -> Result<Vec<Edit>, BTreeMap<Slot, String>> {
        let (files, values) = (&self.repository.files, self.values(destinations));
        let values: Vec<_> = values.iter().collect();
        let mut edits = Vec::new();
        for of_file in values.chunk_by(|a, b| a.0.file == b.0.file) {
            let file = of_file[0].0.file;
            let document = match files.edit(file, of_file) {
                Ok(edit) => {
                    edits.push(edit);
                    continue;
                }
                Err(document) => document,
            };

            let is_edited = of_file.iter().any(|(address, _)| address.document == document);
            let is_there =
                |it: &Destination<'_>| it.file() == file && (!is_edited || it.address().document == document);
            let why = format!(
                "{} cannot be edited there without changing more, as within a YAML anchor or a quoted text",
                files.shown(file)
            );
            let failed = destinations.iter().filter(|(_, own)| own.iter().any(|(_, it)| is_there(it)));
            return Err(failed.map(|(slot, _)| (*slot, why.clone())).collect());
        }
        Ok(edits)
    }

    fn values(&self, destinations: &BTreeMap<Slot, Destinations<'a>>) -> BTreeMap<Address, Value> {
        let (mut values, mut patches) = (BTreeMap::new(), BTreeMap::<usize, (&Overlay, patch::Containers)>::new());
        for (slot, own) in destinations {
            for (field, destination) in own {
                let (amount, container) = (self.amount(*slot, *field, *destination), self.repository.container(*slot));
                match destination {
                    Destination::At(place) => {
                        drop(values.insert((*place).clone(), json!(quantity::format(field.resource(), amount))))
                    }
                    Destination::NewPatch(overlay) => {
                        let (_, containers) = patches.entry(slot.0).or_insert((overlay, patch::Containers::new()));
                        containers
                            .entry((container.sidecar, container.name.clone()))
                            .or_default()
                            .set(*field, Some(amount));
                    }
                }
            }
        }

        let mut added = BTreeMap::<&Address, usize>::new();
        for (Overlay { kustomization, kind, name, namespace }, containers) in patches.into_values() {
            let mut target = json!({"kind": kind, "name": name.replace('.', "\\.")});
            if let Some(namespace) = namespace {
                target["namespace"] = json!(namespace);
            }
            let patch = patch::document(
                &WorkloadId { namespace: String::new(), kind: kind.clone(), name: name.clone() },
                &containers,
            );

            let listed = self.repository.files.get(kustomization)["patches"].as_array().map_or(0, Vec::len);
            let index = added.entry(kustomization).and_modify(|index| *index += 1).or_insert(listed);
            values.insert(
                kustomization.at(["patches".into(), Step::Index(*index)]),
                json!({"patch": patch, "target": target}),
            );
        }
        values
    }
}

impl Repository {
    /// The place that a size comes from and those that would outweigh it, or all if it has none.
    fn effective_places(&self, slot: Slot, field: Field) -> &[Address] {
        let (_, places) = Field::ALL.iter().zip(&self.container(slot).places).find(|(it, _)| **it == field).unzip();
        let places = places.map_or(&[][..], Vec::as_slice);
        &places[places.iter().rposition(|place| !self.files.get(place).is_null()).unwrap_or(0)..]
    }
}

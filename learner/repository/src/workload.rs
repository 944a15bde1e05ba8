//! A workload of the repository, and the places that each of its sizes can come from.

use crate::{
    files::{Address, Files},
    kustomize::{Object, Overlay, Patch},
    yaml::Step,
};
use serde_json::Value;
use trimtab_cluster::quantity;
use trimtab_engine::{
    adviser::Target,
    cluster::Template,
    resources::{Field, Resources},
};

#[derive(Default)]
pub struct Workload {
    /// `None` where the repository leaves it open.
    pub namespace: Option<String>,
    pub kind: Option<String>,
    pub name: String,
    /// For all but its sizes, which its `containers` have.
    pub template: Template,
    pub containers: Vec<Container>,
    /// The file that a user would look at first.
    pub(crate) origin: String,
    /// Where it can get a patch of its own.
    pub(crate) overlay: Option<Overlay>,
    /// Its keys in Helm values were chosen by their names, with no chart to try them on.
    pub(crate) is_guessed: bool,
}

#[derive(Default)]
pub struct Container {
    pub name: String,
    pub sidecar: bool,
    pub sizes: Resources,
    /// For each of [`Field::ALL`]. The last that has a value wins.
    pub(crate) places: [Vec<Address>; 4],
    /// Why it cannot be edited.
    pub(crate) obstacle: Option<String>,
}

impl Workload {
    pub(crate) fn may_be(&self, target: &Target) -> bool {
        let is_in_namespace = target.namespace.is_empty() || self.namespace.iter().all(|it| *it == target.namespace);
        is_in_namespace && self.kind.as_ref().zip(target.kind.as_ref()).is_none_or(|(own, other)| own == other)
    }

    pub(crate) fn position_of(&self, target: &Target) -> Option<usize> {
        // A column of a usage file may name only the workload.
        let is_only = target.namespace.is_empty() && self.containers.len() == 1;
        self.containers.iter().position(|container| is_only || container.name == target.container)
    }
}

/// Below `resources`.
pub fn steps(field: Field) -> [Step; 2] {
    let list = if matches!(field, Field::Request(_)) { "requests" } else { "limits" };
    [list.into(), Step::Key(field.resource().to_string())]
}

pub fn amount(field: Field, value: &Value) -> Option<u64> {
    quantity::parse(field.resource(), &value.as_str().map_or_else(|| value.to_string(), String::from))
}

impl Container {
    /// `resources` finds the path to its `resources` in the base or a merge patch of `object`.
    pub(crate) fn add_places(
        &mut self,
        files: &Files,
        object: &Object,
        resources: impl Fn(&Value) -> Option<Vec<Step>>,
    ) {
        let in_base = resources(files.get(&object.base));
        for (field, places) in Field::ALL.into_iter().zip(&mut self.places) {
            let patches = [Patch::Merge(object.base.clone())].into_iter().chain(object.patches.iter().cloned());
            for patch in patches {
                match patch {
                    Patch::Merge(layer) => {
                        let Some(path) = resources(files.get(&layer)) else { continue };
                        add_place(files, places, &layer.at(path), field);
                    }
                    Patch::Set { pointer, value } => {
                        let Some(path) = in_base.clone().map(|path| [path, steps(field).into()].concat()) else {
                            continue;
                        };
                        let given: Vec<_> = pointer.split('/').skip(1).collect();
                        if given.len() <= path.len()
                            && given.iter().zip(&path).all(|(it, step)| *it == step.to_string())
                        {
                            *places = Vec::from_iter(value.map(|value| value.at(path[given.len()..].iter().cloned())));
                        }
                    }
                }
            }
        }
        self.read_sizes(files);
    }

    /// Over those that it has.
    pub(crate) fn read_sizes(&mut self, files: &Files) {
        for (field, places) in Field::ALL.into_iter().zip(&self.places) {
            let Some(place) = places.iter().rfind(|place| !files.get(place).is_null()) else { continue };
            match amount(field, files.get(place)) {
                Some(amount) => self.sizes.set(field, Some(amount).filter(|amount| *amount > 0)),
                None => {
                    let (value, file) = (files.get(place), files.shown(place.file));
                    self.obstacle = Some(format!("its {field} in {file} is {value}, which is no quantity"));
                }
            }
        }
    }
}

/// A null in a later layer takes away what the earlier ones say.
pub fn add_place(files: &Files, places: &mut Vec<Address>, resources: &Address, field: Field) {
    let [list, name] = steps(field);
    let place = resources.at([list.clone(), name]);
    if [resources, &resources.at([list]), &place].iter().any(|it| files.lookup(it) == Some(&Value::Null)) {
        places.clear();
    }
    places.push(place);
}

//! The objects of a folder as Kustomize would build them, each with the patches that apply to it.
//! What no kustomization names stands for itself.

use crate::{
    files::{Address, FileId, Files, KUSTOMIZATIONS},
    yaml::Step,
};
use regex::Regex;
use serde_json::Value;
use std::{collections::BTreeSet, path::Path};

#[derive(Clone)]
pub struct Object {
    pub kind: String,
    /// From the first that it had to the last. A patch may go by any.
    names: Vec<String>,
    pub namespace: Option<String>,
    pub base: Address,
    /// In the order in which they apply.
    pub patches: Vec<Patch>,
    pub overlay: Option<Overlay>,
}

#[derive(Clone)]
pub enum Patch {
    Merge(Address),
    /// One operation of a JSON patch. With no value, it removes.
    Set {
        pointer: String,
        value: Option<Address>,
    },
}

/// The outermost kustomization of an object, and what the object is called as it comes in.
#[derive(Clone)]
pub struct Overlay {
    pub kustomization: Address,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Default)]
pub struct Built {
    pub objects: Vec<Object>,
    pub patch_files: BTreeSet<FileId>,
}

impl Object {
    pub fn name(&self) -> &str {
        self.names.last().map_or("", String::as_str)
    }

    /// Another object's name, with the prefixes and suffixes that this one got.
    pub fn renamed(&self, other: &str) -> String {
        self.name().replacen(&self.names[0], other, 1)
    }

    /// Its base and its merge patches.
    pub fn layers(&self) -> impl Iterator<Item = &Address> {
        let merges =
            self.patches.iter().filter_map(|patch| if let Patch::Merge(layer) = patch { Some(layer) } else { None });
        [&self.base].into_iter().chain(merges)
    }

    /// Right for maps. A patch's list takes the place of the base's.
    pub fn merged(&self, files: &Files) -> Value {
        let mut merged = Value::Null;
        self.layers().for_each(|layer| json_patch::merge(&mut merged, files.get(layer)));
        merged
    }

    /// Where a user would look for it.
    pub fn origin(&self, files: &Files) -> String {
        files.shown(self.overlay.as_ref().map_or(self.base.file, |overlay| overlay.kustomization.file))
    }
}

pub fn objects(files: &mut Files) -> Built {
    let paths = files.found.clone();
    let (kustomizations, plain): (Vec<_>, Vec<_>) =
        paths.iter().partition(|path| KUSTOMIZATIONS.iter().any(|name| path.ends_with(name)));

    let mut builder = Builder { files, named: BTreeSet::new(), patch_files: BTreeSet::new(), open: Vec::new() };
    let mut builds = Vec::new();
    for path in kustomizations {
        let Some(file) = builder.files.load(path) else { continue };
        builds.push((file, builder.build(file, Vec::new())));
    }

    let Builder { files, mut named, patch_files, .. } = builder;
    let roots = builds.into_iter().filter(|(file, _)| !named.contains(file));
    let mut objects: Vec<_> = roots.flat_map(|(_, objects)| objects).collect();
    for path in plain {
        let file = files.load(path).filter(|file| !patch_files.contains(file) && named.insert(*file));
        objects.extend(file.iter().flat_map(|file| objects_of(files, *file)));
    }
    Built { objects, patch_files }
}

fn objects_of(files: &Files, file: FileId) -> Vec<Object> {
    let each = files.documents(file).flat_map(|document| {
        let is_list = files.get(&document)["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        if is_list { items(files, &document, "items") } else { vec![document] }
    });
    let object = |base: Address| {
        let (value, text) = (files.get(&base), |value: &Value| value.as_str().map(String::from));
        let (kind, metadata) = (text(&value["kind"])?, &value["metadata"]);
        let (names, namespace) = (vec![text(&metadata["name"])?], text(&metadata["namespace"]));
        Some(Object { kind, names, namespace, base, patches: Vec::new(), overlay: None })
    };
    each.filter_map(object).collect()
}

fn items(files: &Files, parent: &Address, key: &str) -> Vec<Address> {
    let count = files.get(parent)[key].as_array().map_or(0, Vec::len);
    (0..count).map(|index| parent.at([key.into(), Step::Index(index)])).collect()
}

struct Builder<'a> {
    files: &'a mut Files,
    /// The manifests and kustomizations that some kustomization names.
    named: BTreeSet<FileId>,
    patch_files: BTreeSet<FileId>,
    /// The kustomizations that are being built, against a circle.
    open: Vec<FileId>,
}

impl Builder<'_> {
    /// A component goes on with the `objects` of the kustomization that names it.
    fn build(&mut self, file: FileId, mut objects: Vec<Object>) -> Vec<Object> {
        let Some(root) = self.files.documents(file).next().filter(|_| !self.open.contains(&file)) else {
            return objects;
        };
        let (spec, path) = (self.files.get(&root).clone(), self.files.path(file).to_owned());
        let folder = path.parent().unwrap_or(&path);
        let paths = |key: &str| {
            let named = spec[key].as_array().into_iter().flatten().filter_map(Value::as_str);
            named.map(|name| folder.join(name)).collect::<Vec<_>>()
        };

        self.open.push(file);
        for resource in [paths("resources"), paths("bases")].concat() {
            objects.extend(self.include(&resource, Vec::new()));
        }
        for component in paths("components") {
            objects = self.include(&component, objects);
        }
        self.open.pop();

        for object in &mut objects {
            let (kind, name, namespace) = (object.kind.clone(), object.name().into(), object.namespace.clone());
            object.overlay = Some(Overlay { kustomization: root.clone(), kind, name, namespace });
        }
        for path in paths("patchesStrategicMerge") {
            for patch in self.patch_documents(&path) {
                self.apply(&patch, &Value::Null, &mut objects);
            }
        }
        for entry in [items(self.files, &root, "patches"), items(self.files, &root, "patchesJson6902")].concat() {
            let given = self.files.get(&entry).clone();
            let patches = match given["path"].as_str() {
                Some(name) => self.patch_documents(&folder.join(name)),
                None => vec![entry.at(["patch"])],
            };
            patches.iter().for_each(|patch| self.apply(patch, &given["target"], &mut objects));
        }

        let [prefix, suffix] = ["namePrefix", "nameSuffix"].map(|key| spec[key].as_str().unwrap_or_default());
        for object in &mut objects {
            object.names.push(format!("{prefix}{}{suffix}", object.name()));
            object.namespace = spec["namespace"].as_str().map(String::from).or(object.namespace.take());
        }
        objects
    }

    /// A remote one is passed over.
    fn include(&mut self, path: &Path, mut objects: Vec<Object>) -> Vec<Object> {
        if let Some(file) = KUSTOMIZATIONS.iter().find_map(|name| self.files.load(&path.join(name))) {
            self.named.insert(file);
            return self.build(file, objects);
        }
        if let Some(file) = self.files.load(path) {
            self.named.insert(file);
            objects.extend(objects_of(self.files, file));
        }
        objects
    }

    fn patch_documents(&mut self, path: &Path) -> Vec<Address> {
        let file = self.files.load(path);
        self.patch_files.extend(file);
        file.into_iter().flat_map(|file| self.files.documents(file)).collect()
    }

    /// With no `target`, a patch is for the object that it names.
    fn apply(&self, patch: &Address, target: &Value, objects: &mut Vec<Object>) {
        let body = self.files.get(patch);
        let selects = |object: &Object| {
            if target.is_null() { is_named_by(body, object) } else { is_target(target, object, self.files) }
        };
        if body["$patch"] == "delete" {
            return objects.retain(|object| !selects(object));
        }

        let operations = body.as_array().into_iter().flatten().enumerate().filter_map(|(index, operation)| {
            let value = match operation["op"].as_str()? {
                "add" | "replace" => Some(patch.at([Step::Index(index), "value".into()])),
                "remove" => None,
                _ => return None,
            };
            Some(Patch::Set { pointer: operation["path"].as_str()?.into(), value })
        });
        let patches: Vec<_> = operations.chain(body.is_object().then(|| Patch::Merge(patch.clone()))).collect();
        for object in objects.iter_mut().filter(|object| selects(object)) {
            object.patches.extend(patches.iter().cloned());
        }
    }
}

fn is_named_by(patch: &Value, object: &Object) -> bool {
    let namespaces = patch["metadata"]["namespace"].as_str().zip(object.namespace.as_deref());
    patch["kind"] == object.kind
        && object.names.iter().any(|name| patch["metadata"]["name"] == *name)
        && namespaces.is_none_or(|(wanted, has)| wanted == has)
}

/// Its kind, name and namespace are patterns.
fn is_target(target: &Value, object: &Object, files: &Files) -> bool {
    let fits = |key: &str, text: &str| match target[key].as_str() {
        Some(word) if word.chars().all(|it| it.is_alphanumeric() || it == '-') => word.is_empty() || word == text,
        Some(pattern) => Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|it| it.is_match(text)),
        None => true,
    };
    let metadata = &files.get(&object.base)["metadata"];
    fits("kind", &object.kind)
        && object.names.iter().any(|name| fits("name", name))
        && fits("namespace", object.namespace.as_deref().unwrap_or("default"))
        && has_all(&metadata["labels"], &target["labelSelector"])
        && has_all(&metadata["annotations"], &target["annotationSelector"])
}

fn has_all(labels: &Value, selector: &Value) -> bool {
    let terms = selector.as_str().unwrap_or_default().split(',').map(str::trim).filter(|term| !term.is_empty());
    terms.into_iter().all(|term| match (term.split_once("!="), term.split_once('=')) {
        (Some((key, value)), _) => labels[key.trim()] != value.trim(),
        (_, Some((key, value))) => labels[key.trim()] == value.trim_start_matches('=').trim(),
        _ => term.strip_prefix('!').map_or(!labels[term].is_null(), |key| labels[key].is_null()),
    })
}

//! The workloads that Helm makes: those of a chart, of a Flux HelmRelease, and of a k3s HelmChart.

mod guess;
mod probe;
mod render;

use crate::{
    files::{Address, Files},
    kustomize::Object,
    workload::{Container, Workload, add_place},
    yaml::Step,
};
use serde_json::Value;
use std::path::{Path, PathBuf};
use trimtab_engine::{adviser::Target, resources::Field};

/// One use of a chart.
struct Release<'a> {
    /// `None` if only the workloads that run can tell.
    name: Option<String>,
    namespace: Option<String>,
    chart_name: String,
    /// Its folder, if it is at hand.
    chart: Option<PathBuf>,
    values: Values<'a>,
    origin: String,
}

enum Values<'a> {
    /// Under this key of an object's spec.
    Within(&'a Object, &'static str),
    File(Address),
}

impl Release<'_> {
    fn values(&self, files: &Files) -> Value {
        match &self.values {
            Values::Within(object, key) => object.merged(files)["spec"][key].take(),
            Values::File(root) => files.get(root).clone(),
        }
    }

    /// `key` leads from the top of the values to the container's `resources`.
    fn add_places(&self, files: &Files, container: &mut Container, key: &[Step]) {
        match &self.values {
            Values::Within(object, within) => {
                container.add_places(files, object, |_| Some([&["spec".into(), (*within).into()], key].concat()));
                let set = &files.get(&object.base)["spec"]["set"];
                if set.as_object().is_some_and(|set| set.keys().any(|key| key.contains("resources"))) {
                    container.obstacle =
                        Some(format!("`set` in {} outweighs its values; move its sizes there", self.origin));
                }
            }
            Values::File(root) => {
                for (field, places) in Field::ALL.into_iter().zip(&mut container.places) {
                    add_place(files, places, &root.at(key.iter().cloned()), field);
                }
                container.read_sizes(files);
            }
        }

        // A list in an override takes the place of the chart's whole list.
        let Some(length) = key.iter().rev().position(|step| matches!(step, Step::Index(_))) else { return };
        for places in &mut container.places {
            places.retain(|place| {
                let path = place.path[..place.path.len().saturating_sub(length + 2)].into();
                files.lookup(&Address { path, ..*place }).is_some()
            });
        }
    }
}

/// `targets` are those that no manifest declares.
pub fn workloads(files: &mut Files, objects: &[Object], targets: &[&Target]) -> Vec<Workload> {
    let charts: Vec<_> = files.charts.clone().into_iter().map(|folder| (name_of(files, &folder), folder)).collect();
    let mut releases: Vec<_> = objects.iter().filter_map(|object| release_of(files, object, &charts)).collect();
    let released: Vec<_> = releases.iter().filter_map(|release| release.chart.clone()).collect();
    for path in files.found.clone() {
        let chart = charts.iter().find(|(_, folder)| path.parent() == Some(folder));
        let is_default = chart.is_some_and(|(_, folder)| released.contains(folder));
        releases.extend(release_of_values(files, &path, chart).filter(|_| !is_default));
    }

    let mut all = Vec::new();
    for release in releases.iter().filter(|_| !targets.is_empty()) {
        let Some(chart) = &release.chart else {
            all.extend(guess::workloads(files, release, targets));
            continue;
        };
        match probe::workloads(files, release, chart, targets) {
            Ok(workloads) => all.extend(workloads),
            Err(why) => files.troubles.push(format!("{} is passed over: {why}", release.origin)),
        }
    }
    all
}

fn chart_file(files: &mut Files, chart: &Path, name: &str) -> Value {
    let root = files.load(&chart.join(name)).and_then(|file| files.documents(file).next());
    root.map(|root| files.get(&root).clone()).unwrap_or_default()
}

fn name_of(files: &mut Files, chart: &Path) -> String {
    chart_file(files, chart, "Chart.yaml")["name"].as_str().unwrap_or_default().into()
}

fn release_of<'a>(files: &Files, object: &'a Object, charts: &[(String, PathBuf)]) -> Option<Release<'a>> {
    let spec = match object.kind.as_str() {
        "HelmRelease" | "HelmChart" | "HelmChartConfig" => object.merged(files)["spec"].take(),
        _ => return None,
    };
    let text = |value: &Value| value.as_str().map(String::from);
    let (own_name, target) = (object.name().to_owned(), text(&spec["targetNamespace"]));
    let (name, chart, key) = if object.kind == "HelmRelease" {
        let by_default = target.as_ref().map_or(own_name.clone(), |namespace| format!("{namespace}-{own_name}"));
        let chart = text(&spec["chart"]["spec"]["chart"]).or(text(&spec["chartRef"]["name"]));
        (text(&spec["releaseName"]).unwrap_or(by_default), chart, "values")
    } else if spec["sourceRef"].is_null() {
        (own_name, text(&spec["chart"]), "valuesContent")
    } else {
        // Flux has a HelmChart too, which holds no values.
        return None;
    };

    let chart = chart.unwrap_or(name.clone());
    let chart_name = chart.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
    let by_path = charts.iter().find(|(_, folder)| folder.ends_with(chart.trim_start_matches("./")));
    let at_hand = by_path.or(charts.iter().find(|(name, _)| *name == chart_name));
    Some(Release {
        name: Some(name),
        // That of a HelmChartConfig is its chart's to say.
        namespace: target.or(object.namespace.clone().filter(|_| object.kind != "HelmChartConfig")),
        chart_name,
        chart: at_hand.map(|(_, folder)| folder.clone()),
        values: Values::Within(object, key),
        origin: object.origin(files),
    })
}

/// Of a file such as `values.yaml`, `values-prod.yaml` or `podinfo-values.yaml`, beside its `chart` or without one.
fn release_of_values(files: &mut Files, path: &Path, chart: Option<&(String, PathBuf)>) -> Option<Release<'static>> {
    let stem = path.file_stem()?.to_str().filter(|stem| stem.contains("values") && !stem.contains("schema"))?;
    let root = files.load(path).and_then(|file| files.documents(file).next())?;
    if !files.get(&root)["apiVersion"].is_null() && !files.get(&root)["kind"].is_null() {
        return None;
    }

    let named =
        stem.strip_suffix("values").map(|name| name.trim_end_matches(['-', '_', '.'])).filter(|it| !it.is_empty());
    let name = named.or(path.parent()?.file_name()?.to_str())?;
    Some(Release {
        name: chart.is_none().then(|| name.into()),
        namespace: None,
        chart_name: chart.map_or(name, |(name, _)| name).into(),
        chart: chart.map(|(_, folder)| folder.clone()),
        origin: files.shown(root.file),
        values: Values::File(root),
    })
}

/// The path to each map within some values, and to each null.
fn maps_of(values: &Value) -> Vec<(Vec<Step>, &Value)> {
    let (mut all, mut open) = (Vec::new(), vec![(Vec::new(), values)]);
    while let Some((path, value)) = open.pop() {
        let entries = value.as_object().into_iter().flatten().map(|(key, value)| (Step::from(key.as_str()), value));
        let items = value.as_array().into_iter().flatten().enumerate().map(|(index, value)| (index.into(), value));
        open.extend(entries.chain(items).map(|(step, value)| ([path.clone(), vec![step]].concat(), value)));
        if value.is_object() || value.is_null() {
            all.push((path, value));
        }
    }
    all
}

/// The keys that are there to hold sizes.
fn size_keys(values: &Value) -> Vec<Vec<Step>> {
    let holds_sizes = |(path, value): &(Vec<Step>, &Value)| {
        path.last() == Some(&"resources".into()) || value["requests"].is_object() || value["limits"].is_object()
    };
    maps_of(values).into_iter().filter(holds_sizes).map(|(path, _)| path).collect()
}

/// The same for `cart-service`, `cartService` and `cart_service`.
fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

//! Finds by rendering which key of a chart's values sizes each container: every likely key gets a size that no other
//! has, and the result shows where that went.

use super::{Release, Values, chart_file, letters, maps_of, render::render, size_keys};
use crate::{
    files::Files,
    manifest::{self, containers},
    workload::{Container, Workload, amount, steps},
    yaml::{self, Step},
};
use regex::Regex;
use serde_json::{Value, json};
use std::{collections::BTreeSet, fs, path::Path};
use trimtab_engine::{
    adviser::Target,
    resources::{Field, Resources},
};
use walkdir::WalkDir;

/// For a release's name or namespace that is not known.
const UNKNOWN: &str = "trimtab-probe";
const MOST_NAMES_TRIED: usize = 16;

struct Chart<'a> {
    folder: &'a Path,
    release: String,
    namespace: &'a str,
    /// The release's own, and those over the chart's defaults.
    overrides: Value,
    merged: Value,
}

pub fn workloads(
    files: &mut Files,
    release: &Release<'_>,
    folder: &Path,
    targets: &[&Target],
) -> Result<Vec<Workload>, String> {
    let (overrides, mut merged) = (release.values(files), chart_file(files, folder, "values.yaml"));
    if overrides.is_object() {
        json_patch::merge(&mut merged, &overrides);
    }
    let namespace = release.namespace.as_deref().unwrap_or(UNKNOWN);
    let mut chart = Chart { folder, release: release.name.clone().unwrap_or_default(), namespace, overrides, merged };
    if release.name.is_none() {
        let Some(name) = chart.release_name(&release.chart_name, targets)? else { return Ok(Vec::new()) };
        chart.release = name;
    }

    let made = chart.render_as(&chart.release)?;
    let keys = chart.likely_keys(&made, &chart_file(files, folder, "Chart.yaml"));
    let probes = [false, true].map(|with_limits| chart.probe(&keys, with_limits));
    // A file beside the chart's own values counts for the sizes that it has.
    let is_extra = matches!(&release.values, Values::File(root) if !files.path(root.file).ends_with("values.yaml"));

    let mut all = Vec::new();
    for manifest in &made {
        let (kind, name) = identity(manifest);
        let mut workload = Workload {
            namespace: Some(manifest["metadata"]["namespace"].as_str().unwrap_or(namespace).into())
                .filter(|it| it != UNKNOWN),
            kind: Some(kind.into()),
            name: name.into(),
            template: manifest::template(manifest),
            origin: release.origin.clone(),
            ..Workload::default()
        };
        for listed in containers(kind, manifest).iter().filter(|it| !it.is_init || it.spec["restartPolicy"] == "Always")
        {
            let sizes =
                Resources::from_fn(|field| amount(field, yaml::lookup(&listed.spec["resources"], &steps(field))?));
            let mut container =
                Container { name: listed.name.into(), sidecar: listed.is_init, sizes, ..Container::default() };
            let key = key_of(manifest, listed.name, &keys, &probes);
            if is_extra && !key.as_ref().is_ok_and(|(key, _)| yaml::lookup(&chart.overrides, key).is_some()) {
                continue;
            }
            match key {
                Ok((key, sets_limits)) => {
                    release.add_places(files, &mut container, key);
                    let limits =
                        Field::ALL.iter().zip(&mut container.places).filter(|(it, _)| matches!(it, Field::Limit(_)));
                    limits.filter(|_| !sets_limits).for_each(|(_, places)| places.clear());
                }
                Err(why) => container.obstacle = Some(format!("in the chart {}, {why}", files.shown_path(folder))),
            }
            workload.containers.push(container);
        }
        all.extend((!workload.containers.is_empty()).then_some(workload));
    }
    Ok(all)
}

fn identity(manifest: &Value) -> (&str, &str) {
    (manifest["kind"].as_str().unwrap_or_default(), manifest["metadata"]["name"].as_str().unwrap_or_default())
}

fn marker(index: usize) -> Value {
    json!({"cpu": format!("{}m", 70_001 + index), "memory": format!("{}Mi", 70_001 + index)})
}

/// The key that sets a container's requests, and whether it sets its limits too.
fn key_of<'a>(
    manifest: &Value,
    container: &str,
    keys: &'a [Vec<Step>],
    [with_requests, with_limits]: &[Vec<Value>; 2],
) -> Result<(&'a [Step], bool), String> {
    let resources_in = |made: &[Value]| -> Vec<Value> {
        let same = made.iter().filter(|other| identity(other) == identity(manifest));
        let listed = same.flat_map(|other| containers(identity(other).0, other)).filter(|it| it.name == container);
        listed.map(|it| it.spec["resources"].clone()).collect()
    };
    let has = |resources: &Value, list: &str, index| {
        ["cpu", "memory"].iter().all(|it| resources[list][it] == marker(index)[it])
    };
    let found = resources_in(with_requests).into_iter().find_map(|resources| {
        let index = (0..keys.len()).find(|index| has(&resources, "requests", *index))?;
        Some((index, resources))
    });
    let (index, after) = found.ok_or("no key of the values has an effect on its requests")?;

    let mut expected = resources_in(std::slice::from_ref(manifest)).pop().unwrap_or_default();
    json_patch::merge(&mut expected, &json!({"requests": marker(index)}));
    if after != expected {
        let key = keys[index].iter().map(Step::to_string).collect::<Vec<_>>().join(".");
        return Err(format!("requests under {key} would drop its other sizes; write them all out there first"));
    }
    Ok((&keys[index], resources_in(with_limits).iter().any(|resources| has(resources, "limits", index))))
}

impl Chart<'_> {
    fn render_as(&self, release: &str) -> Result<Vec<Value>, String> {
        render(self.folder, release, self.namespace, &self.overrides)
    }

    /// The name under which it makes the most of `targets`. `None` if it makes none.
    fn release_name(&self, chart_name: &str, targets: &[&Target]) -> Result<Option<String>, String> {
        let made = self.render_as(UNKNOWN)?;
        let has_container = |manifest: &Value, target: &Target| {
            target.namespace.is_empty()
                || containers(identity(manifest).0, manifest).iter().any(|it| it.name == target.container)
        };

        let mut names = BTreeSet::new();
        for manifest in &made {
            let Some((prefix, suffix)) = identity(manifest).1.split_once(UNKNOWN) else { continue };
            // Most charts leave their own name out if the release has it.
            let short = suffix.replacen(&format!("-{chart_name}"), "", 1);
            for target in targets.iter().filter(|target| has_container(manifest, target)) {
                let without = |suffix: &str| target.workload.strip_prefix(prefix)?.strip_suffix(suffix);
                names.extend(without(suffix).or(without(&short).filter(|name| name.contains(chart_name))));
            }
        }

        let mut scores = Vec::new();
        for name in
            [chart_name].into_iter().chain(names.into_iter().filter(|name| *name != chart_name)).take(MOST_NAMES_TRIED)
        {
            let made = self.render_as(name).unwrap_or_default();
            let is_made = |target: &&&Target| {
                made.iter().any(|it| identity(it).1 == target.workload && has_container(it, target))
            };
            scores.push((name, targets.iter().filter(is_made).count()));
        }
        let most = scores.iter().map(|(_, count)| *count).max().unwrap_or(0);
        scores.retain(|(_, count)| *count == most);
        match scores[..] {
            _ if most == 0 => Ok(None),
            [(one, _), (other, _), ..] if one != chart_name => {
                Err(format!("its release could be {one} or {other}; choose with --namespace or --workload"))
            }
            _ => Ok(Some(scores[0].0.into())),
        }
    }

    /// Those that hold sizes, those that its templates read, and one under each name of a workload or a dependency.
    fn likely_keys(&self, made: &[Value], definition: &Value) -> Vec<Vec<Step>> {
        let mut keys = BTreeSet::from_iter(size_keys(&self.merged));
        let mut parents: Vec<Vec<Step>> = vec![Vec::new()];

        let templates = WalkDir::new(self.folder.join("templates")).into_iter().flatten();
        let text: String = templates.filter_map(|entry| fs::read_to_string(entry.path()).ok()).collect();
        if let Ok(pattern) = Regex::new(r"\.Values\.([\w.]+)\.resources\b") {
            parents.extend(pattern.captures_iter(&text).map(|found| found[1].split('.').map(Step::from).collect()));
        }
        for dependency in definition["dependencies"].as_array().into_iter().flatten() {
            parents.extend(dependency["alias"].as_str().or(dependency["name"].as_str()).map(|name| vec![name.into()]));
        }

        let of_manifest = |it: &Value| {
            let names = containers(identity(it).0, it).into_iter().map(|it| it.name).chain([identity(it).1]);
            names.map(letters).collect::<Vec<_>>()
        };
        let names: Vec<_> = made.iter().flat_map(of_manifest).collect();
        for (path, value) in maps_of(&self.merged) {
            let own = value["name"].as_str().map(String::from).or(path.last().map(Step::to_string)).unwrap_or_default();
            if !own.is_empty() && names.iter().any(|name| name.ends_with(&letters(&own))) {
                parents.push(path);
            }
        }

        keys.extend(parents.into_iter().map(|parent| [parent, vec!["resources".into()]].concat()));
        keys.into_iter().filter(|key| !key.is_empty()).collect()
    }

    /// What it makes with a marker under each key. If its schema or a template refuses one, each is tried alone.
    fn probe(&self, keys: &[Vec<Step>], with_limits: bool) -> Vec<Value> {
        let render_with = |indexes: std::ops::Range<usize>| {
            let mut values = self.merged.clone();
            // A null in the overrides takes a default away.
            let nulls =
                maps_of(&self.overrides).into_iter().filter(|(path, value)| value.is_null() && !path.is_empty());
            nulls.for_each(|(path, _)| _ = yaml::entry(&mut values, &path));
            for index in indexes {
                let Some(sizes) = yaml::entry(&mut values, &keys[index]).filter(|it| it.is_object() || it.is_null())
                else {
                    continue;
                };
                json_patch::merge(sizes, &json!({"requests": marker(index)}));
                if with_limits {
                    json_patch::merge(sizes, &json!({"limits": marker(index)}));
                }
            }
            render(self.folder, &self.release, self.namespace, &values)
        };
        let each_alone =
            || (0..keys.len()).flat_map(|index| render_with(index..index + 1).unwrap_or_default()).collect();
        render_with(0..keys.len()).unwrap_or_else(|_| each_alone())
    }
}

//! With no chart to render, only a key that is in the values already is trusted, and only if its name fits.

use super::{Release, letters, size_keys};
use crate::{
    files::Files,
    workload::{Container, Workload},
    yaml::{self, Step},
};
use serde_json::Value;
use std::collections::BTreeMap;
use trimtab_engine::adviser::Target;

pub fn workloads(files: &Files, release: &Release<'_>, targets: &[&Target]) -> Vec<Workload> {
    let values = release.values(files);
    let keys: Vec<_> = size_keys(&values).into_iter().map(|key| (owner(&values, &key), key)).collect();
    let own_name = values["fullnameOverride"].as_str().or(release.name.as_deref()).unwrap_or_default();

    let mut by_workload = BTreeMap::<_, BTreeMap<_, _>>::new();
    for target in
        targets.iter().filter(|it| it.namespace.is_empty() || release.namespace.iter().all(|own| *own == it.namespace))
    {
        by_workload.entry(&target.workload).or_default().insert(&target.container, target.sidecar);
    }

    let mut all = Vec::new();
    for (name, containers) in by_workload {
        // What is left of `shop-redis-master`, in the release `shop` of the chart `redis`, is `master`.
        let part = without(name, own_name).map(|rest| without(rest, &release.chart_name).unwrap_or(rest));
        let mut workload = Workload {
            namespace: release.namespace.clone(),
            name: name.clone(),
            origin: release.origin.clone(),
            is_guessed: true,
            ..Workload::default()
        };
        for (container, sidecar) in &containers {
            let is_main = containers.len() == 1
                || [name, &release.chart_name, part.unwrap_or(name)].contains(&container.as_str());
            let mut owners = Vec::new();
            for base in [Some(name.as_str()), part].into_iter().flatten() {
                owners.push(letters(&format!("{base}{container}")));
                owners.extend(is_main.then(|| letters(base)));
            }

            let mut found = Container { name: (*container).clone(), sidecar: *sidecar, ..Container::default() };
            match owners.iter().find_map(|wanted| keys.iter().find(|(owner, _)| owner == wanted)) {
                Some((_, key)) => release.add_places(files, &mut found, key),
                None if part.is_none() => continue,
                None => {
                    found.obstacle = Some(format!(
                        "{} has no key for its sizes, and its chart is not at hand; add `resources: {{}}` where the chart reads it",
                        release.origin
                    ));
                }
            }
            workload.containers.push(found);
        }
        all.extend((!workload.containers.is_empty()).then_some(workload));
    }
    all
}

fn without<'a>(name: &'a str, first_words: &str) -> Option<&'a str> {
    let rest = name.strip_prefix(first_words)?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('-') }
}

/// The letters of the path above a key, without the words that only group things. A list's item goes by its name.
fn owner(values: &Value, key: &[Step]) -> String {
    let above = &key[..key.len().saturating_sub(1)];
    let words = above.iter().enumerate().filter_map(|(position, step)| match step {
        Step::Key(word) => Some(word.as_str()),
        Step::Index(_) => yaml::lookup(values, &above[..=position])?["name"].as_str(),
    });
    words
        .filter(|word| !matches!(*word, "services" | "components" | "deployments" | "containers"))
        .map(letters)
        .collect()
}

//! Advice for one container, as commands and pages show it.

use super::{Reporter, risks};
use crate::{
    resources::{PerResource, Resources},
    view::{self, PodView, SeriesKey, Span},
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt, time::Duration};
use trimtab_common::units::{Bytes, DAY, Millicores, Resource};
use trimtab_sizing::sizer::Sizer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    None,
    /// Less than a day of history.
    Provisional,
    Medium,
    /// A week or more.
    High,
}

impl fmt::Display for Confidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// One container of one workload, in sizes that can stand in a manifest. CPU is in cores and memory in bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub name: String,
    pub cpu_request: Option<f64>,
    pub memory_request: Option<Bytes>,
    pub memory_limit: Option<Bytes>,
    /// The requests for this moment, which a policy in `Enforce` mode follows.
    pub now: Option<Current>,
    /// Why any of the three is missing.
    pub reason: Option<String>,
    pub confidence: Confidence,
    pub history_seconds: u64,
    /// Whether the model or the rule made each forecast.
    pub basis: PerResource<Option<String>>,
    /// As declared, before Trimtab changed anything.
    pub current: Option<Current>,
    /// Where it runs, if known.
    pub target: Option<Target>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Current {
    pub cpu_request: Option<f64>,
    pub cpu_limit: Option<f64>,
    pub memory_request: Option<Bytes>,
    pub memory_limit: Option<Bytes>,
}

impl From<Resources> for Current {
    fn from(Resources { cpu_request, cpu_limit, memory_request, memory_limit }: Resources) -> Self {
        let [cpu_request, cpu_limit] = [cpu_request, cpu_limit].map(|amount| amount.map(Millicores::cores));
        Self { cpu_request, cpu_limit, memory_request, memory_limit }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub namespace: String,
    pub kind: Option<String>,
    pub workload: String,
    pub container: String,
    pub sidecar: bool,
    /// An autoscaler reads this request, so it is not to be changed.
    pub autoscaled: PerResource<bool>,
}

impl Advice {
    /// A resource's sizer is `None` where there was no source for it at all.
    pub fn new(name: String, sizers: PerResource<Option<&Sizer>>, sizes: Resources, warm_up: Duration) -> Self {
        let observed = |resource: Resource| sizers[resource].map(Sizer::observed);
        let missing = [Resource::Cpu, Resource::Memory].into_iter().filter_map(|resource| match observed(resource) {
            None => Some(format!("no {resource} history")),
            Some(time) if time < warm_up => Some(format!(
                "too little {resource} history: {} s of the {} s needed",
                time.as_secs(),
                warm_up.as_secs()
            )),
            Some(_) => None,
        });
        let reason = missing.collect::<Vec<_>>().join("; ");
        let history = observed(Resource::Cpu).max(observed(Resource::Memory)).unwrap_or_default();
        Self {
            name,
            cpu_request: sizes.cpu_request.map(Millicores::cores),
            memory_request: sizes.memory_request,
            memory_limit: sizes.memory_limit,
            now: Some(Resources { cpu_limit: None, memory_limit: None, ..view::sizes(sizers, warm_up, Span::Now) })
                .filter(|now| !now.is_empty())
                .map(Into::into),
            reason: (!reason.is_empty()).then_some(reason),
            confidence: match history {
                _ if history < warm_up => Confidence::None,
                _ if history < DAY => Confidence::Provisional,
                _ if history < 7 * DAY => Confidence::Medium,
                _ => Confidence::High,
            },
            history_seconds: history.as_secs(),
            basis: PerResource::from_fn(|resource| sizers[resource].map(|sizer| sizer.basis().to_string())),
            current: None,
            target: None,
            notes: Vec::new(),
        }
    }
}

impl Reporter<'_> {
    /// For every container that is running, whatever the policies say.
    pub fn advice(self) -> Vec<Advice> {
        advice_for(self.view.pods())
    }
}

pub fn advice_for<'a>(pods: impl Iterator<Item = PodView<'a>>) -> Vec<Advice> {
    let mut all = BTreeMap::new();
    for pod in pods {
        for container in &pod.containers {
            let Some(series) = container.series else { continue };
            let key = SeriesKey::of(&pod, container, pod.node);
            let sizers = PerResource::from_fn(|resource| Some(&series.sizers[resource]));
            let sizes = pod.advice(container, Span::Lasting).unwrap_or_default();
            let target = Target {
                namespace: key.workload.namespace.clone(),
                kind: Some(key.workload.kind.clone()),
                workload: key.workload.name.clone(),
                container: key.container.clone(),
                sidecar: container.sidecar,
                autoscaled: PerResource::from_fn(|resource| pod.autoscaler_on(resource).is_some()),
            };
            let advice = Advice {
                current: Some(container.declared.into()),
                target: Some(target),
                notes: [risks::limitations(&pod, container), risks::dangers(&pod, container)].concat(),
                ..Advice::new(key.to_string(), sizers, sizes, pod.view.settings.warm_up)
            };
            all.insert(key, advice);
        }
    }
    all.into_values().collect()
}

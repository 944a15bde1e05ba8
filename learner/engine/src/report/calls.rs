//! What `trimtab graph` shows: the calls that have been seen, and the graphs that they make.

use super::Reporter;
use crate::cluster::WorkloadId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use trimtab_common::units::Time;
use trimtab_scaling::spec::Spec;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallGraph {
    pub calls: Vec<Call>,
    /// What a `ServiceGraph` with no `services` has, in each namespace where it has any.
    pub graphs: Vec<FoundGraph>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Both are `NAMESPACE/NAME`.
    pub from: String,
    pub to: String,
    pub from_kind: String,
    pub to_kind: String,
    pub last_seen: Time,
    /// An estimate, of both ways over the last hour.
    pub bytes_a_second: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoundGraph {
    pub namespace: String,
    pub services: Vec<FoundService>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoundService {
    pub name: String,
    pub min_replicas: u32,
    pub max_replicas: u32,
    pub calls: Vec<String>,
}

impl Call {
    pub fn namespaces(&self) -> [&str; 2] {
        [&self.from, &self.to].map(|name| name.split('/').next().unwrap_or_default())
    }
}

impl Reporter<'_> {
    pub fn call_graph(self) -> CallGraph {
        let (view, name) = (self.view, |id: &WorkloadId| format!("{}/{}", id.namespace, id.name));
        let calls = view.known_calls().map(|(caller, callee, stored)| {
            let activity = view.calls.recent().get(&(caller.clone(), callee.clone()));
            Call {
                from: name(caller),
                to: name(callee),
                from_kind: caller.kind.clone(),
                to_kind: callee.kind.clone(),
                last_seen: activity.map_or(stored, |activity| activity.last_seen),
                bytes_a_second: activity.and_then(|activity| activity.bytes_a_second).map(|rate| rate as u64),
            }
        });

        let namespaces: BTreeSet<_> = view.known_calls().map(|(caller, ..)| &caller.namespace).collect();
        let graphs = namespaces.into_iter().map(|namespace| {
            let services = view.completed(&Spec::default(), namespace).members.into_iter().map(|member| FoundService {
                name: member.name,
                min_replicas: member.least,
                max_replicas: member.most,
                calls: member.calls.into_iter().map(|(callee, _)| callee).collect(),
            });
            FoundGraph { namespace: namespace.clone(), services: services.collect() }
        });
        CallGraph { calls: calls.collect(), graphs: graphs.filter(|graph| !graph.services.is_empty()).collect() }
    }
}

//! What `pause` and `revert` leave in the cluster.

use super::Reference;
use crate::cluster::WorkloadId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use trimtab_common::units::Time;

/// Keeps Trimtab off some workloads, or all, until it is deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub name: String,
    pub scope: Reference,
    /// Only the pods on this node.
    pub node: Option<String>,
    pub revert: Option<Revert>,
    pub uninstall: bool,
}

impl Pause {
    /// Named for what it covers, so that placing it twice leaves one.
    pub fn new(scope: Reference, node: Option<String>, revert: Option<Revert>) -> Self {
        const LONGEST_NAME: usize = 253;
        let parts = [&scope.namespace, &scope.kind, &scope.name].into_iter().flatten().map(|part| part.to_lowercase());
        let subject = parts.chain(node.iter().map(|node| format!("on.{node}"))).reduce(|a, b| format!("{a}.{b}"));
        let name = format!("{}.{}", if revert.is_some() { "revert" } else { "pause" }, subject.unwrap_or("all".into()));
        let name = name[..name.floor_char_boundary(LONGEST_NAME)].trim_end_matches(['.', '-']).to_owned();
        Self { name, scope, node, revert, uninstall: false }
    }

    pub fn covers_all(&self) -> bool {
        self.scope == Reference::default() && self.node.is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Revert {
    All,
    Since(Time),
}

/// The only place that says whether something is paused.
#[derive(Debug, Default)]
pub struct Pauses(pub(super) BTreeMap<String, Pause>);

impl Pauses {
    pub fn all(&self) -> impl Iterator<Item = &Pause> {
        self.0.values()
    }

    pub fn covers_all(&self) -> bool {
        self.all().any(Pause::covers_all)
    }

    /// Those that cover a pod of this workload on this node.
    pub fn of_pod(&self, workload: &WorkloadId, node: &str) -> impl Iterator<Item = &Pause> {
        self.applying_on(node).filter(move |pause| pause.scope.matches(workload))
    }

    pub fn covers_pod(&self, workload: &WorkloadId, node: &str) -> bool {
        self.of_pod(workload, node).next().is_some()
    }

    /// Those that cover a node as a whole. One that names a workload does not.
    pub fn of_node(&self, node: &str) -> impl Iterator<Item = &Pause> {
        self.applying_on(node).filter(|pause| pause.scope == Reference::default())
    }

    pub fn covers_node(&self, node: &str) -> bool {
        self.of_node(node).next().is_some()
    }

    /// Whether the node is paused, unlike the rest of the cluster.
    pub fn singles_out(&self, node: &str) -> bool {
        self.of_node(node).any(|pause| pause.node.is_some())
    }

    fn applying_on(&self, node: &str) -> impl Iterator<Item = &Pause> {
        self.all().filter(move |pause| pause.node.as_deref().is_none_or(|name| name == node))
    }
}

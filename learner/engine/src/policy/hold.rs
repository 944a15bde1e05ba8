//! What `pause` and `revert` leave in the cluster.

use super::Reference;
use crate::cluster::Pod;
use serde::{Deserialize, Serialize};
use trimtab_common::units::Time;

/// Keeps Trimtab off some workloads, or all, until it is deleted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub name: String,
    pub scope: Reference,
    /// Only the pods on this node.
    pub node: Option<String>,
    pub revert: Option<Revert>,
    pub uninstall: bool,
}

impl Hold {
    /// Named for what it covers, so that placing it twice leaves one.
    pub fn new(scope: Reference, node: Option<String>, revert: Option<Revert>) -> Self {
        const LONGEST_NAME: usize = 253;
        let parts = [&scope.namespace, &scope.kind, &scope.name].into_iter().flatten().map(|part| part.to_lowercase());
        let subject = parts.chain(node.iter().map(|node| format!("on.{node}"))).reduce(|a, b| format!("{a}.{b}"));
        let name = format!("{}.{}", if revert.is_some() { "revert" } else { "pause" }, subject.unwrap_or("all".into()));
        let name = name[..name.floor_char_boundary(LONGEST_NAME)].trim_end_matches(['.', '-']).to_owned();
        Self { name, scope, node, revert, uninstall: false }
    }

    pub fn covers(&self, pod: &Pod) -> bool {
        self.scope.matches(&pod.workload) && self.node.as_ref().is_none_or(|node| *node == pod.node)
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

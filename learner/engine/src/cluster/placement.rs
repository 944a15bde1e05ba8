//! What a pod says about where it may run, and where it would rather.

use super::{Node, Selector};
use trimtab_common::units::BitsPerSecond;
use trimtab_placement::fleet::Intent;

pub const ARCH: &str = "kubernetes.io/arch";

/// What a pod's spec says about where it may run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// Why it is tied to its node.
    pub pinned: Option<String>,
    /// A node must match one of these, unless there are none.
    pub any_of: Vec<Selector>,
    pub tolerations: Vec<Taint>,
    /// No two replicas may share a node.
    pub apart: bool,
}

/// In a toleration, a part that is left out matches anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Taint {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<String>,
}

impl Placement {
    pub fn admits(&self, node: &Node) -> bool {
        let fits = |part: &Option<String>, actual: &Option<String>| part.is_none() || part == actual;
        let tolerated = |taint: &Taint| {
            self.tolerations
                .iter()
                .any(|t| fits(&t.key, &taint.key) && fits(&t.value, &taint.value) && fits(&t.effect, &taint.effect))
        };
        let selected = self.any_of.is_empty() || self.any_of.iter().any(|selector| selector.matches(&[&node.labels]));
        !node.closed && selected && node.taints.iter().all(tolerated)
    }
}

/// From a pod's annotations. If one of them has a fault, all count as absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hints {
    pub intent: Intent,
    pub user: Option<String>,
    pub tenant: Option<String>,
    pub bandwidth: BitsPerSecond,
    pub fault: Option<String>,
}

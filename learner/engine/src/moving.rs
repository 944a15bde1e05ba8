//! Whether a pod may move, and where to.

use crate::{
    cluster::{Cluster, Node, Pod},
    policy::Selector,
    resources::{PerResource, RESOURCES},
};
use std::collections::BTreeSet;

const ARCH: &str = "kubernetes.io/arch";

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

/// Why no replacement may run beside this pod.
pub fn obstacle(cluster: &Cluster, pod: &Pod) -> Option<String> {
    match cluster.workloads.get(&pod.workload) {
        _ if pod.workload.kind != "Deployment" => {
            Some(format!("a {} cannot have a replacement start beside it", pod.workload.kind))
        }
        Some(workload) if workload.one_at_a_time => {
            Some("its Recreate strategy forbids a replacement beside it".into())
        }
        Some(_) => pod.placement.pinned.clone(),
        None => Some("its Deployment is gone".into()),
    }
}

/// Whether a node has an architecture that the pod's image is known to have: one that its manifest lists, or a replica shows.
pub fn runs_on<'a, 'b, I: Iterator<Item = &'b Pod>>(
    cluster: &'a Cluster,
    pod: &Pod,
    replicas: I,
) -> impl Fn(&Node) -> bool + use<'a, I> {
    let listed = pod.placement.any_of.iter().any(|selector| selector.0.iter().any(|term| term.key == ARCH));
    let shown = replicas.filter(|other| other.ready || other.uid == pod.uid);
    let proven: BTreeSet<_> =
        shown.map(|other| cluster.nodes.get(&other.node).and_then(|node| node.labels.get(ARCH))).collect();
    move |node| listed || proven.contains(&node.labels.get(ARCH))
}

/// A node that a pod could go to.
pub struct Candidate<'a> {
    pub node: &'a Node,
    /// What is left, by requests and within its quotas, in each resource's own unit.
    pub room: PerResource<u64>,
}

/// The nodes that could take the pod, or why there is none.
pub fn destinations<'a>(
    cluster: &Cluster,
    pod: &Pod,
    need: PerResource<u64>,
    candidates: impl Iterator<Item = Candidate<'a>>,
) -> Result<Vec<&'a Node>, String> {
    let replicas = || cluster.pods().filter(|other| other.workload == pod.workload);
    let runs_on = runs_on(cluster, pod, replicas());
    let is_taken = |node: &Node| pod.placement.apart && replicas().any(|other| other.node == node.name);
    let mut left: Vec<_> = candidates.filter(|candidate| candidate.node.name != pod.node).collect();
    type Filter<'a> = &'a dyn Fn(&Candidate<'_>) -> bool;
    let filters: [(&str, Filter<'_>); 3] = [
        ("is open to it", &|candidate| pod.placement.admits(candidate.node) && !is_taken(candidate.node)),
        ("has its architecture", &|candidate| runs_on(candidate.node)),
        ("has room for it", &|candidate| RESOURCES.iter().all(|resource| need[*resource] <= candidate.room[*resource])),
    ];
    for (what, keep) in filters {
        left.retain(|candidate| keep(candidate));
        if left.is_empty() {
            return Err(format!("no other node {what}"));
        }
    }
    Ok(left.into_iter().map(|candidate| candidate.node).collect())
}

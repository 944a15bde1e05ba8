//! Which policies govern a pod, and so what may be done to it.

use crate::{
    cluster::{Cluster, Labels, Node, Pod},
    policy::{NodePolicy, Revert, Rules, WorkloadPolicy},
    resources::{PerResource, RESOURCES},
};

/// Storage and network plugins, and whatever else a node cannot do without.
const SYSTEM_PRIORITY: i32 = 1_000_000_000;
static DEFAULT_RULES: Rules = Rules::DEFAULT;
static NO_LABELS: Labels = Labels::new();

#[derive(Clone, Copy, Debug)]
pub struct Governance<'a> {
    pub rules: &'a Rules,
    /// A policy in `Enforce` mode lets Trimtab rescue and resize it.
    pub managed: bool,
    pub right_sized: bool,
    pub under_quota: bool,
    /// A hold covers it. The three above are then false.
    pub held: bool,
    pub revert: Option<Revert>,
}

/// The policies in force on a node.
#[derive(Clone, Copy, Debug)]
pub struct NodeRule<'a> {
    pub quota: PerResource<Option<&'a NodePolicy>>,
    /// One with no quota, which right-sizes.
    pub plain: Option<&'a NodePolicy>,
}

impl<'a> NodeRule<'a> {
    pub fn of(cluster: &'a Cluster, node: &Node) -> Self {
        let best = |wanted: &dyn Fn(&NodePolicy) -> bool| {
            let enforced = cluster.node_policies.values().filter(|policy| policy.head.is_enforced());
            let selected = enforced.filter(|policy| policy.selector.matches(&[&node.labels]) && wanted(policy));
            selected.max_by_key(|policy| policy.head.rank())
        };
        Self {
            quota: PerResource::from_fn(|resource| best(&|policy| policy.quota[resource].is_some())),
            plain: best(&|policy| policy.quota == PerResource::default()),
        }
    }

    pub fn with_quota(&self) -> impl Iterator<Item = &'a NodePolicy> + use<'a> {
        RESOURCES.map(|resource| self.quota[resource]).into_iter().flatten()
    }
}

/// Pods that only a policy naming their workload may manage.
fn is_protected(cluster: &Cluster, pod: &Pod) -> bool {
    let operated = match pod.workload.kind.as_str() {
        "Pod" | "ReplicaSet" | "Job" => false,
        _ => cluster.workloads.get(&pod.workload).is_none_or(|workload| workload.operated),
    };
    let is_trimtab = ["app.kubernetes.io/part-of", "app.kubernetes.io/name"]
        .iter()
        .any(|key| pod.labels.get(*key).is_some_and(|value| value.starts_with("trimtab")));
    let in_system = matches!(pod.workload.namespace.as_str(), "kube-system" | "trimtab-system");
    operated || is_trimtab || in_system || pod.priority >= SYSTEM_PRIORITY
}

fn is_ignored(cluster: &Cluster, pod: &Pod) -> bool {
    pod.ignored || cluster.workloads.get(&pod.workload).is_some_and(|workload| workload.ignored)
}

pub fn covers(cluster: &Cluster, policy: &WorkloadPolicy, pod: &Pod) -> bool {
    let workload_labels = || cluster.workloads.get(&pod.workload).map_or(&NO_LABELS, |workload| &workload.labels);
    policy.head.namespace.as_ref() == Some(&pod.workload.namespace)
        && policy.target.matches(&pod.workload)
        && policy.selector.matches(&[&pod.labels, workload_labels()])
        && !policy.head.excludes(&pod.workload)
        && !is_ignored(cluster, pod)
        && (policy.target.name.is_some() || !is_protected(cluster, pod))
}

/// A policy that names the workload refines the others; then priority and age decide.
pub fn workload_policy<'a>(cluster: &'a Cluster, pod: &Pod) -> Option<&'a WorkloadPolicy> {
    let covering = cluster.workload_policies.values().filter(|policy| covers(cluster, policy, pod));
    covering.max_by_key(|policy| {
        (policy.target.name.is_some(), policy.head.priority, !policy.selector.0.is_empty(), policy.head.rank())
    })
}

pub fn govern<'a>(cluster: &'a Cluster, node: &NodeRule<'a>, pod: &Pod) -> Governance<'a> {
    let policy = workload_policy(cluster, pod);
    let named = policy.is_some_and(|policy| policy.target.name.is_some());
    let enforced = policy.is_some_and(|policy| policy.head.is_enforced());
    let reachable = enforced || !(is_ignored(cluster, pod) || is_protected(cluster, pod));
    let reaches = |policy: &NodePolicy| reachable && !policy.head.excludes(&pod.workload);
    let resizes = |policy: &NodePolicy| reaches(policy) && !policy.head.forbids_resize;

    let under_quota = node.with_quota().next().is_some() && node.with_quota().all(reaches);
    let (managed, right_sized) = match policy {
        Some(policy) => (enforced && !policy.head.forbids_resize, true),
        None if node.plain.is_some_and(resizes) => (true, true),
        None => (under_quota && node.with_quota().all(resizes), false),
    };
    let holds = || cluster.holds.values().filter(|hold| hold.scope.matches(&pod.workload));
    let held = holds().next().is_some();
    Governance {
        rules: policy.map_or(&DEFAULT_RULES, |policy| &policy.rules),
        managed: managed && !held,
        right_sized: managed && right_sized && !held && (named || pod.workload.is_sized_kind()),
        under_quota: under_quota && !held,
        held,
        revert: holds().filter_map(|hold| hold.revert).min(),
    }
}

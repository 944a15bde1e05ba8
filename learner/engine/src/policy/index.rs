//! Which policy governs what. Conflicts are settled here, from the policies alone, before anything is written.

use crate::{
    IndexMap,
    cluster::{Labels, WorkloadId},
    policy::WorkloadPolicy,
    resources::{PerResource, RESOURCES},
};
use std::sync::Arc;
use trimtab_common::units::Resource;

/// A workload, as far as policies tell workloads apart.
#[derive(Clone, Copy, Debug)]
pub struct Subject<'a> {
    pub id: &'a WorkloadId,
    /// Of its pods, and its own.
    pub labels: [&'a Labels; 2],
    pub ignored: bool,
    /// Only a policy that names it may manage it.
    pub protected: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Ruling<'a> {
    /// Whose rules apply.
    pub main: Option<&'a WorkloadPolicy>,
    pub quota: PerResource<Option<&'a WorkloadPolicy>>,
}

impl<'a> Ruling<'a> {
    pub fn among(covering: &[&'a WorkloadPolicy]) -> Self {
        let quota = PerResource::from_fn(|resource| {
            let claiming = covering.iter().copied().filter(|policy| policy.head.quota[resource].is_some());
            claiming.max_by_key(|policy| policy.head.quota_rank())
        });
        let ruling = Self { main: None, quota };
        let standing = covering.iter().copied().filter(|policy| !ruling.overrules(policy));
        // One that names the workload refines the others.
        let main = standing.max_by_key(|policy| {
            (policy.target.name.is_some(), policy.head.priority, !policy.selector.0.is_empty(), policy.head.rank())
        });
        Self { main, quota }
    }

    /// The winner, where `policy` sets another quota for this resource.
    pub fn beats(&self, policy: &WorkloadPolicy, resource: Resource) -> Option<&'a WorkloadPolicy> {
        let wanted = policy.head.quota[resource]?;
        self.quota[resource].filter(|winner| winner.head.quota[resource] != Some(wanted))
    }

    /// Whether `policy` has quotas, and loses them all.
    pub fn overrules(&self, policy: &WorkloadPolicy) -> bool {
        let lost = |resource| policy.head.quota[resource].is_none() || self.beats(policy, resource).is_some();
        policy.head.quota != PerResource::default() && RESOURCES.into_iter().all(lost)
    }
}

/// The workload policies, filed so that a workload meets only those that may cover it.
#[derive(Debug, Default)]
pub struct Index(IndexMap<String, Buckets>);

type Bucket = Vec<Arc<WorkloadPolicy>>;

/// Of one namespace. A policy is in one bucket, or in one for each value of one label.
#[derive(Debug, Default)]
struct Buckets {
    by_name: IndexMap<String, Bucket>,
    by_label: IndexMap<String, IndexMap<String, Bucket>>,
    others: Bucket,
}

impl Index {
    pub fn of<'a>(policies: impl IntoIterator<Item = &'a Arc<WorkloadPolicy>>) -> Self {
        let mut index = Self::default();
        for policy in policies {
            let buckets = index.0.entry(policy.head.namespace.clone().unwrap_or_default()).or_default();
            let label = policy
                .selector
                .0
                .iter()
                .find_map(|term| Some((&term.key, term.values.as_ref().filter(|_| !term.negated)?)));
            match (&policy.target.name, label) {
                (Some(name), _) => buckets.by_name.entry(name.to_lowercase()).or_default().push(policy.clone()),
                (None, Some((key, values))) => {
                    let by_value = buckets.by_label.entry(key.clone()).or_default();
                    values.iter().for_each(|value| by_value.entry(value.clone()).or_default().push(policy.clone()));
                }
                (None, None) => buckets.others.push(policy.clone()),
            }
        }
        index
    }

    pub fn covering(&self, subject: &Subject<'_>) -> Vec<&WorkloadPolicy> {
        let Some(buckets) = self.0.get(&subject.id.namespace).filter(|_| !subject.ignored) else { return Vec::new() };
        let [of_pod, own] = subject.labels;
        let labels = of_pod.iter().chain(own.iter().filter(|(key, _)| !of_pod.contains_key(*key)));
        let by_label = labels.filter_map(|(key, value)| buckets.by_label.get(key)?.get(value));
        let unnamed = by_label.chain([&buckets.others]).filter(|_| !subject.protected);
        let filed = buckets.by_name.get(&subject.id.name).into_iter().chain(unnamed).flatten().map(Arc::as_ref);
        let covers = |policy: &&WorkloadPolicy| {
            policy.target.matches(subject.id)
                && policy.selector.matches(&subject.labels)
                && !policy.head.excludes(subject.id)
        };
        filed.filter(covers).collect()
    }
}

//! How long 1,000 policies over 10,000 workloads take to resolve, beside trying every pair. Run it by `bench/policies`.

use std::{hint::black_box, time::Instant};
use trimtab_engine::{
    cluster::{Selector, Term, Workload, WorkloadId},
    event::Object,
    policy::{Head, Phase, Policies, WorkloadPolicy},
    report::declared_statuses,
    resources::{PerResource, Quota},
    view::Cluster,
};

const POLICIES: u64 = 1000;
const WORKLOADS: u64 = 10_000;

/// One policy in `wide` covers its whole namespace. Half of the others name a workload, and half select a team's.
fn cluster(namespaces: u64, wide: u64) -> (Cluster, Policies) {
    let (mut cluster, mut policies) = (Cluster::default(), Policies::default());
    let (namespace, team) = (|n| format!("space-{}", n % namespaces), |n| format!("team-{}", n % 199));
    for n in 0..WORKLOADS {
        let id = WorkloadId { namespace: namespace(n), kind: "Deployment".into(), name: format!("app-{n}") };
        let pod_labels = [("app".into(), id.name.clone()), ("team".into(), team(n))].into();
        cluster.put(Object::Workload(Workload { id, pod_labels, ..Workload::default() }.into()));
    }
    for n in 0..POLICIES {
        let (name, quota) = (format!("policy-{n}"), PerResource { cpu: Some(Quota::Limit(100 + n)), memory: None });
        let head =
            Head { uid: name.clone(), name, namespace: Some(namespace(n)), enforce: true, quota, ..Head::default() };
        let mut policy = WorkloadPolicy { head, ..WorkloadPolicy::default() };
        match n {
            _ if n % wide == 0 => {}
            _ if n % 2 == 0 => policy.target.name = Some(format!("app-{n}")),
            _ => {
                policy.selector =
                    Selector(vec![Term { key: "team".into(), values: Some(vec![team(n)]), negated: false }])
            }
        }
        policies.put(Object::WorkloadPolicy(policy.into()));
    }
    (cluster, policies)
}

fn main() {
    for (namespaces, wide) in [(100, 11), (100, 1), (1, 101), (1, 1)] {
        let (cluster, mut policies) = cluster(namespaces, wide);
        let started = Instant::now();
        policies.reindex();
        let statuses = declared_statuses(&policies, &cluster);
        let (took, started) = (started.elapsed(), Instant::now());
        let pairs = cluster.subjects().map(|subject| {
            let covers = |policy: &WorkloadPolicy| {
                policy.head.namespace.as_ref() == Some(&subject.id.namespace)
                    && policy.target.matches(subject.id)
                    && policy.selector.matches(&subject.labels)
            };
            policies.workload_policies().filter(|policy| covers(policy)).count()
        });
        let (pairs, peer) = (black_box(pairs.sum::<usize>()), started.elapsed());
        let disabled = statuses.iter().filter(|status| status.phase == Phase::Disabled).count();
        println!(
            "{namespaces} namespaces, {pairs} matches, {disabled} disabled: {took:.1?}; only matching every pair: {peer:.1?}"
        );
    }
}

//! Fills in what a `ServiceGraph` leaves out, from the calls that have been found.

use super::View;
use crate::{
    cluster::{Workload, WorkloadId},
    policy::ServiceGraph,
};
use std::collections::BTreeSet;
use trimtab_scaling::{
    graph::without_cycles,
    spec::{MOST_REPLICAS, Member, Spec},
};

/// A service that was found may grow to so many times its declared replicas.
const GROWTH: u32 = 4;
/// And it keeps as many, if it declares them, so that one can fail.
const KEPT: u32 = 2;

impl View {
    pub(super) fn complete_graphs(&mut self) {
        let completed = |graph: &ServiceGraph| {
            let written = graph.written.as_ref().filter(|_| graph.head.fault.is_none() || graph.finds_services())?;
            Some((graph.key(), self.completed(written, graph.head.namespace.as_deref()?)))
        };
        for (key, spec) in self.policies.graphs().values().filter_map(completed).collect::<Vec<_>>() {
            self.policies.complete_graph(&key, spec);
        }
        self.policies.reindex();
    }

    /// A graph that has no calls, with them. If it has no services either, it gets those too, if there are any.
    pub fn completed(&self, written: &Spec, namespace: &str) -> Spec {
        let is_here = |id: &WorkloadId| id.namespace == namespace && id.kind == "Deployment";
        let calls = self.known_calls_from(namespace).filter(|(caller, callee, _)| is_here(caller) && is_here(callee));
        let calls: Vec<_> = calls.map(|(caller, callee, _)| (caller, callee)).collect();

        let mut spec = written.clone();
        if spec.members.is_empty() {
            let mut ids: BTreeSet<_> = calls.iter().flat_map(|(caller, callee)| [*caller, *callee]).collect();
            // A standby knows no calls at first, and must not take away the replicas that its predecessor added.
            if !self.calls.is_settled(self.now) {
                let scaled = self.cluster.workloads().filter(|it| it.scaled.is_some() && is_here(&it.id));
                ids.extend(scaled.map(|it| &it.id).filter(|id| self.workloads.plan(id).is_none()));
            }
            let workloads = ids.into_iter().filter_map(|id| self.cluster.workload(id));
            let members = workloads
                .filter(|workload| self.is_free_to_join(workload))
                .map(|workload| self.found_member(workload, calls.iter().any(|(caller, _)| **caller == workload.id)));
            spec.members = members.take(spec.most_members()).collect();
        }

        let place = |id: &WorkloadId| spec.members.iter().position(|member| member.name == id.name);
        for (caller, callee) in without_cycles(calls.iter().filter_map(|(from, to)| place(from).zip(place(to)))) {
            let callee = spec.members[callee].name.clone();
            spec.members[caller].calls.push((callee, 1.0));
        }
        spec.checked().unwrap_or(spec)
    }

    /// Not if another scales it, or nobody may.
    fn is_free_to_join(&self, workload: &Workload) -> bool {
        let is_listed = |graph: &ServiceGraph| {
            graph.head.enforce && !graph.finds_services() && graph.workloads().any(|id| id == workload.id)
        };
        let governance = self.governance_of_next_pod(&workload.id);
        governance.is_some_and(|it| !it.ignored && !it.protected && !it.has_quota())
            && workload.replicas != Some(0)
            && self.cluster.autoscalers_of(&workload.id).next().is_none()
            && !self.policies.graphs().values().any(is_listed)
    }

    /// Nobody has said that it can have more replicas. A second copy of a database or a cache would split its data,
    /// so what may be one keeps its count.
    fn found_member(&self, workload: &Workload, is_caller: bool) -> Member {
        let declared = self.original_replicas(workload).or(workload.replicas).unwrap_or(1).clamp(1, MOST_REPLICAS);
        let has_state = self.cluster.pods_of(&workload.id).any(|pod| pod.placement.pinned.is_some());
        let may_be_caller = is_caller || (workload.scaled.is_some() && !self.calls.is_settled(self.now));
        let is_lone_leaf = declared == 1 && !may_be_caller;
        let (least, most) = if has_state || workload.one_at_a_time || is_lone_leaf {
            (declared, declared)
        } else {
            (declared.min(KEPT), (GROWTH * declared).min(MOST_REPLICAS))
        };
        Member { name: workload.id.name.clone(), least, most, ..Member::default() }
    }
}

#[cfg(test)]
mod tests {
    use crate::fixture::*;
    use trimtab_scaling::spec::{Member, Spec};

    fn graph(name: &str, members: &[&str]) -> Object {
        let member = |name: &&str| Member { name: name.to_string(), least: 1, most: 9, ..Member::default() };
        let spec = Spec { members: members.iter().map(member).collect(), ..Spec::default() };
        let head = Head { uid: name.into(), name: name.into(), ..enforced(Some("shop")) };
        Object::Graph(Box::new(ServiceGraph { head, written: Some(spec.clone()), spec, trains_in_job: false }))
    }

    fn members(fixture: &Fixture) -> Vec<String> {
        let members = &fixture.view.policies.graphs()["shop/found"].spec.members;
        let calls = |it: &Member| it.calls.iter().map(|(callee, _)| format!(">{callee}")).collect::<String>();
        members.iter().map(|it| format!("{} {}-{}{}", it.name, it.least, it.most, calls(it))).collect()
    }

    fn chain(objects: Vec<Object>) -> Fixture {
        let mut fixture = Fixture::three_tiers();
        objects.into_iter().for_each(|object| fixture.put(object));
        fixture.connect("b", &[(1, "10.42.0.2:8080"), (2, "10.43.0.3:80")], 0);
        fixture
    }

    #[test]
    fn a_graph_with_no_services_takes_those_that_call_each_other_and_gives_a_lone_database_no_second_replica() {
        let mut fixture = chain(vec![graph("found", &[])]);
        let expected = ["web 1-4>api", "api 1-4>db", "db 1-1"];
        assert_eq!(members(&fixture), expected);
        assert_eq!(
            ["api", "db"].map(|name| fixture.view.policies.graph_of(&deployment(name)).is_some()),
            [true, false]
        );

        // As after each write of its status.
        fixture.put(graph("found", &[]));
        assert_eq!(members(&fixture), expected);

        let Object::Graph(mut faulty) = graph("found", &[]) else { unreachable!() };
        faulty.head.fault = Some("a typing error".into());
        fixture.put(Object::Graph(faulty));
        assert_eq!(members(&fixture), expected);

        fixture.edit_pod(|pod| pod.placement.pinned = Some("a volume".into()));
        fixture.connect("b", &[], 0);
        assert_eq!(members(&fixture)[0], "web 1-1>api");
    }

    #[test]
    fn what_is_written_by_hand_wins() {
        assert_eq!(members(&chain(vec![graph("found", &["db", "api"])])), ["api 1-9>db", "db 1-9"]);
        assert_eq!(members(&chain(vec![graph("found", &[]), graph("own", &["web"])])), ["api 1-4>db", "db 1-1"]);
    }

    #[test]
    fn services_that_call_each_other_both_ways_make_no_cycle() {
        let mut fixture = chain(vec![graph("found", &["api", "db"])]);
        fixture.connect("b", &[(3, "10.43.0.2:80")], 0);
        assert_eq!(members(&fixture), ["api 1-9>db", "db 1-9"]);
    }

    #[test]
    fn a_standby_keeps_a_scaled_service_until_agents_have_had_time_to_report() {
        let mut fixture = Fixture::three_tiers();
        fixture.edit_workload(|it| (it.replicas, it.scaled) = (Some(3), Some(Scaled { from: 1, to: 3 })));
        fixture.put(graph("found", &[]));
        assert_eq!(members(&fixture), ["web 1-4"]);
        (0..5).for_each(|_| fixture.connect("a", &[], 0));
        assert_eq!(members(&fixture), [""; 0]);
    }
}

use super::Remedy;
use crate::fixture::*;
use trimtab_common::remedy::Action;

fn planned(fixture: &mut Fixture) -> Option<Plan> {
    match fixture.changes(&mut Remedy::default()).pop()? {
        Change::Quota { plan: Some(plan), .. } => Some(*plan),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_workloads_quota_gets_a_plan_for_as_long_as_a_policy_asks_for_it() {
    let mut fixture = Fixture::new();
    fixture.quota(CPU_LIMIT, 60);
    let plan = planned(&mut fixture).unwrap();
    assert_eq!((plan.action, &plan.sizes), (Action::Resize, &sizes(CPU_LIMIT, 60)));

    fixture.set_plan(plan);
    fixture.policy(|policy| policy.head.quota.cpu = None);
    assert_eq!(fixture.changes(&mut Remedy::default()), [Change::Quota { workload: deployment("web"), plan: None }]);
}

#[test]
fn one_ignored_pod_neither_lifts_its_workloads_quota_nor_makes_it_flap() {
    let mut fixture = Fixture::new();
    fixture.add_pod("web-1", "a");
    fixture.edit_pod(|pod| pod.ignored = true);
    fixture.quota(CPU_LIMIT, 60);
    let plan = planned(&mut fixture).unwrap();
    fixture.set_plan(plan);
    assert_eq!(fixture.changes(&mut Remedy::default()), []);

    let caps = [WEB, "web-1"].map(|uid| fixture.pod(uid).plan().map(|plan| plan.sizes.clone()));
    assert_eq!(caps, [None, Some(sizes(CPU_LIMIT, 60))]);
}

#[test]
fn a_harm_that_another_learner_noted_on_the_pod_is_not_done_again() {
    let mut fixture = Fixture::new();
    fixture.quota(CPU_LIMIT, 60);
    let tried = vec![Attempt { action: Action::Resize, share: 0.6, quotas: PerResource::default() }];
    let harm = Harm { at: START - DAY, what: "it was slow".into(), increase: None, tried, high_priority: true };
    fixture.edit_pod(|pod| pod.safeguards.harm = Some(harm));
    assert_eq!(planned(&mut fixture), None);

    fixture.quota(CPU_LIMIT, 90);
    assert_eq!(planned(&mut fixture).unwrap().sizes, sizes(CPU_LIMIT, 90));
}

#[test]
fn a_pod_leaves_a_node_that_stays_over_its_memory_quota() {
    let (mut fixture, mut remedy) = (Fixture::new(), Remedy::default());
    fixture.node_policy(|head| (head.quota.memory, head.allow.moves) = (Some(Quota::Limit(20 * MIB)), true));
    assert_eq!(fixture.changes(&mut remedy), []);
    fixture.wait(2 * MINUTE);
    assert_eq!(fixture.changes(&mut remedy), [move_to("b")]);
}

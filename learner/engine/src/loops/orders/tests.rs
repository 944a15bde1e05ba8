use super::NodeOrders;
use crate::fixture::*;
use trimtab_common::wire::Orders;

/// For the node `a`.
fn orders(fixture: &mut Fixture) -> Orders {
    match fixture.changes(&mut NodeOrders).remove(0) {
        Change::Orders { orders, .. } => orders,
        other => panic!("{other:?}"),
    }
}

#[test]
fn only_a_managed_container_may_be_rescued_and_up_to_twice_its_limit() {
    assert_eq!(orders(&mut Fixture::new()), Orders::default());
    assert_eq!(orders(&mut Fixture::managed()).containers[0].rescue_ceiling, Some(Bytes::mib(1024)));
}

#[test]
fn a_plan_caps_a_container_unless_it_has_just_been_unready() {
    let mut fixture = Fixture::new();
    let plan = fixture.quota(CPU_LIMIT, 60);
    fixture.set_plan(plan);
    fixture.edit_pod(|pod| pod.ready = false);
    fixture.edit_pod(|pod| pod.ready = true);
    assert_eq!(orders(&mut fixture).containers[0].cpu_cap, None);
    fixture.wait(10 * MINUTE);
    assert_eq!(orders(&mut fixture).containers[0].cpu_cap, Some(Millicores(60)));
}

#[test]
fn pausing_one_workload_on_a_node_leaves_the_others_under_its_quota() {
    let mut fixture = Fixture::new();
    fixture.add_pod("db-0", "a");
    fixture.node_policy(|head| head.quota.cpu = Some(Quota::OfCapacity(0.5)));
    fixture.pause(Some("db"), Some("a"), None);
    let Orders { cpu_quota, containers, .. } = orders(&mut fixture);
    assert_eq!(cpu_quota, Some(Millicores(2000)));
    assert_eq!(Vec::from_iter(containers.iter().map(|it| (&*it.pod_uid, it.under_quota))), [(WEB, true)]);
}

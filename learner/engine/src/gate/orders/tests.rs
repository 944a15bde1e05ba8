use super::shape;
use crate::fixture::*;
use trimtab_common::wire::Orders;

#[test]
fn without_the_journal_a_nodes_quota_is_loosened_and_lifted_but_not_tightened_or_begun() {
    let quotas = |cpu: Option<u64>, memory: Option<u64>| Orders {
        cpu_quota: cpu.map(Millicores),
        memory_quota: memory.map(Bytes::mib),
        ..Orders::default()
    };
    let shaped = |fixture: &Fixture, mut orders| {
        shape(&fixture.view, "a", &mut orders);
        orders
    };
    let mut fixture = Fixture::new();
    fixture.view.agents.get_mut("a").unwrap().orders = Some(quotas(Some(2000), None));
    assert_eq!(shaped(&fixture, quotas(Some(1000), Some(512))), quotas(Some(1000), Some(512)));

    fixture.event(Event::Storage(Err("the disk is full".into())));
    assert_eq!(shaped(&fixture, quotas(Some(1000), Some(512))), quotas(Some(2000), None));
    assert_eq!(shaped(&fixture, quotas(Some(3000), None)), quotas(Some(3000), None));
    assert_eq!(shaped(&fixture, quotas(None, None)), quotas(None, None));
}

#![allow(clippy::unwrap_used)]

use std::ops::Range;
use trimtab_common::units::HOUR;
use trimtab_evaluation::{
    faults,
    week::{self, Stack, Traces, Work},
};

fn work(hours: u32) -> Work {
    Work::new(&Traces::generated(1, hours * HOUR, 3), 1, hours * HOUR).unwrap()
}

fn assert_safe(seeds: Range<u64>) {
    let tallies: Vec<_> =
        seeds.map(|seed| faults::run(seed).unwrap_or_else(|violation| panic!("{violation}"))).collect();
    assert!(tallies.iter().any(|it| it.resizes > 0 && it.scalings > 0 && it.evictions > 0 && it.boots > 0));
}

#[test]
fn no_rule_is_broken_under_faults() {
    assert_safe(1..101);
}

#[test]
fn no_rule_is_broken_under_other_faults() {
    assert_safe(330..430);
}

#[test]
fn a_guaranteed_pod_with_no_room_to_grow_back_breaks_no_rule() {
    assert!(faults::run(9855).unwrap().resizes > 0);
}

#[test]
fn a_standby_that_saw_only_some_scalings_goes_back_to_the_declared_replicas() {
    assert!(faults::run(4127).unwrap().scalings > 0);
}

#[test]
fn a_seed_replays_its_run() {
    assert_eq!(faults::run(5).unwrap(), faults::run(5).unwrap());
}

#[test]
fn all_loops_together_take_less_than_the_stock_stack_and_kill_nothing() {
    let [stock, ours] = [Stack::STOCK, Stack::TRIMTAB].map(|stack| week::run(&work(3), stack, &|| ()).unwrap());
    assert!(ours.reserved_memory < stock.reserved_memory && ours.watt_hours < stock.watt_hours, "{stock:?} {ours:?}");
    assert_eq!((ours.container_oom_kills, ours.node_oom_kills), (0, 0));
}

use crate::helpers::*;
use trimtab_common::topic::Channel;

fn busy(name: &str) -> Pod {
    pod(name, size(100, 32, 0), steady(1.5, 20))
}

fn one_core(pods: Vec<Pod>) -> Simulation {
    let mut sim = Simulation::new(pods, vec![quota(Some(Quota::Limit(1000)), None)]);
    sim.run(30 * SECOND);
    sim
}

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() <= 0.05, "{found} is not within 5% of {expected}");
}

#[test]
fn busy_pods_share_the_quota_by_priority_and_borrow_what_an_idle_one_leaves() {
    let urgent = with(busy("urgent"), |pod| pod.priority = 1000);
    let mut sim = one_core(vec![busy("plain"), urgent, pod("idle", size(500, 32, 0), steady(0.01, 20))]);
    assert_near(sim.cores_over(MINUTE, &["plain", "urgent", "idle"]), 1.0);
    assert_near(sim.cores_over(MINUTE, &["urgent"]), 2.0 * sim.cores_over(MINUTE, &["plain"]));
    assert!(sim.has_event("CPUCapped"));
    assert_eq!(sim.spec("plain"), size(100, 32, 0), "no limit is added to a pod");
}

#[test]
fn a_pod_keeps_its_request_or_50m_however_small_the_quota() {
    let bare = pod("bare", Resources::default(), steady(1.0, 20));
    let mut sim = Simulation::new(vec![busy("asked"), bare], vec![quota(Some(Quota::Limit(20)), None)]);
    sim.run(30 * SECOND);
    assert_near(sim.cores_over(MINUTE, &["asked"]), 0.1);
    assert_near(sim.cores_over(MINUTE, &["bare"]), 0.05);
    sim.assert_at_risk("of a CPU quota of 20m");
}

#[test]
fn a_pod_that_loses_readiness_is_released() {
    let mut sim = one_core(vec![busy("a"), busy("b")]);
    sim.pod("a").failing = true;
    sim.run(5 * SECOND);
    sim.pod("a").failing = false;
    assert_near(sim.cores_over(MINUTE, &["a"]), 1.5);
}

#[test]
fn a_quota_of_usage_is_of_the_use_before_and_does_not_ratchet_even_through_a_restart() {
    let mut sim = Simulation::new(vec![busy("a"), busy("b")], vec![quota(Some(Quota::OfUsage(0.5)), None)]);
    sim.run(10 * MINUTE);
    assert_eq!(sim.status().policies[0].phase, Phase::Pending);
    sim.run(HOUR);
    sim.restart_learner();
    sim.run(HOUR);
    assert_near(sim.cores_over(MINUTE, &["a", "b"]), 1.5);
}

#[test]
fn an_overwritten_quota_is_reapplied_and_counted() {
    let mut sim = one_core(vec![busy("a"), busy("b")]);
    sim.cgroup("a").bandwidth.quota_usec = Limit::Max;
    sim.run(20 * SECOND);
    assert_near(sim.cores_over(MINUTE, &["a", "b"]), 1.0);
    assert_eq!(sim.status().nodes[0].reapplied, 1);
}

#[test]
fn a_burst_above_the_new_quota_is_lowered_first_and_put_back_after() {
    let mut sim = Simulation::new(vec![busy("a"), busy("b")], vec![]);
    sim.run(5 * SECOND);
    let bandwidth = &mut sim.cgroup("a").bandwidth;
    (bandwidth.quota_usec, bandwidth.burst_usec) = (Limit::At(200_000), 150_000);
    let before = *bandwidth;
    sim.put(quota(Some(Quota::Limit(1000)), None));
    sim.run(30 * SECOND);
    assert_near(sim.cores_over(MINUTE, &["a"]), 0.5);
    sim.node().stop_agent();
    assert_eq!(sim.cgroup("a").bandwidth, before);
}

#[test]
fn a_steady_load_needs_no_more_writes() {
    let mut sim = one_core(vec![busy("a"), busy("b")]);
    sim.run(5 * MINUTE);
    let (writes, stored) = (sim.node().writes, sim.node().stored.clone());
    sim.run(5 * MINUTE);
    assert_eq!((sim.node().writes, sim.node().stored.clone()), (writes, stored));
}

#[test]
fn restarted_without_a_broker_the_agent_enforces_its_stored_orders_and_no_stale_order_wins() {
    let mut sim = Simulation::new(vec![busy("a"), busy("b")], vec![quota(Some(Quota::Limit(2500)), None)]);
    sim.run(30 * SECOND);
    let stale = sim.retained[&("pi".into(), Channel::Orders)].clone();
    sim.put(quota(Some(Quota::Limit(1000)), None));
    sim.run(30 * SECOND);
    sim.set_broker(false);
    sim.node().stop_agent();
    sim.node().start_agent(10 * SECOND);
    sim.run(20 * SECOND);
    assert_near(sim.cores_over(MINUTE, &["a", "b"]), 1.0);
    sim.node().deliver(Channel::Orders, &stale);
    assert_near(sim.cores_over(MINUTE, &["a", "b"]), 1.0);
}

#[test]
fn a_release_overrides_the_retained_orders_until_new_ones_come() {
    let mut sim = one_core(vec![busy("a"), busy("b")]);
    sim.node().release();
    sim.node().start_agent(10 * SECOND);
    sim.set_broker(true);
    assert_near(sim.cores_over(5 * MINUTE, &["a", "b"]), 3.0);
    sim.assert_at_risk("released by hand");
    sim.put(quota(Some(Quota::Limit(2000)), None));
    sim.run(30 * SECOND);
    assert_near(sim.cores_over(MINUTE, &["a", "b"]), 2.0);
}

#[test]
fn over_a_memory_quota_cache_is_reclaimed_where_that_can_meet_it_and_nothing_is_killed() {
    for (limit, reclaimed) in [(500, true), (200, false)] {
        let files = pod("files", size(100, 32, 0), Rc::new(|_| Demand { cache: Bytes::mib(400), ..using(0.05, 300) }));
        let mut sim = Simulation::new(vec![files], vec![quota(None, Some(Quota::Limit(Bytes::mib(limit).0)))]);
        sim.run(MINUTE);
        assert_eq!(sim.has_event("CacheReclaimed"), reclaimed);
        assert_eq!((sim.cgroup("files").max, sim.restarts("files")), (Limit::Max, 0));
        sim.assert_at_risk("holds the most, beyond its request");
    }
}

#[test]
fn a_quota_of_usage_waits_for_pods_that_come_after_it() {
    let mut sim = Simulation::new(vec![], vec![quota(Some(Quota::OfUsage(0.5)), None)]);
    sim.run(HOUR);
    let slow_start = Rc::new(|moment: Moment| using(if moment.age < MINUTE / 2 { 0.01 } else { 2.0 }, 20));
    sim.node().pods.push(with(pod("late", size(100, 32, 0), slow_start), |pod| pod.node = "pi".into()));
    sim.run(20 * MINUTE);
    assert_near(sim.cores_over(MINUTE, &["late"]), 1.0);
}

#[test]
fn a_quota_of_usage_that_is_applied_again_is_not_of_throttled_use() {
    let half = || quota(Some(Quota::OfUsage(0.5)), None);
    let mut sim = Simulation::new(vec![busy("a"), busy("b")], vec![half()]);
    sim.run(HOUR);
    sim.remove(half());
    sim.run(SECOND);
    sim.put(half());
    sim.run(20 * MINUTE);
    assert_near(sim.cores_over(MINUTE, &["a", "b"]), 1.5);
}

#[test]
fn pods_that_only_seemed_unready_during_a_partition_stay_under_the_quota() {
    let mut sim = one_core(vec![busy("a")]);
    sim.set_broker(false);
    sim.run(3 * MINUTE);
    sim.pod("a").failing = true;
    sim.run(MINUTE);
    sim.pod("a").failing = false;
    sim.set_broker(true);
    sim.run(30 * SECOND);
    assert_near(sim.cores_over(MINUTE, &["a"]), 1.0);
}

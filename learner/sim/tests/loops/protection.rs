use crate::helpers::*;

/// From 100 MiB, by so many a minute since its container started.
fn leaking(per_minute: f64) -> Load {
    Rc::new(move |moment: Moment| using(0.05, 100 + (per_minute * moment.age.as_secs_f64() / 60.0) as u64))
}

fn protect(change: impl FnOnce(&mut Head)) -> Object {
    node_policy(|policy| {
        policy.protect = Some(Protect::default());
        change(&mut policy.head);
    })
}

/// A node with 1 GiB, on which a leak meets a larger database.
fn tight(objects: Vec<Object>, others: Vec<Node>) -> Simulation {
    let pods = vec![pod("db", size(100, 64, 0), steady(0.1, 600)), pod("leak", size(100, 128, 0), leaking(30.0))];
    Simulation::of([node("pi", 4, 1024, pods)].into_iter().chain(others).collect(), objects)
}

#[test]
fn a_leak_is_slowed_offline_and_the_journal_has_it_later() {
    let mut sim = tight(vec![protect(|_| {})], vec![]);
    sim.run(MINUTE);
    sim.set_broker(false);
    sim.run(4 * MINUTE);
    sim.node().start_agent(10 * SECOND);
    sim.run(4 * MINUTE);
    assert!(sim.cgroup("leak").stalled > Duration::ZERO);
    assert_eq!(sim.cgroup("db").high, Limit::Max);

    sim.node().start_agent(10 * SECOND);
    sim.set_broker(true);
    sim.run(15 * SECOND);
    assert_eq!(sim.steps("leak")[0], "had its growth slowed");
    assert!(sim.has_event("SlowedToSaveNode") && sim.node().stored.interventions != Default::default());
}

#[test]
fn in_advise_mode_nothing_is_written_and_it_says_what_it_would_do() {
    let mut sim = tight(vec![protect(|head| head.enforce = false)], vec![]);
    sim.run(10 * MINUTE);
    assert_eq!(sim.node().writes, 0);
    assert_eq!(sim.steps("leak"), ["would have had its growth slowed"]);
}

#[test]
fn a_pod_that_is_slowed_moves_to_a_node_with_room() {
    let mut sim = tight(vec![protect(|head| head.allow.moves = true)], vec![node("roomy", 4, 4096, vec![])]);
    sim.run(11 * MINUTE);
    assert_eq!(sim.steps("leak"), ["had its growth slowed", "node pi → roomy"]);
    assert_eq!(sim.world.tally.node_oom_kills, 0);
}

#[test]
fn a_memory_quota_slows_what_grows_past_its_request_and_nothing_else() {
    let pods = vec![pod("db", size(100, 64, 0), steady(0.1, 200)), pod("leak", size(100, 128, 0), leaking(30.0))];
    let mut sim = Simulation::new(
        pods,
        vec![node_policy(|policy| {
            (policy.head.quota.memory, policy.head.allow.resize) = (Some(Quota::Limit(400 << 20)), false);
        })],
    );
    sim.run(3 * MINUTE + 40 * SECOND);
    assert_eq!(sim.cgroup("leak").held.floor_to(Bytes::mib(1)), Bytes::mib(200));
    assert_eq!(sim.cgroup("db").high, Limit::Max);
    sim.assert_at_risk("it is slowed, since its node's memory quota is used up");

    sim.put(pause(None));
    sim.run(5 * SECOND);
    assert_eq!(sim.cgroup("leak").high, Limit::Max);
}

#[test]
fn a_slow_leak_is_announced_and_restarted_before_its_node_runs_out() {
    let run = |allows_restart| {
        let pods = vec![pod("frigate", size(100, 128, 0), leaking(1.0))];
        let mut sim = Simulation::of(
            vec![node("pi-2", 4, 1024, pods)],
            vec![protect(|head| head.allow.restart = allows_restart)],
        );
        sim.fast_forward(11 * HOUR);
        sim.assert_at_risk("app grows by 60.0 MiB an hour; pi-2 runs out at about");
        sim.fast_forward(2 * DAY);
        sim.world.tally.node_oom_kills
    };
    assert_eq!((run(false), run(true)), (3, 0));
}

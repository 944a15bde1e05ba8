use crate::bench::*;
use trimtab_engine::{
    cluster::PowerState,
    policy::{PowerPlan, Switch, Terms},
};
use trimtab_sim::Power;

const NODES: [&str; 4] = ["a", "b", "c", "d"];

fn plan(change: impl FnOnce(&mut PowerPlan)) -> Object {
    let plug = |name: &str| Switch::Mqtt {
        broker: "mqtt://hub".into(),
        topic: name.into(),
        on: "ON".into(),
        off: "OFF".into(),
    };
    let switches = NODES[1..].iter().map(|name| (name.to_string(), plug(name))).collect();
    let mut plan = PowerPlan { head: head("power"), terms: Terms::default(), switches };
    change(&mut plan);
    Object::PowerPlan(plan.into())
}

/// Four Pis with so many replicas of a core each, dealt out in turn. The first has no switch.
fn fleet(count: usize, objects: Vec<Object>) -> Bench {
    let mut nodes: Vec<_> = NODES.map(|name| node(name, 4, 4096, vec![])).into();
    for (index, pod) in replicas("web", count, size(1000, 200, 0), steady(0.1, 100)).into_iter().enumerate() {
        nodes[index % 4].pods.push(with(pod, |pod| pod.node = NODES[index % 4].into()));
    }
    Bench::of(nodes, objects)
}

fn on(bench: &Bench) -> String {
    bench.world.nodes.iter().filter(|(_, node)| node.power == Power::On).map(|(name, _)| name.as_str()).collect()
}

fn cordoned(bench: &Bench) -> usize {
    bench.world.nodes.values().filter(|node| node.object.cordoned).count()
}

fn ready(bench: &Bench) -> usize {
    bench.pods_of("web").iter().filter(|pod| pod.ready).count()
}

fn scale(bench: &mut Bench, replicas: u32) {
    bench.deployment("web").object.replicas = Some(replicas);
}

#[track_caller]
fn run_until(bench: &mut Bench, within: Duration, done: impl Fn(&Bench) -> bool) {
    let end = bench.world.now + within;
    while !done(bench) {
        assert!(
            bench.world.now < end,
            "{:#?}",
            bench
                .status()
                .power
                .map(|it| (it.status, it.nodes.into_iter().map(|it| (it.state, it.reason)).collect::<Vec<_>>()))
        );
        bench.run(SECOND);
    }
}

fn is_any(bench: &Bench, state: PowerState) -> bool {
    bench.world.nodes.values().any(|node| node.object.is_in(state))
}

fn asleep() -> Bench {
    let mut bench = fleet(3, vec![plan(|_| {})]);
    run_until(&mut bench, HOUR, |bench| {
        bench.world.nodes.values().filter(|node| node.object.is_in(PowerState::Off)).count() == 3
    });
    bench
}

#[test]
fn a_quiet_cluster_is_drained_with_no_replica_missing_and_pending_pods_wake_only_what_they_need() {
    let mut bench = fleet(3, vec![plan(|_| {})]);
    bench.run(9 * MINUTE);
    assert_eq!(cordoned(&bench), 0);
    for _ in 0..900 {
        bench.run(SECOND);
        assert!(ready(&bench) >= 3);
    }
    assert_eq!((on(&bench), bench.world.tally.unclean_cuts), ("a".into(), 0));
    assert!(bench.status().risks.is_empty(), "{:?}", bench.status().risks);
    scale(&mut bench, 6);
    run_until(&mut bench, MINUTE, |bench| ready(bench) == 6);
    bench.run(HOUR);
    assert_eq!(on(&bench).len(), 2);
}

#[test]
fn advice_is_the_default_and_says_what_could_be_saved() {
    let mut bench = fleet(3, vec![plan(|plan| plan.head.enforce = false)]);
    bench.run(HOUR);
    let reason = bench.status().power.unwrap().status.reason;
    assert_eq!(
        (reason.as_str(), cordoned(&bench)),
        ("3 of 4 nodes could be off now; it would save 75% of the next day's energy", 0)
    );
}

#[test]
fn nodes_wake_ahead_of_what_was_needed_at_this_time_yesterday() {
    let mut bench = fleet(2, vec![plan(|_| {})]);
    bench.skim(2 * HOUR);
    scale(&mut bench, 9);
    bench.skim(2 * HOUR);
    scale(&mut bench, 2);
    bench.skim(10 * HOUR);
    bench.restart_learner();
    bench.skim(11 * HOUR);
    assert_eq!(on(&bench), "a");
    bench.skim(HOUR);
    assert_eq!(on(&bench).len(), 3);
}

#[test]
fn a_lull_during_a_rollout_switches_nothing_off() {
    // Even with no quiet time to wait for.
    let mut bench = fleet(12, vec![plan(|plan| plan.terms.quiet_for = Duration::ZERO)]);
    bench.run(5 * MINUTE);
    bench.deployment("web").is_stalled = true;
    bench.world.nodes.values_mut().for_each(|node| node.pods.clear());
    bench.run(30 * SECOND);
    bench.deployment("web").is_stalled = false;
    bench.run(5 * MINUTE);
    assert_eq!((ready(&bench), bench.applied().len(), cordoned(&bench)), (12, 0, 0));
}

#[test]
fn a_blocked_drain_is_undone_and_not_tried_again_at_once() {
    let mut bench = fleet(2, vec![plan(|plan| plan.switches.retain(|name, _| name == "b"))]);
    bench.deployment("web").min_available = 3;
    run_until(&mut bench, HOUR, |bench| cordoned(bench) == 1);
    run_until(&mut bench, 11 * MINUTE, |bench| cordoned(bench) == 0);
    bench.run(45 * MINUTE);
    assert_eq!((cordoned(&bench), bench.pods_of("web").len(), bench.world.nodes["b"].pods.len()), (0, 2, 1));
    let reason = bench.status().power.unwrap().nodes[1].reason.clone().unwrap();
    assert!(reason.contains("undone") && reason.contains("disruption budget"), "{reason}");
}

#[test]
fn a_node_that_does_not_wake_is_replaced_by_another() {
    let mut bench = asleep();
    bench.world.nodes.values_mut().for_each(|node| node.is_broken = true);
    scale(&mut bench, 6);
    run_until(&mut bench, MINUTE, |bench| is_any(bench, PowerState::Waking));
    bench.world.nodes.values_mut().for_each(|node| node.is_broken = node.object.is_in(PowerState::Waking));
    run_until(&mut bench, 7 * MINUTE, |bench| ready(bench) == 6);
    bench.assert_at_risk("did not wake");
}

#[test]
fn a_learner_that_restarts_at_any_step_finishes_the_job_and_cuts_no_running_node() {
    let mut bench =
        fleet(3, vec![plan(|plan| (plan.terms.quiet_for, plan.terms.shutdown_grace) = (SECOND, 5 * SECOND))]);
    for turn in 0..60 {
        bench.run((1 + turn % 17) * SECOND);
        bench.restart_learner();
        assert!(ready(&bench) >= 3);
    }
    run_until(&mut bench, 15 * MINUTE, |bench| on(bench) == "a" && !is_any(bench, PowerState::Stopping));
    assert_eq!(bench.world.tally.unclean_cuts, 0);
}

#[test]
fn deleting_the_plan_or_reverting_wakes_every_node_even_after_a_restart() {
    for undo in [|bench: &mut Bench| bench.remove(plan(|_| {})), |bench: &mut Bench| bench.put(hold(Some(Revert::All)))]
    {
        let mut bench = asleep();
        undo(&mut bench);
        bench.restart_learner();
        bench.run(2 * MINUTE);
        assert_eq!((on(&bench), cordoned(&bench)), ("abcd".into(), 0));
    }
}

#[test]
fn a_pause_starts_no_drain_but_pending_pods_still_wake_a_node() {
    let mut bench = fleet(3, vec![plan(|_| {}), hold(None)]);
    bench.run(30 * MINUTE);
    assert_eq!(cordoned(&bench), 0);
    let mut bench = asleep();
    bench.put(hold(None));
    scale(&mut bench, 6);
    run_until(&mut bench, 2 * MINUTE, |bench| ready(bench) == 6);
}

#[test]
fn a_node_that_must_stay_on_stays_with_the_reason() {
    type Change = fn(&mut Node);
    let changes: [(Change, &str); 8] = [
        (
            |it| drop(it.object.labels.insert("node-role.kubernetes.io/control-plane".into(), "true".into())),
            "control-plane",
        ),
        (
            |it| it.pods[0].object.placement.pinned = Some("its volume data may be local".into()),
            "cannot move: its volume",
        ),
        (|it| it.pods[0].object.ignored = true, "trimtab.dev/ignore"),
        (
            |it| drop(it.pods[0].object.labels.insert("app.kubernetes.io/part-of".into(), "trimtab".into())),
            "the learner or the broker",
        ),
        (
            |it| {
                (it.pods[0].object.workload.kind, it.pods[0].object.workload.name) =
                    ("DaemonSet".into(), "linstor-satellite".into())
            },
            "storage",
        ),
        (
            |it| {
                let pod = &mut it.pods[0].object;
                (pod.workload.kind, pod.workload.name) = ("DaemonSet".into(), "svclb-traefik-c50d9682".into());
                pod.labels.insert("svccontroller.k3s.cattle.io/svcname".into(), "traefik".into());
            },
            "LoadBalancer Service",
        ),
        (|it| it.stop_agent(), "agent is silent"),
        (|it| it.ignores_shutdown = true, "trimtab-shutdown.path"),
    ];
    for (change, why) in changes {
        let mut bench = fleet(2, vec![plan(|_| {})]);
        change(bench.world.nodes.get_mut("b").unwrap());
        bench.run(25 * MINUTE);
        let nodes = bench.status().power.unwrap().nodes;
        assert!(
            on(&bench) == "ab" && nodes[1].reason.as_ref().is_some_and(|it| it.contains(why)),
            "{why}: {} {:?}",
            on(&bench),
            nodes[1].reason
        );
        assert_eq!(nodes[0].reason.as_deref(), Some("the PowerPlan has no way to wake it"));
    }
}

#[test]
fn selectors_anti_affinity_and_daemon_sets_keep_the_nodes_that_they_need() {
    let picky = |pod: &mut cluster::Pod| {
        pod.placement.any_of = vec![Selector(vec![Term { key: "gpu".into(), values: None, negated: false }])]
    };
    let mut nodes: Vec<_> = NODES.map(|name| node(name, 4, 4096, vec![])).into();
    nodes[2] = node("c", 4, 4096, vec![with(pod("model", size(100, 100, 0), steady(0.1, 50)), picky)]);
    nodes[2].object.labels.insert("gpu".into(), "yes".into());
    let mut bench = Bench::of(nodes, vec![plan(|_| {})]);
    bench.run(25 * MINUTE);
    assert_eq!(on(&bench), "ac");

    let mut bench = fleet(3, vec![plan(|_| {})]);
    bench.world.nodes.values_mut().flat_map(|node| &mut node.pods).for_each(|pod| pod.object.placement.apart = true);
    bench.run(25 * MINUTE);
    assert_eq!(on(&bench), "abc");

    let mut bench = fleet(3, vec![plan(|_| {})]);
    let logs = with(pod("logs", size(1500, 100, 0), steady(0.1, 50)), |pod| {
        (pod.workload.kind, pod.node) = ("DaemonSet".into(), "a".into())
    });
    bench.node().pods.push(logs);
    bench.run(25 * MINUTE);
    assert_eq!(on(&bench).len(), 2);
}

#[test]
fn a_node_stays_on_for_its_least_time_and_is_switched_off_only_so_often() {
    let mut bench =
        fleet(2, vec![plan(|plan| (plan.terms.switches_per_day, plan.switches) = (2, plan.switches.split_off("d")))]);
    for (turn, goes_off) in [true, true, false].into_iter().enumerate() {
        bench.run(25 * MINUTE);
        assert!(turn == 0 || on(&bench) == "abcd");
        bench.run(45 * MINUTE);
        assert_eq!(on(&bench) == "abc", goes_off, "{turn}: {:#?}", bench.status().power.map(|it| it.nodes));
        scale(&mut bench, 13);
        run_until(&mut bench, 2 * MINUTE, |bench| ready(bench) == 13);
        scale(&mut bench, 2);
    }
}

#[test]
fn a_node_that_shut_down_while_the_broker_was_away_can_still_be_woken() {
    let mut bench = fleet(4, vec![plan(|plan| plan.switches.retain(|name, _| name == "b"))]);
    run_until(&mut bench, HOUR, |bench| on(bench) == "acd");
    bench.set_broker(false);
    bench.run(20 * MINUTE);
    bench.set_broker(true);
    bench.remove(plan(|plan| plan.switches.retain(|name, _| name == "b")));
    run_until(&mut bench, 5 * MINUTE, |bench| on(bench) == "abcd" && cordoned(bench) == 0);
}

#[test]
fn an_agent_that_dies_during_the_drain_never_gets_its_running_node_cut() {
    for state in [PowerState::Draining, PowerState::Stopping] {
        let mut bench = fleet(4, vec![plan(|plan| plan.switches.retain(|name, _| name == "b"))]);
        run_until(&mut bench, HOUR, |bench| is_any(bench, PowerState::Draining));
        let node = bench.world.nodes.get_mut("b").unwrap();
        node.object.power.as_mut().unwrap().state = state;
        node.stop_agent();
        bench.run(10 * MINUTE);
        assert_eq!((on(&bench), cordoned(&bench), bench.world.tally.unclean_cuts), ("abcd".into(), 0, 0));
    }
}

#[test]
fn hosts_that_cannot_shut_down_are_each_drained_once() {
    let mut bench = fleet(6, vec![plan(|_| {})]);
    bench.world.nodes.values_mut().for_each(|node| node.ignores_shutdown = true);
    bench.skim(6 * HOUR);
    let moves = bench.steps("web").len();
    bench.skim(DAY);
    assert!(moves > 0 && bench.steps("web").len() == moves, "{:#?}", bench.steps("web"));
}

#[test]
fn a_clock_that_jumps_does_not_give_up_on_a_shutdown_under_way() {
    let mut bench = fleet(4, vec![plan(|plan| plan.switches.retain(|name, _| name == "b"))]);
    run_until(&mut bench, HOUR, |bench| is_any(bench, PowerState::Draining));
    bench.set_link("b", false);
    bench.world.nodes.get_mut("b").unwrap().object.power.as_mut().unwrap().state = PowerState::Stopping;
    bench.run(5 * SECOND);
    bench.skew = 3600;
    bench.run(20 * SECOND);
    assert!(is_any(&bench, PowerState::Stopping));
}

#[test]
fn nodes_do_not_wait_for_long_for_demand_that_stays_away() {
    let mut bench = fleet(2, vec![plan(|_| {})]);
    bench.skim(2 * HOUR);
    scale(&mut bench, 9);
    bench.skim(6 * HOUR);
    scale(&mut bench, 2);
    bench.skim(18 * HOUR + 10 * MINUTE);
    assert_eq!(on(&bench).len(), 3);
    bench.skim(3 * HOUR);
    assert_eq!(on(&bench), "a");
}

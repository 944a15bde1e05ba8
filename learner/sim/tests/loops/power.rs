use crate::helpers::*;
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
fn fleet(count: usize, objects: Vec<Object>) -> Simulation {
    let mut nodes: Vec<_> = NODES.map(|name| node(name, 4, 4096, vec![])).into();
    for (index, pod) in replicas("web", count, size(1000, 200, 0), steady(0.1, 100)).into_iter().enumerate() {
        nodes[index % 4].pods.push(with(pod, |pod| pod.node = NODES[index % 4].into()));
    }
    Simulation::of(nodes, objects)
}

fn on(sim: &Simulation) -> String {
    sim.world.nodes.iter().filter(|(_, node)| node.power == Power::On).map(|(name, _)| name.as_str()).collect()
}

fn cordoned(sim: &Simulation) -> usize {
    sim.world.nodes.values().filter(|node| node.object.cordoned).count()
}

fn ready(sim: &Simulation) -> usize {
    sim.pods_of("web").iter().filter(|pod| pod.ready).count()
}

fn scale(sim: &mut Simulation, replicas: u32) {
    sim.deployment("web").object.replicas = Some(replicas);
}

#[track_caller]
fn run_until(sim: &mut Simulation, within: Duration, done: impl Fn(&Simulation) -> bool) {
    let end = sim.world.now + within;
    while !done(sim) {
        assert!(
            sim.world.now < end,
            "{:#?}",
            sim.status()
                .power
                .map(|it| (it.status, it.nodes.into_iter().map(|it| (it.state, it.reason)).collect::<Vec<_>>()))
        );
        sim.run(SECOND);
    }
}

fn is_any(sim: &Simulation, state: PowerState) -> bool {
    sim.world.nodes.values().any(|node| node.object.is_in(state))
}

fn asleep() -> Simulation {
    let mut sim = fleet(3, vec![plan(|_| {})]);
    run_until(&mut sim, HOUR, |sim| {
        sim.world.nodes.values().filter(|node| node.object.is_in(PowerState::Off)).count() == 3
    });
    sim
}

#[test]
fn a_new_pod_that_the_nodes_that_are_on_cannot_hold_wakes_another() {
    for has_extender in [false, true] {
        let mut nodes: Vec<_> = NODES.map(|name| node(name, 4, 4096, vec![])).into();
        // Only the extender keeps a second pod out of the system's memory, if the scheduler counts that as room.
        let needs = if has_extender { 1700 } else { 2200 };
        nodes[0].system.memory = Bytes::mib(if has_extender { 900 } else { 0 });
        nodes[0].pods.push(with(pod("web", size(100, 64, 0), steady(0.1, needs)), |pod| pod.node = "a".into()));
        let mut sim = Simulation::of(nodes, vec![enforce(), plan(|_| {})]);
        sim.has_extender = has_extender;
        sim.run(HOUR);
        assert_eq!(on(&sim), "a");

        scale(&mut sim, 2);
        run_until(&mut sim, 2 * MINUTE, |sim| ready(sim) == 2);
        assert_eq!((sim.world.nodes["a"].pods.len(), sim.world.tally.node_oom_kills), (1, 0));
    }
}

#[test]
fn a_quiet_cluster_is_drained_with_no_replica_missing_and_pending_pods_wake_only_what_they_need() {
    let mut sim = fleet(3, vec![plan(|_| {})]);
    sim.run(9 * MINUTE);
    assert_eq!(cordoned(&sim), 0);
    for _ in 0..900 {
        sim.run(SECOND);
        assert!(ready(&sim) >= 3);
    }
    assert_eq!((on(&sim), sim.world.tally.unclean_cuts), ("a".into(), 0));
    assert!(sim.status().risks.is_empty(), "{:?}", sim.status().risks);
    scale(&mut sim, 6);
    run_until(&mut sim, MINUTE, |sim| ready(sim) == 6);
    sim.run(HOUR);
    assert_eq!(on(&sim).len(), 2);
}

#[test]
fn advice_is_the_default_and_says_what_could_be_saved() {
    let mut sim = fleet(3, vec![plan(|plan| plan.head.enforce = false)]);
    sim.run(HOUR);
    let reason = sim.status().power.unwrap().status.reason;
    assert_eq!(
        (reason.as_str(), cordoned(&sim)),
        ("3 of 4 nodes could be off now; it would save 75% of the next day's energy", 0)
    );
}

#[test]
fn nodes_wake_ahead_of_what_was_needed_at_this_time_yesterday() {
    let mut sim = fleet(2, vec![plan(|_| {})]);
    sim.fast_forward(2 * HOUR);
    scale(&mut sim, 9);
    sim.fast_forward(2 * HOUR);
    scale(&mut sim, 2);
    sim.fast_forward(10 * HOUR);
    sim.restart_learner();
    sim.fast_forward(11 * HOUR);
    assert_eq!(on(&sim), "a");
    sim.fast_forward(HOUR);
    assert_eq!(on(&sim).len(), 3);
}

#[test]
fn a_lull_during_a_rollout_switches_nothing_off() {
    // Even with no quiet time to wait for.
    let mut sim = fleet(12, vec![plan(|plan| plan.terms.quiet_for = Duration::ZERO)]);
    sim.run(5 * MINUTE);
    sim.deployment("web").is_stalled = true;
    sim.world.nodes.values_mut().for_each(|node| node.pods.clear());
    sim.run(30 * SECOND);
    sim.deployment("web").is_stalled = false;
    sim.run(5 * MINUTE);
    assert_eq!((ready(&sim), sim.applied().len(), cordoned(&sim)), (12, 0, 0));
}

#[test]
fn a_blocked_drain_is_undone_and_not_tried_again_at_once() {
    let mut sim = fleet(2, vec![plan(|plan| plan.switches.retain(|name, _| name == "b"))]);
    sim.deployment("web").min_available = 3;
    run_until(&mut sim, HOUR, |sim| cordoned(sim) == 1);
    run_until(&mut sim, 11 * MINUTE, |sim| cordoned(sim) == 0);
    sim.run(45 * MINUTE);
    assert_eq!((cordoned(&sim), sim.pods_of("web").len(), sim.world.nodes["b"].pods.len()), (0, 2, 1));
    let reason = sim.status().power.unwrap().nodes[1].reason.clone().unwrap();
    assert!(reason.contains("undone") && reason.contains("disruption budget"), "{reason}");
}

#[test]
fn a_node_that_does_not_wake_is_replaced_by_another() {
    let mut sim = asleep();
    sim.world.nodes.values_mut().for_each(|node| node.is_broken = true);
    scale(&mut sim, 6);
    run_until(&mut sim, MINUTE, |sim| is_any(sim, PowerState::Waking));
    sim.world.nodes.values_mut().for_each(|node| node.is_broken = node.object.is_in(PowerState::Waking));
    run_until(&mut sim, 7 * MINUTE, |sim| ready(sim) == 6);
    sim.assert_at_risk("did not wake");
}

#[test]
fn a_learner_that_restarts_at_any_step_finishes_the_job_and_cuts_no_running_node() {
    let mut sim = fleet(3, vec![plan(|plan| (plan.terms.quiet_for, plan.terms.shutdown_grace) = (SECOND, 5 * SECOND))]);
    for turn in 0..60 {
        sim.run((1 + turn % 17) * SECOND);
        sim.restart_learner();
        assert!(ready(&sim) >= 3);
    }
    run_until(&mut sim, 15 * MINUTE, |sim| on(sim) == "a" && !is_any(sim, PowerState::Stopping));
    assert_eq!(sim.world.tally.unclean_cuts, 0);
}

#[test]
fn deleting_the_plan_or_reverting_wakes_every_node_even_after_a_restart() {
    for undo in
        [|sim: &mut Simulation| sim.remove(plan(|_| {})), |sim: &mut Simulation| sim.put(pause(Some(Revert::All)))]
    {
        let mut sim = asleep();
        undo(&mut sim);
        sim.restart_learner();
        sim.run(2 * MINUTE);
        assert_eq!((on(&sim), cordoned(&sim)), ("abcd".into(), 0));
    }
}

#[test]
fn a_pause_starts_no_drain_but_pending_pods_still_wake_a_node() {
    let mut sim = fleet(3, vec![plan(|_| {}), pause(None)]);
    sim.run(30 * MINUTE);
    assert_eq!(cordoned(&sim), 0);
    let mut sim = asleep();
    sim.put(pause(None));
    scale(&mut sim, 6);
    run_until(&mut sim, 2 * MINUTE, |sim| ready(sim) == 6);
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
        let mut sim = fleet(2, vec![plan(|_| {})]);
        change(sim.world.nodes.get_mut("b").unwrap());
        sim.run(25 * MINUTE);
        let nodes = sim.status().power.unwrap().nodes;
        assert!(
            on(&sim) == "ab" && nodes[1].reason.as_ref().is_some_and(|it| it.contains(why)),
            "{why}: {} {:?}",
            on(&sim),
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
    let mut sim = Simulation::of(nodes, vec![plan(|_| {})]);
    sim.run(25 * MINUTE);
    assert_eq!(on(&sim), "ac");

    let mut sim = fleet(3, vec![plan(|_| {})]);
    sim.world.nodes.values_mut().flat_map(|node| &mut node.pods).for_each(|pod| pod.object.placement.apart = true);
    sim.run(25 * MINUTE);
    assert_eq!(on(&sim), "abc");

    let mut sim = fleet(3, vec![plan(|_| {})]);
    let logs = with(pod("logs", size(1500, 100, 0), steady(0.1, 50)), |pod| {
        (pod.workload.kind, pod.node) = ("DaemonSet".into(), "a".into())
    });
    sim.node().pods.push(logs);
    sim.run(25 * MINUTE);
    assert_eq!(on(&sim).len(), 2);
}

#[test]
fn a_node_stays_on_for_its_least_time_and_is_switched_off_only_so_often() {
    let mut sim =
        fleet(2, vec![plan(|plan| (plan.terms.switches_per_day, plan.switches) = (2, plan.switches.split_off("d")))]);
    for (turn, goes_off) in [true, true, false].into_iter().enumerate() {
        sim.run(25 * MINUTE);
        assert!(turn == 0 || on(&sim) == "abcd");
        sim.run(45 * MINUTE);
        assert_eq!(on(&sim) == "abc", goes_off, "{turn}: {:#?}", sim.status().power.map(|it| it.nodes));
        scale(&mut sim, 13);
        run_until(&mut sim, 2 * MINUTE, |sim| ready(sim) == 13);
        scale(&mut sim, 2);
    }
}

#[test]
fn a_node_that_shut_down_while_the_broker_was_away_can_still_be_woken() {
    let mut sim = fleet(4, vec![plan(|plan| plan.switches.retain(|name, _| name == "b"))]);
    run_until(&mut sim, HOUR, |sim| on(sim) == "acd");
    sim.set_broker(false);
    sim.run(20 * MINUTE);
    sim.set_broker(true);
    sim.remove(plan(|plan| plan.switches.retain(|name, _| name == "b")));
    run_until(&mut sim, 5 * MINUTE, |sim| on(sim) == "abcd" && cordoned(sim) == 0);
}

#[test]
fn an_agent_that_dies_during_the_drain_never_gets_its_running_node_cut() {
    for state in [PowerState::Draining, PowerState::Stopping] {
        let mut sim = fleet(4, vec![plan(|plan| plan.switches.retain(|name, _| name == "b"))]);
        run_until(&mut sim, HOUR, |sim| is_any(sim, PowerState::Draining));
        let node = sim.world.nodes.get_mut("b").unwrap();
        node.object.power.as_mut().unwrap().state = state;
        node.stop_agent();
        sim.run(10 * MINUTE);
        assert_eq!((on(&sim), cordoned(&sim), sim.world.tally.unclean_cuts), ("abcd".into(), 0, 0));
    }
}

#[test]
fn hosts_that_cannot_shut_down_are_each_drained_once() {
    let mut sim = fleet(6, vec![plan(|_| {})]);
    sim.world.nodes.values_mut().for_each(|node| node.ignores_shutdown = true);
    sim.fast_forward(6 * HOUR);
    let moves = sim.steps("web").len();
    sim.fast_forward(DAY);
    assert!(moves > 0 && sim.steps("web").len() == moves, "{:#?}", sim.steps("web"));
}

#[test]
fn a_clock_that_jumps_does_not_give_up_on_a_shutdown_under_way() {
    let mut sim = fleet(4, vec![plan(|plan| plan.switches.retain(|name, _| name == "b"))]);
    run_until(&mut sim, HOUR, |sim| is_any(sim, PowerState::Draining));
    sim.set_link("b", false);
    sim.world.nodes.get_mut("b").unwrap().object.power.as_mut().unwrap().state = PowerState::Stopping;
    sim.run(5 * SECOND);
    sim.skew = 3600;
    sim.run(20 * SECOND);
    assert!(is_any(&sim, PowerState::Stopping));
}

#[test]
fn nodes_do_not_wait_for_long_for_demand_that_stays_away() {
    let mut sim = fleet(2, vec![plan(|_| {})]);
    sim.fast_forward(2 * HOUR);
    scale(&mut sim, 9);
    sim.fast_forward(6 * HOUR);
    scale(&mut sim, 2);
    sim.fast_forward(18 * HOUR + 10 * MINUTE);
    assert_eq!(on(&sim).len(), 3);
    sim.fast_forward(3 * HOUR);
    assert_eq!(on(&sim), "a");
}

#[test]
fn a_board_with_a_clock_alarm_wakes_for_the_usual_peak_and_takes_pods_while_the_learner_is_down() {
    let over_lan = |plan: &mut PowerPlan| {
        for (switch, number) in plan.switches.values_mut().zip(0..) {
            *switch = Switch::WakeOnLan { mac: [number; 6], to: ([127, 0, 0, 1], 9).into() };
        }
    };
    let mut sim = fleet(12, vec![plan(over_lan)]);
    sim.world.nodes.values_mut().for_each(|node| node.has_clock_alarm = true);
    sim.fast_forward(2 * HOUR);
    scale(&mut sim, 3);
    sim.fast_forward(3 * HOUR);
    assert_eq!((on(&sim), cordoned(&sim)), ("a".into(), 0));

    // Only the nodes move on.
    let mut wait_until = |time: Time| {
        while sim.world.now < time {
            sim.world.step(MINUTE);
        }
        sim.world.nodes.values().filter(|node| !node.object.closed).count()
    };
    assert_eq!(wait_until(START + 20 * HOUR), 1);
    assert_eq!(wait_until(START + DAY), 4);
}

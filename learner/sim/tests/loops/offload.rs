use crate::helpers::*;
use trimtab_common::{
    model::{Kind, Layer, Network},
    offload::{FEATURES, OffloadModel},
};
use trimtab_engine::{effect::Effect, event::Candidate};

/// It holds 400 MiB, and touches 100 of them, or from `when` on, `later`.
fn idling(later: u64, when: Duration) -> Load {
    Rc::new(move |moment: Moment| {
        let touched = if moment.now < START + when { 100 } else { later };
        Demand { idle: Bytes::mib(400 - touched), ..using(0.05, 400) }
    })
}

fn idle() -> Load {
    idling(100, Duration::ZERO)
}

fn offload(change: impl FnOnce(&mut WorkloadPolicy)) -> Object {
    policy(|policy| {
        policy.head.allow.offload = true;
        change(policy);
    })
}

fn with_zram(memory: u64, pods: Vec<Pod>, objects: Vec<Object>) -> Simulation {
    let mut sim = Simulation::of(vec![node("pi", 4, memory, pods)], objects);
    sim.node().has_zram = true;
    sim
}

fn out(sim: &mut Simulation, name: &str) -> u64 {
    sim.pod(name).out().mebibytes().round() as u64
}

fn request(sim: &mut Simulation, name: &str) -> u64 {
    sim.spec(name).memory_request.unwrap().mebibytes() as u64
}

#[test]
fn idle_memory_goes_out_and_the_request_follows_but_the_limit_still_covers_it() {
    let lowers_limits = offload(|policy| {
        policy.rules.manage = PerResource::from_fn(|_| Manage::RequestsAndLimits);
        policy.rules.lower_limits_after = HOUR;
    });
    let mut sim = with_zram(4096, vec![pod("web", size(100, 512, 2048), idle())], vec![lowers_limits]);
    sim.fast_forward(3 * DAY);
    assert_eq!((out(&mut sim, "web"), sim.status().offload.freed.mebibytes().round()), (300, 225.0));
    assert!((175..260).contains(&request(&mut sim, "web")), "{:?}", sim.spec("web"));
    assert!((mib(560)..mib(2048)).contains(&sim.spec("web").memory_limit), "{:?}", sim.spec("web"));
    assert_eq!(sim.cgroup("web").swap.max, Some(Limit::At(Bytes(0))));
    assert!(sim.has_event("OffloadBegun") && sim.has_event("OffloadHalted"));
    assert!(sim.status().nodes[0].system.memory < Bytes::mib(32));
}

#[test]
fn when_pages_come_back_or_offload_is_no_longer_allowed_the_request_rises() {
    for is_allowed in [true, false] {
        let load = if is_allowed { idling(400, 3 * HOUR) } else { idle() };
        let mut sim = with_zram(4096, vec![pod("web", size(100, 512, 0), load)], vec![offload(|_| {})]);
        sim.fast_forward(3 * HOUR - MINUTE);
        assert!(request(&mut sim, "web") < 300);
        sim.put(offload(|policy| policy.head.allow.offload = is_allowed));
        sim.fast_forward(10 * MINUTE);
        assert!(request(&mut sim, "web") >= 400, "{is_allowed}");
    }
}

#[test]
fn it_goes_on_offline_and_after_a_restart_of_the_agent_but_not_under_a_pause() {
    let mut sim = with_zram(4096, vec![pod("web", size(100, 512, 0), idle())], vec![offload(|_| {})]);
    sim.run(15 * MINUTE + 50 * SECOND);
    sim.put(pause(None));
    sim.run(15 * SECOND);
    let at_pause = out(&mut sim, "web");
    sim.run(10 * MINUTE);
    assert_eq!(out(&mut sim, "web"), at_pause);
    assert!(at_pause < 200, "{at_pause}");

    sim.remove(pause(None));
    sim.run(2 * SECOND);
    sim.set_broker(false);
    sim.node().start_agent(10 * SECOND);
    sim.run(10 * MINUTE);
    assert_eq!(out(&mut sim, "web"), 300);
}

#[test]
fn a_guaranteed_pod_is_left_alone_unless_it_is_named_and_so_is_any_without_offload() {
    let guaranteed = Resources { cpu_limit: Some(Millicores(100)), ..size(100, 512, 512) };
    let named = offload(|policy| policy.target.name = Some("web".into()));
    for (size, policy, expected) in
        [(guaranteed, offload(|_| {}), 0), (guaranteed, named, 300), (size(100, 512, 0), enforce(), 0)]
    {
        let mut sim = with_zram(4096, vec![pod("web", size, idle())], vec![policy]);
        sim.fast_forward(HOUR);
        assert_eq!(sim.pod("web").out().min(Bytes::mib(300)), Bytes::mib(expected));
    }
}

#[test]
fn a_node_without_zram_says_so() {
    let mut sim = Simulation::new(vec![pod("web", size(100, 512, 0), idle())], vec![offload(|_| {})]);
    sim.fast_forward(HOUR);
    sim.assert_at_risk("nothing is offloaded on pi, since it has no swap on zram");
    assert_eq!((out(&mut sim, "web"), sim.status().offload.cannot_tell), (0, true));
}

#[test]
fn a_new_container_is_told_what_its_workload_can_spare_also_by_a_new_learner() {
    let mut sim = with_zram(4096, vec![pod("web", size(100, 512, 0), idle())], vec![offload(|_| {})]);
    sim.fast_forward(3 * HOUR);
    let changes = sim.world.tally.resizes;
    sim.restart_learner();
    sim.run(2 * MINUTE);
    assert_eq!(sim.world.tally.resizes, changes);

    let now = sim.world.now;
    sim.pod("web").stop(0, now);
    sim.run(2 * MINUTE);
    assert_eq!((out(&mut sim, "web"), sim.node().stored.briefing.offload[0].known), (0, 0.75));
}

#[test]
fn a_memory_quota_is_met_by_offload_where_a_pod_would_otherwise_move() {
    for (allows_offload, moves) in [(false, 1), (true, 0)] {
        let pods = vec![pod("a", size(100, 128, 0), idle()), pod("b", size(100, 128, 0), idle())];
        let nodes = vec![node("pi", 4, 4096, pods), node("spare", 4, 4096, vec![])];
        let mut sim = Simulation::of(nodes, vec![offload(|policy| policy.head.allow.offload = allows_offload)]);
        sim.node().has_zram = true;
        sim.fast_forward(HOUR);
        sim.put(node_policy(|policy| {
            (policy.node, policy.head.allow.moves) = (Some("pi".into()), true);
            policy.head.quota.memory = Some(Quota::Limit(500 << 20));
        }));
        sim.run(20 * MINUTE);
        assert_eq!((sim.world.nodes["spare"].pods.len(), sim.policy("quota").unmet), (moves, None));
    }
}

#[test]
fn under_a_quota_that_offload_meets_there_is_still_room_for_a_rescue() {
    let pods = vec![pod("idle", size(100, 512, 0), idle()), pod("grows", size(100, 64, 64), growing(30, 90, 2 * HOUR))];
    let mut sim = with_zram(4096, pods, vec![offload(|_| {})]);
    sim.fast_forward(2 * HOUR - 2 * MINUTE);
    sim.put(quota(None, Some(Quota::Limit(400 << 20))));
    sim.run(4 * MINUTE);
    assert_eq!((sim.restarts("grows"), sim.cgroup("grows").held), (0, Bytes::mib(90)));
}

#[test]
fn what_a_quiet_hour_shows_after_a_restart_of_the_agent_does_not_replace_what_the_day_has_shown() {
    let by_hour = Rc::new(|moment: Moment| {
        let is_day = moment.now.since(START).as_secs() / 3600 % 24 < 16;
        Demand { idle: Bytes::mib(if is_day { 120 } else { 380 }), ..using(0.05, 400) }
    });
    let mut node = node("pi", 4, 4096, vec![pod("web", size(100, 512, 0), by_hour)]);
    node.has_zram = true;
    let (world, shipped) = (World::new(START, vec![node]), trimtab_engine::Shipped::load().unwrap());
    let mut sim = Simulation::start(world, vec![offload(|_| {})], Settings::default(), shipped);
    sim.fast_forward(DAY + 17 * HOUR);
    sim.node().start_agent(10 * SECOND);
    sim.fast_forward(4 * HOUR);
    assert!((0.29..0.31).contains(&sim.node().stored.briefing.offload[0].known));
    assert!(request(&mut sim, "web") > 300);
}

#[test]
fn pages_that_all_come_back_are_no_leak_and_may_go_out_again_while_the_node_is_short() {
    let pods = ["a", "b"].map(|name| pod(name, size(100, 256, 0), idling(400, HOUR)));
    let protect = node_policy(|policy| policy.protect = Some(Protect::default()));
    let mut sim = with_zram(900, pods.into(), vec![offload(|policy| policy.head.allow.resize = false), protect]);
    sim.fast_forward(HOUR - MINUTE);
    sim.run(2 * MINUTE);
    assert!(sim.cgroup("a").swap.max >= Some(Limit::At(Bytes::mib(300))));
    assert_eq!((sim.cgroup("a").high, sim.has_event("SlowedToSaveNode")), (Limit::Max, false));

    sim.node().stop_agent();
    assert_eq!(sim.cgroup("a").swap.max, Some(Limit::At(Bytes(0))));
}

#[test]
fn outcomes_train_a_model_which_reaches_the_agent_only_if_it_beats_the_rule() {
    let mut sim = with_zram(4096, vec![pod("web", size(100, 512, 0), idle())], vec![offload(|_| {})]);
    sim.fast_forward(DAY);
    assert!(sim.trainings.iter().any(|it| matches!(it, Effect::RetrainOffload { outcomes, .. } if outcomes.len() > 5)));

    let layer = Layer { weights: vec![0.0; FEATURES], biases: vec![0.5] };
    let model = OffloadModel::new(Network::new(Kind::Offload, vec![layer]).unwrap()).unwrap();
    for (loss, file) in [(0.3, Vec::new()), (0.1, model.to_bytes())] {
        sim.settle([Event::OffloadRetrained(Some(Candidate { model: model.clone(), loss, current_loss: 0.2 }))].into());
        sim.restart_learner();
        sim.run(2 * MINUTE);
        assert_eq!(sim.node().stored.briefing.offload_model, file);
    }
}

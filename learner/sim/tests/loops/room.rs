//! How much of a node, and of its quota, is booked.

use crate::helpers::*;
use trimtab_engine::Shipped;

/// A k3s server. The kubelet offers all of its 4 GiB.
fn server(name: &str, pods: Vec<Pod>) -> Node {
    let mut node = node(name, 4, 4096, pods);
    node.system = Size { cpu: Millicores(500), memory: Bytes::mib(1500) };
    node
}

fn booked(sim: &Simulation, resource: Resource) -> u64 {
    sim.world.pods().map(|pod| pod.object.requests()[resource]).sum()
}

#[test]
fn the_system_is_measured_and_remembered_while_its_agent_is_silent() {
    let mut sim = Simulation::of(vec![server("pi", vec![pod("cart", size(100, 64, 0), steady(1.0, 700))])], vec![]);
    sim.run(10 * MINUTE);
    let system = sim.status().nodes[0].system;
    assert!((0.5..0.6).contains(&system.cpu) && (1500.0..1700.0).contains(&system.memory.mebibytes()), "{system:?}");

    sim.node().stop_agent();
    sim.restart_learner();
    assert_eq!(sim.status().nodes[0].system, system);
}

#[test]
fn a_request_grows_only_into_what_the_system_leaves_but_goes_back_to_what_was_declared() {
    let pods =
        vec![pod("big", size(100, 512, 0), steady(0.05, 2000)), pod("other", size(100, 1024, 0), steady(0.05, 100))];
    let only_big = policy(|policy| policy.target.name = Some("big".into()));
    let mut sim = Simulation::of(vec![server("pi", pods)], vec![only_big]);
    sim.run(HOUR);
    assert_eq!(Bytes(booked(&sim, Resource::Memory)), Bytes::mib(4096 - 1650));
    sim.assert_at_risk("the node has no room");

    let pods = vec![pod("generous", size(100, 3500, 0), steady(0.05, 100))];
    let mut sim = Simulation::of(vec![server("pi", pods)], vec![]);
    sim.run(MINUTE);
    sim.assert_at_risk("--kubelet-arg=system-reserved=memory=1650Mi");
    sim.put(enforce());
    sim.run(HOUR);
    assert!(sim.spec("generous").memory_request < mib(128));
    sim.put(pause(Some(Revert::All)));
    sim.run(MINUTE);
    assert_eq!(sim.spec("generous").memory_request, mib(3500));
}

#[test]
fn a_new_pod_is_steered_to_a_node_whose_system_leaves_room_for_it() {
    let resident = |name| vec![pod(name, size(100, 1500, 0), steady(0.1, 1400))];
    let nodes =
        vec![server("a", resident("first")), node("b", 4, 4096, resident("second")), server("c", resident("third"))];
    let mut sim = Simulation::of(nodes, vec![enforce()]);
    sim.run(5 * MINUTE);
    let new = cluster::Pod { uid: "new".into(), ..pod("first", size(100, 1100, 0), steady(0.1, 1000)).object };
    let scores = sim.engine.scores(&new, &["a", "b", "c"].map(String::from));
    assert!(scores["b"] > scores["a"].max(scores["c"]), "{scores:?}");
}

#[test]
fn a_node_whose_system_leaves_no_room_is_refused_unless_there_is_no_other() {
    let resident = |name| vec![pod(name, size(100, 1500, 0), steady(0.1, 1400))];
    let mut sim =
        Simulation::of(vec![server("a", resident("first")), node("b", 4, 4096, resident("second"))], vec![enforce()]);
    sim.run(5 * MINUTE);
    let new = cluster::Pod { uid: "new".into(), ..pod("first", size(100, 1100, 0), steady(0.1, 1000)).object };
    assert_eq!(Vec::from_iter(sim.engine.filter(&new, &["a", "b"].map(String::from)).into_keys()), ["a"]);
    assert!(sim.engine.filter(&new, &["a".into()]).is_empty());
}

#[test]
fn a_new_pod_requests_the_memory_that_it_needs_although_one_node_is_at_its_quota() {
    let full = node("a", 4, 4096, vec![pod("big", size(100, 3000, 0), steady(0.1, 2000))]);
    let other = node("b", 4, 4096, vec![pod("web", size(100, 64, 0), steady(0.1, 700))]);
    let only_web = policy(|policy| policy.target.name = Some("web".into()));
    let mut sim = Simulation::of(vec![full, other], vec![quota(None, Some(Quota::OfCapacity(0.6))), only_web]);
    sim.run(HOUR);
    sim.deployment("web").object.replicas = Some(2);
    sim.run(SECOND);
    let new = sim.pods_of("web").into_iter().max_by_key(|pod| pod.created).unwrap();
    assert!(new.admitted.is_some() && new.requests().memory >= Bytes::mib(700).0, "{new:?}");
}

#[test]
fn the_webhook_books_no_more_than_the_quota_of_the_node() {
    let mut sim = Simulation::new(
        replicas("web", 4, size(100, 64, 0), steady(0.6, 50)),
        vec![quota(Some(Quota::OfCapacity(0.8)), None)],
    );
    sim.run(20 * MINUTE);
    assert!(booked(&sim, Resource::Cpu) >= 2400);
    sim.deployment("web").object.replicas = Some(7);
    for _ in 0..60 {
        sim.run(SECOND);
        assert!(booked(&sim, Resource::Cpu) <= 3200, "{}m", booked(&sim, Resource::Cpu));
    }
    assert_eq!(sim.pods_of("web").len(), 7);
}

#[test]
fn a_request_does_not_follow_the_noise_of_short_steps() {
    // 600m, in bursts of a second.
    let load = Rc::new(|moment: Moment| using(if moment.now.0 % 2 == 0 { 1.2 } else { 0.0 }, 50));
    for count in [1, 5] {
        let settings =
            Settings { step: 5 * SECOND, warm_up: 30 * SECOND, full_cuts_after: MINUTE, ..Settings::default() };
        let world =
            World::new(START, vec![node("pi", 4, 4096, replicas("web", count, size(700, 64, 128), load.clone()))]);
        let policies = vec![quota(Some(Quota::OfCapacity(0.8)), None)];
        let mut sim = Simulation::start(world, policies, settings, Shipped::load().unwrap());
        sim.run(15 * MINUTE);

        let resizes = sim.applied().into_iter().filter(|entry| entry.pod_uid == "web-0x");
        let requests: Vec<_> = resizes.filter_map(|entry| Some(entry.to["app"].cpu_request?.0)).collect();
        // Following each step, it would use up the 20 changes that a day has for cuts.
        assert!((1..=10).contains(&requests.len()), "{count} replicas: {requests:?}");
        assert!(requests.iter().all(|request| (600..850).contains(request)), "{count} replicas: {requests:?}");
    }
}

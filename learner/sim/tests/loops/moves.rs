use crate::helpers::*;
use trimtab_engine::cluster::Taint;

/// It takes half a minute to get ready.
fn heavy(name: &str) -> Pod {
    pod(
        name,
        size(100, 500, 0),
        Rc::new(|moment: Moment| Demand { starting: moment.age < 30 * SECOND, ..using(0.05, 500) }),
    )
}

/// A Pi whose quota leaves no room for its pods, and other nodes.
fn crowded(pods: Vec<Pod>, others: Vec<Node>) -> Simulation {
    let mut sim = Simulation::of([node("a-pi", 4, 4096, pods)].into_iter().chain(others).collect(), vec![]);
    sim.run(3 * MINUTE);
    sim.put(node_policy(|policy| {
        policy.node = Some("a-pi".into());
        (policy.head.quota.memory, policy.head.allow) = (Some(Quota::Limit(Bytes::mib(100).0)), ALL);
    }));
    sim
}

fn spare() -> Vec<Node> {
    vec![node("spare", 4, 4096, vec![])]
}

fn nodes_of(sim: &Simulation, workload: &str) -> Vec<String> {
    sim.pods_of(workload).iter().map(|pod| pod.node.clone()).collect()
}

fn run_until_its_replacement_starts(sim: &mut Simulation) {
    while sim.pods_of("only").len() < 2 {
        assert!(sim.world.now < START + HOUR);
        sim.run(SECOND);
    }
}

#[test]
fn the_only_replica_leaves_only_once_its_replacement_is_ready_even_through_a_restart() {
    let mut sim = crowded(vec![heavy("only")], spare());
    run_until_its_replacement_starts(&mut sim);
    sim.restart_learner();
    for _ in 0..120 {
        sim.run(SECOND);
        assert!(sim.pods_of("only").iter().any(|pod| pod.ready));
    }
    assert_eq!((nodes_of(&sim, "only"), sim.steps("only")), (vec!["spare".into()], vec!["node a-pi → spare".into()]));
}

#[test]
fn a_pod_that_cannot_leave_stays_with_the_reason() {
    let other = |change: fn(&mut cluster::Node)| {
        let mut other = node("other", 4, 4096, vec![]);
        change(&mut other.object);
        vec![other]
    };
    for (pod, others, reason) in [
        (
            with(heavy("only"), |pod| pod.placement.pinned = Some("its volume data may be local".into())),
            spare(),
            "its volume data",
        ),
        (with(heavy("only"), |pod| pod.workload.kind = "StatefulSet".into()), spare(), "a StatefulSet cannot"),
        (heavy("only"), other(|node| node.closed = true), "no other node is open"),
        (
            heavy("only"),
            other(|node| node.taints = vec![Taint { key: Some("gpu".into()), ..Taint::default() }]),
            "no other node is open",
        ),
        (
            heavy("only"),
            other(|node| node.labels = [("kubernetes.io/arch".into(), "amd64".into())].into()),
            "has its architecture",
        ),
        (heavy("only"), other(|node| node.allocatable.memory = Bytes::mib(400)), "has room"),
    ] {
        let mut sim = crowded(vec![pod], others);
        sim.run(5 * MINUTE);
        assert_eq!(nodes_of(&sim, "only"), ["a-pi"]);
        assert!(sim.policy("quota").unmet.unwrap().contains(reason), "{:?}", sim.policy("quota"));
    }
}

#[test]
fn a_disruption_budget_delays_the_move_until_it_is_given_up() {
    let mut sim = crowded(vec![heavy("only")], spare());
    sim.deployment("only").min_available = 2;
    sim.run(8 * MINUTE);
    sim.assert_at_risk("its move waits: it would violate the pod's disruption budget");
    sim.run(20 * MINUTE);
    assert_eq!((nodes_of(&sim, "only"), sim.has_event("NotReplaced")), (vec!["a-pi".into()], true));
}

#[test]
fn a_pause_takes_back_a_replacement() {
    let mut sim = crowded(vec![heavy("only")], spare());
    run_until_its_replacement_starts(&mut sim);
    sim.put(pause(None));
    sim.run(MINUTE);
    assert_eq!(nodes_of(&sim, "only"), ["a-pi"]);
}

#[test]
fn moves_are_spread_and_do_not_all_go_to_the_biggest_node() {
    let names = ["one", "two", "three", "four"];
    let mut sim =
        crowded(names.map(heavy).into(), vec![node("big", 16, 65_536, vec![]), node("small", 4, 4096, vec![])]);
    sim.run(15 * MINUTE);
    assert_eq!(["a-pi", "big", "small"].map(|node| sim.world.nodes[node].pods.len()), [0, 2, 2]);
}

#[test]
fn a_policy_that_only_advises_can_withhold_a_move_even_while_it_is_under_way() {
    let mut sim = crowded(vec![heavy("only")], spare());
    run_until_its_replacement_starts(&mut sim);
    sim.put(policy(|it| {
        (it.head.enforce, it.head.lists_allowed, it.head.allow) = (false, true, Allow { moves: false, ..ALL })
    }));
    sim.run(20 * MINUTE);
    assert_eq!(nodes_of(&sim, "only"), ["a-pi"]);
}

#[test]
fn a_pod_that_outgrows_its_node_moves_to_the_emptiest_if_it_may() {
    for (allow, ends_on) in [(ALL, "empty"), (Allow { moves: false, ..ALL }, "a-pi")] {
        let calm = |name| pod(name, size(2500, 100, 0), steady(2.4, 50));
        let bursts = Rc::new(|moment: Moment| using(if moment.now < START + 5 * MINUTE { 0.1 } else { 3.0 }, 50));
        let nodes = vec![
            node("a-pi", 4, 4096, vec![calm("calm"), pod("only", size(100, 100, 0), bursts)]),
            node("busy", 6, 4096, vec![calm("other")]),
            node("empty", 4, 4096, vec![]),
        ];
        let mut sim = Simulation::of(nodes, vec![policy(|it| it.head.allow = allow)]);
        sim.run(5 * MINUTE);
        assert_eq!(nodes_of(&sim, "only"), ["a-pi"]);
        sim.run(4 * MINUTE);
        assert_eq!([nodes_of(&sim, "only"), nodes_of(&sim, "calm")], [[ends_on], ["a-pi"]]);
    }
}

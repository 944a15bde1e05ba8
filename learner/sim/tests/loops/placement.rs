use crate::helpers::*;
use trimtab_engine::effect::Record;

const USER: &str = "192.0.2.7:443";

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn board(name: &str, site: &str, latency: u64, pods: Vec<Pod>) -> Node {
    let mut node = node(name, 4, 4096, pods);
    node.object.labels.insert("topology.kubernetes.io/zone".into(), site.into());
    node.distances.insert(USER.into(), ms(latency));
    node
}

/// With a soft limit of 10 ms and a hard one of 30.
fn wishing(pod: Pod) -> Pod {
    with(pod, |pod| {
        (pod.hints.user, pod.hints.intent.soft, pod.hints.intent.hard) = (Some(USER.into()), Some(ms(10)), Some(ms(30)))
    })
}

fn web(cpu: u64) -> Pod {
    wishing(pod("web", size(cpu, 100, 0), steady(0.05, 50)))
}

fn may_move() -> Object {
    policy(|policy| policy.head.allow = Allow { resize: false, ..ALL })
}

fn set_latency(sim: &mut Simulation, node: &str, latency: u64) {
    sim.world.nodes.get_mut(node).unwrap().distances.insert(USER.into(), ms(latency));
}

/// Where the scheduler would put a new pod.
fn best(sim: &mut Simulation, pod: &cluster::Pod) -> Option<String> {
    let mut names: Vec<_> = sim.world.nodes.keys().cloned().collect();
    let refused = sim.engine.filter(pod, &names);
    names.retain(|name| !refused.contains_key(name));
    sim.engine.scores(pod, &names).into_iter().find(|(_, score)| *score == 10).map(|(name, _)| name)
}

fn newcomer(uid: &str, cpu: u64) -> cluster::Pod {
    cluster::Pod { uid: uid.into(), ..web(cpu).object }
}

#[test]
fn every_pod_of_a_user_who_moves_away_is_valid_again_within_fifteen_seconds() {
    let pods = replicas("web", 15, size(200, 100, 0), steady(0.05, 50)).into_iter().map(wishing).collect();
    let nodes = vec![board("a", "near", 6, pods), board("b", "far", 45, vec![]), board("c", "other", 9, vec![])];
    let mut sim = Simulation::of(nodes, vec![may_move()]);
    sim.run(MINUTE);
    set_latency(&mut sim, "a", 25);
    sim.run(MINUTE);
    assert!(sim.steps("web").is_empty());
    set_latency(&mut sim, "a", 35);
    sim.run(15 * SECOND);
    assert_eq!(["a", "b", "c"].map(|node| sim.world.nodes[node].pods.len()), [0, 0, 15]);
    assert!(sim.applied().iter().all(|entry| entry.cause == Cause::Latency));
}

#[test]
fn a_pod_that_fills_most_of_any_node_is_not_bounced_around() {
    let mut sim =
        Simulation::of(vec![board("a", "a", 20, vec![web(3000)]), board("b", "b", 20, vec![])], vec![may_move()]);
    // Both sites hover at the limit, and then each has a spike now and then.
    for turn in 0..40 {
        let [a, b] = if turn % 2 == 0 { [31, 29] } else { [29, 31] };
        set_latency(&mut sim, "a", a);
        set_latency(&mut sim, "b", b);
        sim.run(30 * SECOND);
    }
    for (latency, lasts) in [(20, 55), (80, 5)].repeat(20) {
        set_latency(&mut sim, "a", latency);
        set_latency(&mut sim, "b", 100 - latency);
        sim.run(lasts * SECOND);
    }
    assert_eq!((sim.steps("web").len(), sim.world.nodes["a"].pods.len()), (0, 1));
}

#[test]
fn a_pod_that_has_just_moved_rests_before_it_moves_again() {
    let mut sim =
        Simulation::of(vec![board("a", "a", 50, vec![web(3000)]), board("b", "b", 5, vec![])], vec![may_move()]);
    sim.run(30 * SECOND);
    set_latency(&mut sim, "a", 5);
    set_latency(&mut sim, "b", 50);
    sim.run(MINUTE);
    sim.assert_at_risk("moved here within the last two minutes");
    sim.run(2 * MINUTE);
    assert_eq!(sim.steps("web"), ["node a → b", "node b → a"]);
}

#[test]
fn without_leave_to_move_or_against_its_budget_a_pod_stays_and_says_why() {
    let mut sim =
        Simulation::of(vec![board("a", "a", 50, vec![web(100)]), board("b", "b", 5, vec![])], vec![enforce()]);
    sim.run(MINUTE);
    sim.assert_at_risk("no policy in Enforce mode allows it to Move");
    assert_eq!(sim.world.events.iter().filter(|event| event.reason == "PastHardLimit").count(), 1);
    sim.deployment("web").min_available = 2;
    sim.put(may_move());
    sim.run(MINUTE);
    sim.assert_at_risk("disruption budget");
    assert_eq!(sim.world.nodes["a"].pods.len(), 1);
}

#[test]
fn a_user_who_is_down_moves_nothing_and_blocks_nothing() {
    let mut sim =
        Simulation::of(vec![board("a", "a", 5, vec![web(100)]), board("b", "b", 50, vec![])], vec![may_move()]);
    sim.run(MINUTE);
    sim.world.nodes.values_mut().for_each(|node| node.distances.clear());
    sim.run(5 * MINUTE);
    assert_eq!((sim.steps("web").len(), best(&mut sim, &newcomer("new", 100))), (0, Some("a".into())));
}

#[test]
fn a_burst_of_pods_fills_one_node_after_another_before_any_is_seen_bound() {
    let mut sim = Simulation::of(["a", "b", "c"].map(|name| board(name, "site", 5, vec![])).into(), vec![]);
    sim.settle([Event::Put(Object::Pod(newcomer("first", 1000).into()))].into());
    sim.run(30 * SECOND);
    let chosen: Vec<_> = (0..8).map(|uid| best(&mut sim, &newcomer(&uid.to_string(), 1000)).unwrap()).collect();
    assert!(
        chosen[..4].iter().all(|it| *it == chosen[0])
            && chosen[4..].iter().all(|it| *it == chosen[4] && *it != chosen[0]),
        "{chosen:?}"
    );
    sim.settle(
        [Event::Put(Object::Pod(cluster::Pod { node: chosen[0].clone(), ..newcomer("0", 1000) }.into()))].into(),
    );
    assert!(
        sim.records
            .iter()
            .any(|record| matches!(record, Record::Placed(it) if it.latency == Some(ms(5)) && it.site == "site"))
    );
}

#[test]
fn a_hot_board_ranks_below_an_idle_one() {
    let chosen = |cores| {
        let busy = wishing(pod("busy", size(100, 100, 0), steady(cores, 50)));
        let mut sim = Simulation::of(vec![board("a", "site", 5, vec![busy]), board("b", "site", 5, vec![])], vec![]);
        sim.run(5 * MINUTE);
        best(&mut sim, &newcomer("new", 100)).unwrap()
    };
    assert_eq!([chosen(0.5), chosen(4.0)], ["a", "b"]);
}

#[test]
fn only_pods_with_an_intent_or_an_enforced_policy_are_scored_and_none_during_a_pause() {
    let mut sim = Simulation::of(vec![board("a", "a", 5, vec![web(100)]), board("b", "b", 50, vec![])], vec![]);
    sim.run(MINUTE);
    let plain = cluster::Pod { hints: Default::default(), ..newcomer("plain", 100) };
    let stranger = cluster::Pod {
        hints: trimtab_engine::cluster::Hints { user: Some("198.51.100.1:22".into()), ..web(1).object.hints },
        ..plain.clone()
    };
    assert_eq!([best(&mut sim, &plain), best(&mut sim, &stranger)], [None, None]);
    sim.put(enforce());
    assert_eq!(best(&mut sim, &plain).unwrap(), "a");
    sim.put(pause(None));
    assert_eq!([best(&mut sim, &plain), best(&mut sim, &newcomer("new", 100))], [None, None]);
}

#[test]
fn a_pod_that_was_refused_everywhere_is_tried_again_once_a_site_is_near() {
    let mut sim = Simulation::of(vec![board("a", "a", 50, vec![web(100)])], vec![]);
    let waiting = newcomer("waiting", 100);
    sim.settle([Event::Put(Object::Pod(waiting.clone().into()))].into());
    sim.run(MINUTE);
    let refused = sim.engine.filter(&waiting, &["a".into()]);
    assert_eq!(refused["a"], "no site is within its hard latency limit of 30.0ms; the nearest is at 50.0ms");
    let retries = |sim: &Simulation| sim.world.retried.len();
    sim.run(MINUTE);
    assert_eq!(retries(&sim), 0);
    set_latency(&mut sim, "a", 8);
    sim.run(MINUTE);
    assert_eq!(retries(&sim), 1);
}

#[test]
fn a_broker_outage_moves_nothing_by_declared_latencies_and_measuring_resumes_at_once() {
    let mut nodes = vec![board("a", "a", 6, vec![web(200)]), board("b", "b", 9, vec![])];
    nodes[1].object.offer.latencies.insert(String::new(), ms(9));
    let mut sim = Simulation::of(nodes, vec![may_move()]);
    sim.run(MINUTE);
    sim.world.nodes.get_mut("a").unwrap().object.offer.latencies.insert(String::new(), ms(50));
    sim.set_broker(false);
    sim.run(5 * MINUTE);
    sim.set_broker(true);
    assert!(sim.steps("web").is_empty());
    set_latency(&mut sim, "a", 40);
    sim.run(30 * SECOND);
    assert_eq!(sim.steps("web"), ["node a → b"]);
}

#[test]
fn replicas_that_must_stay_apart_are_sent_to_different_nodes() {
    let apart = |pod| with(wishing(pod), |pod| pod.placement.apart = true);
    let mut pods = replicas("web", 2, size(200, 100, 0), steady(0.05, 50)).into_iter().map(apart);
    let far = ["a", "b"].map(|name| board(name, "far", 45, pods.next().into_iter().collect()));
    let near = ["c", "d"].map(|name| board(name, "near", 6, vec![]));
    let mut sim = Simulation::of(far.into_iter().chain(near).collect(), vec![may_move()]);
    sim.run(MINUTE);
    assert_eq!(["c", "d"].map(|node| sim.world.nodes[node].pods.len()), [1, 1]);
}

#[test]
fn a_pod_of_unknown_size_is_not_packed_and_counts_by_its_use_once_it_runs() {
    let bare = |name| wishing(pod(name, Resources::default(), steady(0.05, 4050)));
    let nodes = vec![board("a", "near", 6, vec![bare("hog")]), board("b", "near", 6, vec![])];
    let mut sim = Simulation::of(nodes, vec![may_move()]);
    sim.run(MINUTE);
    assert_eq!(best(&mut sim, &bare("new").object), None);
    assert_eq!(best(&mut sim, &newcomer("sized", 100)).as_deref(), Some("b"));
}

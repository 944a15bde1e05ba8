use super::{Placement, filter, scores};
use crate::fixture::*;

/// A pending pod that must be within 20 ms of its user.
fn pending(a: u64, b: u64) -> (Fixture, Pod, [String; 2]) {
    let (mut fixture, mut new) = (Fixture::new(), pod("web-1", ""));
    new.hints.intent.hard = Some(Duration::from_millis(20));
    fixture.distances(a, b);
    fixture.put(Object::Pod(new.clone().into()));
    (fixture, new, ["a".into(), "b".into()])
}

#[test]
fn a_pod_is_steered_to_the_node_within_its_hard_limit_unless_it_is_paused() {
    let (mut fixture, new, nodes) = pending(50, 10);
    assert_eq!(Vec::from_iter(fixture.ask(|view, out| filter(view, &new, &nodes, out)).0.keys()), ["a"]);
    assert_eq!(fixture.ask(|view, out| scores(view, &new, &nodes, out)).0["b"], 10);

    fixture.pause(Some("web"), None, None);
    assert!(fixture.ask(|view, out| filter(view, &new, &nodes, out)).0.is_empty());
}

#[test]
fn the_scheduler_tries_again_when_a_refused_node_has_come_near() {
    let (mut fixture, new, nodes) = pending(50, 50);
    fixture.ask(|view, out| filter(view, &new, &nodes, out));
    fixture.run(&mut Placement);
    assert_eq!(fixture.effects, []);

    fixture.distances(50, 10);
    fixture.run(&mut Placement);
    assert_eq!(fixture.effects, [Effect::Cluster(Operation::Retry((&new).into()))]);
}

/// `a` and `b` are two sites, and `web` exchanges so many bytes a second with `api`, which is on `b`.
fn talking(bytes_a_second: u64) -> (Fixture, Pod, [String; 2]) {
    let mut fixture = Fixture::three_tiers();
    fixture.policy(|_| {});
    fixture.distances(5, 15);
    for step in 0..3 {
        fixture.connect("a", &[(1, "10.43.0.2:80")], step * 100 * bytes_a_second);
        fixture.connect("b", &[], step * 100 * bytes_a_second);
    }
    let mut new = pod("web-1", "");
    new.hints.intent.soft = Some(Duration::from_millis(20));
    (fixture, new, ["a".into(), "b".into()])
}

#[test]
fn a_pod_goes_to_the_site_that_it_talks_to_much_unless_that_misses_its_latency() {
    let best = |(mut fixture, new, nodes): (Fixture, Pod, [String; 2])| {
        let scores = fixture.ask(|view, out| scores(view, &new, &nodes, out)).0;
        scores.into_iter().max_by_key(|(_, score)| *score).unwrap().0
    };
    assert_eq!(best(talking(1_000)), "a");
    assert_eq!(best(talking(50_000)), "b");

    let (fixture, mut new, nodes) = talking(50_000);
    new.hints.intent.soft = Some(Duration::from_millis(10));
    assert_eq!(best((fixture, new, nodes)), "a");
}

#[test]
fn a_dedicated_node_takes_only_its_tenants_pods_and_the_systems() {
    let (mut fixture, nodes) = (Fixture::new(), ["a".into(), "b".into()]);
    fixture.edit_node("b", |node| drop(node.labels.insert(DEDICATED_TO.into(), "acme".into())));
    for (namespace, tenant, refused) in
        [("shop", None, 1), ("shop", Some("acme"), 0), ("acme", None, 0), ("kube-system", None, 0)]
    {
        let mut new = pod("web-1", "");
        (new.workload.namespace, new.hints.tenant) = (namespace.into(), tenant.map(Into::into));
        assert_eq!(fixture.ask(|view, out| filter(view, &new, &nodes, out)).0.len(), refused, "{namespace}");
    }
}

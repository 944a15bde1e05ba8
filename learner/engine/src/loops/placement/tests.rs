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

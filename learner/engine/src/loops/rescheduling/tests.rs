use super::{CONFIRMED_AFTER, Rescheduling};
use crate::fixture::*;

#[test]
fn a_pod_past_its_hard_limit_moves_once_that_is_confirmed_and_only_well_within_it() {
    for (distance_of_b, moves) in [(10, true), (19, false)] {
        let mut rescheduling = Rescheduling::default();
        let mut fixture = Fixture::with_policy(|policy| policy.head.allow.moves = true);
        fixture.distances(50, distance_of_b);
        fixture.edit_pod(|pod| pod.hints.intent.hard = Some(Duration::from_millis(20)));
        assert_eq!(fixture.changes(&mut rescheduling), []);

        fixture.wait(CONFIRMED_AFTER);
        assert_eq!(fixture.changes(&mut rescheduling).pop(), moves.then(|| move_to("b")));
        assert_eq!(matches!(rescheduling.refusal(&fixture.pod(WEB)), Some(Refusal::NoNearNode(_))), !moves);
    }
}

#[test]
fn a_pod_leaves_a_node_that_is_full_for_a_minute() {
    let mut rescheduling = Rescheduling::default();
    let mut fixture = Fixture::with_policy(|policy| policy.head.allow.moves = true);
    fixture.report("a", |report| report.node.memory_available = Bytes::mib(100));
    assert_eq!(fixture.changes(&mut rescheduling), []);

    fixture.wait(MINUTE);
    let reason = Reason::NodeFull { node: "a".into(), resource: Resource::Memory };
    assert_eq!(fixture.run(&mut rescheduling), [Proposal { change: move_to("b"), reason }]);
}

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

#[test]
fn a_full_node_sends_away_the_pod_whose_move_separates_least() {
    let leaving = |bytes_a_second: u64| {
        let (mut fixture, mut rescheduling) = (Fixture::three_tiers(), Rescheduling::default());
        fixture.policy(|policy| policy.head.allow.moves = true);
        fixture.distances(5, 5);
        fixture.add_connected_pod("mail-0", "b", 4);
        for step in 0..3 {
            fixture.connect("b", &[(2, "10.43.0.3:80")], step * 50 * bytes_a_second);
        }
        fixture.report("b", |report| report.node.memory_available = Bytes(0));
        fixture.run(&mut rescheduling);
        fixture.wait(MINUTE);
        fixture.changes(&mut rescheduling)
    };
    let to_a = |pod: &str| [Change::Replace { pod_uid: pod.into(), to: Some("a".into()) }];
    assert_eq!(leaving(1_000), to_a("api-0"));
    assert_eq!(leaving(50_000), to_a("mail-0"));
}

use super::Scaling;
use crate::fixture::*;
use trimtab_scaling::spec::{Member, Spec};

fn scale(replicas: u32, from: Option<u32>) -> Change {
    Change::Scale { workload: deployment("web"), replicas, note: from.map(|from| Scaled { from, to: replicas }) }
}

/// From 1 to 4 three hours ago, and on to 6 an hour ago.
fn scaled_twice() -> Fixture {
    let mut fixture = Fixture::managed();
    for (from, to, then) in [(1, 4, 2 * HOUR), (4, 6, HOUR)] {
        fixture.journal(Cause::Scaling, |entry| entry.step = Some(Step::Scale { from, to, original: None }));
        fixture.wait(then);
    }
    fixture.edit_workload(|it| (it.replicas, it.scaled) = (Some(6), Some(Scaled { from: 1, to: 6 })));
    fixture
}

#[test]
fn replicas_follow_a_plan_and_go_back_without_one() {
    let mut fixture = scaled_twice();
    assert_eq!(fixture.changes(&mut Scaling::default()), [scale(1, None)]);

    let plan = fixture.quota(CPU_LIMIT, 60);
    fixture.set_plan(Plan { replicas: Some(3), ..plan });
    assert_eq!(fixture.changes(&mut Scaling::default()), [scale(3, Some(1))]);
}

#[test]
fn a_revert_since_a_time_puts_replicas_back_to_that_time() {
    let cases = [
        (Revert::Since(START + 150 * MINUTE), None),
        (Revert::Since(START + HOUR), Some(scale(4, Some(1)))),
        (Revert::Since(START - HOUR), Some(scale(1, None))),
        (Revert::All, Some(scale(1, None))),
    ];
    for (revert, expected) in cases {
        let mut fixture = scaled_twice();
        fixture.pause(None, None, Some(revert));
        assert_eq!(fixture.changes(&mut Scaling::default()).pop(), expected, "{revert:?}");
    }
}

#[test]
fn a_graph_scales_its_services_and_asks_their_nodes_for_votes() {
    let (mut fixture, mut scaling) = (Fixture::new(), Scaling::default());
    let members = vec![Member { name: "web".into(), least: 3, most: 10, ..Member::default() }];
    let spec = Spec { members, ..Spec::default() };
    fixture.put(Object::Graph(Box::new(ServiceGraph { head: enforced(Some("shop")), spec, ..Default::default() })));
    fixture.run(&mut scaling);
    fixture.wait(trimtab_common::scaling::STEP);
    assert_eq!(fixture.changes(&mut scaling), [scale(3, Some(1))]);
    assert_eq!(fixture.sent(|message| matches!(message, Message::Relay(_))), ["a"]);
}

use super::check;
use crate::fixture::*;

/// Of [`WEB`] to the node `b`, after `edit`.
fn moving(edit: impl FnOnce(&mut Fixture)) -> Result<(), Refusal> {
    let mut fixture = Fixture::with_policy(|policy| policy.head.allow = Allow::ALL);
    edit(&mut fixture);
    check(&fixture.pod(WEB), Cause::Sizing, Some("b"))
}

#[test]
fn a_pod_has_one_replacement_whichever_loop_or_learner_started_it() {
    let mut fixture = Fixture::with_policy(|policy| policy.head.allow = Allow::ALL);
    fixture.carry_out(move_to("b"), Reason::Drain { node: "a".into() }).unwrap();
    assert_eq!(check(&fixture.pod(WEB), Cause::Latency, Some("b")), Err(Refusal::UnderWay));
    assert_eq!(check(&fixture.pod(WEB), Cause::Admission, None), Err(Refusal::UnderWay));

    let replacement = Pod { replaces: Some(WEB.into()), ..pod("web-1", "") };
    assert_eq!(moving(|it| it.put(Object::Pod(replacement.into()))), Err(Refusal::UnderWay));
}

#[test]
fn pausing_one_workload_on_a_node_closes_it_to_that_workload_alone() {
    assert_eq!(moving(|it| it.pause(Some("db"), Some("b"), None)), Ok(()));
    assert_eq!(moving(|it| it.pause(Some("web"), Some("b"), None)), Err(Refusal::NoOpenNode));
    assert_eq!(moving(|it| it.pause(None, Some("b"), None)), Err(Refusal::NoOpenNode));
}

#[test]
fn a_pod_stays_if_it_cannot_run_twice_or_has_just_moved() {
    assert_eq!(moving(|it| it.edit_workload(|workload| workload.one_at_a_time = true)), Err(Refusal::Recreate));
    let pinned = moving(|it| it.edit_pod(|pod| pod.placement.pinned = Some("it has a claim".into())));
    assert_eq!(pinned, Err(Refusal::Pinned("it has a claim".into())));

    let step = Some(Step::Move { uid: "web-9".into(), from: "b".into(), to: Some("a".into()) });
    assert_eq!(moving(|it| it.journal(Cause::Sizing, |entry| entry.step = step)), Err(Refusal::JustMoved("hour")));
}

#[test]
fn a_pod_that_another_learner_has_moved_rests_too() {
    let moved = |age| {
        moving(|it| {
            let created = it.view.now - age;
            it.edit_pod(|pod| (pod.was_moved, pod.created) = (true, created));
        })
    };
    assert_eq!([59 * MINUTE, HOUR].map(moved), [Err(Refusal::JustMoved("hour")), Ok(())]);
}

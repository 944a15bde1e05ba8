use super::check;
use crate::fixture::*;

/// To three replicas, for a quota that allows it, after `edit`.
fn scaling(reason: Reason, edit: impl FnOnce(&mut Fixture)) -> Result<(), Refusal> {
    let mut fixture =
        Fixture::with_policy(|it| (it.head.quota.cpu, it.head.allow.scale) = (Some(Quota::Limit(60)), true));
    edit(&mut fixture);
    check(&fixture.view, &deployment("web"), 3, &reason)
}

#[test]
fn replicas_are_left_to_an_autoscaler_and_stay_at_zero() {
    let for_quota = || Reason::Plan("a quota".into());
    let scaler = Autoscaler { name: "hpa".into(), target: deployment("web"), ..Autoscaler::default() };
    assert_eq!(scaling(for_quota(), |_| {}), Ok(()));
    assert_eq!(scaling(for_quota(), |it| it.put(Object::Autoscaler(scaler))), Err(Refusal::Autoscaled("hpa".into())));
    assert_eq!(scaling(for_quota(), |it| it.edit_workload(|web| web.replicas = Some(0))), Err(Refusal::ScaledToZero));
}

#[test]
fn only_a_requested_revert_passes_a_pause() {
    assert_eq!(scaling(Reason::ReplicasNoLongerWanted, |it| it.pause(None, None, None)), Err(Refusal::Paused));
    assert_eq!(scaling(Reason::RevertRequested, |it| it.pause(None, None, Some(Revert::All))), Ok(()));
}

#[test]
fn a_writer_that_undoes_the_replicas_three_times_in_a_day_has_its_way() {
    for (times, expected) in [(2, Ok(())), (3, Err(Refusal::Fight(Fight::OverReplicas(None))))] {
        let verdict = scaling(Reason::Plan("a quota".into()), |fixture| {
            for _ in 0..times {
                fixture.journal(Cause::Quota, |it| {
                    (it.step, it.reapplied) = (Some(Step::Scale { from: 1, to: 3, original: None }), true)
                });
                fixture.wait(HOUR);
            }
        });
        assert_eq!(verdict, expected);
    }
}

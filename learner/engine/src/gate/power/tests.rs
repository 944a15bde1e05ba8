use super::check;
use crate::fixture::*;

/// Of the unneeded node `a`, after `edit`.
fn drain(edit: impl FnOnce(&mut Fixture)) -> Result<(), Refusal> {
    let mut fixture = Fixture::new();
    fixture.power_plan("a");
    edit(&mut fixture);
    check(&fixture.view, fixture.node("a"), PowerStep::Enter(PowerState::Draining))
}

#[test]
fn a_node_is_drained_only_if_the_cluster_can_do_without_it() {
    assert_eq!(drain(|_| {}), Ok(()));
    assert_eq!(drain(|it| it.view.schedule.unneeded.clear()), Err(Refusal::JustUnneeded));
    assert_eq!(drain(|it| it.view.settings.hosts.push("a".into())), Err(Refusal::RunsTrimtab));
    assert_eq!(drain(|it| it.silence("a")), Err(Refusal::AgentSilent));
    assert_eq!(drain(|it| it.cordon("b", PowerState::Waking)), Err(Refusal::UnderWay));
    assert_eq!(drain(|it| it.edit_node("a", |node| node.ready_since = Some(START))), Err(Refusal::JustOn));

    let small = drain(|it| it.edit_node("b", |node| node.allocatable.cpu = Millicores(400)));
    assert_eq!(small, Err(Refusal::NoRoomElsewhere { pod: WEB.into() }));
}

#[test]
fn a_pause_keeps_a_node_on_only_if_it_covers_the_node_or_a_pod_there() {
    assert_eq!(drain(|it| it.pause(Some("db"), Some("a"), None)), Ok(()));
    assert_eq!(drain(|it| it.pause(None, Some("a"), None)), Err(Refusal::Paused));
    let stays = Refusal::PodCannotMove { pod: "shop/web-0".into(), refusal: Refusal::Paused.into() };
    assert_eq!(drain(|it| it.pause(Some("web"), Some("a"), None)), Err(stays));
}

#[test]
fn the_drains_that_another_learner_noted_on_the_node_count() {
    let begun = |count| drain(|it| it.edit_node("a", |node| (0..count).for_each(|_| node.drains.begun.spend(START))));
    assert_eq!((begun(3), begun(4)), (Ok(()), Err(Refusal::SwitchedTooOften)));

    let undone = Some(UndoneDrain { at: START - DAY, reason: "it stayed up".into(), stayed_up: true });
    let verdict = drain(|it| it.edit_node("a", |node| node.drains.undone = undone));
    assert_eq!(verdict, Err(Refusal::LastDrainUndone("it stayed up".into())));
}

#[test]
fn a_node_with_a_pod_is_not_shut_down_nor_a_running_one_cut_off() {
    let mut fixture = Fixture::new();
    fixture.cordon("a", PowerState::Draining);
    fixture.cordon("b", PowerState::Draining);
    assert_eq!(check(&fixture.view, fixture.node("a"), PowerStep::ShutDown), Err(Refusal::StillInUse));
    assert_eq!(check(&fixture.view, fixture.node("b"), PowerStep::ShutDown), Ok(()));
    assert_eq!(check(&fixture.view, fixture.node("b"), PowerStep::Switch { on: false }), Err(Refusal::StillInUse));
}

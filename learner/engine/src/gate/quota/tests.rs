use super::check;
use crate::fixture::*;
use trimtab_common::remedy::Action;

#[test]
fn a_plan_waits_for_an_hour_of_a_new_image() {
    let mut fixture = Fixture::new();
    let plan = fixture.quota(CPU_LIMIT, 60);
    fixture.edit_container(|container| container.image = "v2".into());
    for (then, expected) in [(55 * MINUTE, Err(Refusal::NewImage)), (10 * MINUTE, Ok(()))] {
        fixture.wait(then);
        fixture.learn(then);
        assert_eq!(check(&fixture.view, &deployment("web"), &plan), expected);
    }
}

#[test]
fn a_plan_needs_an_allowed_action_a_usual_latency_and_no_pause() {
    let (mut fixture, web) = (Fixture::new(), deployment("web"));
    let plan = fixture.quota(CPU_LIMIT, 60);
    assert_eq!(check(&fixture.view, &web, &Plan { action: Action::ScaleUp, ..plan.clone() }), Err(Refusal::NotAllowed));
    fixture.policy(|policy| policy.head.latency.source = Some(Source::Query("latency".into())));
    assert_eq!(check(&fixture.view, &web, &plan), Err(Refusal::MeasuringLatency));
    fixture.pause(Some("web"), None, None);
    assert_eq!(check(&fixture.view, &web, &plan), Err(Refusal::Paused));
}

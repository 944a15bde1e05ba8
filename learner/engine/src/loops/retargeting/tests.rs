use super::Retargeting;
use crate::{fixture::*, loops::sizing::Sizing};

fn half(average_value: Option<u64>) -> Threshold {
    Threshold { average_value, ..Threshold::percent(Resource::Cpu, 50) }
}

fn retarget(average_value: Option<u64>) -> Change {
    Change::Retarget { workload: deployment("web"), autoscaler: "hpa".into(), thresholds: vec![half(average_value)] }
}

fn put_autoscaler(fixture: &mut Fixture, average_value: Option<u64>, edit: impl FnOnce(&mut Autoscaler)) {
    let thresholds = vec![half(average_value)];
    let mut scaler = Autoscaler { name: "hpa".into(), target: deployment("web"), thresholds, ..Autoscaler::default() };
    edit(&mut scaler);
    fixture.put(Object::Autoscaler(scaler));
}

fn allow_scale(fixture: &mut Fixture, is_allowed: bool) {
    fixture.policy(|policy| (policy.head.allow.scale, policy.rules.manage.memory) = (is_allowed, Manage::Off));
}

/// It requests 500m and uses 100m.
fn scaled_at_half(average_value: Option<u64>) -> Fixture {
    let mut fixture = Fixture::new();
    allow_scale(&mut fixture, true);
    fixture.learn(2 * DAY);
    put_autoscaler(&mut fixture, average_value, |_| {});
    fixture
}

fn cut_to(fixture: &mut Fixture, request: u64) {
    fixture.edit_pod(|pod| {
        pod.containers[0].spec.cpu_request = Some(Millicores(request));
        pod.originals = sizes(CPU_REQUEST, 500);
    });
}

/// What the loop proposes, and what the gate says to it.
fn verdicts(fixture: &mut Fixture) -> Vec<(Change, Result<(), Refusal>)> {
    let proposals = fixture.run(&mut Retargeting).into_iter();
    proposals.map(|it| (it.change.clone(), fixture.carry_out(it.change, it.reason))).collect()
}

#[test]
fn the_target_becomes_an_amount_first_and_the_request_then_stays_above_it() {
    let mut fixture = scaled_at_half(None);
    assert_eq!(fixture.changes(&mut Sizing), []);
    assert_eq!(verdicts(&mut fixture), [(retarget(Some(249)), Ok(()))]);
    assert_eq!(fixture.changes(&mut Sizing), []);

    put_autoscaler(&mut fixture, Some(249), |_| {});
    assert_eq!(fixture.changes(&mut Sizing), [resize(CPU_REQUEST, 275)]);
    cut_to(&mut fixture, 275);
    assert_eq!(verdicts(&mut fixture), []);
}

#[test]
fn the_request_goes_back_first_and_then_the_target() {
    let withdraw: [fn(&mut Fixture); 2] =
        [|it| allow_scale(it, false), |it| it.pause(Some("web"), None, Some(Revert::All))];
    for withdraw in withdraw {
        let mut fixture = scaled_at_half(Some(249));
        cut_to(&mut fixture, 275);
        withdraw(&mut fixture);
        assert_eq!(verdicts(&mut fixture), [(retarget(None), Err(Refusal::RequestsNotBack))]);
        assert_eq!(fixture.changes(&mut Sizing), [resize(CPU_REQUEST, 500)]);

        cut_to(&mut fixture, 500);
        assert_eq!(verdicts(&mut fixture), [(retarget(None), Ok(()))]);
    }
}

#[test]
fn a_pause_leaves_the_target_as_it_is() {
    let mut fixture = scaled_at_half(Some(249));
    fixture.pause(None, None, None);
    assert_eq!(verdicts(&mut fixture), [(retarget(None), Err(Refusal::Paused))]);
}

#[test]
fn a_target_that_another_writer_puts_back_gets_its_request_back_and_is_not_fought_over() {
    let mut fixture = scaled_at_half(Some(249));
    cut_to(&mut fixture, 275);
    put_autoscaler(&mut fixture, None, |scaler| scaler.is_undone = true);
    assert_eq!(fixture.changes(&mut Sizing), [resize(CPU_REQUEST, 500)]);
    assert_eq!(verdicts(&mut fixture), [(retarget(Some(249)), Err(Refusal::TargetWasUndone))]);

    put_autoscaler(&mut fixture, None, |scaler| scaler.owner = Some("Flux".into()));
    assert_eq!(verdicts(&mut fixture), [(retarget(Some(249)), Err(Refusal::TargetIsOwned("Flux".into())))]);
}

#[test]
fn the_amount_follows_a_new_declared_request_once_all_pods_have_it() {
    let mut fixture = scaled_at_half(Some(249));
    fixture.add_pod("web-1", "b");
    fixture.edit_container(|container| container.spec.cpu_request = Some(Millicores(800)));
    assert_eq!(verdicts(&mut fixture), []);
    fixture.event(Event::Removed(Object::Pod(pod("web-1", "b").into())));
    assert_eq!(verdicts(&mut fixture), [(retarget(Some(399)), Ok(()))]);
}

#[test]
fn a_target_stays_a_percentage_where_no_request_would_change() {
    let mut fixture = scaled_at_half(None);
    put_autoscaler(&mut fixture, None, |scaler| scaler.thresholds[0].utilization = Some(90));
    assert_eq!(verdicts(&mut fixture), []);
}

#[test]
fn a_target_is_not_changed_for_a_pod_that_cannot_be_resized_in_place() {
    let edits: [fn(&mut Pod); 2] =
        [|pod| pod.sized_as_a_whole = true, |pod| pod.containers[0].restarts_on_resize.cpu = true];
    for edit in edits {
        let mut fixture = scaled_at_half(None);
        fixture.edit_pod(edit);
        assert_eq!(verdicts(&mut fixture), []);
    }
}

#[test]
fn a_target_stays_while_its_workload_has_no_pod_for_a_moment() {
    let mut fixture = scaled_at_half(Some(249));
    fixture.event(Event::Removed(Object::Pod(pod(WEB, "a").into())));
    assert_eq!(verdicts(&mut fixture), []);
}

#[test]
fn a_write_that_keeps_failing_is_tried_once_an_hour() {
    let mut fixture = scaled_at_half(None);
    let mut tries = 0;
    for _ in 0..30 {
        tries += verdicts(&mut fixture).iter().filter(|(_, verdict)| verdict.is_ok()).count();
        fixture.view.journal.conclude(fixture.view.journal.next_id() - 1, Outcome::Failed("forbidden".into()));
        fixture.wait(MINUTE);
    }
    assert_eq!(tries, 5);
}

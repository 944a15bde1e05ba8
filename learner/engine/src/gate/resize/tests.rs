use super::{FieldChange, Granted, Room, Rule, bounds, budget, cuts, memory, shape};
use crate::{ResizeSupport, fixture::*};

/// What one rule says to a change of [`WEB`].
fn ask(rule: Rule, fixture: &Fixture, cause: Cause, field: Field, wanted: u64) -> Option<Granted> {
    let pod = fixture.pod(WEB);
    let container = &pod.containers[0];
    let (current, left_in_namespace) = (container.spec.get(field).unwrap(), pod.limits.left.get(field));
    rule(&FieldChange { pod: &pod, container, cause, field, current, wanted, left_in_namespace })
}

fn shaped(fixture: &Fixture, field: Field, wanted: u64) -> Result<Sizes, Refusal> {
    shape(&fixture.pod(WEB), Cause::Sizing, &sizes(field, wanted)).map(|shaped| shaped.sizes)
}

#[test]
fn a_pod_is_resized_only_with_a_reading_and_after_its_last_resize_has_landed() {
    let mut fixture = Fixture::managed();
    assert_eq!(shaped(&fixture, CPU_REQUEST, 200), Ok(sizes(CPU_REQUEST, 200)));
    fixture.edit_container(|container| container.applied = Some(sizes(CPU_REQUEST, 600)["app"]));
    assert_eq!(shaped(&fixture, CPU_REQUEST, 200), Err(Refusal::NotSettled));
    fixture.silence("a");
    assert_eq!(shaped(&fixture, CPU_REQUEST, 200), Err(Refusal::NoReading));
}

#[test]
fn a_running_pod_keeps_its_qos_class_and_gets_no_new_field() {
    let mut fixture = Fixture::managed();
    fixture.edit_container(|container| container.spec.memory_request = container.spec.memory_limit);
    assert_eq!(shaped(&fixture, CPU_REQUEST, 1500), Ok(sizes(CPU_REQUEST, 999)));
    fixture.edit_container(|container| container.spec.cpu_limit = None);
    assert_eq!(shaped(&fixture, CPU_LIMIT, 1500), Ok(Sizes::new()));
}

#[test]
fn bounds_hold_advice_but_no_revert() {
    let fixture = Fixture::with_policy(|policy| policy.rules.bounds.cpu = Bounds { min: Some(200), max: Some(700) });
    let ask = |cause, wanted| ask(bounds::within_bounds, &fixture, cause, CPU_REQUEST, wanted);
    assert_eq!(ask(Cause::Sizing, 100), Some((200, None)));
    assert_eq!(ask(Cause::Sizing, 900), Some((700, Some(Limitation::UpperBound))));
    assert_eq!(ask(Cause::Revert, 900), None);
}

#[test]
fn bounds_come_also_from_a_resource_quota_and_a_resize_policy() {
    let mut fixture = Fixture::managed();
    let limits = Limits { left: sizes(CPU_REQUEST, 100)["app"], ..Limits::default() };
    fixture.put(Object::Limits(("shop".into(), "quota".into()), limits));
    fixture.edit_container(|container| container.restarts_on_resize.cpu = true);
    let ask = |rule| ask(rule, &fixture, Cause::Sizing, CPU_REQUEST, 900);
    assert_eq!(ask(bounds::within_resource_quota), Some((600, Some(Limitation::ResourceQuota))));
    assert_eq!(ask(bounds::without_restart), Some((500, Some(Limitation::WouldRestart))));
}

#[test]
fn the_budget_noted_on_the_pod_stops_cuts_first_and_never_a_rollback() {
    let mut fixture = Fixture::managed();
    let passes = |it: &Fixture, cause, wanted| ask(budget::only_if_worth_it, it, cause, CPU_REQUEST, wanted).is_none();
    assert_eq!([200, 495].map(|wanted| passes(&fixture, Cause::Sizing, wanted)), [true, false]);

    fixture.edit_pod(|pod| (0..20).for_each(|_| pod.safeguards.resizes.cpu.spend(START)));
    assert_eq!([200, 900].map(|wanted| passes(&fixture, Cause::Sizing, wanted)), [false, true]);
    fixture.edit_pod(|pod| (0..4).for_each(|_| pod.safeguards.resizes.cpu.spend(START)));
    assert_eq!([Cause::Sizing, Cause::Rollback].map(|cause| passes(&fixture, cause, 900)), [false, true]);
    fixture.wait(DAY);
    assert!(passes(&fixture, Cause::Sizing, 200));
}

#[test]
fn a_small_change_of_a_request_is_not_worth_a_resize_unless_it_is_more_memory() {
    let fixture = Fixture::managed();
    let is_worth_it = |resource, from, to| budget::is_worth_it(&fixture.pod(WEB), Field::Request(resource), from, to);
    assert_eq!([35, 36, 84, 85].map(|to| is_worth_it(Resource::Cpu, 60, to)), [true, false, false, true]);
    assert_eq!([64, 65, 82].map(|to| is_worth_it(Resource::Memory, 80 * MIB, to * MIB)), [true, false, true]);
}

#[test]
fn a_limit_is_cut_only_after_seven_days() {
    for (days, expected) in [(6, Some((1000, None))), (8, None)] {
        let mut fixture = Fixture::managed();
        fixture.learn(days * DAY);
        assert_eq!(ask(cuts::only_allowed_cuts, &fixture, Cause::Sizing, CPU_LIMIT, 750), expected);
    }
}

#[test]
fn not_even_a_quota_cuts_a_jvms_memory_limit_or_a_new_image() {
    let mut fixture = Fixture::new();
    let plan = fixture.quota(MEMORY_LIMIT, 300 * MIB);
    fixture.set_plan(plan);
    let cut = |fixture: &Fixture| ask(cuts::only_allowed_cuts, fixture, Cause::Quota, MEMORY_LIMIT, 300 * MIB);
    assert_eq!(cut(&fixture), None);

    fixture.edit_container(|container| container.follows_limit = true);
    assert_eq!(cut(&fixture), Some((512 * MIB, Some(Limitation::SizedItself))));
    fixture.edit_container(|container| (container.follows_limit, container.image) = (false, "v2".into()));
    assert_eq!(cut(&fixture), Some((512 * MIB, None)));
}

#[test]
fn a_memory_limit_stays_two_fifths_above_what_is_held_even_in_a_revert() {
    let mut fixture = Fixture::managed();
    let revert = |fixture: &Fixture, mib| ask(memory::above_use, fixture, Cause::Revert, MEMORY_LIMIT, mib * MIB);
    let stays = |limitation| Some((512 * MIB, Some(limitation)));
    assert_eq!(revert(&fixture, 70), None);
    assert_eq!(revert(&fixture, 69), stays(Limitation::Holds(Bytes::mib(50))));

    fixture.report_memory(|memory| memory.usage = Bytes::mib(100));
    assert_eq!(revert(&fixture, 105), stays(Limitation::UsesWithCache(Bytes::mib(100))));
    fixture.view.settings.resize = ResizeSupport::NoMemoryLimitCuts;
    assert_eq!(revert(&fixture, 400), stays(Limitation::OldKubernetes));
}

#[test]
fn any_resize_carries_a_rescued_memory_limit() {
    let mut fixture = Fixture::managed();
    fixture.report_memory(|memory| memory.rescued = Some(Bytes::mib(640)));
    assert_eq!(shaped(&fixture, CPU_REQUEST, 200).unwrap()["app"].memory_limit, Some(Bytes::mib(640)));
    fixture.edit_container(|container| container.restarts_on_resize.memory = true);
    assert_eq!(shaped(&fixture, CPU_REQUEST, 200), Err(Refusal::RescueWouldRestart { container: "app".into() }));
}

#[test]
fn room_is_what_other_pods_and_the_nodes_quota_leave_and_a_rollback_may_pass_the_quota() {
    let mut fixture = Fixture::managed();
    fixture.add_pod("db-0", "a");
    let room = |it: &Fixture, cause| Room::for_running_pod(&it.pod(WEB)).available(Resource::Cpu, cause, 0);
    assert_eq!(room(&fixture, Cause::Sizing), (3000, Limitation::NodeRoom));

    fixture.node_policy(|head| head.quota.cpu = Some(Quota::Limit(1200)));
    assert_eq!(room(&fixture, Cause::Sizing), (200, Limitation::NodeQuota));
    assert_eq!(room(&fixture, Cause::Rollback), (3000, Limitation::NodeRoom));
    assert_eq!(shaped(&fixture, CPU_REQUEST, 900), Ok(sizes(CPU_REQUEST, 700)));
}

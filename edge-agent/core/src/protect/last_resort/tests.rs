use super::*;

const MARGIN: Bytes = Bytes::mib(40);

/// In mebibytes.
fn steady(held: u64, request: u64) -> Suspect {
    let (held, request) = (Bytes::mib(held), Bytes::mib(request));
    Suspect { held, request, usual: held, a_minute_ago: held, seconds_ago: held, ..Suspect::default() }
}

/// From 50 MiB, by 2 MiB a second.
fn leaking(held: u64) -> Suspect {
    let (a_minute_ago, seconds_ago) = (Bytes::mib(held) - Bytes::mib(120), Bytes::mib(held - 10));
    Suspect { usual: Bytes::mib(50), a_minute_ago, seconds_ago, ..steady(held, 64) }
}

/// Looks ten times a second for a minute, and returns the first verdict with its second.
fn watch(
    suspects: &[Suspect],
    spare: impl Fn(u64) -> u64,
    stalls: bool,
    has_pressure: bool,
) -> Option<(usize, Danger, u64)> {
    let mut last_resort = LastResort::default();
    for tenth in 0..600 {
        let (now, spare) = (Duration::from_millis(100 * tenth), Bytes::mib(spare(tenth / 10)));
        let waited = has_pressure.then_some(if stalls { now / 2 } else { Duration::ZERO });
        let survey = Survey { suspects, refaulted: Bytes::mib(if stalls { 20 } else { 0 }) };
        if last_resort.needs_survey(now, spare, MARGIN, waited, suspects)
            && let Some((place, danger)) = last_resort.judge(now, spare, MARGIN, waited, survey)
        {
            return Some((place, danger, now.as_secs()));
        }
    }
    None
}

fn ended_as_memory_falls(suspects: &[Suspect]) -> Option<usize> {
    watch(suspects, |second| 100u64.saturating_sub(2 * second), false, true).map(|(place, ..)| place)
}

#[test]
fn the_leak_is_ended_at_the_margin_and_not_the_larger_database() {
    let suspects = [steady(900, 256), leaking(200)];
    assert_eq!(watch(&suspects, |second| 100 - second.min(50) * 2, false, true), Some((1, Danger::RunningOut, 31)));
}

#[test]
fn a_database_that_has_just_started_is_not_taken_for_the_leak() {
    let started = Suspect { usual: Bytes(0), a_minute_ago: Bytes(0), ..steady(900, 64) };
    assert_eq!(ended_as_memory_falls(&[started, leaking(200)]), Some(1));
}

#[test]
fn one_that_is_stuck_at_its_brake_is_ended_unless_room_has_come_free() {
    let (slowed, stuck) = (Suspect { is_slowed: true, ..leaking(200) }, Suspect { is_stuck: true, ..leaking(200) });
    assert_eq!(watch(&[slowed], |_| 70, false, true), None);
    assert_eq!(watch(&[slowed, stuck], |_| 70, false, true), Some((1, Danger::Stuck, 1)));
    assert_eq!(watch(&[stuck], |_| 200, false, true), None);
}

#[test]
fn nothing_is_ended_on_a_node_that_is_full_and_calm() {
    let has_stopped = Suspect { usual: Bytes(0), ..steady(900, 64) };
    let collects_garbage = Suspect { seconds_ago: Bytes::mib(100), ..steady(300, 64) };
    for has_pressure in [true, false] {
        assert_eq!(watch(&[has_stopped, collects_garbage], |second| second % 2 * 20, false, has_pressure), None);
    }
}

#[test]
fn growth_within_a_request_or_a_usual_size_is_no_reason() {
    assert_eq!(ended_as_memory_falls(&[Suspect { request: Bytes::mib(512), ..leaking(400) }]), None);
    assert_eq!(ended_as_memory_falls(&[Suspect { usual: Bytes::mib(512), ..leaking(400) }]), None);
}

#[test]
fn of_two_leaks_the_lower_priority_goes_and_a_system_pod_only_if_no_other_will_do() {
    let (system, important) =
        (Suspect { is_system: true, priority: -5, ..leaking(400) }, Suspect { priority: 9, ..leaking(400) });
    let barely = Suspect { a_minute_ago: Bytes::mib(385), priority: -9, ..leaking(400) };
    assert_eq!(ended_as_memory_falls(&[system, important, leaking(200), barely]), Some(2));
    assert_eq!(ended_as_memory_falls(&[system, important, barely]), Some(1));
    assert_eq!(ended_as_memory_falls(&[system, barely]), Some(0));
}

#[test]
fn nobody_is_ended_in_place_of_one_that_is_spared() {
    let suspects = [Suspect { is_spared: true, ..leaking(900) }, steady(150, 64)];
    assert_eq!(watch(&suspects, |_| 0, true, true), None);
}

#[test]
fn a_stall_ends_what_has_grown_and_a_long_one_what_is_furthest_over_its_request() {
    let has_grown = Suspect { usual: Bytes::mib(50), ..steady(300, 64) };
    for has_pressure in [true, false] {
        let verdict = |suspects: &[Suspect], spare| watch(suspects, |_| spare, true, has_pressure);
        assert_eq!(verdict(&[steady(900, 256), has_grown], 150), Some((1, Danger::Stalling, 2)));
        assert_eq!(verdict(&[steady(900, 256), has_grown], 500), None);
        assert_eq!(verdict(&[steady(900, 1024), steady(300, 64)], 10), Some((1, Danger::Stalling, 10)));
        assert_eq!(verdict(&[steady(900, 1024)], 0), None);
    }
}

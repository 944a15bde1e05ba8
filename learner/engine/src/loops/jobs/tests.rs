use super::Jobs;
use crate::fixture::*;

/// Of a core a pod, to be done in ten hours.
fn backup(uid: &str, state: JobState, parallelism: u32) -> Job {
    let mut pod = pod("backup-0", "");
    pod.containers[0].spec.cpu_request = Some(Millicores(1000));
    pod.workload.kind = "CronJob".into();
    let (uid, name, version, family) = (uid.into(), uid.into(), "1".into(), pod.workload.clone());
    Job { uid, name, version, family, finish_by: Ok(START + 10 * HOUR), state, pod, parallelism }
}

/// Its past runs took one hour and two.
fn waiting(parallelism: u32) -> Fixture {
    let mut fixture = Fixture::new();
    for (uid, hours) in [("monday", 2), ("tuesday", 1)] {
        let state = JobState::Completed { at: START - hours * DAY, took: hours * HOUR };
        fixture.put(Object::Job(backup(uid, state, 1).into()));
    }
    fixture.put(Object::Job(backup("today", JobState::Waiting, parallelism).into()));
    fixture
}

fn starts(fixture: &mut Fixture, jobs: &mut Jobs) -> Vec<StartReason> {
    let each = fixture.run(jobs).into_iter().map(|proposal| match proposal {
        Proposal { change: Change::StartJob { uid }, reason: Reason::JobStart(reason) } if uid == "today" => reason,
        other => panic!("{other:?}"),
    });
    each.collect()
}

#[test]
fn a_job_starts_once_when_all_its_pods_have_room() {
    let (mut fixture, mut jobs) = (waiting(8), Jobs::default());
    assert_eq!(starts(&mut fixture, &mut jobs), []);

    fixture.event(Event::Removed(Object::Pod(pod(WEB, "a").into())));
    fixture.wait(MINUTE);
    assert_eq!(starts(&mut fixture, &mut jobs), [StartReason::RoomIsOn]);
    fixture.wait(MINUTE / 2);
    assert_eq!(starts(&mut fixture, &mut jobs), []);
}

#[test]
fn with_no_room_it_starts_in_time_for_its_longest_run_and_half_again() {
    let (mut fixture, mut jobs) = (waiting(4), Jobs::default());
    fixture.cordon("b", PowerState::Off);
    fixture.wait(7 * HOUR - 11 * MINUTE);
    assert_eq!(starts(&mut fixture, &mut jobs), []);
    fixture.wait(MINUTE);
    let due = StartReason::Due { longest_run: 2 * HOUR, finish_by: START + 10 * HOUR };
    assert_eq!(starts(&mut fixture, &mut jobs), [due]);
}

#[test]
fn a_job_does_not_wait_under_a_pause_with_a_bad_deadline_or_with_no_past_run() {
    let mut paused = waiting(99);
    paused.pause(None, None, None);
    assert_eq!(starts(&mut paused, &mut Jobs::default()), [StartReason::Released]);

    let (mut fixture, job) = (Fixture::new(), backup("today", JobState::Waiting, 99));
    fixture.put(Object::Job(job.clone().into()));
    assert_eq!(starts(&mut fixture, &mut Jobs::default()), [StartReason::NoPastRun]);
    fixture.put(Object::Job(Box::new(Job { finish_by: Err("soon".into()), ..job })));
    assert_eq!(starts(&mut fixture, &mut Jobs::default()), [StartReason::BadDeadline("soon".into())]);
}

#[test]
fn a_job_starts_also_on_a_full_disk() {
    let mut fixture = waiting(1);
    fixture.event(Event::Storage(Err("full".into())));
    let start = Change::StartJob { uid: "today".into() };
    assert_eq!(fixture.carry_out(start, Reason::JobStart(StartReason::RoomIsOn)), Ok(()));
    assert!(fixture.view.journal.pending().values().next().unwrap().gives_back());
}

//! Jobs that can wait.

use super::{controller, hints::Annotations, hours::time_of_day, is_ignored, new_pod, time};
use jiff::{Timestamp, civil, tz::TimeZone};
use k8s_openapi::{
    api::{batch::v1 as batch, core::v1::Pod},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::Resource;
use trimtab_common::units::Time;
use trimtab_engine::{
    cluster::{Job, JobState, WorkloadId},
    event::Object,
};

const FINISH_BY: &str = "trimtab.dev/finish-by";
const SCHEDULED: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";
/// So that a Job which its user suspends again stays so.
pub const STARTED: &str = "trimtab.dev/started";

/// A moment, or the next time after `created` that the clocks show a time of day.
fn deadline(text: &str, created: Timestamp) -> Result<Time, &'static str> {
    if let Ok(moment) = text.parse::<Timestamp>() {
        return Ok(Time(moment.as_second()));
    }
    let (clock, zone) = text.split_once(char::is_whitespace).unwrap_or((text, "UTC"));
    let clock = time_of_day(clock).ok_or("is not a time such as 06:00, 06:00 Europe/Berlin or 2027-01-31T06:00:00Z")?;
    let zone = TimeZone::get(zone.trim()).map_err(|_| "does not end in a time zone, such as Europe/Berlin or UTC")?;

    let clock = civil::Time::midnight().wrapping_add(clock);
    let days = std::iter::successors(Some(zone.to_datetime(created).date()), |day| day.tomorrow().ok());
    let mut moments = days.filter_map(|day| zone.to_timestamp(day.to_datetime(clock)).ok());
    moments.find(|moment| *moment > created).map(|moment| Time(moment.as_second())).ok_or("is too far ahead")
}

pub fn job(job: batch::Job) -> Option<Object> {
    let as_owner = OwnerReference { controller: Some(true), ..job.owner_ref(&())? };
    let (meta, spec, status) = (job.metadata, job.spec?, job.status.unwrap_or_default());
    let mut annotations = Annotations::of(&meta);
    let annotation = |key: &str| meta.annotations.as_ref()?.get(key);
    // A CronJob that catches up after a power cut must not get until tomorrow.
    let scheduled = annotation(SCHEDULED).and_then(|text| text.parse().ok());
    let created = scheduled.or(Timestamp::from_second(time(meta.creation_timestamp.as_ref()?).0).ok())?;
    let finish_by = match annotations.read(FINISH_BY, |text| deadline(text, created)) {
        Some(time) => Ok(time),
        None => Err(annotations.faults.pop()?),
    };

    let is_suspended = spec.suspend == Some(true);
    let state = match status.start_time.as_ref().zip(status.completion_time.as_ref()) {
        Some((start, end)) => JobState::Completed { at: time(end), took: time(end).since(time(start)) },
        None if is_suspended && annotation(STARTED).is_some() => JobState::SuspendedAgain,
        None if is_suspended && status.start_time.is_none() && !is_ignored(&meta) => JobState::Waiting,
        None => JobState::Started,
    };

    let mut template =
        Pod { metadata: spec.template.metadata.unwrap_or_default(), spec: spec.template.spec, status: None };
    template.metadata.owner_references = Some(vec![as_owner]);
    let pod = new_pod(template, meta.namespace.clone())?;
    let family = match (controller(&meta).filter(|owner| owner.kind == "CronJob"), &meta.generate_name) {
        (Some(owner), _) => WorkloadId { kind: owner.kind.clone(), name: owner.name.clone(), ..pod.workload.clone() },
        (None, Some(prefix)) => WorkloadId { name: prefix.clone(), ..pod.workload.clone() },
        (None, None) => pod.workload.clone(),
    };
    let parallelism = spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(i32::MAX)).unsigned_abs();
    let (uid, name, version) = (meta.uid?, meta.name?, meta.resource_version?);
    Some(Object::Job(Box::new(Job { uid, name, version, family, finish_by, state, pod, parallelism })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_is_the_next_after_the_job_was_created() {
        let created = "2027-03-27T22:00:00Z".parse().unwrap();
        for (text, expected) in [
            ("06:00", "2027-03-28T06:00:00Z"),
            ("6:00 utc", "2027-03-28T06:00:00Z"),
            ("23:30", "2027-03-27T23:30:00Z"),
            ("24:00", "2027-03-28T00:00:00Z"),
            // The clocks go forward in that night.
            ("06:00  Europe/Berlin", "2027-03-28T04:00:00Z"),
            ("2027-04-01T08:00:00+02:00", "2027-04-01T06:00:00Z"),
        ] {
            assert_eq!(deadline(text, created), Ok(Time(expected.parse::<Timestamp>().unwrap().as_second())), "{text}");
        }
        for (text, why) in
            [("6am", "such as 06:00"), ("2027-04-01T08:00:00", "such as 06:00"), ("6:00 pm", "time zone")]
        {
            assert!(deadline(text, created).unwrap_err().contains(why), "{text}");
        }
    }
}

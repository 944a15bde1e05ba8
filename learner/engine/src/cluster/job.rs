//! A Job that can wait: one with the annotation `trimtab.dev/finish-by`.

use super::{Pod, WorkloadId};
use std::time::Duration;
use trimtab_common::units::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub uid: String,
    pub name: String,
    pub version: String,
    /// What its past runs are filed under: its CronJob, or else its name without the part that is generated.
    pub family: WorkloadId,
    /// Or what is wrong with the annotation.
    pub finish_by: Result<Time, String>,
    pub state: JobState,
    /// From its template.
    pub pod: Pod,
    pub parallelism: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JobState {
    /// It is suspended, and has never been started.
    Waiting,
    Started,
    /// Another writer has suspended it after Trimtab started it.
    SuspendedAgain,
    Completed {
        at: Time,
        took: Duration,
    },
}

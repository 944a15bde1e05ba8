//! What the past runs of a Job that can wait say of its next.

use super::View;
use crate::{
    cluster::{Job, JobState},
    effect::Effect,
};
use std::time::Duration;
use trimtab_common::units::{MINUTE, Time};

const RUNS_KEPT: usize = 10;
/// A run is planned to take so many times as long as the longest of those.
const MARGIN: f64 = 1.5;
/// For a node to be woken and an image to be pulled.
const TO_GET_GOING: Duration = Duration::from_secs(10 * MINUTE.as_secs());

impl View {
    pub(super) fn note_run(&mut self, job: &Job, effects: &mut Vec<Effect>) {
        let JobState::Completed { at, took } = job.state else { return };
        self.amend_workload(&job.family, effects, |state| {
            state.runs.push((at, took));
            state.runs.sort();
            state.runs.dedup();
            state.runs.drain(..state.runs.len().saturating_sub(RUNS_KEPT));
        });
    }

    pub fn waiting_jobs(&self) -> impl Iterator<Item = &Job> {
        self.cluster.jobs().filter(|job| job.state == JobState::Waiting)
    }

    pub fn longest_run(&self, job: &Job) -> Option<Duration> {
        self.workloads.state(&job.family)?.runs.iter().map(|(_, took)| *took).max()
    }

    pub fn time_for_run(&self, job: &Job) -> Option<Duration> {
        Some(self.longest_run(job)?.mul_f64(MARGIN) + TO_GET_GOING)
    }

    /// `None` if it cannot be known.
    pub fn latest_start(&self, job: &Job) -> Option<Time> {
        Some(*job.finish_by.as_ref().ok()? - self.time_for_run(job)?)
    }
}

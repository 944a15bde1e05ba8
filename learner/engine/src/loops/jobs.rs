//! Starts each Job that can wait: when nodes that are on anyway have room for it, and never too late.

use super::{Loop, Outbox};
use crate::{
    change::{Change, Reason, StartReason},
    cluster::Job,
    resources::{PerResource, RESOURCES},
    view::View,
};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::{MINUTE, Time};

/// Also the time for the pods of one Job to show, before the room is counted for the next.
const LOOKS_FOR_ROOM_EVERY: Duration = Duration::from_secs(10);
const ASKS_AGAIN_AFTER: Duration = MINUTE;
/// A pod that requests less still takes this much.
const LEAST_POD: PerResource<u64> = PerResource { cpu: 100, memory: 64 << 20 };

#[derive(Debug, Default)]
pub struct Jobs {
    /// By UID and version.
    asked: BTreeMap<(String, String), Time>,
    last_look: Time,
}

impl Loop for Jobs {
    fn each_round(&mut self, view: &View, out: &mut Outbox) {
        self.asked.retain(|_, at| view.now.since(*at) < ASKS_AGAIN_AFTER);
        let mut can_wait = Vec::new();
        for job in view.waiting_jobs() {
            if self.asked.contains_key(&(job.uid.clone(), job.version.clone())) {
                continue;
            }
            match why_it_cannot_wait(view, job) {
                Some(reason) => self.start(job, reason, view, out),
                None => can_wait.push(job),
            }
        }

        if can_wait.is_empty() || view.now.0.abs_diff(self.last_look.0) < LOOKS_FOR_ROOM_EVERY.as_secs() {
            return;
        }
        self.last_look = view.now;
        can_wait.sort_by_key(|job| view.latest_start(job));
        if let Some(job) = can_wait.into_iter().find(|job| has_room(view, job)) {
            self.start(job, StartReason::RoomIsOn, view, out);
        }
    }
}

impl Jobs {
    fn start(&mut self, job: &Job, reason: StartReason, view: &View, out: &mut Outbox) {
        self.asked.insert((job.uid.clone(), job.version.clone()), view.now);
        out.propose(Change::StartJob { uid: job.uid.clone() }, Reason::JobStart(reason));
    }
}

fn why_it_cannot_wait(view: &View, job: &Job) -> Option<StartReason> {
    if view.is_uninstalling || view.policies.pauses().covers_pod(&job.pod.workload, "") {
        return Some(StartReason::Released);
    }
    let finish_by = match &job.finish_by {
        Ok(time) => *time,
        Err(fault) => return Some(StartReason::BadDeadline(fault.clone())),
    };
    let Some(longest_run) = view.longest_run(job) else { return Some(StartReason::NoPastRun) };
    (Some(view.now) >= view.latest_start(job)).then_some(StartReason::Due { longest_run, finish_by })
}

/// For all the pods that it runs at once, on nodes that stay on until it is done.
fn has_room(view: &View, job: &Job) -> bool {
    let (suits, span) = (view.suits(&job.pod), view.time_for_run(job).unwrap_or_default());
    let size = PerResource::from_fn(|resource| job.pod.requests()[resource].max(LEAST_POD[resource]));
    let nodes = view.cluster.nodes().filter(|node| suits(node) && !view.is_unneeded(node) && view.stays_on(node, span));

    let mut places = 0;
    for node in nodes {
        let free = view.unused_on(node);
        places += RESOURCES.into_iter().map(|resource| free[resource] / size[resource]).min().unwrap_or(0);
        if places >= job.parallelism.into() {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests;

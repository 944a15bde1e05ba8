//! One change, with its reason and the old values.

use crate::{
    cluster::{Pod, Threshold, WorkloadId},
    resources::{Field, Sizes, show},
};
use serde::{Deserialize, Serialize};
use std::fmt;
use trimtab_common::{units::Time, wire::Measure};

/// Where two want the same pod, the earlier wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Revert,
    Rescue,
    Rollback,
    Kill,
    Withdrawal,
    Start,
    Quota,
    /// Of replicas, by a `ServiceGraph`.
    Scaling,
    Sizing,
    /// Of a move, for a pod past its hard latency limit.
    Latency,
    /// Of a node that is switched, the moves of its drain, and the start of a Job that has waited.
    Power,
    /// Of a new pod's sizes, and of a restart to get them.
    Admission,
    /// Of what an agent does to a container that outgrows its node, and of that pod's move.
    Protection,
    /// Of a restart before a leak runs out of memory.
    Leak,
    /// Of idle memory that an agent moves to zram.
    Offload,
}

impl Cause {
    /// What undoes a change or saves a pod waits neither for the journal, nor for another change, nor for the day's budget.
    pub fn is_urgent(self) -> bool {
        matches!(self, Self::Revert | Self::Rescue | Self::Rollback | Self::Kill | Self::Withdrawal | Self::Start)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "state", content = "error")]
pub enum Outcome {
    /// Stored, and perhaps applied.
    Pending,
    Applied,
    Failed(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: u64,
    pub at: Time,
    pub workload: WorkloadId,
    pub pod: String,
    /// Empty for a [`Step`], which is filed under its workload.
    pub pod_uid: String,
    pub cause: Cause,
    pub reason: String,
    /// Both hold only the fields that change.
    pub from: Sizes,
    pub to: Sizes,
    pub outcome: Outcome,
    /// What it is, if it is no resize.
    pub step: Option<Step>,
    /// It puts back what another writer undid.
    pub reapplied: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", tag = "kind")]
pub enum Step {
    Scale {
        from: u32,
        to: u32,
        /// The count to go back to. The journal may begin after the scaling that left it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        original: Option<u32>,
    },
    /// A replacement starts, and then the pod with this UID is evicted. With no `to`, the scheduler places it.
    Move {
        uid: String,
        from: String,
        to: Option<String>,
    },
    Evict,
    /// Agents begin to hold the limits in the entry's `to`.
    Cap,
    /// They stop.
    Uncap,
    /// Of a node, which stands in for the workload.
    Power {
        on: bool,
    },
    /// The thresholds of an autoscaler that change, as they become.
    Retarget {
        autoscaler: String,
        thresholds: Vec<Threshold>,
    },
    /// Of the Job with this UID.
    Start {
        uid: String,
    },
    /// What an agent did on its own. As advice, what it would have done.
    Agent {
        measure: Measure,
        is_advice: bool,
    },
}

impl Entry {
    /// A pending one with no pod, sizes or step yet.
    pub(crate) fn new(id: u64, at: Time, workload: &WorkloadId, cause: Cause, reason: String) -> Self {
        let (pod, pod_uid, from, to) = Default::default();
        let (workload, outcome) = (workload.clone(), Outcome::Pending);
        Self { id, at, workload, pod, pod_uid, cause, reason, from, to, outcome, step: None, reapplied: false }
    }

    /// Undoing a change, saving a pod, waking a node and starting a Job do not wait for the disk. What undoing these
    /// needs is on the pod or the node.
    pub fn gives_back(&self) -> bool {
        self.cause.is_urgent() || matches!(self.step, Some(Step::Power { on: true } | Step::Start { .. }))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(_))
    }

    pub fn touches(&self, container: &str, field: Field) -> bool {
        !self.has_failed() && self.to.get(container).is_some_and(|to| to.get(field).is_some())
    }

    /// Whether it moves or restarts this pod.
    pub(crate) fn replaces(&self, pod: &Pod) -> bool {
        match &self.step {
            Some(Step::Move { uid, .. }) => *uid == pod.uid,
            Some(Step::Evict) => self.pod == pod.name && pod.created <= self.at,
            _ => false,
        }
    }

    /// The node that it moves a pod to.
    pub(crate) fn destination(&self) -> Option<&str> {
        match &self.step {
            Some(Step::Move { to, .. }) => to.as_deref(),
            _ => None,
        }
    }
}

/// What changed, as in `app: cpu request 500m → 120m`.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.step {
            Some(Step::Scale { from, to, .. }) => return write!(f, "replicas {from} → {to}"),
            Some(Step::Move { from, to: Some(to), .. }) => return write!(f, "node {from} → {to}"),
            Some(Step::Move { .. } | Step::Evict) => return f.write_str("replaced by a new pod"),
            Some(Step::Power { on }) => return f.write_str(if *on { "switched on" } else { "switched off" }),
            Some(Step::Agent { measure, is_advice }) => {
                f.write_str(if *is_advice { "would have had " } else { "had " })?;
                return match measure {
                    Measure::CacheTaken(amount) => write!(f, "{amount} of cache taken"),
                    Measure::Slowed(_) => f.write_str("its growth slowed"),
                    Measure::WritesSlowed(_) => f.write_str("its writes slowed"),
                    Measure::OffloadBegun => f.write_str("idle memory offloaded"),
                    Measure::OffloadHalted(_, out) => write!(f, "its offload halted at {out}"),
                    Measure::Ended(_) => f.write_str("a container ended to save its node"),
                    Measure::CutsLifted(_) => f.write_str("its cuts lifted by the agent"),
                };
            }
            Some(Step::Retarget { autoscaler, thresholds }) => {
                write!(f, "autoscaler {autoscaler}")?;
                for Threshold { resource, utilization, average_value, .. } in thresholds {
                    let percent = utilization.unwrap_or_default();
                    match average_value {
                        Some(amount) => write!(f, ", {resource} target {percent}% → {}", show(*resource, *amount))?,
                        None => write!(f, ", {resource} target back to {percent}%")?,
                    }
                }
                return f.write_str(if thresholds.is_empty() { ", note removed" } else { "" });
            }
            Some(Step::Start { .. }) => return f.write_str("started"),
            Some(Step::Uncap) => return f.write_str("quota lifted"),
            Some(Step::Cap) => f.write_str("quota of ")?,
            None => {}
        }
        let containers = self.to.iter().map(|(name, to)| {
            let changes = to.fields().map(|(field, to)| {
                let from = self.from.get(name).and_then(|from| from.get(field));
                let from = from.map(|from| format!("{} → ", show(field.resource(), from))).unwrap_or_default();
                format!("{field} {from}{}", show(field.resource(), to))
            });
            format!("{name}: {}", changes.collect::<Vec<_>>().join(", "))
        });
        f.write_str(&containers.collect::<Vec<_>>().join("; "))
    }
}

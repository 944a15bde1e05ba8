//! Why a node takes its next step on the way off or on.

use super::Refusal;
use std::{fmt, time::Duration};

/// A `trouble` is the last complaint of the node's switch, or of an eviction.
#[derive(Clone, Debug, PartialEq)]
pub enum PowerReason {
    Unneeded,
    Drained,
    HasShutDown,
    /// Of a step that only carries on with the present state.
    GoingOn,
    IsBack,
    PodIsPending {
        pod: String,
    },
    NotCovered,
    Reverted,
    Forecast,
    NoSolution(String),
    Refused(Refusal),
    Uncordoned,
    AgentSilent,
    PodCannotLeave {
        pod: String,
        refusal: Refusal,
    },
    DrainTimedOut {
        after: Duration,
        trouble: Option<String>,
    },
    NoShutdownUnit,
    AgentTooOld,
    PowerNotCut {
        trouble: Option<String>,
    },
    WakeTimedOut {
        after: Duration,
        trouble: Option<String>,
    },
}

impl fmt::Display for PowerReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let because = |trouble: &Option<String>| trouble.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        match self {
            Self::Unneeded => write!(f, "the plan does not need it"),
            Self::Drained => write!(f, "it is drained"),
            Self::HasShutDown => write!(f, "it has shut down"),
            Self::GoingOn => write!(f, "it is being switched"),
            Self::IsBack => write!(f, "it is back"),
            Self::PodIsPending { pod } => write!(f, "{pod} is Pending"),
            Self::NotCovered => write!(f, "no PowerPlan in Enforce mode covers it any more"),
            Self::Reverted => write!(f, "it is reverted"),
            Self::Forecast => write!(f, "the plan needs it for the forecast demand"),
            Self::NoSolution(error) => write!(f, "all nodes are needed, as there is no plan: {error}"),
            Self::Refused(refusal) => write!(f, "{refusal}"),
            Self::Uncordoned => write!(f, "someone uncordoned it"),
            Self::AgentSilent => write!(f, "its agent fell silent"),
            Self::PodCannotLeave { pod, refusal } => write!(f, "{pod} cannot leave: {refusal}"),
            Self::DrainTimedOut { after, trouble } => write!(f, "it was not drained in {after:?}{}", because(trouble)),
            Self::NoShutdownUnit => write!(f, "it did not shut down; install trimtab-shutdown.path there"),
            Self::AgentTooOld => write!(f, "it did not shut down; its agent may be too old for that"),
            Self::PowerNotCut { trouble } => {
                write!(f, "it has shut down, but its power could not be cut{}", because(trouble))
            }
            Self::WakeTimedOut { after, trouble } => write!(f, "it did not wake in {after:?}{}", because(trouble)),
        }
    }
}

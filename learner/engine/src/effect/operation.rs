//! What is written to Kubernetes.

use crate::{
    cluster::{Drains, Pod, PowerNote, Safeguards, Scaled, Threshold, WorkloadId},
    policy::PolicyStatus,
    resources::Sizes,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Resize(Resize),
    /// Sets Trimtab's notes on a pod, and nothing else.
    Annotate {
        pod: PodRef,
        originals: Sizes,
        safeguards: Box<Safeguards>,
    },
    Event {
        pod: PodRef,
        reason: &'static str,
        note: String,
        warning: bool,
    },
    PolicyStatus(PolicyStatus),
    GraphStatus(PolicyStatus),
    PowerStatus(PolicyStatus),
    Mark(Mark),
    /// Sets the workload's note and its replicas, if it still has this version.
    Scale {
        entry: Option<u64>,
        workload: WorkloadId,
        version: String,
        replicas: u32,
        note: Option<Scaled>,
    },
    /// Sets an autoscaler's targets and its note in one write, if it still has this version.
    Retarget {
        entry: u64,
        namespace: String,
        name: String,
        version: String,
        thresholds: Vec<Threshold>,
    },
    /// Lifts a Job's suspension, if it still has this version.
    StartJob {
        entry: u64,
        namespace: String,
        name: String,
        version: String,
        /// For its event.
        why: String,
    },
    Replace(Replace),
    /// Honours disruption budgets. If it succeeds, the `replacement` is adopted at once.
    Evict {
        entry: u64,
        pod: PodRef,
        replacement: Option<PodRef>,
    },
    /// Hands a replacement to its ReplicaSet.
    Adopt(PodRef),
    /// Deletes a replacement.
    Discard(PodRef),
    /// Touches a Pending pod, so that the scheduler looks at it again.
    Retry(PodRef),
    /// Whether new pods are to be sent to the webhook.
    Webhook(bool),
    /// Writes nothing. Its answer tells that this journal entry is stored, for a change that agents carry out.
    Confirm(u64),
}

impl Operation {
    /// The journal entry that it carries out, and under which [`crate::event::Event::Answered`] comes.
    pub fn entry(&self) -> Option<u64> {
        match self {
            Self::Resize(Resize { entry, .. })
            | Self::Replace(Replace { entry, .. })
            | Self::Evict { entry, .. }
            | Self::Retarget { entry, .. }
            | Self::StartJob { entry, .. }
            | Self::Confirm(entry) => Some(*entry),
            Self::Scale { entry, .. } | Self::Mark(Mark { entry, .. }) => *entry,
            _ => None,
        }
    }
}

/// Writes a node's cordon and its note, if it still has this version.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub entry: Option<u64>,
    pub node: String,
    pub version: String,
    pub note: Option<PowerNote>,
    pub cordon: bool,
    pub drains: Drains,
    /// For its event.
    pub why: String,
    pub warning: bool,
}

/// Starts a pod like `pod` that its ReplicaSet does not count yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Replace {
    pub entry: u64,
    pub pod: PodRef,
    pub node: Option<String>,
    /// Over those of the template. With none, the webhook sizes it.
    pub sizes: Sizes,
    pub originals: Sizes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub entry: u64,
    pub pod: PodRef,
    /// These two are to be on the pod before it is resized.
    pub originals: Sizes,
    pub safeguards: Box<Safeguards>,
    pub containers: Sizes,
    pub sidecars: Sizes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: String,
}

impl From<&Pod> for PodRef {
    fn from(pod: &Pod) -> Self {
        let Pod { name, uid, version, workload, .. } = pod;
        Self { namespace: workload.namespace.clone(), name: name.clone(), uid: uid.clone(), version: version.clone() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The pod changed between our look and our write.
    Outdated,
    Refused(String),
    /// No answer: the change may or may not have been made.
    Unknown,
}

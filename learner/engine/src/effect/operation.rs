//! What is written to Kubernetes.

use crate::{
    cluster::{Pod, Scaled, WorkloadId},
    policy::PolicyStatus,
    power::Note,
    resources::Sizes,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Resize(Resize),
    /// Sets a pod's note of its original sizes, and nothing else.
    Annotate {
        pod: PodRef,
        originals: Sizes,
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
    Replace(Replace),
    /// Honours disruption budgets. If it succeeds, the `heir` is adopted at once.
    Evict {
        entry: u64,
        pod: PodRef,
        heir: Option<PodRef>,
    },
    /// Hands a replacement to its ReplicaSet.
    Adopt(PodRef),
    /// Deletes a replacement.
    Discard(PodRef),
    /// Touches a Pending pod, so that the scheduler looks at it again.
    Retry(PodRef),
    /// Whether new pods are to be sent to the webhook.
    Webhook(bool),
}

impl Operation {
    /// The journal entry that it carries out, and under which [`super::Event::Answered`] comes.
    pub fn entry(&self) -> Option<u64> {
        match self {
            Self::Resize(Resize { entry, .. }) | Self::Replace(Replace { entry, .. }) | Self::Evict { entry, .. } => {
                Some(*entry)
            }
            Self::Scale { entry, .. } | Self::Mark(Mark { entry, .. }) => *entry,
            _ => None,
        }
    }
}

/// Cordons a node and notes why, or with no note uncordons it, if it still has this version.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub entry: Option<u64>,
    pub node: String,
    pub version: String,
    pub note: Option<Note>,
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
    /// To be on the pod before it is resized.
    pub originals: Sizes,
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

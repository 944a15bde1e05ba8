//! What safety depends on is noted on pods and nodes, so that a learner without the database knows it too.

use crate::resources::{Floor, PerResource, Quota};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use trimtab_common::{
    remedy::Action,
    units::{DAY, Time},
};

/// Of a pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Safeguards {
    pub resizes: PerResource<Budget>,
    /// The resizes that put back what another writer had undone.
    pub reapplied: Budget,
    /// By container.
    pub bans: BTreeMap<String, CutBan>,
    /// Of its workload.
    pub harm: Option<Harm>,
}

/// When something was done that may be done only so often in a day.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget(Vec<Time>);

impl Budget {
    /// A time in the future is from before the clock was set back.
    pub fn spent(&self, now: Time) -> impl Iterator<Item = Time> {
        self.0.iter().copied().filter(move |at| *at <= now && now.since(*at) < DAY)
    }

    pub fn spend(&mut self, now: Time) {
        self.0 = self.spent(now).chain([now]).collect();
    }

    /// For something that was then not done after all.
    pub fn refund(&mut self, at: Time) {
        self.0.retain(|spent| *spent != at);
    }
}

/// What follows from a cut that did harm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CutBan {
    /// Until then nothing is cut.
    pub until: Option<Time>,
    pub reason: Option<String>,
    /// The memory limit is not lowered past this.
    pub memory_limit: Option<Floor>,
}

/// What a quota did to a workload.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harm {
    pub at: Time,
    pub what: String,
    /// By how much latency rose, if that was the harm.
    pub increase: Option<f64>,
    pub tried: Vec<Attempt>,
    /// It is spared by its node's CPU quota. Throttling alone does not earn that: it is what the quota is for.
    pub high_priority: bool,
}

/// Something that did harm.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub action: Action,
    /// Of its use, that it left the workload.
    pub share: f64,
    /// The workload's own, if it was to meet those.
    pub quotas: PerResource<Option<Quota>>,
}

impl Harm {
    /// A gentler cut may be tried, but not the same quota in a quiet hour.
    pub fn bars(&self, action: Action, share: f64, quotas: PerResource<Option<Quota>>) -> bool {
        let same_quota = |tried: &Attempt| quotas != PerResource::default() && tried.quotas == quotas;
        self.tried.iter().any(|tried| tried.action == action && (share < tried.share + 0.04 || same_quota(tried)))
    }
}

/// Of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drains {
    pub begun: Budget,
    /// The last one, if it did not end with the node off.
    pub undone: Option<UndoneDrain>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UndoneDrain {
    pub at: Time,
    pub reason: String,
    /// It was drained, and then did not shut down.
    pub stayed_up: bool,
}

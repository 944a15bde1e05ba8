//! What an agent has done on its own. It keeps each until the learner has put it into the journal.

use super::Setback;
use crate::units::Bytes;
use serde::{Deserialize, Serialize};

/// An agent keeps no more, and a learner takes no more at once.
pub const MOST_INTERVENTIONS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intervention {
    /// Counts up on each node.
    pub number: u32,
    pub age_seconds: u32,
    pub pod_uid: String,
    pub container: String,
    pub measure: Measure,
    /// The policy only advises, so nothing was done.
    pub is_advice: bool,
    pub figures: MemoryFigures,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    CacheTaken(Bytes),
    Slowed(Shortage),
    Ended(Danger),
    /// The pod had slowed by this share. `None` if a container of it restarted instead.
    CutsLifted(Option<f32>),
    /// It had this much waiting for the disk, so its cache was kept from growing.
    WritesSlowed(Bytes),
    OffloadBegun,
    /// With what was out.
    OffloadHalted(Setback, Bytes),
}

/// What a container that is slowed would otherwise use up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shortage {
    Node,
    NodeQuota,
    OwnQuota,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Danger {
    /// Almost nothing was spare, and the container was still growing.
    RunningOut,
    /// Others had to read their pages from the disk again and again.
    Stalling,
    /// It went on growing against its brake, which left it of no use.
    Stuck,
}

/// At the moment of the decision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemoryFigures {
    pub held: Bytes,
    pub request: Bytes,
    /// What it holds as a rule, or held half an hour before if that is more.
    pub usual: Bytes,
    /// What the node could still hand out without harm.
    pub spare: Bytes,
}

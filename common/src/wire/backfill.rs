//! What a node's containers used while the learner did not hear of it.

use serde::{Deserialize, Serialize};

/// A few reports in one. It has an age in place of a time, since a board's clock cannot be trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsageSummary {
    /// How long ago it ended.
    pub age_ms: u32,
    pub span_ms: u32,
    pub usage: Vec<Usage>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// See [`Usage::key`].
    pub key: u32,
    /// Mean demand. Like the next, it is `None` if it was not measured.
    pub millicores: Option<u32>,
    /// Peak need.
    pub kibibytes: Option<u32>,
}

impl Usage {
    /// Stands for a container among those of one node. `name` is its ID where the agent knows no name.
    pub fn key(pod_uid: &str, name: &str) -> u32 {
        crc32fast::hash(format!("{pod_uid}/{name}").as_bytes())
    }
}

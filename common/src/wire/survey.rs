//! Latency to users: the learner names the addresses, and an agent times a connection to each.

use serde::{Deserialize, Serialize};
use std::time::Duration;

/// An agent ignores any more.
pub const MOST_USERS: usize = 64;
/// A user who takes longer is not reached.
pub const SURVEY_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Distance {
    /// As it was asked.
    pub address: String,
    pub micros: Option<u32>,
}

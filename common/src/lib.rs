//! What agent and learner share: units, wire messages, and the compact model with its forward pass.
//!
//! Internal to Trimtab; not a stable API.

pub mod forecast;
pub mod model;
pub mod offload;
pub mod remedy;
pub mod scaling;
pub mod topic;
pub mod units;
pub mod wire;

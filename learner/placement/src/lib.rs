//! Which site and node a pod gets.
//!
//! ```text
//! pod, sites ─► options ─► site features ─► outer DQN ─► node features ─► inner DQN ─► choice
//!                  └─► rules ──────────────────────────────────────────────────────────► choice
//! ```
//!
//! Internal to Trimtab; not a stable API.

pub mod candidates;
pub mod catalogue;
pub mod experiment;
pub mod features;
pub mod fleet;
pub mod model;
pub mod options;
pub mod rule;
pub mod scenario;
pub mod sets;
pub mod world;

//! The learner's and the agent's state machines together, on a simulated cluster.
#![allow(clippy::unwrap_used)]

mod bench;
mod policies;
mod quota;
mod rescue;
mod resilience;
mod sizing;

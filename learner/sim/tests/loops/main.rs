//! The learner's and the agent's state machines together, on a simulated cluster.
#![allow(clippy::unwrap_used)]

mod admission;
mod applications;
mod fleet;
mod graphs;
mod guard;
mod helpers;
mod moves;
mod offload;
mod paper;
mod placement;
mod policies;
mod power;
mod protection;
mod quota;
mod rescue;
mod resilience;
mod room;
mod sizing;
mod workload_quota;

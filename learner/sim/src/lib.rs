//! A simulated cluster: a control plane, kubelets and cgroups around the real agent's state machine.
//!
//! ```text
//! load ─► cgroup ─► readings ─► Agent ─► writes ─► cgroup
//!           ▲                     ▲ messages
//!        kubelet ◄─ World ◄───────┴──── Simulation, or the demo ─► Engine
//! ```
//!
//! It follows what a real kubelet and kernel were seen to do, but proves nothing about them: the lab does.
//! Internal to Trimtab; not a stable API.

mod cgroup;
mod controller;
pub mod hooks;
mod kernel;
mod load;
mod node;
mod pod;
mod power;
mod simulation;
pub mod trial;
mod world;

pub use cgroup::Cgroup;
pub use controller::Deployment;
pub use load::{Demand, Latency, Load, Moment};
pub use node::Node;
pub use pod::{Pod, Tally};
pub use power::Power;
pub use simulation::{Simulation, from_node};
pub use world::{PodEvent, World};

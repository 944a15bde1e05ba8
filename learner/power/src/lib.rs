//! Plans which nodes are on in each period, and where pods run. It has no I/O.
//!
//! ```text
//! problem ─► instance ─► diagnose ─► start ─► search ◄─► repair ─┐
//!                           cover (the bound) ──┴─► exact (model) ┴─► check ─► plan
//! ```
//!
//! Internal to Trimtab; not a stable API.

mod best;
mod check;
mod cover;
mod deadline;
mod diagnose;
mod exact;
mod goal;
mod guide;
mod instance;
mod layout;
mod milp;
mod model;
mod plan;
mod problem;
mod repair;
mod search;
mod solve;
mod start;

pub use check::{Violation, check};
pub use goal::{Goal, Objective, PerObjective};
pub use milp::Solver;
pub use plan::{Figures, Lack, Plan, PlanError, Shortage, Status, Step, Who};
pub use problem::{Cap, Demand, Node, Period, Pod, Problem};
pub use solve::{Method, Settings, solve};

//! What the planner answers.

use crate::goal::PerObjective;
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// One for each period.
    pub steps: Vec<Step>,
    pub figures: Figures,
    /// No plan does better on the goal's first level; by default that is watt-hours.
    pub bound: f64,
    /// The share of this plan's first level that lies above the bound.
    pub gap: f64,
    /// On how many of the goal's levels, from the first, it is proven best.
    pub proven_levels: usize,
    /// The time limit cut some search short, so another run may differ.
    pub timed_out: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// For each node.
    pub on: Vec<bool>,
    /// Each pod's node, if it runs.
    pub placement: Vec<Option<usize>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub objectives: PerObjective,
    /// Of the shared nodes that are on, averaged over the time in which there are any.
    pub cpu_utilisation: Option<f64>,
    pub memory_utilisation: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// On the goal's first level.
    Optimal,
    Feasible,
}

impl Plan {
    pub fn status(&self) -> Status {
        if self.proven_levels > 0 { Status::Optimal } else { Status::Feasible }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum PlanError {
    #[error("{0}")]
    Invalid(String),
    /// Proven.
    #[error("infeasible: {0}")]
    Infeasible(Shortage),
    /// With what the best attempt could not place.
    #[error("no plan was found in time, though one may exist{}", .0.as_ref().map(|it| format!(": {it}")).unwrap_or_default())]
    NotFound(Option<Shortage>),
}

/// Who lacks what, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortage {
    pub who: Who,
    pub period: String,
    pub lacks: Lack,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Who {
    Pod(String),
    Tenant(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lack {
    Cpu,
    Memory,
    /// Nodes are at their most pods.
    Slots,
    Nodes,
    /// A job's window is too short.
    Time,
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, name) = match &self.who {
            Who::Pod(name) => ("pod", name),
            Who::Tenant(name) => ("tenant", name),
        };
        let lack = match self.lacks {
            Lack::Cpu => "cpu",
            Lack::Memory => "memory",
            Lack::Slots => "pod slots",
            Lack::Nodes => "a node",
            Lack::Time => "time",
        };
        write!(f, "{kind} {name} lacks {lack} in period {}: {}", self.period, self.detail)
    }
}

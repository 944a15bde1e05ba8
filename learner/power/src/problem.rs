//! What is to be planned. Lists refer to each other by index.

use serde::{Deserialize, Serialize};
use std::time::Duration;
use trimtab_common::units::{Bytes, HOUR, Millicores, Size};

const MOST_POD_PERIODS: usize = 2_400_000;
const MOST_NODE_PERIODS: usize = 240_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub periods: Vec<Period>,
    pub nodes: Vec<Node>,
    pub pods: Vec<Pod>,
    /// Groups of pods, of which no two are on one node at one time.
    pub apart: Vec<Vec<usize>>,
    pub caps: Vec<Cap>,
    /// The nodes that are on hold 1 + `spare` times each period's demand, or as much as all of them can.
    /// Jobs are not counted, so they may run in the spare room.
    pub spare: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Period {
    pub name: String,
    pub length: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub capacity: Size,
    pub watts: f64,
    /// Its tenant in each period; empty if it is always shared. While it has one it is on.
    pub dedicated_to: Vec<Option<String>>,
    pub always_on: bool,
    /// If known, a first period that differs from it is a switch.
    pub on_now: Option<bool>,
    /// Its state in the first period. This outranks `always_on` and dedication.
    pub forced: Option<bool>,
    pub max_pods: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Demand {
    Steady(Size),
    /// One for each of the problem's periods.
    ByPeriod(Vec<Size>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub name: String,
    pub demand: Demand,
    pub tenant: Option<String>,
    /// When it runs, in rising order; `None` is always. For a job, its window.
    pub periods: Option<Vec<usize>>,
    /// Makes it a job, which runs on one node through consecutive periods until it has had this long.
    pub duration: Option<Duration>,
    /// Whether it may use shared nodes.
    pub shared: bool,
    /// Whether its node may differ between periods. If not, that one node still need not be `current`.
    pub movable: bool,
    /// The only nodes that it may use, in rising order. A pod that must stay where it is lists just that node.
    pub allowed: Option<Vec<usize>>,
    /// Starting anywhere else is a move.
    pub current: Option<usize>,
}

/// The most that a tenant's pods may ask for at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cap {
    pub tenant: String,
    pub cpu: Option<Millicores>,
    pub memory: Option<Bytes>,
}

impl Period {
    pub fn hours(&self) -> f64 {
        self.length.div_duration_f64(HOUR)
    }
}

impl Node {
    pub fn tenant(&self, period: usize) -> Option<&str> {
        self.dedicated_to.get(period)?.as_deref()
    }

    /// Its state, where the planner has no choice.
    pub fn fixed(&self, period: usize) -> Option<bool> {
        self.forced.filter(|_| period == 0).or((self.always_on || self.tenant(period).is_some()).then_some(true))
    }
}

impl Pod {
    /// One that always runs, on any one node.
    pub fn new(name: impl Into<String>, demand: Demand) -> Self {
        Self {
            name: name.into(),
            demand,
            tenant: None,
            periods: None,
            duration: None,
            shared: true,
            movable: false,
            allowed: None,
            current: None,
        }
    }

    pub fn size(&self, period: usize) -> Size {
        match &self.demand {
            Demand::Steady(size) => *size,
            Demand::ByPeriod(sizes) => sizes.get(period).copied().unwrap_or_default(),
        }
    }

    pub fn lists(&self, period: usize) -> bool {
        self.periods.as_ref().is_none_or(|periods| periods.binary_search(&period).is_ok())
    }

    pub fn allows(&self, node: usize) -> bool {
        self.allowed.as_ref().is_none_or(|nodes| nodes.binary_search(&node).is_ok())
    }
}

fn rises_below(list: Option<&[usize]>, end: usize) -> bool {
    list.is_none_or(|list| list.is_sorted_by(|a, b| a < b) && list.last().is_none_or(|last| *last < end))
}

impl Problem {
    pub fn all_on_watt_hours(&self) -> f64 {
        self.nodes.iter().map(|node| node.watts).sum::<f64>() * self.periods.iter().map(Period::hours).sum::<f64>()
    }

    pub fn validate_size(nodes: usize, pods: usize, periods: usize) -> Result<(), String> {
        for (kind, count, most) in [("pods", pods, MOST_POD_PERIODS), ("nodes", nodes, MOST_NODE_PERIODS)] {
            if count.saturating_mul(periods) > most {
                return Err(format!("{count} {kind} × {periods} periods is over the limit of {most}"));
            }
        }
        Ok(())
    }

    /// Says what makes it malformed or too large. Whether it has a plan is another matter.
    pub fn validate(&self) -> Result<(), String> {
        let (periods, nodes, pods) = (self.periods.len(), self.nodes.len(), self.pods.len());
        Self::validate_size(nodes, pods, periods)?;
        if periods == 0 || nodes == 0 || self.periods.iter().any(|period| period.length.is_zero()) {
            return Err("a plan needs a node and a period, and each period a length".into());
        } else if !(0.0..=1e3).contains(&self.spare) {
            return Err(format!("spare must be from 0 to 1000, not {}", self.spare));
        } else if self.apart.iter().flatten().any(|pod| *pod >= pods) {
            return Err("a group that is kept apart has a pod that does not exist".into());
        }
        for node in &self.nodes {
            if !(0.0..=1e9).contains(&node.watts) {
                return Err(format!("node {}: watts must be from 0 to 1e9, not {}", node.name, node.watts));
            } else if ![0, periods].contains(&node.dedicated_to.len()) {
                return Err(format!("node {}: its dedication needs an entry for each period", node.name));
            }
        }
        for pod in &self.pods {
            let fault = if !rises_below(pod.periods.as_deref(), periods) {
                "its periods must exist, and be in rising order"
            } else if !rises_below(pod.allowed.as_deref(), nodes) || pod.current.is_some_and(|node| node >= nodes) {
                "its nodes must exist, and be in rising order"
            } else if matches!(&pod.demand, Demand::ByPeriod(sizes) if sizes.len() != periods) {
                "its demand needs an entry for each period"
            } else if pod.duration.is_some_and(|duration| duration.is_zero()) {
                "a job needs a duration above zero"
            } else {
                continue;
            };
            return Err(format!("pod {}: {fault}", pod.name));
        }
        Ok(())
    }
}

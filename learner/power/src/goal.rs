//! What makes one plan better than another.

use serde::{Deserialize, Serialize};
use std::{cmp::Ordering, fmt, ops, str::FromStr};

/// Values closer than this are equal: it is far above rounding, and far below any real difference.
pub(crate) const TIE: f64 = 1e-7;

/// Each is minimised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// Watt-hours.
    Energy,
    /// Shared nodes that are on, averaged over time.
    SharedNodes,
    /// Core-hours unused on shared nodes that are on: the linear form of high utilisation.
    IdleCpu,
    /// The same in GiB-hours.
    IdleMemory,
    Switches,
    /// Core-hours that tenants use on shared nodes, each times the nodes dedicated to that tenant.
    CpuSpill,
    /// The same in GiB-hours.
    MemorySpill,
    /// Times that a pod changes node.
    Moves,
}

impl Objective {
    pub const ALL: [Self; 8] = [
        Self::Energy,
        Self::SharedNodes,
        Self::IdleCpu,
        Self::IdleMemory,
        Self::Switches,
        Self::CpuSpill,
        Self::MemorySpill,
        Self::Moves,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Energy => "energy",
            Self::SharedNodes => "shared-nodes",
            Self::IdleCpu => "idle-cpu",
            Self::IdleMemory => "idle-memory",
            Self::Switches => "switches",
            Self::CpuSpill => "cpu-spill",
            Self::MemorySpill => "memory-spill",
            Self::Moves => "moves",
        }
    }
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Objective {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase().replace('_', "-");
        let unknown = || format!("`{text}` is none of {}", Self::ALL.map(Self::name).join(", "));
        Self::ALL.into_iter().find(|it| it.name() == name).ok_or_else(unknown)
    }
}

/// A number for each objective: its value, a change in it, or its weight.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PerObjective([f64; 8]);

impl PerObjective {
    pub fn dot(&self, other: &Self) -> f64 {
        self.0.iter().zip(other.0).map(|(a, b)| a * b).sum()
    }

    pub(crate) fn add(&mut self, other: &Self, times: f64) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, it)| *sum += times * it);
    }
}

impl ops::Index<Objective> for PerObjective {
    type Output = f64;
    fn index(&self, objective: Objective) -> &f64 {
        &self.0[objective as usize]
    }
}

impl ops::IndexMut<Objective> for PerObjective {
    fn index_mut(&mut self, objective: Objective) -> &mut f64 {
        &mut self.0[objective as usize]
    }
}

impl FromIterator<(Objective, f64)> for PerObjective {
    fn from_iter<I: IntoIterator<Item = (Objective, f64)>>(entries: I) -> Self {
        let mut all = Self::default();
        entries.into_iter().for_each(|(objective, number)| all[objective] += number);
        all
    }
}

/// Levels of weights. Each level's weighted sum decides only between plans that tie on all before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goal {
    pub levels: Vec<PerObjective>,
}

impl Default for Goal {
    fn default() -> Self {
        use Objective::*;
        Self::ordered(&[Energy, CpuSpill, MemorySpill, Switches, Moves])
    }
}

impl Goal {
    pub fn ordered(objectives: &[Objective]) -> Self {
        Self { levels: objectives.iter().map(|it| [(*it, 1.0)].into_iter().collect()).collect() }
    }

    pub fn weighted(weights: &[(Objective, f64)]) -> Self {
        Self { levels: vec![weights.iter().copied().collect()] }
    }

    /// Lets the default order break ties, with the objectives that this goal leaves out.
    pub fn then_default(mut self) -> Self {
        let rest: Vec<_> = Self::default()
            .levels
            .into_iter()
            .filter(|it| self.levels.iter().all(|level| level.dot(it) == 0.0))
            .collect();
        self.levels.extend(rest);
        self
    }

    pub fn validate(&self) -> Result<(), String> {
        let is_sound = |level: &PerObjective| {
            level.0.iter().all(|it| *it == 0.0 || (1e-6..=1e9).contains(it)) && level.0.iter().any(|it| *it > 0.0)
        };
        let is_sound = !self.levels.is_empty() && self.levels.iter().all(is_sound);
        is_sound.then_some(()).ok_or_else(|| "weights must be 0 or from 1e-6 to 1e9, and not all 0".into())
    }

    /// `Less` if the values `a` are better than `b`.
    pub fn compare(&self, a: &PerObjective, b: &PerObjective) -> Ordering {
        let sums = self.levels.iter().map(|level| (level.dot(a), level.dot(b)));
        let mut unequal = sums.filter(|(a, b)| (a - b).abs() > TIE + 1e-11 * a.abs());
        unequal.next().map_or(Ordering::Equal, |(a, b)| a.total_cmp(&b))
    }

    /// The first level to which a node adds by being on, or else the first of all.
    pub(crate) fn priced_level(&self) -> usize {
        use Objective::*;
        let is_priced =
            |level: &PerObjective| [Energy, SharedNodes, IdleCpu, IdleMemory].iter().any(|it| level[*it] > 0.0);
        self.levels.iter().position(is_priced).unwrap_or(0)
    }

    pub(crate) fn weighs(&self, objective: Objective) -> bool {
        self.levels.iter().any(|level| level[objective] > 0.0)
    }
}

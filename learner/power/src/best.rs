//! The best plan so far. Nothing gets in without passing the checker.

use crate::{
    check::check,
    goal::TIE,
    instance::Instance,
    plan::{Figures, Plan, Step},
};

pub struct Best<'a> {
    instance: &'a Instance<'a>,
    pub found: Option<(Vec<Step>, Figures)>,
    /// For each level of the goal, among plans that are best on those before it.
    pub bounds: Vec<f64>,
    pub proven_levels: usize,
}

impl<'a> Best<'a> {
    pub fn new(instance: &'a Instance<'a>) -> Self {
        Self { instance, found: None, bounds: vec![0.0; instance.goal.levels.len()], proven_levels: 0 }
    }

    /// Keeps the plan if it is better. Returns whether it is valid.
    pub fn offer(&mut self, steps: Vec<Step>) -> bool {
        let Ok(figures) = check(self.instance.problem, &steps) else { return false };
        if self
            .found
            .as_ref()
            .is_none_or(|it| self.instance.goal.compare(&figures.objectives, &it.1.objectives).is_lt())
        {
            self.found = Some((steps, figures));
        }
        true
    }

    pub fn value(&self, level: usize) -> Option<f64> {
        Some(self.instance.goal.levels.get(level)?.dot(&self.found.as_ref()?.1.objectives))
    }

    /// Counts as proven the next levels that are at their bounds, and returns the first that is not, if any.
    pub fn open_level(&mut self) -> Option<usize> {
        let least = |level: usize| self.bounds[level] * (1.0 + 1e-9) + TIE;
        let mut levels = self.proven_levels..self.instance.goal.levels.len();
        let open = levels.find(|level| self.value(*level).is_none_or(|value| value > least(*level)));
        self.proven_levels = open.unwrap_or(self.instance.goal.levels.len());
        open
    }

    pub fn into_plan(mut self, timed_out: bool) -> Option<Plan> {
        self.open_level();
        let (value, proven_levels) = (self.value(0)?, self.proven_levels);
        let bound = if proven_levels > 0 { value } else { self.bounds[0] };
        let (gap, (steps, figures)) = (if value > bound { 1.0 - bound / value } else { 0.0 }, self.found?);
        Some(Plan { steps, figures, bound, gap, proven_levels, timed_out })
    }
}

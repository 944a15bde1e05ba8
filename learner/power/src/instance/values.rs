//! The objectives that are sums over cells and items.

use super::{Instance, Item, PER_UNIT, Spot};
use crate::goal::{Objective::*, PerObjective};

impl Instance<'_> {
    /// What the cell adds to the objectives by being on, switches apart.
    pub fn on_values(&self, cell: usize) -> PerObjective {
        let (mut values, hours) = (PerObjective::default(), self.hours[cell % self.periods]);
        values[Energy] = self.problem.nodes[cell / self.periods].watts * hours;
        if self.cells[cell].tenant.is_none() {
            values[SharedNodes] = hours / self.all_hours;
            [values[IdleCpu], values[IdleMemory]] = [0, 1].map(|it| hours * self.cells[cell].room[it] / PER_UNIT[it]);
        }
        values
    }

    /// What the item adds to the objectives by being there, moves apart.
    pub fn item_values(&self, item: usize, spot: Spot) -> PerObjective {
        let (mut values, Item { offset, reach, .. }) = (PerObjective::default(), &self.items[item]);
        for period in spot.periods().filter(|it| self.cells[self.cell(spot.node, *it)].tenant.is_none()) {
            let slot = offset + period - reach.start;
            for (it, (idle, spill)) in [(IdleCpu, CpuSpill), (IdleMemory, MemorySpill)].into_iter().enumerate() {
                let used = self.hours[period] * self.loads[slot][it] / PER_UNIT[it];
                values[idle] -= used;
                values[spill] += used * f64::from(self.rented[slot]);
            }
        }
        values
    }
}

//! Rough measures that steer the search. Only the goal itself decides what is kept.

use crate::{
    goal::{Objective::*, PerObjective},
    instance::{Instance, Load, PODS, Spot},
};

/// How much less each level of the goal counts than the one before.
const FADE: f64 = 1e-2;

pub struct Guide {
    /// Turns a load into a number of typical pods.
    pub scale: Load,
    /// The goal as one weighted sum, in which a typical step on the first level is 1.
    pub blend: PerObjective,
    /// The same for what depends on where pods are.
    pub placement_blend: PerObjective,
    /// Less than any level's typical step.
    pub least: f64,
    /// By cell: what being on costs, and how many typical pods it holds, against the average cell.
    pub price: Vec<f64>,
    pub relative_size: Vec<f64>,
}

fn blended(instance: &Instance, typical: &PerObjective) -> (PerObjective, f64) {
    let (mut blend, mut weight) = (PerObjective::default(), 1.0);
    for level in instance.goal.levels.iter().filter(|level| level.dot(typical) > 0.0) {
        blend.add(level, weight / level.dot(typical));
        weight *= FADE;
    }
    (blend, weight)
}

impl Guide {
    pub fn new(instance: &Instance) -> Self {
        let (mut total, mut typical) = (Load::default(), PerObjective::default());
        for item in 0..instance.items.len() {
            let span = instance.spans(item)[0];
            instance.loads(item, span).iter().for_each(|load| (0..3).for_each(|it| total[it] += load[it]));
            if instance.tenants[instance.items[item].pod].is_some() {
                let spots = instance.spots(item).step_by(instance.nodes.div_ceil(8));
                let shared = |spot: &Spot| instance.cells[instance.cell(spot.node, spot.span.0)].tenant.is_none();
                let values =
                    spots.take(8).find(shared).map(|spot| instance.item_values(item, spot)).unwrap_or_default();
                // The floor is for a tenant whose shared nodes were all missed.
                [CpuSpill, MemorySpill].into_iter().for_each(|it| typical[it] = typical[it].max(values[it]).max(1e-3));
            }
        }
        let scale = [total[PODS] / total[0].max(1.0), total[PODS] / total[1].max(1.0), 1.0, 1.0];
        typical[Moves] = 1.0;
        let (placement_blend, _) = blended(instance, &typical);
        let cells = 0..instance.nodes * instance.periods;
        cells.clone().for_each(|cell| typical.add(&instance.on_values(cell), 1.0 / cells.len() as f64));
        typical[Switches] = 1.0;
        let (blend, least) = blended(instance, &typical);
        let holds = |cell: usize| {
            let wanted = (0..3).filter(|it| total[*it] > 0.0);
            wanted.map(|it| instance.cells[cell].room[it] * scale[it]).fold(1e6, f64::min).max(1e-6)
        };
        let mean = cells.clone().map(holds).sum::<f64>() / cells.len() as f64;
        let price = cells.clone().map(|cell| blend.dot(&instance.on_values(cell))).collect();
        Self {
            scale,
            blend,
            placement_blend,
            least,
            price,
            relative_size: cells.map(|cell| holds(cell) / mean).collect(),
        }
    }

    pub fn size(&self, load: &Load) -> f64 {
        load[0] * self.scale[0] + load[1] * self.scale[1]
    }

    /// The price of the room in a cell.
    pub fn rate(&self, cell: usize) -> f64 {
        self.price[cell] / self.relative_size[cell]
    }
}

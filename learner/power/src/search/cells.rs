//! Neighbourhoods that change which nodes are on, and leave the pods to the repair.

use super::{MOST_ITEMS, Search};
use crate::{instance::Spot, start};
use rand::{RngExt, seq::IndexedRandom};

/// An exchange is the one that moves least for what it saves, among a few that could work out of those drawn.
const DRAWS: usize = 40;
const RIVALS: usize = 20;
/// How many cells go off, and how many on.
const SHAPES: [(usize, usize); 9] = [(1, 0), (1, 0), (1, 0), (1, 1), (1, 1), (1, 2), (2, 1), (2, 2), (3, 2)];

impl Search<'_, '_> {
    /// The cells of a period that may be switched: those that are on, and those that are off.
    fn switchable(&mut self, period: usize) -> (Vec<usize>, Vec<usize>) {
        let instance = self.layout.instance;
        self.layout.work += instance.nodes as u64;
        instance.column(period).filter(|it| instance.cells[*it].fixed.is_none()).partition(|it| self.layout.on[*it])
    }

    /// How much would have to move if the cell went off.
    pub(super) fn cost_to_empty(&self, cell: usize) -> f64 {
        let (layout, period) = (&*self.layout, cell % self.layout.instance.periods);
        let cost_to_empty = |item: &usize| {
            let length = layout.spots[*item].map_or(1, |spot| spot.periods().len());
            (layout.guide.size(&layout.instance.load(*item, period)) + 0.01) * (length as f64).sqrt()
        };
        layout.items_in[cell].iter().map(cost_to_empty).sum()
    }

    pub(super) fn exchange(&mut self) -> Option<()> {
        let period = self.costly_period();
        let (on, off) = self.switchable(period);
        let (instance, guide) = (self.layout.instance, self.layout.guide);
        let (mut best, mut rivals) = (None::<(f64, Vec<usize>, Vec<usize>)>, self.rng.random_range(1..=RIVALS));
        for _ in 0..DRAWS {
            let (closing, opening) = *SHAPES.choose(self.rng)?;
            let closed: Vec<_> = on.sample(self.rng, closing).copied().collect();
            let opened: Vec<_> = off.sample(self.rng, opening).copied().collect();
            let net = |of: &dyn Fn(usize) -> f64| {
                opened.iter().map(|it| of(*it)).sum::<f64>() - closed.iter().map(|it| of(*it)).sum::<f64>()
            };
            let holds = |it: usize| {
                self.layout.capacity[period][it] + net(&|cell| instance.cells[cell].room[it])
                    >= instance.floor[period][it]
            };
            self.layout.work += 10;
            if closed.is_empty() || net(&|cell| guide.price[cell]) > 0.0 || !(0..2).all(holds) {
                continue;
            }
            let cost_to_empty = closed.iter().map(|cell| self.cost_to_empty(*cell)).sum::<f64>()
                / (1e-3 - net(&|cell| guide.price[cell]));
            best = best.filter(|best| best.0 <= cost_to_empty).or(Some((cost_to_empty, closed, opened)));
            rivals -= 1;
            if rivals == 0 {
                break;
            }
        }
        let (_, closed, opened) = best?;
        self.switch_over(&closed, &opened)
    }

    pub(super) fn aim(&mut self) -> Option<()> {
        let period = self.costly_period();
        let (mut closed, mut opened) = (Vec::new(), Vec::new());
        for (cells, count) in &self.covers[period].kinds {
            let mut ranked = Vec::new();
            for &cell in cells {
                let is_beside_on = self.layout.beside(cell).iter().filter(|it| **it == Some(true)).count();
                let claim = (self.cost_to_empty(cell) + 0.1 * is_beside_on as f64) * self.rng.random_range(0.5..1.0);
                ranked.push((self.layout.on[cell], claim, cell));
            }
            ranked.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
            let (wanted, others) = ranked.split_at((*count).min(ranked.len()));
            opened.extend(wanted.iter().filter(|it| !it.0).map(|it| it.2));
            closed.extend(others.iter().filter(|it| it.0).map(|it| it.2));
            self.layout.work += 10 * cells.len() as u64;
        }
        self.switch_over(&closed, &opened)
    }

    /// Items of the closed cells go where they fit, and the others stay for the repair.
    fn switch_over(&mut self, closed: &[usize], opened: &[usize]) -> Option<()> {
        let layout = &mut *self.layout;
        let mut items: Vec<_> = closed.iter().flat_map(|cell| &layout.items_in[*cell]).copied().collect();
        if closed.is_empty() || items.len() > MOST_ITEMS {
            return None;
        }
        closed.iter().for_each(|cell| layout.switch(*cell, false));
        opened.iter().for_each(|cell| layout.switch(*cell, true));
        start::largest_first(layout, &mut items, self.rng);
        for item in items {
            let Some(from) = layout.spots[item] else { continue };
            layout.put(item, None);
            let spots = opened.iter().map(|cell| Spot { node: cell / layout.instance.periods, ..from });
            let is_on = |spot| layout.instance.footprint(item, spot).all(|it| layout.on[it.0]);
            let to = spots.into_iter().find(|spot| is_on(*spot) && layout.fits(item, *spot));
            layout.put(item, to.or(Some(from)));
        }
        Some(())
    }
}

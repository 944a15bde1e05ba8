//! Improves a layout one neighbourhood at a time: disturb it, repair it, and keep the result unless it is worse.

mod cells;
mod items;

use crate::{
    cover::Cover,
    deadline::Deadline,
    goal::{PerObjective, TIE},
    layout::Layout,
    repair::Repair,
};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;

/// A stretch of work that closes less than this share of the gap ends a search.
const STALL: f64 = 0.01;

/// A larger neighbourhood is not tried, so that one attempt cannot overrun the time limit.
const MOST_ITEMS: usize = 2_000;

#[derive(Clone, Copy)]
enum Neighbourhood {
    /// Switch off a few nodes in one period, perhaps for cheaper ones.
    Exchange,
    /// Switch one period to its cheapest cover.
    Aim,
    /// Empty a few cells, and place their items afresh.
    Rebuild,
    /// Let two nodes trade their items over some periods.
    Trade,
    /// Put an item where the goal would like it.
    Relocate,
}

pub struct Search<'a, 'b> {
    layout: &'b mut Layout<'a>,
    covers: &'b [Cover],
    /// By period, the guide's price of its cover.
    least: Vec<f64>,
    rng: &'b mut ChaCha8Rng,
    repair: Repair,
}

impl<'a, 'b> Search<'a, 'b> {
    pub fn new(layout: &'b mut Layout<'a>, covers: &'b [Cover], rng: &'b mut ChaCha8Rng) -> Self {
        let (instance, price) = (layout.instance, &layout.guide.price);
        let least = |(period, cover): (usize, &Cover)| {
            let fixed = instance.column(period).filter(|cell| instance.cells[*cell].fixed == Some(true));
            let chosen = cover.kinds.iter().map(|(cells, count)| price[cells[0]] * *count as f64);
            fixed.map(|cell| price[cell]).chain(chosen).sum()
        };
        let least = covers.iter().enumerate().map(least).collect();
        Self { repair: Repair::new(layout), layout, covers, least, rng }
    }

    /// Works on the levels up to the priced one, more patiently after each stall. Returns whether they met `bounds`.
    pub fn shrink(&mut self, bounds: &[f64], stretch: u64, deadline: Deadline) -> bool {
        use Neighbourhood::*;
        let shares = [(Exchange, 8.0), (Aim, 1.0), (Rebuild, 1.0), (Trade, 1.0), (Relocate, 1.0)];
        let goal = self.layout.instance.goal;
        let first: Vec<_> =
            goal.levels.iter().copied().zip(bounds.iter().copied()).take(goal.priced_level() + 1).collect();
        [(8, 1), (40, 2), (200, 5)]
            .into_iter()
            .any(|(patience, times)| self.run(&shares, &first, patience, times * stretch, deadline))
    }

    /// Works on the other levels.
    pub fn polish(&mut self, bounds: &[f64], stretch: u64, deadline: Deadline) {
        use Neighbourhood::*;
        let levels: Vec<_> =
            self.layout.instance.goal.levels.iter().copied().zip(bounds.iter().copied()).skip(1).collect();
        self.run(&[(Relocate, 4.0), (Trade, 2.0), (Rebuild, 1.0), (Exchange, 1.0)], &levels, 3, stretch, deadline);
    }

    /// Shares its work among the neighbourhoods, until the levels in `watched` stall.
    /// Returns whether all reached their bounds.
    fn run(
        &mut self,
        shares: &[(Neighbourhood, f64)],
        watched: &[(PerObjective, f64)],
        patience: u32,
        stretch: u64,
        deadline: Deadline,
    ) -> bool {
        let gaps = |layout: &Layout| -> Vec<f64> {
            watched.iter().map(|(level, bound)| level.dot(&layout.values) - bound * (1.0 + 1e-9)).collect()
        };
        let (mut charged, mut wasted) = (vec![0.0_f64; shares.len()], vec![0.0; shares.len()]);
        let mut mark = (self.layout.work, gaps(self.layout));
        while gaps(self.layout).iter().any(|gap| *gap > TIE) {
            if deadline.passed() {
                return false;
            }
            let due = (0..shares.len()).min_by(|a, b| charged[*a].total_cmp(&charged[*b])).unwrap_or(0);
            let before = self.layout.work;
            let has_gained = self.attempt(shares[due].0, patience, deadline);
            self.layout.work += 100;
            // The longer a neighbourhood has gone without a gain, the more its work is held against it.
            let work = (self.layout.work - before) as f64 / stretch as f64;
            wasted[due] = if has_gained { 0.0 } else { wasted[due] + work };
            charged[due] += work * (1.0 + 20.0 * wasted[due]) / shares[due].1;
            if self.layout.work - mark.0 > stretch {
                let now = gaps(self.layout);
                if now.iter().zip(&mark.1).all(|(now, then)| then - now <= STALL * now.abs() + TIE) {
                    return false;
                }
                mark = (self.layout.work, now);
            }
        }
        true
    }

    /// Returns whether the layout is now better.
    fn attempt(&mut self, neighbourhood: Neighbourhood, patience: u32, deadline: Deadline) -> bool {
        let proposed = match neighbourhood {
            Neighbourhood::Exchange => self.exchange(),
            Neighbourhood::Aim => self.aim(),
            Neighbourhood::Rebuild => self.rebuild(deadline).map(|()| self.trim()),
            Neighbourhood::Trade => self.trade().map(|()| self.trim()),
            Neighbourhood::Relocate => self.relocate().map(|()| self.trim()),
        };
        let layout = &mut *self.layout;
        let is_promising = layout.trend().is_lt() || layout.overfull.is_empty();
        let is_sound = proposed.is_some()
            && is_promising
            && (0..layout.instance.periods).all(|period| layout.meets_floor(period))
            && self.repair.run(layout, patience, self.rng, deadline);
        if is_sound {
            self.trim();
        }
        let trend = self.layout.trend();
        if is_sound && trend.is_le() {
            self.layout.commit()
        } else {
            self.layout.roll_back()
        }
        is_sound && trend.is_lt()
    }

    fn trim(&mut self) {
        self.layout.touched().into_iter().for_each(|node| self.layout.trim(node));
    }

    /// Mostly one that costs more than its cover, the more likely the more it does.
    fn costly_period(&mut self) -> usize {
        let excess = |period: usize| (self.layout.spent[period] - self.least[period]).max(0.0) + 1e-4;
        let periods = 0..self.least.len();
        let mut left = self.rng.random::<f64>() * periods.clone().map(excess).sum::<f64>();
        let is_reached = |period: &usize| {
            left -= excess(*period);
            left <= 0.0
        };
        periods.into_iter().find(is_reached).unwrap_or(0)
    }
}

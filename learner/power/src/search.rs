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
const STALL: f64 = 0.02;

#[derive(Clone, Copy, Debug)]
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

pub fn knob(name: &str, default: f64) -> f64 {
    std::env::var(name).map_or(default, |it| it.parse().unwrap())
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

    /// Works on the goal's first level, which cannot go below `bound`.
    pub fn shrink(&mut self, bound: f64, stretch: u64, deadline: Deadline) {
        use Neighbourhood::*;
        let shares = [(Exchange, knob("EX", 8.0)), (Aim, knob("AIM", 1.0)), (Rebuild, knob("RE", 1.0)), (Trade, knob("TR", 1.0)), (Relocate, knob("REL", 0.5))];
        let first = self.layout.instance.goal.levels[0];
        self.run(&shares, &[(first, bound)], knob("PAT", 60.0) as u32, stretch, deadline);
    }

    /// Works on the other levels.
    pub fn polish(&mut self, stretch: u64, deadline: Deadline) {
        use Neighbourhood::*;
        let levels: Vec<_> = self.layout.instance.goal.levels[1..].iter().map(|level| (*level, 0.0)).collect();
        self.run(&[(Relocate, 4.0), (Trade, 2.0), (Rebuild, 1.0), (Exchange, 1.0)], &levels, 4, stretch, deadline);
    }

    /// Shares its work among the neighbourhoods, until every level in `watched` is at its bound or has stalled.
    fn run(&mut self, shares: &[(Neighbourhood, f64)], watched: &[(PerObjective, f64)], patience: u32, stretch: u64, deadline: Deadline) {
        let gaps = |layout: &Layout| -> Vec<f64> {
            watched.iter().map(|(level, bound)| level.dot(&layout.values) - bound * (1.0 + 1e-9)).collect()
        };
        let (mut spent, mut mark) = (vec![0.0; shares.len()], (self.layout.work, gaps(self.layout)));
        let mut gain = vec![(0.0, 0, 0); shares.len()];
        while gaps(self.layout).iter().any(|gap| *gap > TIE) && !deadline.passed() {
            let due = (0..shares.len()).min_by(|a, b| (spent[*a] / shares[*a].1).total_cmp(&(spent[*b] / shares[*b].1)));
            let (due, before) = (due.unwrap_or(0), self.layout.work);
            let g = gaps(self.layout)[0];
            self.attempt(shares[due].0, patience, deadline);
            gain[due].0 += g - gaps(self.layout)[0]; gain[due].1 += 1; gain[due].2 += (g > gaps(self.layout)[0] + TIE) as u32;
            self.layout.work += 100;
            spent[due] += (self.layout.work - before) as f64;
            if self.layout.work - mark.0 > stretch {
                let now = gaps(self.layout);
                if knob("LOG", 0.0) > 1.0 { eprintln!("  {:?} {:.3?} {gain:.0?}", deadline.left(), now.iter().map(|g| 100.0 * g / watched[0].1.max(100.0)).collect::<Vec<_>>()); }
                if now.iter().zip(&mark.1).all(|(now, then)| then - now <= STALL * now.abs() + TIE) {
                    break;
                }
                mark = (self.layout.work, now);
            }
        }
    }

    fn attempt(&mut self, neighbourhood: Neighbourhood, patience: u32, deadline: Deadline) {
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
        if is_sound && self.layout.trend().is_le() { self.layout.commit() } else { self.layout.roll_back() }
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

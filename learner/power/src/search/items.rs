//! Neighbourhoods that move items, and switch on what they need.

use super::{MOST_ITEMS, Search};
use crate::{deadline::Deadline, instance::Spot, start};
use rand::{RngExt, seq::IndexedRandom};

impl Search<'_, '_> {
    /// The least burdened of a few cells that are in use.
    fn light_cell(&mut self, period: usize, rivals: usize) -> Option<usize> {
        let instance = self.layout.instance;
        let cells: Vec<_> =
            (0..4 * rivals).map(|_| instance.cell(self.rng.random_range(0..instance.nodes), period)).collect();
        let used = cells.into_iter().filter(|cell| !self.layout.items_in[*cell].is_empty()).take(rivals);
        used.map(|cell| (self.cost_to_empty(cell), cell)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|it| it.1)
    }

    pub(super) fn rebuild(&mut self, deadline: Deadline) -> Option<()> {
        let (period, mut items) = (self.costly_period(), Vec::new());
        for rivals in [4, 1, 1].into_iter().take(self.rng.random_range(1..=3)) {
            items.extend(self.light_cell(period, rivals).iter().flat_map(|cell| &self.layout.items_in[*cell]));
        }
        (items.len() <= MOST_ITEMS).then(|| start::largest_first(self.layout, &mut items, self.rng))?;
        items.iter().for_each(|item| self.layout.put(*item, None));
        self.trim();
        let thrift = self.rng.random();
        for item in items {
            let spot = start::cheapest(self.layout, item, thrift, self.rng).filter(|_| !deadline.passed())?;
            self.layout.settle(item, spot);
        }
        Some(())
    }

    pub(super) fn trade(&mut self) -> Option<()> {
        let instance = self.layout.instance;
        let (nodes, periods) = (instance.nodes, instance.periods);
        let [one, mut other] = [(); 2].map(|()| self.rng.random_range(0..nodes));
        let cuts = [(); 2].map(|()| self.rng.random_range(0..=periods));
        let mut during =
            *[(0, periods), (0, cuts[0]), (cuts[0], periods), (cuts[0].min(cuts[1]), cuts[0].max(cuts[1]))]
                .choose(self.rng)?;
        if self.rng.random() {
            // The node that one of its pods comes from or goes to.
            let period = self.rng.random_range(0..periods);
            let (item, side) =
                (*self.layout.items_in[instance.cell(one, period)].choose(self.rng)?, self.rng.random_range(0..2));
            other = self.layout.neighbours(item)[side]?;
            during = if side == 0 { (instance.items[item].reach.start, periods) } else { (0, period + 1) };
        }
        if one == other {
            return None;
        }
        let mut moves = Vec::new();
        for (from, node) in [(one, other), (other, one)] {
            let items_in = (during.0..during.1).flat_map(|period| &self.layout.items_in[instance.cell(from, period)]);
            moves.extend(items_in.filter_map(|item| Some((*item, Spot { node, ..self.layout.spots[*item]? }))));
        }
        moves.sort_unstable_by_key(|it| it.0);
        moves.dedup();
        (moves.len() <= MOST_ITEMS).then_some(())?;
        for period in during.0..during.1 {
            let cells = [one, other].map(|node| instance.cell(node, period));
            let on = cells.map(|cell| self.layout.on[cell]);
            (0..2).for_each(|it| self.layout.switch(cells[it], on[1 - it]));
        }
        for (item, spot) in moves {
            let stay = self.layout.spots[item]?;
            self.layout.settle(item, if instance.suits(item, spot) { spot } else { stay });
        }
        Some(())
    }

    pub(super) fn relocate(&mut self) -> Option<()> {
        let (layout, rng) = (&mut *self.layout, &mut *self.rng);
        let instance = layout.instance;
        let item = (!instance.items.is_empty()).then(|| rng.random_range(0..instance.items.len()))?;
        let (from, span) = (layout.spots[item]?, *instance.spans(item).choose(rng)?);
        let mut nodes: Vec<_> =
            layout.neighbours(item).into_iter().flatten().filter(|node| *node != from.node).collect();
        if let Some(tenant) = instance.tenants[instance.items[item].pod] {
            let own = instance.column(span.0).filter(|cell| instance.cells[*cell].tenant == Some(tenant));
            nodes.extend(own.map(|cell| cell / instance.periods));
            layout.work += instance.nodes as u64 / 4;
        }
        nodes.push(if span == from.span || rng.random() { rng.random_range(0..instance.nodes) } else { from.node });
        let node = *nodes.choose(rng)?;
        // A movable pod's whole stay goes, or the move would only come earlier or later.
        let (mut stay, is_whole) = (item..item + 1, rng.random_ratio(3, 4));
        let is_there = |other: Option<usize>| {
            is_whole && other.and_then(|it| layout.spots[it]).is_some_and(|it| it.node == from.node)
        };
        while is_there(instance.before(stay.start)) {
            stay.start -= 1;
        }
        while is_there(instance.after(stay.end - 1)) {
            stay.end += 1;
        }
        for other in stay {
            let spot = Spot { node, span: if other == item { span } else { instance.spans(other)[0] } };
            instance.suits(other, spot).then(|| layout.settle(other, spot))?;
        }
        Some(())
    }
}

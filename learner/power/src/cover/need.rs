//! What the nodes that are free to be off must supply in one period, whatever the packing.

use crate::instance::{Instance, Load, PODS};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Measure {
    /// CPU, memory or pods.
    Total(usize),
    /// Places for pods that need at least so much of a resource.
    Places(usize, u64),
    Nodes,
}

pub struct Need {
    pub measure: Measure,
    pub amount: f64,
}

impl Need {
    pub fn met_by(&self, room: &Load) -> f64 {
        match self.measure {
            Measure::Total(resource) => room[resource],
            Measure::Places(resource, size) => (room[resource] / size as f64).floor(),
            Measure::Nodes => 1.0,
        }
    }
}

/// `items` are those sure to run. Without them, as when time is short, only the floor is counted.
pub fn needs(instance: &Instance, period: usize, items: Option<&Vec<usize>>) -> Vec<Need> {
    let items = items.map_or(&[][..], Vec::as_slice);
    let floors = (0..2).map(|it| Need { measure: Measure::Total(it), amount: instance.floor[period][it] });
    let counts = (0..2).filter_map(|it| places(instance, period, items, it)).chain([apart(instance, items)]);
    let mut needs: Vec<_> = floors.chain(counts).collect();
    for cell in instance.column(period).map(|it| &instance.cells[it]).filter(|it| it.fixed == Some(true)) {
        needs.iter_mut().for_each(|need| need.amount -= need.met_by(&cell.room));
    }
    let [cpu, memory, pods] = left_for_shared(instance, period, items);
    (needs[0].amount, needs[1].amount) = (needs[0].amount.max(cpu), needs[1].amount.max(memory));
    needs.push(Need { measure: Measure::Total(PODS), amount: pods });
    needs.retain(|need| need.amount > 0.0);
    needs
}

/// What is left once each tenant has filled its own nodes, and all have filled the shared ones that must be on.
fn left_for_shared(instance: &Instance, period: usize, items: &[usize]) -> [f64; 3] {
    let (mut by_tenant, mut shared) = (BTreeMap::<_, [f64; 3]>::new(), [0.0; 3]);
    for &item in items {
        let (sum, load) =
            (by_tenant.entry(instance.tenants[instance.items[item].pod]).or_default(), instance.load(item, period));
        (0..=PODS).for_each(|it| sum[it] += load[it]);
    }
    for cell in instance.column(period).map(|it| &instance.cells[it]).filter(|it| it.fixed == Some(true)) {
        let sum = if cell.tenant.is_some() { by_tenant.entry(cell.tenant).or_default() } else { &mut shared };
        (0..=PODS).for_each(|it| sum[it] -= cell.room[it]);
    }
    std::array::from_fn(|it| by_tenant.values().map(|sum| sum[it].max(0.0)).sum::<f64>() + shared[it])
}

/// Three pods of three cores need three nodes of five, though two would hold their sum.
/// Of all sizes, this takes the one whose pods would fill most nodes of the middle size.
fn places(instance: &Instance, period: usize, items: &[usize], resource: usize) -> Option<Need> {
    let mut rooms: Vec<_> = instance.column(period).map(|cell| instance.cells[cell].room[resource] as u64).collect();
    let middle = *rooms.select_nth_unstable(instance.nodes / 2).1;
    let mut sizes: Vec<_> = items.iter().map(|item| instance.load(*item, period)[resource] as u64).collect();
    sizes.retain(|size| *size > middle / 16);
    sizes.sort_unstable();
    let nodes = |(size, count): &(u64, u32)| f64::from(*count) / (middle / size).max(1) as f64;
    let (size, count) = sizes.into_iter().rev().zip(1..).max_by(|a, b| nodes(a).total_cmp(&nodes(b)))?;
    Some(Need { measure: Measure::Places(resource, size), amount: count.into() })
}

fn apart(instance: &Instance, items: &[usize]) -> Need {
    let mut members = BTreeMap::<_, u32>::new();
    let groups = items.iter().flat_map(|item| &instance.groups[instance.items[*item].pod]);
    groups.for_each(|group| *members.entry(group).or_default() += 1);
    Need { measure: Measure::Nodes, amount: members.into_values().max().unwrap_or(0).into() }
}

//! Pods that are confined to a set of nodes, and are too much for it.

use super::{LACKS, amount, shortage};
use crate::{
    deadline::Deadline,
    instance::{Instance, Load, PODS},
    plan::{Lack, Shortage, Who},
};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Items that are sure to run in a period, with their loads, by the nodes that are open to them.
type Crowds = BTreeMap<Vec<usize>, Vec<(usize, Load)>>;

pub fn find(instance: &Instance, deadline: Deadline) -> Option<Shortage> {
    let mut kinds = HashMap::new();
    let kind_of: Vec<_> = (instance.problem.pods.iter().enumerate())
        .map(|(index, pod)| *kinds.entry((&pod.allowed, instance.tenants[index], pod.shared)).or_insert(index))
        .collect();
    for (period, items) in instance.sure_items().into_iter().enumerate().take_while(|_| !deadline.passed()) {
        let mut by_kind = BTreeMap::<_, Vec<_>>::new();
        items.into_iter().for_each(|item| by_kind.entry(kind_of[instance.items[item].pod]).or_default().push(item));
        let mut crowds = Crowds::new();
        for (pod, items) in by_kind.into_iter().take_while(|_| !deadline.passed()) {
            let is_open = |node: &usize| {
                instance.problem.pods[pod].allows(*node) && instance.admits(instance.cell(*node, period), pod)
            };
            let crowd = crowds.entry((0..instance.nodes).filter(is_open).collect()).or_default();
            crowd.extend(items.into_iter().map(|item| (item, instance.load(item, period))));
        }
        let sets = crowds.keys().cloned().chain(unions(instance, period, &crowds));
        let found =
            sets.take_while(|_| !deadline.passed()).find_map(|nodes| crowded(instance, period, &nodes, &crowds));
        if found.is_some() {
            return found;
        }
    }
    None
}

/// All nodes in use, and for CPU and memory those of them whose tenant has none to spare.
fn unions(instance: &Instance, period: usize, crowds: &Crowds) -> [Vec<usize>; 3] {
    let all: BTreeSet<_> = crowds.keys().flatten().copied().collect();
    let cell = |node: usize| &instance.cells[instance.cell(node, period)];
    let short_of = |resource: usize| {
        let mut spare = HashMap::<_, f64>::new();
        all.iter().for_each(|node| *spare.entry(cell(*node).tenant).or_default() += cell(*node).room[resource]);
        for (item, load) in crowds.values().flatten() {
            *spare.entry(instance.tenants[instance.items[*item].pod]).or_default() -= load[resource];
        }
        all.iter().copied().filter(|node| cell(*node).tenant.is_none() || spare[&cell(*node).tenant] < 0.0).collect()
    };
    [short_of(0), short_of(1), all.iter().copied().collect()]
}

fn crowded(instance: &Instance, period: usize, nodes: &[usize], crowds: &Crowds) -> Option<Shortage> {
    let within = crowds.iter().filter(|(open, _)| open.iter().all(|node| nodes.binary_search(node).is_ok()));
    let mut items: Vec<_> = within.flat_map(|it| it.1).collect();
    let rooms =
        |resource: usize| nodes.iter().map(move |node| instance.cells[instance.cell(*node, period)].room[resource]);
    for (resource, lack) in LACKS.into_iter().enumerate().take(PODS + 1) {
        items.sort_by(|a, b| b.1[resource].total_cmp(&a.1[resource]));
        let [needed, room] = [items.iter().map(|it| it.1[resource]).sum(), rooms(resource).sum::<f64>()];
        let fault = |count: usize, detail: String| {
            let (pod, mut tenants) =
                (instance.pod(items[0].0), items[..count].iter().map(|it| &instance.pod(it.0).tenant));
            let (who, these) = match &pod.tenant {
                Some(tenant) if tenants.all(|it| *it == pod.tenant) => {
                    (Who::Tenant(tenant.clone()), format!("{count} of its pods, {} among them,", pod.name))
                }
                _ => (Who::Pod(pod.name.clone()), format!("{count} pods, it among them,")),
            };
            Some(shortage(instance, who, period, lack, format!("{these} {detail}")))
        };
        if needed > room {
            let [needed, room] = [needed, room].map(|it| amount(resource, it));
            return fault(items.len(), format!("need {needed}, and the nodes open to them have {room}"));
        }
        let mut count = 0;
        for same in items.chunk_by(|a, b| a.1[resource] == b.1[resource]).take(200).filter(|it| it[0].1[resource] > 0.0)
        {
            let size = same[0].1[resource];
            let fit: f64 = rooms(resource).map(|room| (room / size).floor()).sum();
            count += same.len();
            if count as f64 > fit {
                return fault(
                    count,
                    format!("need {} or more each, and the nodes open to them hold {fit} such", amount(resource, size)),
                );
            }
        }
    }
    let mut members = HashMap::<_, usize>::new();
    for (item, group) in
        items.iter().flat_map(|it| instance.groups[instance.items[it.0].pod].iter().map(|group| (it.0, group)))
    {
        let count = members.entry(group).or_default();
        *count += 1;
        if *count > nodes.len() {
            let detail = format!(
                "at least {count} pods of its group must be apart, and the nodes open to them number {}",
                nodes.len()
            );
            return Some(shortage(instance, Who::Pod(instance.pod(item).name.clone()), period, Lack::Nodes, detail));
        }
    }
    None
}

//! Quick proofs that there is no plan, each of which says who lacks what, and when.

mod crowds;

use crate::{
    deadline::Deadline,
    instance::{CLASHES, Instance, PODS, Spot},
    layout::Layout,
    plan::{Lack, Shortage, Who},
};
use trimtab_common::units::{Bytes, Millicores};

const LACKS: [Lack; 4] = [Lack::Cpu, Lack::Memory, Lack::Slots, Lack::Nodes];

fn amount(resource: usize, amount: f64) -> String {
    match resource {
        0 => Millicores(amount as u64).to_string(),
        1 => Bytes(amount as u64).to_string(),
        _ => amount.to_string(),
    }
}

fn shortage(instance: &Instance, who: Who, period: usize, lacks: Lack, detail: String) -> Shortage {
    Shortage { who, period: instance.problem.periods[period].name.clone(), lacks, detail }
}

/// `None` also if time runs out, but a job without a span is always found.
pub fn diagnose(instance: &Instance, deadline: Deadline) -> Option<Shortage> {
    let items = 0..instance.items.len();
    let in_time = |_: &usize| !deadline.passed();
    (items.clone().find_map(|item| short_window(instance, item)))
        .or_else(|| items.take_while(in_time).find_map(|item| unschedulable(instance, item)))
        .or_else(|| over_cap(instance))
        .or_else(|| crowds::find(instance, deadline))
}

fn short_window(instance: &Instance, item: usize) -> Option<Shortage> {
    let pod = instance.pod(item);
    let hours = pod.duration.filter(|_| instance.spans(item).is_empty())?.as_secs_f64() / 3600.0;
    let detail =
        format!("it needs {} hours without a break, and its window has no such run", (hours * 1e4).round() / 1e4);
    Some(shortage(instance, Who::Pod(pod.name.clone()), instance.items[item].reach.start, Lack::Time, detail))
}

/// An item that no node suits. Its nodes are struck off period by period, to find where the last one goes.
fn unschedulable(instance: &Instance, item: usize) -> Option<Shortage> {
    if instance.spots(item).any(|spot| instance.suits(item, spot)) {
        return None;
    }
    let (pod, index) = (instance.pod(item), instance.items[item].pod);
    let mut nodes: Vec<_> = (0..instance.nodes).filter(|node| pod.allows(*node)).collect();
    let runs: Vec<_> = instance.footprint(item, Spot { node: 0, span: instance.spans(item)[0] }).collect();
    let fault = |period, lacks, detail| Some(shortage(instance, Who::Pod(pod.name.clone()), period, lacks, detail));
    for &(period, _) in &runs {
        let admits = |node: &usize| instance.admits(instance.cell(*node, period), index);
        nodes.retain(admits);
        if nodes.is_empty() {
            let cause = match pod.shared {
                _ if (0..instance.nodes).any(|node| pod.allows(node) && admits(&node)) => {
                    "it keeps one node, and none is open to it in all its periods"
                }
                false => "it may not use shared nodes, and no node is dedicated to its tenant and open to it",
                true => "every node is off, dedicated to another tenant, or not among those that it is allowed",
            };
            return fault(period, Lack::Nodes, format!("{cause}, so it gets no cpu or memory"));
        }
    }
    for (period, load) in runs {
        for resource in 0..=PODS {
            let room = |node: &usize| instance.cells[instance.cell(*node, period)].room[resource];
            let most = nodes.iter().map(room).fold(0.0, f64::max);
            nodes.retain(|node| room(node) >= load[resource]);
            if nodes.is_empty() {
                let [needed, most] = [load[resource], most].map(|it| amount(resource, it));
                return fault(
                    period,
                    LACKS[resource],
                    format!("it needs {needed}, and no node that it could otherwise use has more than {most}"),
                );
            }
        }
    }
    None
}

fn over_cap(instance: &Instance) -> Option<Shortage> {
    let first = instance.nodes * instance.periods;
    let mut used = vec![[0.0; 2]; instance.cells.len() - first];
    let mut items: Vec<_> =
        (0..instance.items.len()).filter_map(|it| Some((it, instance.items[it].cap_row?))).collect();
    // A job with a choice is weighed against all that has none, and adds nothing itself.
    items.sort_by_key(|it| instance.spans(it.0).len() > 1);
    let mut found = None;
    for (item, node) in items {
        let cells = |span| instance.footprint(item, Spot { node, span });
        let spans = instance.spans(item);
        let over = |span: &(usize, usize)| {
            let is_over = |(cell, load, it): &(usize, &[f64; 4], usize)| {
                used[cell - first][*it] + load[*it] > instance.cells[*cell].room[*it]
            };
            cells(*span).flat_map(|(cell, load)| [(cell, load, 0), (cell, load, 1)]).find(is_over)
        };
        if found.is_none() && spans.iter().all(|span| over(span).is_some()) {
            found =
                over(&spans[0]).map(|(cell, load, it)| (item, cell, it, if spans.len() > 1 { load[it] } else { 0.0 }));
        }
        if let [span] = spans {
            cells(*span).for_each(|(cell, load)| (0..2).for_each(|it| used[cell - first][it] += load[it]));
        }
    }
    let (item, cell, resource, job) = found?;
    let [needed, cap] =
        [used[cell - first][resource] + job, instance.cells[cell].room[resource]].map(|it| amount(resource, it));
    let (who, detail) =
        (Who::Tenant(instance.pod(item).tenant.clone()?), format!("its pods need {needed}, and its cap is {cap}"));
    Some(shortage(instance, who, cell % instance.periods, LACKS[resource], detail))
}

/// What is overfull in a layout that could not be repaired.
pub fn leftover(layout: &Layout) -> Option<Shortage> {
    let instance = layout.instance;
    let cell = *layout.overfull.iter().find(|cell| !layout.items_in[**cell].is_empty())?;
    let (period, resource) = (cell % instance.periods, layout.over[cell].iter().position(|it| *it > 0.0)?);
    let part = |item: usize| layout.with_clashes(item, cell, &instance.load(item, period), None)[resource];
    let pod = instance.pod(*layout.items_in[cell].iter().max_by(|a, b| part(**a).total_cmp(&part(**b)))?);
    let short = amount(resource, layout.over[cell][resource]);
    let detail = match instance.problem.nodes.get(cell / instance.periods) {
        None => format!("the closest packing puts its tenant {short} over its cap"),
        Some(node) if resource == CLASHES => {
            format!("the closest packing has it on node {} with a pod that it must be apart from", node.name)
        }
        Some(node) => format!("the closest packing leaves node {} short by {short}", node.name),
    };
    Some(shortage(instance, Who::Pod(pod.name.clone()), period, LACKS[resource], detail))
}

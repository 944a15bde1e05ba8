//! A scenario file as a problem for the planner.

use super::Loaded;
use crate::commands::check;
use anyhow::{Error, Result, ensure};
use std::{collections::BTreeMap, path::Path};
use trimtab_common::units::Size;
use trimtab_power::{Cap, Demand, Node, Period, Pod, Problem};
use trimtab_scenario::{self as scenario, Dedication, Scenario};

/// For a node that gives none: about what a Raspberry Pi draws.
const WATTS_PER_CORE: f64 = 1.5;
/// In all pods' lists of nodes together.
const MOST_ALLOWED: usize = 20_000_000;

fn node(node: &scenario::Node, periods: usize) -> Node {
    let periods = if node.dedicated_to == Dedication::Shared { 0 } else { periods };
    Node {
        name: node.name.clone(),
        capacity: Size { cpu: node.cpu, memory: node.memory },
        watts: node.watts.unwrap_or(WATTS_PER_CORE * node.cpu.cores()),
        dedicated_to: (0..periods).map(|period| node.dedicated_to.during(period).map(Into::into)).collect(),
        always_on: node.always_on,
        max_pods: node.max_pods,
        ..Node::default()
    }
}

/// Which of the `visible` nodes it names and are near enough, if that is not all of them.
fn allowed(scenario: &Scenario, visible: &[usize], pod: &scenario::Pod) -> Option<Vec<usize>> {
    let is_near = |place: &usize| {
        let latency = scenario.site_of(&scenario.nodes[visible[*place]]).and_then(|site| site.latency);
        latency.zip(pod.latency.hard).is_none_or(|(latency, hard)| latency <= hard)
    };
    match &pod.nodes {
        Some(named) => Some(named.iter().filter_map(|node| visible.binary_search(node).ok()).filter(is_near).collect()),
        None => {
            let any_is_far =
                pod.latency.hard.is_some_and(|hard| scenario.sites.iter().any(|site| site.latency > Some(hard)));
            any_is_far.then(|| (0..visible.len()).filter(is_near).collect())
        }
    }
}

fn problem(scenario: &Scenario, visible: &[usize]) -> Result<Problem> {
    let periods = scenario.periods.len();
    Problem::validate_size(visible.len(), scenario.pods.len(), periods).map_err(Error::msg)?;
    let (mut pods, mut apart, mut listed) = (Vec::new(), BTreeMap::<_, Vec<_>>::new(), 0);
    for pod in &scenario.pods {
        let allowed = allowed(scenario, visible, pod);
        listed += allowed.as_ref().map_or(0, Vec::len);
        ensure!(
            listed <= MOST_ALLOWED,
            "pods that may use only some nodes have over {MOST_ALLOWED} to choose from in all"
        );
        pod.apart.iter().for_each(|label| apart.entry(label).or_default().push(pods.len()));
        pods.push(Pod {
            tenant: pod.tenant.clone(),
            periods: pod.periods.clone(),
            duration: pod.duration,
            shared: pod.shared,
            movable: pod.movable,
            allowed,
            ..Pod::new(&pod.name, Demand::Steady(Size { cpu: pod.cpu, memory: pod.memory }))
        });
    }
    Ok(Problem {
        periods: scenario.periods.iter().map(|it| Period { name: it.name.clone(), length: it.length }).collect(),
        nodes: visible.iter().map(|it| node(&scenario.nodes[*it], periods)).collect(),
        pods,
        apart: apart.into_values().collect(),
        caps: scenario
            .tenants
            .iter()
            .map(|it| Cap { tenant: it.name.clone(), cpu: it.cpu, memory: it.memory })
            .collect(),
        spare: scenario.spare,
    })
}

pub fn load(path: &Path) -> Result<Loaded> {
    let scenario = Scenario::parse(&check::text_of(path)?)?;
    let (hidden, visible): (Vec<_>, Vec<_>) =
        (0..scenario.nodes.len()).partition(|it| scenario.is_hidden(&scenario.nodes[*it]));
    ensure!(!visible.is_empty(), "all its nodes are in hidden sites");
    let guessed = visible.iter().filter(|it| scenario.nodes[**it].watts.is_none()).count();
    let notes = [
        (hidden.len(), "Nodes left out, since their sites are hidden".to_owned()),
        (guessed, format!("Nodes without `watts`, counted as {WATTS_PER_CORE} W a core")),
    ];
    let notes = notes.into_iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{what}: {count}")).collect();
    Ok(Loaded { source: path.display().to_string(), problem: problem(&scenario, &visible)?, notes })
}

//! Keeps a power plan current, and says from it which nodes are needed.

use super::Engine;
use crate::{
    cluster::{Node, Pod},
    effect::{Effect, Record},
    power::{
        Outlook, PowerPlan, State,
        inertia::{self, NEAR_PERIODS},
    },
    resources::RESOURCES,
};
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use trimtab_common::units::{MINUTE, Time};
use trimtab_power::{Plan, PlanError, Problem};

/// A plan that is older says nothing, and one that takes longer is given up.
const STALE: Duration = Duration::from_secs(5 * MINUTE.as_secs());

/// A node that is off is worth a swap with one that draws so many times as much.
const WORTH_A_SWAP: f64 = 2.0;

#[derive(Debug, Default)]
pub struct Planning {
    next: Time,
    under_way: Option<(Time, Outlook)>,
    pub last: Option<Planned>,
    /// By node: since when every plan has had it off.
    pub unneeded: BTreeMap<String, Time>,
    /// By Pending pod, the nodes that have been woken for it.
    tried: BTreeMap<String, BTreeSet<String>>,
}

#[derive(Debug)]
pub struct Planned {
    pub at: Time,
    pub outlook: Outlook,
    pub plan: Result<Plan, PlanError>,
}

impl Planned {
    pub fn index_of(&self, node: &str) -> Option<usize> {
        self.outlook.problem.nodes.iter().position(|it| it.name == node)
    }

    /// Where the plan has a pod now.
    pub fn node_for(&self, pod: &Pod) -> Option<&str> {
        let (problem, name) = (&self.outlook.problem, format!("{}/{}", pod.workload.namespace, pod.name));
        let node = self.plan.as_ref().ok()?.steps[0].placement[problem.pods.iter().position(|it| it.name == name)?]?;
        Some(&problem.nodes[node].name)
    }
}

impl Engine {
    pub(super) fn enforced_plan(&self) -> Option<&PowerPlan> {
        self.cluster.power_plan().filter(|plan| plan.head.is_enforced())
    }

    /// The enforced plan has it off, so new pods should keep away.
    pub(super) fn is_unneeded(&self, node: &Node) -> bool {
        self.planning.unneeded.contains_key(&node.name) && self.enforced_plan().is_some()
    }

    pub(super) fn learn_rhythms(&mut self, now: Time) {
        for workload in self.cluster.workloads.values() {
            let Some(replicas) = workload.replicas else { continue };
            let rhythm = self.rhythms.entry(workload.id.clone()).or_default();
            if rhythm.observe(replicas, now) {
                self.effects.push(Effect::Persist(Record::Rhythm(workload.id.clone(), Some(rhythm.clone()))));
            }
        }
        for pod in self.cluster.pods() {
            self.rhythms.get_mut(&pod.workload).into_iter().for_each(|rhythm| rhythm.requests = pod.requests());
        }
        let gone = self.rhythms.extract_if(.., |id, _| !self.cluster.workloads.contains_key(id));
        self.effects.extend(gone.map(|(id, _)| Effect::Persist(Record::Rhythm(id, None))));
    }

    pub(super) fn plan_power(&mut self, now: Time) {
        let Some(terms) = self.cluster.power_plan().map(|plan| plan.terms) else {
            (self.planning.last, self.planning.unneeded) = Default::default();
            return;
        };
        self.planning.under_way.take_if(|(at, _)| now.since(*at) > STALE);
        if self.planning.last.take_if(|last| now.since(last.at) > STALE).is_some() {
            self.planning.unneeded.clear();
        }
        if self.planning.under_way.is_none() && now >= self.planning.next {
            let mut outlook = self.power_outlook(now);
            for node in inertia::dispensable(&outlook.problem, &self.wished_off(&outlook.problem, now)) {
                outlook.problem.nodes[node].forced = Some(false);
            }
            self.effects.push(Effect::PlanPower(outlook.problem.clone().into()));
            self.planning.next = now + (terms.quiet_for / 4).clamp(Duration::from_secs(1), 2 * MINUTE);
            self.planning.under_way = Some((now, outlook));
        }
    }

    /// The nodes that are off, then those on their way there, then the empty ones. In each, the least efficient first,
    /// and then the most switched.
    fn wished_off(&self, problem: &Problem, now: Time) -> Vec<usize> {
        let nodes = || problem.nodes.iter().enumerate().filter(|(_, node)| node.fixed(0).is_none());
        let dearest = nodes().filter(|(_, it)| it.on_now == Some(true)).map(|(_, it)| it.watts).fold(0.0, f64::max);
        let used: BTreeSet<_> = problem.pods.iter().filter_map(|pod| pod.current).collect();
        let rank = |(index, node): (usize, &trimtab_power::Node)| {
            let since = match (node.on_now, self.planning.unneeded.get(&node.name)) {
                (Some(false), _) => (node.watts * WORTH_A_SWAP > dearest).then_some(Time(i64::MIN)),
                (_, Some(since)) => Some(*since),
                _ => (!used.contains(&index)).then_some(Time(i64::MAX)),
            };
            let drains = self.drains_today(&self.cluster.nodes[&node.name], now);
            Some((since?, Reverse(((node.watts / node.capacity.cpu.cores()).to_bits(), drains)), index))
        };
        let ranked: BTreeSet<_> = nodes().filter(|_| self.enforced_plan().is_some()).filter_map(rank).collect();
        ranked.into_iter().map(|(.., index)| index).collect()
    }

    pub(super) fn power_planned(&mut self, plan: Result<Plan, PlanError>) {
        let Some((at, outlook)) = self.planning.under_way.take() else { return };
        let nodes = outlook.problem.nodes.iter().enumerate();
        let off = nodes.filter(|(index, node)| {
            let is_off = |plan: &Plan| plan.steps.iter().take(NEAR_PERIODS).all(|step| !step.on[*index]);
            node.forced == Some(false) || plan.as_ref().is_ok_and(is_off)
        });
        let since = |name: &String| self.planning.unneeded.get(name).copied().unwrap_or(at);
        self.planning.unneeded = off.map(|(_, node)| (node.name.clone(), since(&node.name))).collect();
        self.planning.last = Some(Planned { at, outlook, plan });
    }

    /// Why the plan wants a node on now.
    pub(super) fn planned_on(&self, node: &Node) -> Option<String> {
        let last = self.planning.last.as_ref()?;
        let index =
            last.index_of(&node.name).filter(|index| last.outlook.problem.nodes[*index].forced != Some(false))?;
        match &last.plan {
            Ok(plan) => plan.steps[0].on[index].then(|| "the plan needs it for the forecast demand".into()),
            Err(error) => Some(format!("all nodes are needed, as there is no plan: {error}")),
        }
    }

    /// By node, a Pending pod that it should be on for. This waits for no plan.
    ///
    /// The scheduler knows reasons that Trimtab does not, such as where a volume is. So a pod tries one node after
    /// another, but each only once.
    pub(super) fn wanted_by_pending(&mut self, now: Time) -> BTreeMap<String, String> {
        let (mut tried, mut wanted) = (std::mem::take(&mut self.planning.tried), BTreeMap::new());
        tried.retain(|uid, _| self.cluster.waiting.contains_key(uid));
        let mut nodes: Vec<_> = self
            .cluster
            .nodes
            .values()
            .filter(|it| it.power.is_some() && !it.is_in(State::Failed))
            .map(Node::awake)
            .collect();
        let order = [State::Waking, State::Draining, State::Off, State::Stopping];
        nodes.sort_by_key(|node| {
            (
                order.iter().position(|state| node.is_in(*state)),
                self.planned_on(node).is_none(),
                node.power.map(|it| it.since),
            )
        });
        let mut room: Vec<_> = nodes.iter().map(|node| self.cluster.free_on(node)).collect();
        for pod in self
            .cluster
            .waiting
            .values()
            .filter(|pod| pod.unschedulable && !pod.is_fixture() && pod.replaces.is_none() && !nodes.is_empty())
        {
            let (suits, asks, tried) =
                (self.suits(pod, &[], nodes.iter(), now), pod.requests(), tried.entry(pod.uid.clone()).or_default());
            let is_worth = |at: &usize| nodes[*at].is_in(State::Waking) || !tried.contains(&nodes[*at].name);
            let Some(at) = (0..nodes.len())
                .filter(is_worth)
                .find(|at| suits[*at] && RESOURCES.iter().all(|it| asks[*it] <= room[*at][*it]))
            else {
                continue;
            };
            RESOURCES.into_iter().for_each(|resource| room[at][resource] -= asks[resource]);
            tried.extend(
                (nodes[at].is_in(State::Waking) || nodes[at].is_in(State::Draining)).then(|| nodes[at].name.clone()),
            );
            wanted
                .entry(nodes[at].name.clone())
                .or_insert_with(|| format!("{}/{} is Pending", pod.workload.namespace, pod.name));
        }
        self.planning.tried = tried;
        wanted
    }
}

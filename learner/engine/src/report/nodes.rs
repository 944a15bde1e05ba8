//! How each node and its agent are doing.

use super::{Finding, Offloaded, Reporter, Totals, offload, status::has_resize_to_finish};
use crate::{
    cluster::Node,
    loops::remedy,
    resources::{PerResource, RESOURCES, show},
    view::{Agent, MOST_SERIES, Overuse, View, first_to_die, used},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use trimtab_common::{
    units::{Bytes, Millicores, Resource, Time},
    wire::{Ceiling, Dropped, Report, Sensors},
};

const OBSTACLES_SHOWN: usize = 3;

/// The first that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Revoked,
    /// A power plan has shut it down.
    Off,
    Silent,
    Paused,
    /// Status lists a risk for it.
    Degraded,
    Healthy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: String,
    pub reporting: bool,
    pub health: Health,
    pub board: Option<String>,
    pub sensors: Sensors,
    /// The cores that a ceiling leaves it now.
    pub ceiling_quota: Option<f64>,
    /// How many have come since the learner started.
    pub reports: u64,
    /// Its pods that are being resized.
    pub resizing: usize,
    pub agent_version: Option<String>,
    pub last_report: Option<Time>,
    pub model: Option<u32>,
    /// Its agent has the latest orders.
    pub orders_taken: bool,
    /// Cores.
    pub cpu_quota: Option<f64>,
    pub memory_quota: Option<Bytes>,
    /// What the pods under its quotas use.
    pub under_quota: Totals,
    /// What is kept for whatever runs outside its pods.
    #[serde(default)]
    pub system: Totals,
    #[serde(default)]
    pub offload: Offloaded,
    /// Its kind, and for other kinds how many times as much CPU their work takes here.
    #[serde(default)]
    pub kind: String,
    #[serde(default)]
    pub cpu_factors: BTreeMap<String, f64>,
    /// In how many seconds its memory runs out at the present rate, if within a day, and the pod that would go first.
    pub out_of_memory_in: Option<u64>,
    pub first_to_die: Option<String>,
    pub reapplied: u64,
    pub dropped: Dropped,
}

impl Reporter<'_> {
    /// Each node, and what is at risk beyond any one workload.
    pub(super) fn nodes(self) -> (Vec<NodeStatus>, Vec<Finding>) {
        let (view, mut nodes, mut risks) = (self.view, Vec::new(), Vec::new());
        for node in view.cluster.nodes() {
            let (mut status, mut texts) = (node_status(view, node), Vec::new());
            if !node.is_virtual() && !node.is_asleep() {
                texts = dangers(&status, view.report_of(&node.name), view.policies.node_rule(node).ceiling());
            }
            texts.extend(RESOURCES.into_iter().filter_map(|resource| unmet_quota(view, node, resource)));
            texts.extend(overbooking(view, node));
            texts.extend(node.offer.faults.clone());
            texts.extend(self.power_trouble(node));

            if status.health == Health::Healthy && !texts.is_empty() {
                status.health = Health::Degraded;
            }
            risks.extend(texts.into_iter().map(|text| Finding::about(format!("node/{}", node.name), text)));
            nodes.push(status);
        }

        for name in view.agents.keys().filter(|name| view.cluster.node(name).is_none()) {
            let text = "no node has this name; start the agent with --node";
            risks.push(Finding::about(format!("agent/{}", name.escape_default()), text.into()));
        }
        if view.history.series().len() >= MOST_SERIES {
            risks.push(Finding::about(
                "learner",
                format!("history is full at {MOST_SERIES} containers; new ones get no advice"),
            ));
        }
        (nodes, risks)
    }
}

fn node_status(view: &View, node: &Node) -> NodeStatus {
    let (agent, current) = (view.agents.get(&node.name), view.report_of(&node.name));
    let last = agent.and_then(|agent| agent.report.as_ref());
    let (orders, facts) = (agent.and_then(|agent| agent.orders.as_ref()), agent.map(|agent| &agent.facts));
    let runs_out = current.and(agent).and_then(|agent| agent.memory_trend.runs_out_in());
    let under_quota = PerResource::from_fn(|resource| used_under_quota(view, node, resource) as u64).into();
    NodeStatus {
        out_of_memory_in: runs_out.map(|time| time.as_secs()),
        first_to_die: runs_out.and_then(|_| first_to_die(view.pods_on(node))).map(|pod| pod.full_name()),
        name: node.name.clone(),
        reporting: current.is_some(),
        health: match current {
            _ if view.revoked.contains(&node.name) => Health::Revoked,
            None if node.is_asleep() => Health::Off,
            None => Health::Silent,
            Some(_) if view.policies.pauses().singles_out(&node.name) => Health::Paused,
            Some(_) => Health::Healthy,
        },
        board: facts.and_then(|facts| facts.board.clone()),
        sensors: current.map(|report| report.node.sensors).unwrap_or_default(),
        ceiling_quota: current.and_then(|report| report.node.ceiling_quota).map(Millicores::cores),
        resizing: view.pods_on(node).filter(has_resize_to_finish).count(),
        reports: agent.map_or(0, |agent| agent.reports),
        agent_version: facts.and_then(|facts| facts.version.clone()),
        last_report: last.map(|(at, _)| *at).or(facts.and_then(|facts| facts.silent_since)),
        model: last.and_then(|(_, report)| report.model),
        orders_taken: last.zip(orders).is_some_and(|((_, report), orders)| report.orders == orders.sequence)
            && agent.is_some_and(Agent::is_briefed),
        cpu_quota: orders.and_then(|orders| orders.cpu_quota).map(Millicores::cores),
        memory_quota: orders.and_then(|orders| orders.memory_quota),
        under_quota,
        offload: offload::of_node(view, node),
        kind: view.kind_of(node),
        cpu_factors: facts.map(|facts| facts.cpu_factors.clone()).unwrap_or_default(),
        system: Totals { cpu: node.system.cpu.cores(), memory: node.system.memory },
        reapplied: last.map_or(0, |(_, report)| report.node.reapplied),
        dropped: last.map(|(_, report)| report.node.dropped).unwrap_or_default(),
    }
}

fn used_under_quota(view: &View, node: &Node, resource: Resource) -> f64 {
    view.pods_under_quota(node).flat_map(|pod| pod.containers).filter_map(|container| container.used(resource)).sum()
}

/// By how much a node's pods exceed a quota, and why nothing is done about it.
pub fn unmet_quota(view: &View, node: &Node, resource: Resource) -> Option<String> {
    let quota = view.quotas_of(node)[resource]?;
    let (leeway, name, why) = match resource {
        Resource::Cpu => (1.1, "CPU", "requests, unready pods and workloads that it has harmed are never throttled"),
        Resource::Memory => (1.0, "memory", "a quota takes cache and slows growth past requests, but ends nothing"),
    };
    let (most, used_by) = (quota as f64 * leeway, |reading| used(resource, reading));
    // The whole report is quick to sum, and seldom too much.
    if view.report_of(&node.name)?.containers.iter().filter_map(used_by).sum::<f64>() <= most {
        return None;
    }
    let used = used_under_quota(view, node, resource);
    if used <= most {
        return None;
    }

    // Rounded, since each new text is a write to the policy's status.
    let percent = (used / quota as f64 * 10.0).round() * 10.0;
    let mut text = format!("uses about {percent}% of a {name} quota of {}: {why}", show(resource, quota));
    if resource == Resource::Memory {
        text += &largest_holder(view, node).unwrap_or_default();
    }
    let obstacles = Overuse::of(view, node).and_then(|overuse| remedy::node::relief(view, &overuse).err());
    for obstacle in obstacles.unwrap_or_default().iter().take(OBSTACLES_SHOWN) {
        text += &format!("; {obstacle}");
    }
    Some(text)
}

fn largest_holder(view: &View, node: &Node) -> Option<String> {
    let pod = view.pods_under_quota(node).max_by_key(|pod| pod.firm_need(Resource::Memory) as u64)?;
    let is_within = pod.firm_need(Resource::Memory) as u64 <= pod.requests().memory;
    Some(format!("; {} holds the most, {} its request", pod.workload, if is_within { "within" } else { "beyond" }))
}

/// The scheduler fills a node up to `allocatable`, and only the kubelet's own reserve can stop it sooner.
fn overbooking(view: &View, node: &Node) -> Option<String> {
    let requested: Bytes = view.cluster.pods_on(&node.name).map(|pod| Bytes(pod.requests().memory)).sum();
    let room = node.room().memory;
    if requested <= room || room == node.allocatable.memory {
        return None;
    }
    let flag = format!("--kubelet-arg=system-reserved=memory={:.0}Mi", node.system.memory.mebibytes());
    Some(format!("its pods request {requested} of memory, but its system leaves {room}; start k3s with {flag}"))
}

fn dangers(node: &NodeStatus, report: Option<&Report>, ceiling: Ceiling) -> Vec<String> {
    let Some(report) = report else { return vec!["no agent is reporting".into()] };
    let sensors = report.node.sensors;
    let is_over = |now: Option<f32>, most: Option<f32>| now.zip(most).is_some_and(|(now, most)| now > 1.1 * most);
    let signs = [
        (report.released, "its agent was released by hand and waits for new orders"),
        (
            report.node.disk_refuses,
            "its agent cannot write to its disk, so it sets no brakes and a restart needs the broker",
        ),
        (report.node.cannot_renew, "its agent cannot renew its certificate; see its log, and its --enrol"),
        (sensors.undervoltage == Some(true), "its supply voltage is too low"),
        (sensors.throttled == Some(true), "its board is slowing the CPU"),
        (ceiling.celsius.is_some() && sensors.celsius.is_none(), "it has a temperature ceiling, but no such sensor"),
        (ceiling.watts.is_some() && sensors.watts.is_none(), "it has a power ceiling, but no such sensor"),
        (
            is_over(sensors.celsius, ceiling.celsius) || is_over(sensors.watts, ceiling.watts),
            "it is over its ceiling: requests, the GPU and unmanaged pods are never throttled",
        ),
    ];
    let mut dangers: Vec<_> = report.node.lacks.iter().map(ToString::to_string).collect();
    dangers.extend(signs.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned()));
    if let Some((seconds, pod)) = node.out_of_memory_in.zip(node.first_to_die.as_ref()) {
        let when = if seconds == 0 {
            "it is out of memory".into()
        } else {
            format!("at this rate it runs out of memory in about {} min", seconds.div_ceil(60))
        };
        dangers.push(format!("{when}; {pod} would die first"));
    }
    dangers
}

//! A pod with all that is known about it: what most loops and rules look at.

use super::{
    Entry, Outcome, Plan, START, Series, View, WorkloadState, agent,
    means::{Mean, used},
};
use crate::{
    cluster::{Budget, Container, Harm, Limits, Node, Pod},
    policy::{Allow, Governance, Manage, NodeRule},
    resources::{Bounds, Field, Floor, PerResource, Resources, Sizes},
};
use std::{ops::Deref, time::Duration};
use trimtab_common::{
    units::{Bytes, MINUTE, Millicores, Resource, Time},
    wire::{ContainerReport, MemoryReport, OffloadDetails, Report, Shortage},
};

/// No limit grows past this many times what a rescue may give, so that a leak cannot take the node.
const GROWTH: f64 = 4.0;
/// How long a source of latency may take to give a first answer.
const LATENCY_PATIENCE: Duration = Duration::from_secs(2 * MINUTE.as_secs());

pub struct PodView<'a> {
    pub view: &'a View,
    pub object: &'a Pod,
    pub node: &'a Node,
    /// The node's last report, unless its agent is silent.
    pub report: Option<&'a Report>,
    pub governance: Governance<'a>,
    /// Its resizes, oldest first.
    pub journal: &'a [Entry],
    /// Of its workload.
    pub state: Option<&'a WorkloadState>,
    pub limits: Limits,
    pub containers: Vec<ContainerView<'a>>,
}

pub struct ContainerView<'a> {
    pub object: &'a Container,
    pub declared: Resources,
    pub reading: Option<&'a ContainerReport>,
    pub offload: Option<OffloadDetails>,
    pub series: Option<&'a Series>,
    pub means: PerResource<Option<Mean>>,
    /// By the last report, a cut of ours throttles it or takes its cache.
    pub restricted: PerResource<bool>,
}

impl Deref for PodView<'_> {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        self.object
    }
}

impl Deref for ContainerView<'_> {
    type Target = Container;

    fn deref(&self) -> &Container {
        self.object
    }
}

impl ContainerView<'_> {
    pub fn memory(&self) -> Option<MemoryReport> {
        self.reading?.memory
    }

    /// Whether it sizes itself by its memory limit, so that a lower limit would only lower its use.
    pub fn sizes_itself_by_limit(&self) -> bool {
        self.follows_limit || self.series.is_some_and(|series| series.memo.jvm)
    }

    /// In the resource's own unit, and net of what offload has freed.
    pub fn used(&self, resource: Resource) -> Option<f64> {
        let freed = if resource == Resource::Memory { self.freed() } else { Bytes(0) };
        Some((used(resource, self.reading?)? - freed.0 as f64).max(0.0))
    }

    /// What it would use if it were let, in the resource's own unit.
    pub fn need(&self, resource: Resource) -> Option<f64> {
        let now = match resource {
            Resource::Cpu if self.restricted.cpu => self.reading?.cpu.map(|cpu| cpu.demand.0 as f64),
            Resource::Cpu => None,
            Resource::Memory => self.memory().map(|memory| memory.working_set.0 as f64),
        };
        self.means[resource].map(|mean| mean.used).into_iter().chain(now).reduce(f64::max)
    }

    /// The most CPU that a start has been seen to want.
    pub fn start_cpu(&self, now: Time) -> Option<Millicores> {
        Floor::at(self.series?.memo.start_cpu, now).map(Millicores)
    }

    pub fn is_starting(&self, now: Time) -> bool {
        self.running.as_ref().is_none_or(|run| now.since(run.since) < START)
    }

    /// A cut has harmed its workload within the last day.
    pub fn is_rolled_back(&self, now: Time) -> bool {
        self.series.is_some_and(|series| series.memo.rolled_back_until > Some(now))
    }

    /// The lowest memory limit that is clear of the next rescue, and of what kills have shown.
    pub fn safe_memory_limit(&self, now: Time) -> Option<u64> {
        let floors =
            self.series.iter().flat_map(|series| [series.memo.limit_floors.memory, series.memo.wanted_by_kills]);
        let floor = floors.filter_map(|floor| Floor::at(floor, now)).max();
        floor.max(Some(self.memory()?.held.times(1.5).ceil_to(Bytes::mib(1)).0))
    }
}

impl<'a> PodView<'a> {
    /// `node` may be one that the pod is not on yet.
    pub fn new(view: &'a View, pod: &'a Pod, node: &'a Node, rule: &NodeRule<'a>) -> Self {
        let agent = view.agents.get(&node.name);
        let report = agent.and_then(|agent| agent.current(view.now));
        let containers = pod.containers.iter().map(|container| {
            let reading = report.and_then(|report| agent::reading(report, pod, container));
            let measured = PerResource::from_fn(|resource| {
                agent.zip(reading).map_or((None, false), |(agent, reading)| agent.means[resource].of(&reading.id))
            });
            ContainerView {
                object: container,
                declared: pod.declared(container),
                reading,
                offload: agent.zip(reading).and_then(|(agent, it)| agent.details.as_ref()?.of(&it.id)?.offload),
                series: view.history.series_of(pod, container, node),
                means: PerResource::from_fn(|resource| measured[resource].0),
                restricted: PerResource::from_fn(|resource| measured[resource].1),
            }
        });
        Self {
            view,
            object: pod,
            node,
            report,
            governance: view.policies.govern(pod, &view.cluster.subject(pod), rule, view.now),
            journal: view.journal.resizes_of(&pod.uid),
            state: view.workloads.state(&pod.workload),
            limits: view.cluster.limits_in(&pod.workload.namespace),
            containers: containers.collect(),
        }
    }

    /// What each container should become, as far as that differs from what it is. `None` if nothing does.
    pub fn changes(&self, wanted: impl Fn(&ContainerView<'_>) -> Option<Resources>) -> Option<Sizes> {
        let mut sizes = Sizes::new();
        for container in &self.containers {
            let change = wanted(container).unwrap_or_default().unlike(&container.spec);
            if !change.is_empty() {
                sizes.insert(container.name.clone(), change);
            }
        }
        (!sizes.is_empty()).then_some(sizes)
    }

    pub fn manage(&self, container: &Container, resource: Resource) -> Manage {
        self.governance.rules.manage_of(&container.name)[resource]
    }

    pub fn bounds(&self, resource: Resource) -> Bounds {
        self.governance.rules.bounds[resource].within(self.limits.bounds[resource])
    }

    /// How its workload's quota is being met, if that quota reaches this pod.
    pub fn plan(&self) -> Option<&'a Plan> {
        let plan = self.state?.plan.as_ref()?;
        let reaches = self.governance.has_quota() || (plan.sizes.is_empty() && !self.governance.ignored);
        (plan.in_force && reaches && !self.governance.paused).then_some(plan)
    }

    /// This container's part in that.
    pub fn share(&self, container: &Container) -> Option<Resources> {
        self.plan()?.sizes.get(&container.name).copied()
    }

    /// Whether that share sets this field.
    pub fn is_set_by_quota(&self, container: &Container, field: Field) -> bool {
        self.share(container).is_some_and(|share| share.get(field).is_some())
    }

    pub fn harm(&self) -> Option<&'a Harm> {
        self.state?.harm(self.governance.latency().max_increase, self.view.now)
    }

    /// Its node's CPU quota has harmed it, and so leaves it alone.
    pub fn is_high_priority(&self) -> bool {
        self.harm().is_some_and(|harm| harm.high_priority)
    }

    /// No quota bites before there is a latency to compare with, unless its source stays silent.
    pub fn is_measuring_latency(&self) -> bool {
        if self.governance.latency().source.is_none() || self.view.workloads.usual_latency(&self.workload).is_some() {
            return false;
        }
        let asked_since = self.view.workloads.latency(&self.workload).and_then(|latency| latency.asked_since);
        asked_since.is_none_or(|since| self.view.now.since(since) < LATENCY_PATIENCE)
    }

    /// Whether its node's `protect` must neither slow nor end it.
    pub fn is_spared(&self) -> bool {
        let is_excluded = self.view.policies.protector_of(self.node).is_some_and(|it| it.head.excludes(&self.workload));
        self.governance.paused || self.governance.ignored || is_excluded
    }

    /// Why its agent holds back the growth of a container.
    pub fn slowed(&self, container: &ContainerView<'_>) -> Option<Shortage> {
        self.view.agents.get(&self.node.name)?.details.as_ref()?.of(&container.reading?.id)?.slowed
    }

    pub fn lost_readiness_at(&self) -> Option<Time> {
        self.view.unready_at.get(&self.uid).copied()
    }

    pub fn is_resizing(&self) -> bool {
        self.view.resizes.contains_key(&self.uid)
    }

    /// Whether it may hold memory that its cgroups do not show.
    pub fn has_gpu_buffers(&self) -> bool {
        self.object.has_gpu_buffers_on(self.node)
    }

    /// The kubelet has applied the spec. It goes on showing a rescued limit that the runtime kept through a resize,
    /// even after the agent has taken that back, so the cgroup has the last word.
    pub fn is_settled(&self) -> bool {
        self.containers.iter().all(|container| {
            let (spec, mut in_force) = (container.spec, container.in_force());
            let is_back = container.memory().is_some_and(|memory| memory.limit == spec.memory_limit);
            if in_force.memory_limit > spec.memory_limit && is_back {
                in_force.memory_limit = spec.memory_limit;
            }
            in_force == spec
        })
    }

    /// Only a running container with a memory limit can have been rescued, or be hurt by a stale reading.
    pub fn needs_reading(&self) -> bool {
        self.containers.iter().any(|container| container.running.is_some() && container.spec.memory_limit.is_some())
    }

    /// The pods of a Job get their size when they are created, and a bare pod only if a policy names it.
    pub fn is_resized_in_place(&self) -> bool {
        self.workload.is_service() || self.is_named_by_its_policy()
    }

    pub fn is_named_by_its_policy(&self) -> bool {
        let ruling = self.view.policies.ruling(&self.view.cluster.subject(self.object));
        ruling.main.is_some_and(|policy| policy.target.name.is_some())
    }

    /// What its node's `protect` allows. A workload's own policy can withhold it, by listing what it allows.
    pub fn allowed_by_protect(&self) -> Option<Allow> {
        let head = &self.view.policies.protector_of(self.node)?.head;
        if !head.is_enforced() || head.excludes(&self.workload) || self.governance.protected {
            return None;
        }
        let own = self.governance.own.filter(|own| own.lists_allowed);
        Some(own.map_or(head.allow, |own| head.allow.and(own.allow)))
    }

    pub fn is_in_busy_hours_of_protect(&self) -> bool {
        self.view.policies.protector_of(self.node).is_some_and(|policy| policy.head.is_busy(self.view.now))
    }

    pub fn may_rescue(&self, container: &Container) -> bool {
        self.governance.managed && self.manage(container, Resource::Memory) != Manage::Off
    }

    /// Whether right-sizing decides this field.
    pub fn is_right_sized(&self, container: &Container, field: Field) -> bool {
        self.may_right_size(container, field) && !self.is_left_to_autoscaler(container, field)
    }

    /// The same, were there no autoscaler. A field that a quota sets is not right-sized.
    pub fn may_right_size(&self, container: &Container, field: Field) -> bool {
        let resource = field.resource();
        let is_managed = match self.manage(container, resource) {
            Manage::Off => false,
            Manage::Requests => field == Field::Request(resource) && !self.is_guaranteed(),
            Manage::RequestsAndLimits => true,
        };
        is_managed && self.governance.right_sized[resource] && !self.is_set_by_quota(container, field)
    }

    /// How high a limit may go, from what was declared: a ceiling that followed the limit would be none.
    /// `far` is for a need that no leak explains, or a limit that the user handed over.
    pub fn ceiling(&self, container: &ContainerView<'_>, resource: Resource, far: bool) -> Option<u64> {
        let far = far || self.manage(container, resource) == Manage::RequestsAndLimits;
        let factor = self.governance.rules.rescue_factor * if far { GROWTH } else { 1.0 };
        let grown = (container.declared.get(Field::Limit(resource))? as f64 * factor) as u64;
        Some(grown.min(self.bounds(resource).max.unwrap_or(u64::MAX)).min(self.node.room().get(resource)))
    }

    /// The memory limit that kills call for, and the ceiling on it.
    pub fn wanted_by_kills(&self, container: &ContainerView<'_>) -> Option<(Bytes, Bytes)> {
        let memo = &container.series?.memo;
        let wanted = Floor::at(memo.wanted_by_kills, self.view.now)?;
        Some((Bytes(wanted), Bytes(self.ceiling(container, Resource::Memory, memo.killed_at_start)?)))
    }

    pub fn need(&self, resource: Resource) -> f64 {
        self.containers.iter().filter_map(|container| container.need(resource)).sum()
    }

    /// Less what offload has freed.
    pub fn net_need(&self, resource: Resource) -> f64 {
        let freed = if resource == Resource::Memory {
            self.containers.iter().map(ContainerView::freed).sum()
        } else {
            Bytes(0)
        };
        (self.need(resource) - freed.0 as f64).max(0.0)
    }

    /// What a quota cannot take from it without harm: cache and idle memory that is offloaded do not count.
    pub fn firm_need(&self, resource: Resource) -> f64 {
        match resource {
            Resource::Cpu => self.need(resource),
            Resource::Memory => self.containers.iter().filter_map(|it| Some(self.firm_memory(it)?.0 as f64)).sum(),
        }
    }

    /// What it takes of a node: its requests, or its use if that is more.
    pub fn footprint(&self) -> PerResource<u64> {
        let requests = self.requests();
        PerResource::from_fn(|resource| requests[resource].max(self.net_need(resource) as u64))
    }

    /// How much of one of its budgets is spent. A resize is noted before it is made, and so also if it then fails.
    pub fn spent(&self, budget: &Budget) -> usize {
        let has_failed = |at: Time| self.journal.iter().rev().any(|entry| entry.at == at && entry.has_failed());
        budget.spent(self.view.now).filter(|at| !has_failed(*at)).count()
    }

    /// Whether a field is not what Trimtab last made it.
    pub fn is_undone(&self, container: &Container, field: Field) -> bool {
        let Some(last) = self.journal.iter().rfind(|entry| entry.touches(&container.name, field)) else { return false };
        last.outcome == Outcome::Applied && last.to[&container.name].get(field) != container.spec.get(field)
    }
}

//! Joins orders, readings and the parts that act on them.

use crate::{
    Effect, Ledger, Limit, Models, NodeReading, Reading, Stored, Write,
    backlog::Backlog,
    boost::{self, Boosts},
    cache::CacheWatch,
    ceiling::CeilingController,
    latency::Probes,
    meter::Meter,
    orders::{order_for, order_of, orders_of_pod, sort, worth_storing},
    quota::{self, CpuQuota, Member},
    reclaim,
    rescue::{Budget, RescuePass, RescueState},
    trial::Trial,
    voter::Voter,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use trimtab_common::{
    forecast::Forecaster,
    topic::Channel,
    units::{Bytes, Millicores},
    wire::{
        CacheUse, ContainerDetails, ContainerOrder, ContainerReport, CpuReport, DeclaredCpu, Details, Dropped,
        MOST_USERS, MemoryReport, Message, MissingFeature, NodeReport, Orders, Probe, Report, WireError,
    },
};

const RECLAIM_EVERY: Duration = Duration::from_secs(10);
/// While a probed pod is throttled, so that harm is known within seconds.
const FREQUENT_REPORT_EVERY: Duration = Duration::from_secs(4);
const DETAILS_EVERY: Duration = Duration::from_secs(60);

/// All times are since some fixed moment on a monotonic clock: a board's wall clock can jump by weeks.
#[derive(Debug)]
pub struct Agent {
    stored: Stored,
    models: Models,
    probes: Probes,
    containers: BTreeMap<String, Tracked>,
    cpu_quota: CpuQuota,
    boosts: Boosts,
    ceiling: CeilingController,
    /// The daemon carries it over from the last run.
    pub backlog: Backlog,
    /// How much of it the learner has asked for.
    recalled: Option<Duration>,
    trial: Option<Trial>,
    voter: Voter,
    report_every: Duration,
    last_report: Option<Duration>,
    last_details: Option<(Duration, Details)>,
    reports_often: bool,
    last_reclaim: Option<Duration>,
    report_due: bool,
    reapplied: u64,
    dropped: Dropped,
}

#[derive(Debug, Default)]
struct Tracked {
    meter: Meter,
    rescue: RescueState,
    cache: CacheWatch,
    first_seen: Option<Duration>,
    under_quota: bool,
    oom_kills: u64,
    reclaimed: Bytes,
}

impl Tracked {
    fn is_starting(&self, now: Duration) -> bool {
        self.first_seen.is_some_and(|seen| now.saturating_sub(seen) < boost::START)
    }
}

/// The writes of one step, with the ledger that must be on disk before them.
pub(crate) struct Plan<'a> {
    pub ledger: &'a mut Ledger,
    pub reapplied: u64,
    /// The learner should hear of this step at once.
    pub urgent: bool,
    writes: Vec<Effect>,
}

impl Plan<'_> {
    pub fn write(&mut self, id: &str, write: Write) {
        self.writes.push(Effect::Write(id.to_owned(), write));
    }
}

impl Agent {
    pub fn new(mut stored: Stored, models: Models, report_every: Duration) -> Self {
        sort(&mut stored.orders);
        Self {
            stored,
            models,
            probes: Probes::default(),
            containers: BTreeMap::new(),
            cpu_quota: CpuQuota::default(),
            boosts: Boosts::default(),
            ceiling: CeilingController::default(),
            backlog: Backlog::default(),
            recalled: None,
            trial: None,
            voter: Voter::default(),
            report_every,
            last_report: None,
            last_details: None,
            reports_often: false,
            last_reclaim: None,
            report_due: false,
            reapplied: 0,
            dropped: Dropped::default(),
        }
    }

    /// Whether the agent may write to this container, and so must read back what it would write.
    pub fn acts_on(&self, id: &str, pod_uid: &str, name: Option<&str>) -> bool {
        // A pod's weight is written through any of its containers, but not through its sandbox, which has no name.
        let may_boost = self.boosts.covers(pod_uid) || self.stored.declared_cpu.of_pod(pod_uid).is_some();
        order_for(&self.stored.orders, id, pod_uid, name).is_some()
            || self.stored.ledger.mentions(id)
            || (may_boost && name.is_some())
    }

    /// Whether a container is about to change under us, or has a raised limit that another writer could take away.
    pub fn may_change(&self, id: &str, pod_uid: &str) -> bool {
        self.stored.ledger.rescues.contains_key(id)
            || self.boosts.covers(pod_uid)
            || orders_of_pod(&self.stored.orders, pod_uid).any(|order| order.resizing)
    }

    pub fn is_retired(&self) -> bool {
        self.stored.orders.retired
    }

    pub fn has_ceiling(&self) -> bool {
        self.stored.orders.ceiling.is_set()
    }

    /// Whether a tick now would report, and so needs every reading fresh.
    pub fn will_report(&self, now: Duration) -> bool {
        let every = if self.reports_often { self.report_every.min(FREQUENT_REPORT_EVERY) } else { self.report_every };
        // Ticks jitter; without the allowance a report would often be a whole tick late.
        self.report_due || self.last_report.is_none_or(|last| now.saturating_sub(last) >= every.mul_f32(0.95))
    }

    /// The requests to time now. Each result comes back through [`Self::handle_probe`].
    pub fn probes(&self) -> &[Probe] {
        &self.stored.orders.probes
    }

    pub fn handle_probe(&mut self, pod_uid: &str, took: Duration) {
        self.probes.add(pod_uid, took);
    }

    /// Takes a message from the broker. A bad one is counted and changes nothing else.
    pub fn handle_message(&mut self, channel: Channel, payload: &[u8]) -> Result<Option<Effect>, WireError> {
        let effect = Message::decode(channel, payload).and_then(|message| match message {
            Message::Orders(orders) => Ok(self.take_orders(orders)),
            Message::DeclaredCpu(declared) => Ok(self.take_declared_cpu(declared)),
            Message::Recall { seconds } => {
                // The learner may be a new one, which has no details yet.
                self.last_details = None;
                self.recalled = Some(Duration::from_secs(seconds.into()));
                Ok(None)
            }
            Message::ResendNames => {
                self.report_due = true;
                Ok(Some(Effect::ResendNames))
            }
            Message::Candidate(file) => {
                let candidate = (!file.is_empty()).then(|| Forecaster::from_bytes(&file)).transpose();
                self.trial = candidate.map_err(|_| WireError::Malformed)?.map(Trial::of);
                Ok(None)
            }
            Message::Relay(relay) => {
                self.voter.take_relay(relay);
                Ok(None)
            }
            Message::Survey(addresses) => Ok(Some(Effect::Survey(addresses.into_iter().take(MOST_USERS).collect()))),
            Message::ShutDown => Ok(Some(Effect::ShutDown)),
            Message::Actor(file) => self.voter.take_actor(&file).map(|()| None).map_err(|_| WireError::Malformed),
            models => Ok((self.models.take(&models)? && !self.is_retired()).then_some(Effect::PersistModels(models))),
        });
        effect.inspect_err(|error| self.dropped.count(*error))
    }

    fn take_orders(&mut self, mut orders: Orders) -> Option<Effect> {
        sort(&mut orders);
        // Answer even stale orders: the report tells the learner which number to beat.
        self.report_due = true;
        if orders.sequence <= self.stored.orders.sequence {
            return None;
        }
        let changed = self.stored.released || worth_storing(&orders) != worth_storing(&self.stored.orders);
        (self.stored.orders, self.stored.released) = (orders, false);
        changed.then(|| Effect::Persist(self.stored.clone()))
    }

    fn take_declared_cpu(&mut self, declared: DeclaredCpu) -> Option<Effect> {
        if declared == self.stored.declared_cpu {
            return None;
        }
        self.stored.declared_cpu = declared;
        Some(Effect::Persist(self.stored.clone()))
    }

    /// The regular step, with a reading of every container on the node.
    pub fn handle_tick(&mut self, now: Duration, node: &NodeReading, readings: &[Reading]) -> Vec<Effect> {
        let present: BTreeSet<_> = readings.iter().map(|reading| &reading.id).collect();
        self.containers.retain(|id, _| present.contains(id));
        for reading in readings {
            let tracked = self.containers.entry(reading.id.clone()).or_default();
            tracked.under_quota = order_of(&self.stored.orders, reading).is_some_and(|order| order.under_quota);
            let forecast =
                tracked.under_quota && (self.stored.orders.cpu_quota.is_some() || self.stored.orders.ceiling.is_set());
            tracked.meter.observe(now, reading, node.cores, forecast, self.models.forecaster.as_ref());
            tracked.first_seen.get_or_insert(now);
            if let Some(memory) = reading.memory {
                tracked.cache.observe(now, memory);
            }
        }
        let used =
            self.containers.values().filter(|it| it.under_quota).filter_map(|it| it.meter.usage()).reduce(|a, b| a + b);
        self.ceiling.step(now, self.stored.orders.ceiling, node.sensors, used);
        if let Some((trial, current)) = self.trial.as_mut().zip(self.models.forecaster.as_ref()) {
            trial.observe(current, self.containers.iter().filter_map(|(id, it)| Some((id, it.meter.usage()?))));
        }
        let mut effects = self.step(|agent, plan| {
            plan.ledger.retain(|id| agent.containers.contains_key(id));
            agent.rescue(now, node, readings, plan);
            agent.boost(now, readings, plan);
            agent.enforce_cpu_quota(now, readings, plan);
            agent.enforce_memory_quota(now, node, readings, plan);
        });
        let last_report = *self.last_report.get_or_insert(now);
        let probed = |reading: &&Reading| self.probes().iter().any(|probe| probe.pod_uid == reading.pod_uid);
        self.reports_often =
            readings.iter().filter(probed).any(|reading| self.containers[&reading.id].meter.was_throttled());
        effects.extend(self.vote(now, readings));
        let recalled = self.recalled.take().map(|span| self.backlog.recall(now, span));
        effects.extend(recalled.map(|summaries| Effect::Publish(Message::Backfill(summaries))));
        if now > last_report && self.will_report(now) {
            effects.extend(self.new_details(now, node, readings).map(|it| Effect::Publish(Message::Details(it))));
            let report = self.report(now - last_report, node, readings);
            self.backlog.add(now, &report);
            effects.push(Effect::Publish(Message::Report(report)));
            (self.last_report, self.report_due) = (Some(now), false);
        }
        effects
    }

    fn vote(&mut self, now: Duration, readings: &[Reading]) -> Option<Effect> {
        let votes = self.voter.vote(now, |pod| {
            let of_pod = readings.iter().filter(|reading| reading.pod_uid == pod);
            let each = of_pod.filter_map(|reading| self.containers.get_mut(&reading.id)?.meter.take_for_vote());
            each.reduce(|sum, one| [sum[0] + one[0], sum[1] + one[1]])
        });
        (!votes.is_empty()).then_some(Effect::Publish(Message::Votes(votes)))
    }

    /// A look between ticks at containers whose `memory.events` changed.
    pub fn handle_wake(&mut self, now: Duration, node: &NodeReading, readings: &[Reading]) -> Vec<Effect> {
        self.step(|agent, plan| agent.rescue(now, node, readings, plan))
    }

    /// Undoes every write that can be undone safely. The orders stay for the next start.
    pub fn handle_stop(&mut self, now: Duration, node: &NodeReading, readings: &[Reading]) -> Vec<Effect> {
        let orders = std::mem::take(&mut self.stored.orders);
        let declared_cpu = std::mem::take(&mut self.stored.declared_cpu);
        let mut effects = self.step(|agent, plan| {
            agent.rescue(now, node, readings, plan);
            agent.boost(now, readings, plan);
            agent.enforce_cpu_quota(now, readings, plan);
        });
        (self.stored.orders, self.stored.declared_cpu) = (orders, declared_cpu);
        effects.retain(|effect| matches!(effect, Effect::Write(..)));
        effects.push(Effect::Persist(self.stored.clone()));
        effects
    }

    /// Drops the orders and lifts every cap and brake, also those that the ledger has lost.
    /// Only newer orders start the agent again.
    pub fn handle_release(&mut self, now: Duration, node: &NodeReading, readings: &[Reading]) -> Vec<Effect> {
        self.stored.orders = Orders { sequence: self.stored.orders.sequence, ..Orders::default() };
        (self.stored.released, self.report_due) = (true, true);
        for reading in readings.iter().filter(|reading| reading.memory.is_some()) {
            self.stored.ledger.brakes.insert(reading.id.clone());
        }
        readings.iter().for_each(|reading| quota::adopt(reading, &mut self.stored.ledger));
        self.handle_stop(now, node, readings)
    }

    fn step(&mut self, decide: impl FnOnce(&mut Self, &mut Plan<'_>)) -> Vec<Effect> {
        let mut ledger = self.stored.ledger.clone();
        let mut plan = Plan { ledger: &mut ledger, reapplied: 0, urgent: false, writes: Vec::new() };
        decide(self, &mut plan);
        let Plan { reapplied, urgent, writes: mut effects, .. } = plan;
        self.reapplied += reapplied;
        self.report_due |= urgent;
        let before = std::mem::replace(&mut self.stored.ledger, ledger);
        if before != self.stored.ledger {
            // A new entry must be on disk before its write, and an old one must stay until after its undoing.
            let place = if self.stored.ledger.adds_to(&before) { 0 } else { effects.len() };
            effects.insert(place, Effect::Persist(self.stored.clone()));
        }
        effects
    }

    fn rescue(&mut self, now: Duration, node: &NodeReading, readings: &[Reading], plan: &mut Plan<'_>) {
        let held = |id: &String| self.containers.get(id).map(|tracked| tracked.rescue.held).unwrap_or_default();
        let promised = plan.ledger.rescues.iter().map(|(id, rescue)| rescue.to - held(id).max(rescue.from)).sum();
        let held_under_quota = self.containers.values().filter(|t| t.under_quota).map(|t| t.rescue.held).sum();
        let left_of_quota = self.stored.orders.memory_quota.map(|quota| quota - held_under_quota);
        let mut pass = RescuePass::new(now, node, Budget::new(node, promised, left_of_quota));
        for reading in readings {
            let tracked = self.containers.entry(reading.id.clone()).or_default();
            let before = (tracked.rescue.obstacle, tracked.oom_kills);
            tracked.meter.observe_memory(reading);
            tracked.oom_kills = reading.memory.map_or(0, |memory| memory.oom_kills);
            pass.look(reading, order_of(&self.stored.orders, reading), &mut tracked.rescue, plan);
            plan.urgent |= before != (tracked.rescue.obstacle, tracked.oom_kills);
        }
    }

    fn boost(&mut self, now: Duration, readings: &[Reading], plan: &mut Plan<'_>) {
        let is_starting = |reading: &Reading| {
            !self.stored.released && self.containers.get(&reading.id).is_some_and(|tracked| tracked.is_starting(now))
        };
        self.boosts.step(&self.stored.declared_cpu, readings, is_starting, plan);
    }

    fn enforce_cpu_quota(&mut self, now: Duration, readings: &[Reading], plan: &mut Plan<'_>) {
        let orders = &self.stored.orders;
        let quota = self.cpu_quota();
        let mut members = Vec::new();
        for reading in readings {
            let capped = |order: &&ContainerOrder| {
                order.cpu_cap.is_some() || (order.under_quota && (quota.is_some() || orders.ceiling.is_set()))
            };
            let order = order_of(orders, reading).filter(capped);
            if let Some((order, tracked)) = order.zip(self.containers.get(&reading.id)) {
                let (meter, mib) =
                    (&tracked.meter, reading.memory.map_or(0.0, |memory| memory.working_set.mebibytes()));
                let sensitivity = self.models.weight(&order.workload, meter.forecast().unwrap_or(0.1), mib);
                let weight = f64::from(order.weight.max(1)) * sensitivity * self.voter.boost(&reading.pod_uid);
                let start_floor = if tracked.is_starting(now) {
                    self.stored.declared_cpu.of_container(&order.pod_uid, &order.name)
                } else {
                    None
                };
                members.push(Member { reading, order, meter, weight, start_floor });
            } else if reading.bandwidth.is_some() {
                quota::restore(reading, plan);
                plan.ledger.bandwidths.remove(&reading.id);
            }
        }
        self.cpu_quota.enforce(quota, &members, plan);
    }

    fn cpu_quota(&self) -> Option<Millicores> {
        self.stored.orders.cpu_quota.into_iter().chain(self.ceiling.quota()).min()
    }

    fn enforce_memory_quota(&mut self, now: Duration, node: &NodeReading, readings: &[Reading], plan: &mut Plan<'_>) {
        if node.lacks.contains(&MissingFeature::Reclaim)
            || self.last_reclaim.is_some_and(|last| now - last < RECLAIM_EVERY)
        {
            return;
        }
        self.last_reclaim = Some(now);
        let orders = &self.stored.orders;
        let members: Vec<_> = readings.iter().filter(|reading| self.containers[&reading.id].under_quota).collect();
        let own = readings
            .iter()
            .filter_map(|reading| Some(reclaim::amounts(order_of(orders, reading)?.memory_cap?, &[reading])));
        let mut amounts = BTreeMap::new();
        for (id, amount) in own.chain(orders.memory_quota.map(|quota| reclaim::amounts(quota, &members))).flatten() {
            amounts.entry(id).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
        }
        for (id, amount) in amounts {
            plan.write(id, Write::Reclaim(amount));
            self.containers.entry(id.to_owned()).and_modify(|tracked| tracked.reclaimed = tracked.reclaimed + amount);
        }
    }

    /// `None` while the learner has them. The memory of services always drifts, and can wait for the minute.
    fn new_details(&mut self, now: Duration, node: &NodeReading, readings: &[Reading]) -> Option<Details> {
        let mut containers = Vec::new();
        for reading in readings {
            let cache = self.containers[&reading.id].cache.verdict();
            if reading.jvm || cache != CacheUse::Unknown {
                containers.push(ContainerDetails { id: reading.id.clone(), jvm: reading.jvm, cache });
            }
        }
        let details = Details { services: node.services, containers, declared_cpu: self.stored.declared_cpu.id() };

        if let Some((sent, last)) = &self.last_details
            && now - *sent < DETAILS_EVERY
            && last.containers == details.containers
            && last.declared_cpu == details.declared_cpu
        {
            return None;
        }
        self.last_details = Some((now, details.clone()));
        Some(details)
    }

    fn report(&mut self, span: Duration, node: &NodeReading, readings: &[Reading]) -> Report {
        let containers = readings.iter().filter_map(|reading| {
            let tracked = self.containers.get_mut(&reading.id)?;
            let (cpu, held_peak) = tracked.meter.take();
            let cap = CpuQuota::cap_of(reading).filter(|_| self.stored.ledger.bandwidths.contains_key(&reading.id));
            Some(ContainerReport {
                id: reading.id.clone(),
                pod_uid: reading.pod_uid.clone(),
                name: reading.name.clone(),
                cpu: cpu.map(|cpu| CpuReport { cap, pressure: reading.cpu_pressure, ..cpu }),
                memory: reading.memory.map(|memory| MemoryReport {
                    usage: memory.current,
                    working_set: memory.working_set,
                    held: memory.held,
                    held_peak,
                    limit: memory.max.finite(),
                    oom_kills: memory.oom_kills,
                    braked: self.stored.ledger.brakes.contains(&reading.id) && memory.high != Some(Limit::Max),
                    rescued: self.stored.ledger.rescues.get(&reading.id).map(|rescue| rescue.to),
                    obstacle: tracked.rescue.obstacle,
                    reclaimed: tracked.reclaimed,
                    pressure: reading.memory_pressure,
                }),
            })
        });
        Report {
            containers: containers.collect(),
            orders: self.stored.orders.sequence,
            released: self.stored.released,
            model: self.models.ids().0,
            specialists: self.models.ids().1,
            latencies: self.probes.take(),
            trial: self.trial.as_ref().map(|trial| trial.score),
            span_ms: u32::try_from(span.as_millis()).unwrap_or(u32::MAX),
            node: NodeReport {
                cpu_usage: node.cpu_usage,
                memory_total: node.memory_total,
                memory_available: node.memory_available,
                lacks: node.lacks.clone(),
                reapplied: self.reapplied,
                dropped: self.dropped,
                sensors: node.sensors,
                ceiling_quota: self.ceiling.quota(),
                disk_refuses: node.disk_refuses,
                cannot_renew: node.cannot_renew,
            },
        }
    }
}

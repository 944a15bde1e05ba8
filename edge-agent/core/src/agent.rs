//! Joins orders, readings and the parts that act on them.

mod memory;
mod offload;
mod reports;

use crate::{
    Effect, Floors, Ledger, Models, NodeReading, Reading, Stored, Write,
    backlog::Backlog,
    boost::{self, Boosts},
    cache::CacheWatch,
    ceiling::CeilingController,
    guard::Guard,
    interventions::Record,
    latency::Probes,
    meter::Meter,
    offload::{Offload, Shadow},
    orders::{order_for, order_of, orders_of_pod, sort, worth_storing},
    protect::{Flood, Growth, Slowing},
    quota::{self, CpuQuota, Member},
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
    offload::Outcome,
    topic::Channel,
    units::{Bytes, Millicores},
    wire::{
        Briefing, ContainerOrder, Details, Dropped, MOST_USERS, Message, NODE_CRITICAL, Orders, Probe, Shortage,
        WireError,
    },
};

/// On a protected node a node-critical pod, as the agent is, has the CPU weight of at least this request.
const CRITICAL_CPU: Millicores = Millicores(250);
/// While a probed pod is throttled, so that harm is known within seconds.
const FREQUENT_REPORT_EVERY: Duration = Duration::from_secs(4);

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
    guard: Guard,
    shadow: Shadow,
    last_step: Option<offload::LastStep>,
    /// Of offload, for the next details.
    outcomes: Vec<Outcome>,
    /// Of all that is in the node's zram.
    compression: Option<f32>,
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
    last_tick: Duration,
    last_reclaim: Option<Duration>,
    /// The daemon has floors and a watchlist of ours.
    is_protecting: bool,
    /// The node has little memory to spare.
    is_short: bool,
    has_unstored_interventions: bool,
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
    growth: Growth,
    /// Where a brake stands in the way of its growth. In `Advise` mode, where one would.
    slowing: Option<Slowing>,
    /// It has got there.
    slowed: Option<Shortage>,
    /// Since when it has held more than its brake allows, for want of its node's memory.
    past_brake_since: Option<Duration>,
    flood: Option<Flood>,
    offload: Offload,
    has_open_swap: bool,
    /// When each kind of measure was last recorded for it.
    recorded: memory::Recorded,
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
            shadow: Shadow::new(&stored.briefing.offload_model),
            last_step: None,
            outcomes: Vec::new(),
            compression: None,
            stored,
            models,
            probes: Probes::default(),
            containers: BTreeMap::new(),
            cpu_quota: CpuQuota::default(),
            boosts: Boosts::default(),
            ceiling: CeilingController::default(),
            guard: Guard::default(),
            backlog: Backlog::default(),
            recalled: None,
            trial: None,
            voter: Voter::default(),
            report_every,
            last_report: None,
            last_details: None,
            reports_often: false,
            last_tick: Duration::ZERO,
            last_reclaim: None,
            is_protecting: false,
            is_short: false,
            has_unstored_interventions: false,
            report_due: false,
            reapplied: 0,
            dropped: Dropped::default(),
        }
    }

    /// Whether the agent may write to this container, and so must read back what it would write.
    pub fn acts_on(&self, id: &str, pod_uid: &str, name: Option<&str>) -> bool {
        // A pod's weight is written through any of its containers, but not through its sandbox, which has no name.
        let may_boost = self.boosts.covers(pod_uid) || self.stored.briefing.declared_cpu.of_pod(pod_uid).is_some();
        let is_protected = self.is_protecting || self.protection().is_some();
        order_for(&self.stored.orders, id, pod_uid, name).is_some()
            || self.containers.get(id).is_some_and(|tracked| tracked.slowing.is_some() || tracked.has_open_swap)
            || self.offload_order(pod_uid, name).is_some()
            || self.stored.ledger.mentions(id)
            || ((may_boost || is_protected || self.guard.has_lifted(pod_uid)) && name.is_some())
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
            Message::Briefing(briefing) => Ok(self.take_briefing(briefing)),
            Message::Journalled(number) => Ok(self.take_answer(number)),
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
            Message::ShutDown => Ok(Some(Effect::ShutDown(None))),
            Message::ShutDownFor { seconds } => Ok(Some(Effect::ShutDown(Some(Duration::from_secs(seconds.into()))))),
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

    fn take_briefing(&mut self, briefing: Briefing) -> Option<Effect> {
        if briefing == self.stored.briefing {
            return None;
        }
        if briefing.offload_model != self.stored.briefing.offload_model {
            self.shadow = Shadow::new(&briefing.offload_model);
        }
        self.stored.briefing = briefing;
        Some(Effect::Persist(self.stored.clone()))
    }

    fn take_answer(&mut self, number: u32) -> Option<Effect> {
        self.guard.take_answer(self.last_tick);
        self.stored.interventions.drop_through(number).then(|| Effect::Persist(self.stored.clone()))
    }

    fn record(&mut self, now: Duration, record: Record<'_>) {
        self.stored.interventions.add(now, record);
        (self.report_due, self.has_unstored_interventions) = (true, true);
    }

    /// The regular step, with a reading of every container on the node.
    pub fn handle_tick(&mut self, now: Duration, node: &NodeReading, readings: &[Reading]) -> Vec<Effect> {
        self.last_tick = now;
        self.compression = node.zram.and_then(|zram| zram.ok()?.compression());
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
                tracked.growth.observe(now, memory.held);
            }
        }
        let used =
            self.containers.values().filter(|it| it.under_quota).filter_map(|it| it.meter.usage()).reduce(|a, b| a + b);
        self.ceiling.step(now, self.stored.orders.ceiling, node.sensors, used);
        if let Some((trial, current)) = self.trial.as_mut().zip(self.models.forecaster.as_ref()) {
            trial.observe(current, self.containers.iter().filter_map(|(id, it)| Some((id, it.meter.usage()?))));
        }
        let mut effects = self.protect(now, node, readings);
        effects.extend(self.step(|agent, plan| {
            plan.ledger.retain(|id| agent.containers.contains_key(id));
            agent.rescue(now, node, readings, plan);
            agent.boost(now, readings, plan);
            agent.enforce_cpu_quota(now, readings, plan);
            agent.reclaim(now, node, readings, plan);
            agent.offload(now, node, readings, plan);
        }));
        let last_report = *self.last_report.get_or_insert(now);
        let probed = |reading: &&Reading| self.probes().iter().any(|probe| probe.pod_uid == reading.pod_uid);
        self.reports_often =
            readings.iter().filter(probed).any(|reading| self.containers[&reading.id].meter.was_throttled());
        effects.extend(self.vote(now, readings));
        let recalled = self.recalled.take().map(|span| self.backlog.recall(now, span));
        effects.extend(recalled.map(|summaries| Effect::Publish(Message::Backfill(summaries))));
        if now > last_report && self.will_report(now) {
            effects.extend(self.publish(now, now - last_report, node, readings));
            (self.last_report, self.report_due) = (Some(now), false);
        }
        if std::mem::take(&mut self.has_unstored_interventions) {
            effects.push(Effect::Persist(self.stored.clone()));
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
        let briefing = std::mem::take(&mut self.stored.briefing);
        for tracked in self.containers.values_mut() {
            (tracked.slowing, tracked.slowed, tracked.flood) = (None, None, None);
        }
        let mut effects = self.step(|agent, plan| {
            agent.rescue(now, node, readings, plan);
            agent.boost(now, readings, plan);
            agent.enforce_cpu_quota(now, readings, plan);
            agent.offload(now, &NodeReading::default(), readings, plan);
        });
        (self.stored.orders, self.stored.briefing) = (orders, briefing);
        effects.retain(|effect| matches!(effect, Effect::Write(..)));
        effects.extend([Effect::Watch(None), Effect::Floors(Floors::default()), Effect::Persist(self.stored.clone())]);
        effects
    }

    /// Drops the orders and lifts every cap and brake, also those that the ledger has lost.
    /// Only newer orders start the agent again.
    pub fn handle_release(&mut self, now: Duration, node: &NodeReading, readings: &[Reading]) -> Vec<Effect> {
        let may_have_open_swap = self.offloads();
        for reading in readings {
            self.containers.entry(reading.id.clone()).or_default().has_open_swap |= may_have_open_swap;
        }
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
        let under_quota = self.containers.iter().filter(|(_, tracked)| tracked.under_quota);
        let freed = |id: &str| self.offload_details(id).map(|details| details.freed()).unwrap_or_default();
        let held_under_quota = under_quota.map(|(id, tracked)| tracked.rescue.held - freed(id)).sum();
        let left_of_quota = self.stored.orders.memory_quota.map(|quota| quota - held_under_quota);
        let mut pass = RescuePass::new(now, node, Budget::new(node, promised, left_of_quota));
        let is_enforced = self.protection().is_some_and(|protection| protection.enforce);
        for reading in readings {
            let tracked = self.containers.entry(reading.id.clone()).or_default();
            let slowing = tracked.slowing.filter(|it| node.may_brake && (is_enforced || it.shortage != Shortage::Node));
            let flood = tracked.flood.filter(|_| node.may_brake && is_enforced);
            let brake = slowing.map(|it| it.brake).into_iter().chain(flood.map(|it| it.brake)).min();
            let before = (tracked.rescue.obstacle, tracked.oom_kills);
            tracked.meter.observe_memory(reading);
            tracked.oom_kills = reading.memory.map_or(0, |memory| memory.oom_kills);
            pass.look(reading, order_of(&self.stored.orders, reading), &mut tracked.rescue, brake, plan);
            plan.urgent |= before != (tracked.rescue.obstacle, tracked.oom_kills);
        }
    }

    fn boost(&mut self, now: Duration, readings: &[Reading], plan: &mut Plan<'_>) {
        let (briefing, is_protected) = (&self.stored.briefing, self.protection().is_some_and(|it| it.enforce));
        let wanted = |reading: &Reading| {
            let is_starting = self.containers.get(&reading.id).is_some_and(|tracked| tracked.is_starting(now));
            let is_due = (is_starting || self.guard.has_lifted(&reading.pod_uid)) && !self.stored.released;
            let declared = if is_due { briefing.declared_cpu.of_pod(&reading.pod_uid) } else { None };
            let is_critical = is_protected
                && briefing.memory.iter().any(|pod| pod.priority >= NODE_CRITICAL && pod.pod_uid == reading.pod_uid);
            declared.max(is_critical.then_some(CRITICAL_CPU))
        };
        self.boosts.step(readings, wanted, plan);
    }

    fn enforce_cpu_quota(&mut self, now: Duration, readings: &[Reading], plan: &mut Plan<'_>) {
        let orders = &self.stored.orders;
        let quota = self.cpu_quota();
        let mut members = Vec::new();
        for reading in readings {
            let capped = |order: &&ContainerOrder| {
                order.cpu_cap.is_some() || (order.under_quota && (quota.is_some() || orders.ceiling.is_set()))
            };
            let is_lifted = self.guard.has_lifted(&reading.pod_uid);
            let order = if is_lifted { None } else { order_of(orders, reading).filter(capped) };
            if let Some((order, tracked)) = order.zip(self.containers.get(&reading.id)) {
                let (meter, mib) =
                    (&tracked.meter, reading.memory.map_or(0.0, |memory| memory.working_set.mebibytes()));
                let sensitivity = self.models.weight(&order.workload, meter.forecast().unwrap_or(0.1), mib);
                let weight = f64::from(order.weight.max(1)) * sensitivity * self.voter.boost(&reading.pod_uid);
                let start_floor = if tracked.is_starting(now) {
                    self.stored.briefing.declared_cpu.of_container(&order.pod_uid, &order.name)
                } else {
                    None
                };
                members.push(Member { reading, order, meter, weight, start_floor });
            } else if reading.bandwidth.is_some() {
                quota::restore(reading, plan);
                plan.ledger.bandwidths.remove(&reading.id);
                if is_lifted && let Some(declared) = self.lowered_cpu_limit(reading) {
                    quota::raise_limit(reading, declared, plan);
                }
            }
        }
        self.cpu_quota.enforce(quota, &members, plan);
    }

    fn cpu_quota(&self) -> Option<Millicores> {
        self.stored.orders.cpu_quota.into_iter().chain(self.ceiling.quota()).min()
    }

    /// The declared limit of a container whose spec has a lower one.
    fn lowered_cpu_limit(&self, reading: &Reading) -> Option<Option<Millicores>> {
        let pod = self.stored.briefing.guarded.iter().find(|pod| pod.pod_uid == reading.pod_uid)?;
        pod.cpu_limits.iter().find(|(name, _)| Some(name) == reading.name.as_ref()).map(|(_, declared)| *declared)
    }
}

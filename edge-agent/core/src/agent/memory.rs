//! Takes the steps of [`crate::protect`] for the node and for each memory quota.

use super::{Agent, Plan};
use crate::{
    Effect, Floor, Floors, Memory, NodeReading, Reading, Suspect, Watchlist, Write,
    interventions::Record,
    orders::order_of,
    protect::{self, Flood, Member, Room, Slowing},
    reclaim,
};
use std::{collections::BTreeMap, mem::Discriminant, time::Duration};
use trimtab_common::{
    units::{Bytes, HOUR},
    wire::{CacheUse, Danger, Measure, MemoryFigures, MissingFeature, Protection, Shortage},
};

const RECLAIM_EVERY: Duration = Duration::from_secs(10);
/// The same measure is recorded for a container no more often than this, since each is a write to the disk.
const RECORDED_EVERY: Duration = HOUR;
/// Long enough for a learner to begin a move.
const STUCK_AFTER: Duration = Duration::from_secs(10);
/// Past this share of its limit, a container loses cache to that limit and not to its neighbours.
const CONFINED_AT: f64 = 0.85;

pub(super) type Recorded = Vec<(Discriminant<Measure>, Duration)>;

/// A container, with all that the steps need to know of it.
#[derive(Clone, Copy)]
struct Container<'a> {
    reading: &'a Reading,
    /// What is resident.
    memory: Memory,
    verdict: CacheUse,
    floor: Bytes,
    /// The briefing has its pod.
    is_known: bool,
    member: Member,
}

impl Container<'_> {
    fn protected_cache(&self) -> Bytes {
        protect::needed_cache(self.memory, self.verdict).min(self.floor - self.memory.held)
    }
}

fn protected(protection: Protection, node: &NodeReading, containers: &[Container<'_>]) -> Bytes {
    protect::reserved_cache(protection, node) + containers.iter().map(Container::protected_cache).sum()
}

/// With no floors, the code of the host's services is still not to be had.
fn spare(node: &NodeReading, protected: Option<Bytes>) -> Bytes {
    node.memory_available - protected.or(node.services.map(|services| services.code)).unwrap_or_default()
}

impl Agent {
    pub(super) fn protection(&self) -> Option<Protection> {
        if self.stored.released || self.is_retired() { None } else { self.stored.briefing.protection }
    }

    /// Takes note that the last resort has ended a container, or would have. It comes before the tick that misses it.
    pub fn handle_ending(
        &mut self,
        now: Duration,
        reading: &Reading,
        danger: Danger,
        is_advice: bool,
        figures: MemoryFigures,
    ) {
        self.record_once(now, reading, Measure::Ended(danger), is_advice, figures);
    }

    /// Decides who is slowed, and returns what the daemon needs for the other steps.
    pub(super) fn protect(&mut self, now: Duration, node: &NodeReading, readings: &[Reading]) -> Vec<Effect> {
        let protection = self.protection();
        let was_protecting = std::mem::replace(&mut self.is_protecting, protection.is_some());
        let is_slowing = self.containers.values().any(|tracked| tracked.slowing.is_some());
        if protection.is_none() && !was_protecting && !is_slowing && self.stored.briefing.memory.is_empty() {
            self.is_short = protect::is_short(spare(node, None), protect::margin(node));
            return Vec::new();
        }

        let containers = self.survey(readings);
        let protected = protection.map(|protection| protected(protection, node, &containers));
        let room = protected.map(|protected| protect::room(node, protected));
        let spare = spare(node, protected);
        self.is_short = protect::is_short(spare, protect::margin(node));
        for (container, slowing) in containers.iter().zip(self.slowings(&containers, room)) {
            self.slow(now, container, slowing.filter(|_| node.may_brake), spare);
            self.review_flood(now, container, protection.filter(|_| node.may_brake), spare);
        }

        let Some((protection, protected)) = protection.zip(protected) else {
            return if was_protecting {
                vec![Effect::Watch(None), Effect::Floors(Floors::default())]
            } else {
                Vec::new()
            };
        };
        let suspects = containers.iter().map(|it| (it.reading.id.clone(), it.member.suspect)).collect();
        let watchlist = Watchlist { enforce: protection.enforce, protected, margin: protect::margin(node), suspects };
        let mut effects = vec![Effect::Watch(Some(watchlist))];
        if !was_protecting || self.will_report(now) {
            effects.push(Effect::Floors(floors(protection, node, &containers)));
        }
        effects
    }

    fn survey<'a>(&self, readings: &'a [Reading]) -> Vec<Container<'a>> {
        let pods: BTreeMap<_, _> = self.stored.briefing.memory.iter().map(|pod| (&pod.pod_uid, pod)).collect();
        let containers = readings.iter().filter_map(|reading| {
            let (whole, tracked) = (reading.memory?, self.containers.get(&reading.id)?);
            let memory = whole.resident();
            let pod = pods.get(&reading.pod_uid).copied();
            let amounts = pod.map(|pod| protect::amounts_of(pod, reading.name.as_deref())).unwrap_or_default();

            let is_at_limit = memory.max.finite().is_some_and(|limit| memory.current > limit.times(CONFINED_AT));
            let is_squeezed_by_quota = tracked.reclaimed > Bytes(0);
            let is_past_brake = tracked.past_brake_since.is_some_and(|since| self.last_tick - since >= STUCK_AFTER);
            let suspect = Suspect {
                is_stuck: is_past_brake && !pod.is_some_and(|pod| pod.is_leaving),
                is_slowed: tracked.slowed.is_some(),
                is_confined: is_at_limit || tracked.slowed.is_some() || tracked.flood.is_some() || is_squeezed_by_quota,
                offloaded: whole.swap.out.max(tracked.offload.most_out),
                ..Suspect::new(whole.held, &tracked.growth, pod, amounts)
            };
            let member = Member { suspect, needs: memory.held + memory.code, slowing: tracked.slowing };
            let (verdict, floor, is_known) = (tracked.cache.verdict(), amounts.floor, pod.is_some());
            Some(Container { reading, memory, verdict, floor, is_known, member })
        });
        containers.collect()
    }

    /// For each container, the lowest brake that its node or a quota calls for. A quota's comes before one that is only advised.
    fn slowings(&self, containers: &[Container<'_>], room: Option<Room>) -> Vec<Option<Slowing>> {
        let (orders, mut lowest) = (&self.stored.orders, vec![None::<Slowing>; containers.len()]);
        let is_advice = self.protection().is_some_and(|protection| !protection.enforce);
        let mut share = |places: &[usize], room: Room, shortage: Shortage| {
            let mut members: Vec<_> = places.iter().map(|place| containers[*place].member).collect();
            for (member, place) in members.iter_mut().zip(places).filter(|_| shortage != Shortage::Node) {
                let container = &containers[*place];
                member.suspect.is_spared = !container.is_known || self.guard.has_lifted(&container.reading.pod_uid);
            }
            for (place, slowing) in places.iter().zip(Slowing::of(&members, room, shortage)) {
                let both = lowest[*place].into_iter().chain(slowing);
                lowest[*place] = both.min_by_key(|it| (is_advice && it.shortage == Shortage::Node, it.brake));
            }
        };

        let all: Vec<_> = (0..containers.len()).collect();
        if let Some(room) = room {
            share(&all, room, Shortage::Node);
        }
        let mut under_quota = Vec::new();
        for place in all {
            let Some(order) = order_of(orders, containers[place].reading) else { continue };
            if order.under_quota {
                under_quota.push(place);
            }
            if let Some(quota) = order.memory_cap {
                let Container { reading, memory, .. } = containers[place];
                share(&[place], Room::of_quota(self.net_held(reading) + memory.code, quota), Shortage::OwnQuota);
            }
        }
        if let Some(quota) = orders.memory_quota {
            let held = under_quota.iter().map(|place| self.net_held(containers[*place].reading)).sum();
            share(&under_quota, Room::of_quota(held, quota), Shortage::NodeQuota);
        }
        lowest
    }

    fn slow(&mut self, now: Duration, container: &Container<'_>, slowing: Option<Slowing>, spare: Bytes) {
        let shortage = slowing.filter(|slowing| slowing.has_begun(container.member.needs)).map(|it| it.shortage);
        let is_advice = shortage == Some(Shortage::Node) && self.protection().is_some_and(|it| !it.enforce);
        let Some(tracked) = self.containers.get_mut(&container.reading.id) else { return };
        (tracked.slowing, tracked.slowed) = (slowing, if is_advice { None } else { shortage });
        let is_past_brake = slowing.is_some_and(|it| it.shortage == Shortage::Node && container.memory.held > it.brake);
        tracked.past_brake_since = is_past_brake.then(|| tracked.past_brake_since.unwrap_or(now));

        if let Some(shortage) = shortage {
            let figures = container.member.suspect.figures(spare);
            self.record_once(now, container.reading, Measure::Slowed(shortage), is_advice, figures);
        }
    }

    fn review_flood(&mut self, now: Duration, container: &Container<'_>, protection: Option<Protection>, spare: Bytes) {
        let (Container { reading, memory, floor, verdict, .. }, suspect) = (*container, container.member.suspect);
        let Some(tracked) = self.containers.get_mut(&reading.id) else { return };
        let earlier = tracked.flood.take();
        let Some(protection) = protection else { return };
        // One that works with its cache, as a database does, would have to read from the disk what it may not keep.
        if suspect.is_spared || suspect.is_system || verdict == CacheUse::Reread {
            return;
        }

        tracked.flood = Flood::review(earlier, now, memory, floor);
        if tracked.flood.is_some() && earlier.is_none() {
            let measure = Measure::WritesSlowed(memory.unwritten);
            self.record_once(now, reading, measure, !protection.enforce, suspect.figures(spare));
        }
    }

    /// Takes cache, for the node and for each quota.
    pub(super) fn reclaim(&mut self, now: Duration, node: &NodeReading, readings: &[Reading], plan: &mut Plan<'_>) {
        if node.lacks.contains(&MissingFeature::Reclaim)
            || self.last_reclaim.is_some_and(|last| now - last < RECLAIM_EVERY)
        {
            return;
        }
        self.last_reclaim = Some(now);

        let mut amounts = self.cache_over_quotas(readings);
        for (id, amount) in &amounts {
            self.containers
                .entry((*id).to_owned())
                .and_modify(|tracked| tracked.reclaimed = tracked.reclaimed + *amount);
        }
        for (id, amount) in self.cache_for_the_node(now, node, readings) {
            amounts.entry(id).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
        }
        for (id, amount) in amounts {
            plan.write(id, Write::Reclaim(amount));
        }
    }

    fn cache_over_quotas<'a>(&self, readings: &'a [Reading]) -> BTreeMap<&'a str, Bytes> {
        let orders = &self.stored.orders;
        let readings: Vec<_> = readings.iter().filter(|reading| !self.guard.has_lifted(&reading.pod_uid)).collect();
        let members: Vec<_> =
            readings.iter().copied().filter(|reading| self.containers[&reading.id].under_quota).collect();
        let over = |quota: Bytes, members: &[&'a Reading]| {
            reclaim::amounts(quota + members.iter().map(|reading| self.freed(reading)).sum(), members)
        };
        let own = readings.iter().filter_map(|reading| Some(over(order_of(orders, reading)?.memory_cap?, &[reading])));

        let mut amounts = BTreeMap::<_, Bytes>::new();
        for (id, amount) in own.chain(orders.memory_quota.map(|quota| over(quota, &members))).flatten() {
            amounts.entry(id).and_modify(|most| *most = amount.max(*most)).or_insert(amount);
        }
        amounts
    }

    /// Pages that are free ahead of time spare the neighbours of a growing container the wait for them.
    fn cache_for_the_node<'a>(
        &mut self,
        now: Duration,
        node: &NodeReading,
        readings: &'a [Reading],
    ) -> Vec<(&'a str, Bytes)> {
        let Some(protection) = self.protection().filter(|_| self.is_short) else { return Vec::new() };
        let containers = self.survey(readings);
        let spare = spare(node, Some(protected(protection, node, &containers)));
        if !containers.iter().any(|it| it.member.suspect.is_growing()) {
            return Vec::new();
        }

        let mut amounts = Vec::new();
        for container in containers.iter().filter(|it| !it.member.suspect.is_spared) {
            let Some(amount) = protect::cache_to_take(container.memory, container.verdict, container.floor) else {
                continue;
            };
            let figures = container.member.suspect.figures(spare);
            self.record_once(now, container.reading, Measure::CacheTaken(amount), !protection.enforce, figures);
            if protection.enforce {
                amounts.push((container.reading.id.as_str(), amount));
            }
        }
        amounts
    }

    pub(super) fn record_once(
        &mut self,
        now: Duration,
        reading: &Reading,
        measure: Measure,
        is_advice: bool,
        figures: MemoryFigures,
    ) {
        let recorded = &mut self.containers.entry(reading.id.clone()).or_default().recorded;
        recorded.retain(|(_, at)| now.saturating_sub(*at) < RECORDED_EVERY);
        let kind = std::mem::discriminant(&measure);
        let is_real_ending = matches!(measure, Measure::Ended(_)) && !is_advice;
        if !is_real_ending && recorded.iter().any(|(earlier, _)| *earlier == kind) {
            return;
        }
        recorded.push((kind, now));

        let container = reading.name.as_ref().unwrap_or(&reading.id);
        self.record(now, Record { pod_uid: &reading.pod_uid, container, measure, is_advice, figures });
    }
}

fn floors(protection: Protection, node: &NodeReading, containers: &[Container<'_>]) -> Floors {
    if !protection.enforce {
        return Floors::default();
    }
    let each = containers.iter().map(|it| Floor::new(&it.reading.id, it.floor, it.memory.current));
    Floors { services: Some(protect::reserve(protection, node)), containers: each.collect() }
}

//! Runs [`crate::offload`] for the containers of a node.
//!
//! A container's limit on swap is open only while a step lasts. So the kernel moves none of its pages on its own, a
//! resize that resets the limit changes nothing, and a crash leaves nothing to undo. Only on a node that is short of
//! memory does it stay open, so that the kernel can put out again what has come back.

use super::{Agent, Plan};
use crate::{
    Limit, NodeReading, Reading, Write, mark,
    offload::{LONGEST_STEP, Look, aging_period},
    orders::order_of,
};
use std::time::Duration;
use trimtab_common::{
    units::Bytes,
    wire::{Measure, MemoryFigures, OffloadDetails, OffloadOrder, Report, Zram},
};

/// With less room in its swap than a huge page takes, the kernel would take the container's files instead.
const SWAP_ALLOWANCE: Bytes = Bytes::mib(5);
const FULLEST_ZRAM: f64 = 0.9;
/// Until the next details.
const MOST_OUTCOMES: usize = 256;
/// A start touches pages that are never needed again. It counts for nothing after so many agings.
const AGINGS_AFTER_START: u32 = 3;

/// The last tick's. One step is taken at a time, so that what zram has gained is its container's.
#[derive(Debug)]
pub(super) struct LastStep {
    id: String,
    amount: Bytes,
    zram: Zram,
}

impl Agent {
    pub fn offloads(&self) -> bool {
        !self.stored.briefing.offload.is_empty() && !self.stored.released && !self.is_retired()
    }

    pub(super) fn offload_order(&self, pod_uid: &str, name: Option<&str>) -> Option<&OffloadOrder> {
        let orders = if self.offloads() { &self.stored.briefing.offload[..] } else { &[] };
        orders.iter().find(|order| order.pod_uid == pod_uid && Some(order.name.as_str()) == name)
    }

    /// Takes how much of a container's anonymous memory has not been touched for two agings.
    pub fn handle_idle(&mut self, now: Duration, id: &str, idle: Bytes) {
        let settles_for = AGINGS_AFTER_START * aging_period(self.report_every);
        if let Some(tracked) = self.containers.get_mut(id)
            && tracked.first_seen.is_some_and(|seen| now >= seen + settles_for)
        {
            tracked.offload.take_idle(now, idle);
        }
    }

    /// `report` is of these readings.
    pub(super) fn review_offload(&mut self, now: Duration, readings: &[Reading], report: &Report) {
        for (reading, reported) in readings.iter().zip(&report.containers) {
            let Some((memory, tracked)) = reading.memory.zip(self.containers.get_mut(&reading.id)) else { continue };
            let look = Look {
                swap: memory.swap,
                cores: reported.cpu.map_or(0.0, |cpu| cpu.usage.cores()),
                pressure: reading.memory_pressure.unwrap_or(0),
                is_slow: self.guard.is_harmed(&reading.pod_uid),
                jvm: reading.jvm,
            };
            let (outcome, setback) = tracked.offload.review(now, look, self.report_every);
            let has_stepped = tracked.offload.last_step.is_some();

            if let Some(outcome) = outcome.filter(|_| self.outcomes.len() < MOST_OUTCOMES) {
                self.shadow.score(&outcome);
                self.outcomes.push(outcome);
            }
            if let Some(setback) = setback.filter(|_| has_stepped) {
                self.record_offload(now, reading, Measure::OffloadHalted(setback, memory.swap.out));
            }
        }
    }

    pub(super) fn offload(&mut self, now: Duration, node: &NodeReading, readings: &[Reading], plan: &mut Plan<'_>) {
        let zram = node.zram.and_then(Result::ok);
        self.measure_compression(zram);
        for reading in readings {
            self.set_swap_limit(now, reading, zram.is_some(), plan);
        }
        if let Some(zram) = zram.filter(|zram| self.offloads() && zram.stored < zram.size.times(FULLEST_ZRAM)) {
            self.take_step(now, node, readings, zram, plan);
        }
    }

    fn measure_compression(&mut self, zram: Option<Zram>) {
        let Some((step, zram)) = self.last_step.take().zip(zram) else { return };
        let stored = zram.stored - step.zram.stored;
        if let Some(tracked) = self.containers.get_mut(&step.id)
            && stored >= step.amount.times(0.5)
        {
            tracked.offload.take_stored(stored, zram.compressed - step.zram.compressed);
        }
    }

    /// Between steps.
    fn swap_limit(&self, reading: &Reading, has_zram: bool) -> Bytes {
        let Some(offload) = self.containers.get(&reading.id).map(|tracked| &tracked.offload) else { return Bytes(0) };
        let is_open = self.is_short && has_zram && self.may_offload(reading) && !offload.is_incompressible();
        if is_open && offload.most_out > Bytes(0) { mark::marked(offload.most_out) } else { Bytes(0) }
    }

    fn may_offload(&self, reading: &Reading) -> bool {
        self.offload_order(&reading.pod_uid, reading.name.as_deref()).is_some()
    }

    fn set_swap_limit(&mut self, now: Duration, reading: &Reading, has_zram: bool, plan: &mut Plan<'_>) {
        // The kubelet's own limit can look like ours by chance.
        let is_concerned =
            self.may_offload(reading) || self.containers.get(&reading.id).is_some_and(|it| it.has_open_swap);
        let Some(found) = our_swap_limit(reading).filter(|_| is_concerned) else { return };
        let wanted = self.swap_limit(reading, has_zram);
        let tracked = self.containers.entry(reading.id.clone()).or_default();
        let is_stepping = has_zram && tracked.offload.last_step.is_some_and(|at| now - at < LONGEST_STEP);
        if found != wanted && !is_stepping {
            plan.write(&reading.id, Write::SwapMax(wanted));
        }
        tracked.has_open_swap = found.max(wanted) > Bytes(0);
    }

    /// Of the container that has waited longest.
    fn take_step(&mut self, now: Duration, node: &NodeReading, readings: &[Reading], zram: Zram, plan: &mut Plan<'_>) {
        let is_over_node_quota = self.stored.orders.memory_quota.is_some_and(|quota| {
            let members = readings.iter().filter(|reading| self.containers[&reading.id].under_quota);
            members.map(|reading| self.net_held(reading)).sum::<Bytes>() > quota
        });
        let steps = readings.iter().filter_map(|reading| {
            let order = self.offload_order(&reading.pod_uid, reading.name.as_deref())?;
            let tracked = self.containers.get(&reading.id)?;
            if tracked.first_seen.is_none_or(|seen| now < seen + aging_period(self.report_every)) {
                return None;
            }
            let own_quota = order_of(&self.stored.orders, reading).and_then(|order| order.memory_cap);
            let must_shrink = (tracked.under_quota && is_over_node_quota)
                || own_quota.is_some_and(|quota| self.net_held(reading) > quota);
            let step = tracked.offload.next_step(now, order, node.measures_idle, must_shrink, &self.shadow)?;
            let limit = reading.memory?.swap.max.filter(|_| our_swap_limit(reading).is_none());
            let has_room = limit.is_none_or(|limit| limit >= Limit::At(swap_for(reading, step.0)));
            has_room.then_some((tracked.offload.last_step, reading, step))
        });
        let Some((last_step, reading, (amount, situation))) = steps.min_by_key(|(last_step, ..)| *last_step) else {
            return;
        };

        let swap_max = [mark::marked(swap_for(reading, amount)), self.swap_limit(reading, true)];
        plan.write(&reading.id, Write::Offload { amount, swap_max: our_swap_limit(reading).map(|_| swap_max) });
        self.last_step = Some(LastStep { id: reading.id.clone(), amount, zram });
        if let Some(tracked) = self.containers.get_mut(&reading.id) {
            tracked.offload.take_step(now, amount, situation, self.report_every);
        }
        if last_step.is_none() {
            self.record_offload(now, reading, Measure::OffloadBegun);
        }
    }

    pub(super) fn offload_details(&self, id: &str) -> Option<OffloadDetails> {
        self.containers.get(id)?.offload.details(self.last_tick, self.compression)
    }

    /// What offload has freed of its memory.
    pub(super) fn freed(&self, reading: &Reading) -> Bytes {
        let Some(swap) = reading.memory.map(|memory| memory.swap).filter(|swap| swap.out > Bytes(0)) else {
            return Bytes(0);
        };
        self.offload_details(&reading.id)
            .map(|details| OffloadDetails { out: swap.out, ..details }.freed())
            .unwrap_or_default()
    }

    /// What it takes of a quota.
    pub(super) fn net_held(&self, reading: &Reading) -> Bytes {
        reading.memory.map(|memory| memory.held).unwrap_or_default() - self.freed(reading)
    }

    fn record_offload(&mut self, now: Duration, reading: &Reading, measure: Measure) {
        let held = reading.memory.map(|memory| memory.held).unwrap_or_default();
        self.record_once(now, reading, measure, false, MemoryFigures { held, ..MemoryFigures::default() });
    }
}

/// The limit on swap that a step of this amount needs.
fn swap_for(reading: &Reading, amount: Bytes) -> Bytes {
    let swap = reading.memory.map(|memory| memory.swap).unwrap_or_default();
    swap.out + swap.cached + amount + SWAP_ALLOWANCE
}

/// The runtime's zero counts as ours. `None` if someone else has set another, as the kubelet's `LimitedSwap` does.
fn our_swap_limit(reading: &Reading) -> Option<Bytes> {
    match reading.memory?.swap.max? {
        Limit::At(limit) if limit == Bytes(0) || mark::is_marked(limit) => Some(limit),
        _ => None,
    }
}

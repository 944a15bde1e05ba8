//! Holds managed containers to the node's CPU quota and their own. Only containers are capped, never their pods:
//! on cgroup v1 a lowered pod quota can stop a container from restarting.

use crate::{
    Bandwidth, Ledger, Limit, Reading, Write,
    agent::Plan,
    meter::Meter,
    share::{self, Claim},
};
use std::collections::BTreeSet;
use trimtab_common::{units::Millicores, wire::ContainerOrder};

/// Below this a busy container fails its probes.
const LEAST_FLOOR: Millicores = Millicores(50);
/// The kernel refuses a smaller quota.
const LEAST_QUOTA_USEC: u64 = 1000;
/// Our quotas end in this digit and the kubelet's in zero. That tells them apart even after a crash,
/// without storing every cap.
const MARK: u64 = 1;

pub struct Member<'a> {
    pub reading: &'a Reading,
    pub order: &'a ContainerOrder,
    pub meter: &'a Meter,
    pub weight: f64,
    /// Its declared request, while it starts.
    pub start_floor: Option<Millicores>,
}

#[derive(Debug, Default)]
pub struct CpuQuota {
    /// Corrects the total by what was really used: it lends what forecasts hold back, and takes back overshoot.
    correction: f64,
    capped: BTreeSet<String>,
}

fn is_ours(bandwidth: &Bandwidth) -> bool {
    bandwidth.quota_usec.finite().is_some_and(|quota| quota % 10 == MARK)
}

impl CpuQuota {
    pub fn enforce(&mut self, quota: Option<Millicores>, members: &[Member<'_>], plan: &mut Plan<'_>) {
        let sharing = || members.iter().filter(|member| member.order.under_quota);
        let quota = quota.map_or(f64::INFINITY, Millicores::cores);
        let claims: Vec<Claim> = sharing().map(claim).collect();
        let level = share::level(&claims, quota * (1.0 + self.correction));
        let used: f64 = sharing().filter_map(|member| member.meter.usage()).sum();
        let is_throttling = sharing().any(|m| m.meter.was_throttled() && self.capped.contains(&m.reading.id));
        self.correction = match level {
            Some(level) if level > 0.0 && is_throttling => {
                self.correction + 0.3 * (1.0 - used / quota).clamp(-0.2, 0.2)
            }
            _ => self.correction * 0.7,
        }
        .clamp(-0.3, 0.5);

        let was_capped = std::mem::take(&mut self.capped);
        for member in members {
            let (id, claim) = (&member.reading.id, claim(member));
            let Some(found) = member.reading.bandwidth else { continue };
            adopt(member.reading, plan.ledger);
            if !is_ours(&found) {
                plan.reapplied += u64::from(was_capped.contains(id));
                remember(id, found, plan);
            }
            let share = member.order.under_quota.then(|| claim.cap(level.unwrap_or(quota)).min(quota.max(claim.floor)));
            let cap = share.unwrap_or(f64::INFINITY).min(own_cap(member));
            if cap < plan.ledger.bandwidths[id].cores().unwrap_or(f64::INFINITY) {
                self.capped.insert(id.clone());
                // Every write unthrottles the group, and an idle container does not feel a small change.
                let tolerance = if claim.demand > cap / 2.0 { 0.02 } else { 0.2 };
                if !is_ours(&found) || found.cores().is_some_and(|now| (now / cap - 1.0).abs() > tolerance) {
                    set_cap(id, found, cap, plan);
                }
            } else {
                restore(member.reading, plan);
            }
        }
    }

    /// The cap on a container, if it is ours.
    pub fn cap_of(reading: &Reading) -> Option<Millicores> {
        reading.bandwidth.filter(is_ours)?.cores().map(Millicores::from_cores)
    }
}

fn own_cap(member: &Member<'_>) -> f64 {
    member.order.cpu_cap.map_or(f64::INFINITY, |cap| cap.max(LEAST_FLOOR).cores())
}

fn claim(member: &Member<'_>) -> Claim {
    let least = member.start_floor.unwrap_or_default().max(LEAST_FLOOR);
    let floor = member.order.cpu_floor.map_or(f64::INFINITY, |floor| floor.max(least).cores());
    let own_limit = member.reading.bandwidth.filter(|found| !is_ours(found)).and_then(|found| found.cores());
    let demand = member.meter.forecast().unwrap_or(LEAST_FLOOR.cores()).min(own_limit.unwrap_or(f64::INFINITY));
    Claim { demand: demand.min(own_cap(member)), floor, weight: member.weight }
}

/// Whatever another writer set is the new value to go back to. The burst that we lowered is not theirs.
fn remember(id: &str, found: Bandwidth, plan: &mut Plan<'_>) {
    let burst_usec = plan.ledger.bandwidths.get(id).map_or(0, |old| old.burst_usec).max(found.burst_usec);
    plan.ledger.bandwidths.insert(id.to_owned(), Bandwidth { burst_usec, ..found });
}

/// Takes back a cap of ours that the ledger has lost. It is undone to no limit: the pod's own still binds.
pub fn adopt(reading: &Reading, ledger: &mut Ledger) {
    if let Some(found) = reading.bandwidth.filter(is_ours) {
        ledger.bandwidths.entry(reading.id.clone()).or_insert(Bandwidth { quota_usec: Limit::Max, ..found });
    }
}

fn set_cap(id: &str, found: Bandwidth, cores: f64, plan: &mut Plan<'_>) {
    let quota = ((cores * found.period_usec as f64) as u64).max(LEAST_QUOTA_USEC) / 10 * 10 + MARK;
    // The kernel refuses a quota below the burst.
    if found.burst_usec > quota {
        plan.write(id, Write::CpuBurst(quota));
    }
    plan.write(id, Write::CpuQuota { quota_usec: Limit::At(quota), period_usec: found.period_usec });
}

/// Puts back what was there before, unless another writer has replaced our cap since.
pub fn restore(reading: &Reading, plan: &mut Plan<'_>) {
    let (Some(&before), Some(found)) = (plan.ledger.bandwidths.get(&reading.id), reading.bandwidth) else { return };
    if is_ours(&found) && found.quota_usec != before.quota_usec {
        plan.write(&reading.id, Write::CpuQuota { quota_usec: before.quota_usec, period_usec: before.period_usec });
        if found.burst_usec < before.burst_usec {
            plan.write(&reading.id, Write::CpuBurst(before.burst_usec));
        }
    }
}

/// Puts back a CPU limit that the learner has lowered in the spec. `None` is no limit.
pub fn raise_limit(reading: &Reading, declared: Option<Millicores>, plan: &mut Plan<'_>) {
    let Some(found) = reading.bandwidth.filter(|found| !is_ours(found)) else { return };
    let quota_usec = declared.map_or(Limit::Max, |limit| Limit::At(limit.0 * found.period_usec / 10_000 * 10));
    if found.quota_usec < quota_usec {
        plan.write(&reading.id, Write::LiftPodCpuQuota);
        plan.write(&reading.id, Write::CpuQuota { quota_usec, period_usec: found.period_usec });
    }
}

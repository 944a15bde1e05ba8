//! Gives a pod the CPU weight of its declared request while one of its containers starts.
//!
//! After a power cut every container starts at once, often before the learner does. A request that was sized for an
//! idle JVM would then leave it so little CPU that its liveness probe ends it.
//!
//! None of this is in the ledger: a weight that a crash leaves behind is the declared one, and harms nothing.

use crate::{CpuWeight, Reading, Write, agent::Plan};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{units::Millicores, wire::DeclaredCpu};

/// How long after the agent first sees it a container counts as starting.
pub const START: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug)]
struct Boost {
    before: CpuWeight,
    ours: CpuWeight,
}

/// By pod UID.
#[derive(Debug, Default)]
pub struct Boosts(BTreeMap<String, Boost>);

impl Boosts {
    pub fn covers(&self, pod_uid: &str) -> bool {
        self.0.contains_key(pod_uid)
    }

    pub fn step(
        &mut self,
        declared: &DeclaredCpu,
        readings: &[Reading],
        is_starting: impl Fn(&Reading) -> bool,
        plan: &mut Plan<'_>,
    ) {
        let mut pods = BTreeMap::new();
        for reading in readings {
            let Some(found) = reading.pod_cpu_weight else { continue };
            let (_, _, starting) = pods.entry(reading.pod_uid.as_str()).or_insert((reading, found, false));
            *starting |= is_starting(reading);
        }

        self.0.retain(|pod_uid, _| pods.contains_key(pod_uid.as_str()));
        for (reading, found, starting) in pods.into_values() {
            let request = if starting { declared.of_pod(&reading.pod_uid) } else { None };
            self.settle(reading, found, request, plan);
        }
    }

    fn settle(&mut self, reading: &Reading, found: CpuWeight, request: Option<Millicores>, plan: &mut Plan<'_>) {
        // A weight that another writer has set since is the new one to go back to.
        let current = self.0.remove(&reading.pod_uid).filter(|boost| boost.ours == found);
        let before = current.map_or(found, |boost| boost.before);

        let mut wanted = before;
        if let Some(declared) = request.map(|request| before.of_request(request))
            && declared > before
        {
            // One more than the kubelet would write, so that its write can be told from ours.
            wanted = declared.plus_one();
            self.0.insert(reading.pod_uid.clone(), Boost { before, ours: wanted });
        }

        if wanted != found {
            plan.write(&reading.id, Write::PodCpuWeight(wanted));
        }
    }
}

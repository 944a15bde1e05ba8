//! Gives a pod the CPU weight of a larger request for a while, above all its declared one while it starts.
//!
//! After a power cut every container starts at once, often before the learner does. A request that was sized for an
//! idle JVM would then leave it so little CPU that its liveness probe ends it.
//!
//! None of this is in the ledger: a weight that a crash leaves behind is the declared one, and harms nothing.

use crate::{CpuWeight, Reading, Write, agent::Plan};
use std::{collections::BTreeMap, time::Duration};
use trimtab_common::units::Millicores;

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

    /// `wanted` is the request that a container calls for. Its pod gets the highest.
    pub fn step(&mut self, readings: &[Reading], wanted: impl Fn(&Reading) -> Option<Millicores>, plan: &mut Plan<'_>) {
        let mut pods = BTreeMap::new();
        for reading in readings {
            let Some(found) = reading.pod_cpu_weight else { continue };
            let (_, _, request) = pods.entry(reading.pod_uid.as_str()).or_insert((reading, found, None));
            *request = wanted(reading).max(*request);
        }

        self.0.retain(|pod_uid, _| pods.contains_key(pod_uid.as_str()));
        for (reading, found, request) in pods.into_values() {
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

//! How many replicas a workload had at each time of the last day. Samples of use cannot tell: they are of one replica.

use crate::resources::PerResource;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use trimtab_common::units::{DAY, Time};

const BIN: i64 = 1800;
const BINS: i64 = DAY.as_secs() as i64 / BIN;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplicaHistory {
    /// The most in each half hour of the day, in UTC. Zero where it was not seen.
    pub replicas: Vec<u32>,
    /// What one requests, for the times when there is none to look at.
    pub requests: PerResource<u64>,
    /// The half hour that is under way, and the most in it so far.
    #[serde(skip)]
    open: Option<(i64, u32)>,
    /// The half hour before it, and what was expected of that one.
    #[serde(skip)]
    expected: Option<(i64, u32)>,
}

impl ReplicaHistory {
    /// Returns whether there is something new to store. A count that has never changed is not worth a write.
    pub fn observe(&mut self, replicas: u32, now: Time) -> bool {
        let bin = now.0.div_euclid(BIN);
        let closed = self.open.take_if(|(open, _)| *open != bin);
        let (_, most) = self.open.get_or_insert((bin, 0));
        *most = replicas.max(*most);
        self.replicas.resize(BINS as usize, 0);
        let Some((bin, most)) = closed else { return false };
        let varies = self.replicas.iter().any(|other| ![0, most].contains(other));
        let expected = std::mem::replace(&mut self.replicas[bin.rem_euclid(BINS) as usize], most);
        self.expected = Some((bin, expected));
        expected != most && varies
    }

    /// The most at these times on the day before. `None` if none of them was seen.
    pub fn most(&self, from: Time, span: Duration) -> Option<u32> {
        let bins = from.0.div_euclid(BIN)..=((from + span).0 - 1).div_euclid(BIN);
        let count = |bin: i64| match self.expected {
            Some((closed, count)) if closed == bin => Some(count),
            _ => self.replicas.get(bin.rem_euclid(BINS) as usize).copied(),
        };
        bins.filter_map(count).max().filter(|most| *most > 0)
    }
}

//! The models that the learner has pushed.

use std::collections::BTreeMap;
use trimtab_common::{
    forecast::Forecaster,
    remedy::{Action, Meta, Specialist, Squeeze},
    wire::{Message, Specialists, WireError},
};

/// The cut at which workloads are compared.
const CUT: f64 = 0.7;
/// How fast a weight grows with harm, and how far it may.
const STEEPNESS: f32 = 3.0;
const WEIGHTS: (f32, f32) = (0.25, 8.0);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Models {
    pub(crate) forecaster: Option<Forecaster>,
    /// With the ID of the message that brought them.
    specialists: Option<(u32, Meta, BTreeMap<String, Specialist>)>,
}

impl Models {
    /// Returns whether the message changed anything.
    pub fn take(&mut self, message: &Message) -> Result<bool, WireError> {
        let before = self.ids();
        match message {
            Message::Forecaster(file) => {
                self.forecaster = Some(Forecaster::from_bytes(file).map_err(|_| WireError::Malformed)?);
            }
            Message::Specialists(all @ Specialists { meta, by_workload }) => {
                let read =
                    by_workload.iter().map(|(name, file)| Some((name.clone(), Specialist::from_bytes(file).ok()?)));
                let (meta, read) = Meta::from_bytes(meta).ok().zip(read.collect()).ok_or(WireError::Malformed)?;
                self.specialists = Some((all.id(), meta, read));
            }
            _ => return Err(WireError::Malformed),
        }
        Ok(self.ids() != before)
    }

    /// Of the forecaster and of the specialists.
    pub(crate) fn ids(&self) -> (Option<u32>, Option<u32>) {
        (self.forecaster.as_ref().map(Forecaster::id), self.specialists.as_ref().map(|(id, ..)| *id))
    }

    /// What to multiply a container's share of contended CPU by: more, if its specialist fears a cut more than the
    /// meta model does. `cores` and `mib` are its own fresh readings.
    pub(crate) fn weight(&self, workload: &str, cores: f64, mib: f64) -> f64 {
        let sensitivity = self.specialists.as_ref().and_then(|(_, meta, specialists)| {
            let squeeze = Squeeze { replicas: 1, cpu: [cores, cores * CUT], memory: [mib; 2], ..Squeeze::default() };
            let harm = |specialist| Some(meta.harms(&squeeze, specialist)?.of(Action::Resize));
            Some(harm(Some(specialists.get(workload)?))? - harm(None)?)
        });
        f64::from((STEEPNESS * sensitivity.unwrap_or(0.0)).exp().clamp(WEIGHTS.0, WEIGHTS.1))
    }
}

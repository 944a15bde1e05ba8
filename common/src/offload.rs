//! The offload model, which predicts how much of the memory that is taken out next will soon be needed again.

use crate::model::{self, Kind, ModelError, Network};
use serde::{Deserialize, Serialize};

pub const FEATURES: usize = 7;
const MAX_BYTES: usize = 2000;

/// A container before a step. Amounts are shares of its anonymous memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Situation {
    pub out: f32,
    /// What is out or idle, where the kernel tells.
    pub cold: Option<f32>,
    /// What is known to stay out, of this container or of its workload.
    pub known: f32,
    /// Its CPU use, as a share of that of its busy time.
    pub work: f32,
    /// The share of its last steps that came back. The rule expects the same again.
    pub last_return: f32,
    pub jvm: bool,
}

impl Situation {
    pub fn features(&self) -> [f32; FEATURES] {
        let features = [
            self.out,
            f32::from(self.cold.is_some()),
            self.cold.map_or(0.0, |cold| cold - self.out),
            self.known - self.out,
            self.work / 2.0,
            self.last_return,
            f32::from(self.jvm),
        ];
        features.map(|feature| feature.clamp(-1.0, 1.0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub situation: Situation,
    /// The share of what was then taken out that came back.
    pub returned: f32,
}

impl Outcome {
    pub fn is_possible(&self) -> bool {
        (0.0..=1.0).contains(&self.returned) && self.situation.features().iter().all(|feature| feature.is_finite())
    }

    /// The squared error of a model, or with none, of the rule.
    pub fn loss(&self, model: Option<&OffloadModel>) -> f32 {
        let expected = model.map_or(self.situation.last_return, |model| model.expected_return(&self.situation));
        (expected - self.returned).powi(2)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct OffloadModel(Network);

impl OffloadModel {
    pub fn new(network: Network) -> Result<Self, ModelError> {
        model::within(network.file_size(), MAX_BYTES)?;
        if (network.inputs(), network.outputs()) != (FEATURES, 1) {
            return Err(ModelError::Shape("its inputs and outputs are not an offload model's"));
        }
        Ok(Self(network))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        Self::new(Network::from_bytes(Kind::Offload, bytes)?)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    /// The file's checksum.
    pub fn id(&self) -> u32 {
        self.0.checksum()
    }

    /// From 0 to 1. An answer that is no number counts as the worst.
    pub fn expected_return(&self, situation: &Situation) -> f32 {
        let mut answer = [0.0];
        self.0.forward(&situation.features(), &mut answer);
        if answer[0].is_nan() { 1.0 } else { answer[0].clamp(0.0, 1.0) }
    }
}

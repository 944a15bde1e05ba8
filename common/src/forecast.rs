//! The quantile forecaster, shared by the agent and the learner.
//!
//! ```text
//! values ─► Recent ─► Features ─┬─► Forecaster ─┬─► Predictor: calibrates both, serves the better ─► Quantiles
//!                               └─► plain rule ─┘
//! ```
//!
//! Time is counted in *slots*: a tick on the agent, five minutes in the learner.

mod contest;
mod demand;
mod excess;
mod features;
mod predictor;

pub use contest::Contest;
pub use demand::Demand;
pub use features::{Daily, FEATURES, Features, Frame, Recent};
pub use predictor::{Basis, Fallback, Predictor};

use crate::model::{self, Kind, ModelError, Network};

/// For each forecast quantile, the chance that use exceeds it.
pub const TAILS: [f32; 7] = [0.5, 0.2, 0.07, 0.025, 0.008, 0.003, 0.001];
/// A forecast describes any one of this many coming slots.
pub const HORIZON: usize = 4;
pub const MAX_BYTES: usize = 32 << 10;

/// One value for each of [`TAILS`].
pub type Quantiles = [f32; TAILS.len()];

/// The pinball loss, with each quantile weighted so that the rare ones count about as much as the median.
pub fn loss(quantiles: &Quantiles, actual: f32) -> f32 {
    let each = quantiles.iter().zip(TAILS).map(|(quantile, tail)| {
        let over = actual - quantile;
        (over.max(0.0) - tail * over) * loss_weight(tail)
    });
    each.sum()
}

pub fn loss_weight(tail: f32) -> f32 {
    1.0 / (tail.sqrt() * TAILS.len() as f32)
}

/// A network from [`Features`] to [`Quantiles`] of coming use, both in a workload's own [`Frame`].
#[derive(Clone, Debug, PartialEq)]
pub struct Forecaster {
    network: Network,
    id: u32,
}

impl Forecaster {
    pub fn new(network: Network) -> Result<Self, ModelError> {
        model::within(network.file_size(), MAX_BYTES)?;
        if (network.inputs(), network.outputs()) != (FEATURES, TAILS.len()) {
            return Err(ModelError::Shape("its inputs and outputs are not a forecaster's"));
        }
        Ok(Self { id: network.checksum(), network })
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        Self::new(Network::from_bytes(Kind::Forecaster, bytes)?)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.network.to_bytes()
    }

    /// The file's checksum.
    pub fn id(&self) -> u32 {
        self.id
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The network's raw answer, which may be unordered or not finite.
    pub fn predict(&self, features: &Features) -> Quantiles {
        let mut quantiles = Quantiles::default();
        self.network.forward(features, &mut quantiles);
        quantiles
    }
}

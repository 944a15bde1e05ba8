//! Whether a retrained model may take over.

use super::{Experiment, Figures};
use crate::{catalogue::Catalogue, options::Strategy, world::Purpose};

const SEEDS: u64 = 20;
/// A figure that is worse by less than this share, or rejections by less than these points, is noise.
const LEEWAY: f64 = 0.02;
const REJECTED_LEEWAY: f64 = 0.002;

impl Experiment {
    /// The size that the models are trained at, with other nodes and pods.
    pub fn like_training(catalogue: Catalogue) -> Self {
        Self { catalogue, ..Self::paper(50, 100) }
    }

    /// Means over worlds that no training sees.
    pub fn validate(&self, strategy: &dyn Strategy) -> [(&'static str, f64); 4] {
        let runs: Vec<_> = (0..SEEDS).map(|seed| self.run(strategy, Purpose::Validation, seed).0).collect();
        let means = Figures::estimate(&runs);
        [
            ("share rejected", means.rejected.mean),
            ("latency in ms", means.latency_ms.mean),
            ("share on other tenants", means.other_tenants.mean),
            ("price per pod", means.price_per_pod.mean),
        ]
    }

    /// The first figure in which the `candidate` is worse than the `current` strategy.
    pub fn objection(&self, candidate: &dyn Strategy, current: &dyn Strategy) -> Option<String> {
        let mut pairs = self.validate(candidate).into_iter().zip(self.validate(current)).enumerate();
        let worse = pairs.find(|(place, ((_, new), (_, old)))| {
            *new > if *place == 0 { old + REJECTED_LEEWAY } else { old * (1.0 + LEEWAY) }
        });
        worse.map(|(_, ((name, new), (_, old)))| {
            format!("its {name} is {new:.4}, against {old:.4} with the model in use")
        })
    }
}

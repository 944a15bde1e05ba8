//! A trained network as a strategy, and the ones that are shipped.

use crate::{episode::Visibility, flow};
use serde::{Deserialize, Serialize};
use std::fmt;
use trimtab_common::{
    model::{Kind, MAX_WIDTH, ModelError, Network},
    scaling::{OWN_FEATURES, View},
};

/// SAC's one network sees them all.
pub const MOST_SAC_SERVICES: usize = MAX_WIDTH / OWN_FEATURES;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Algorithm {
    #[default]
    Maddpg,
    Semaddpg,
    Sac,
}

impl Algorithm {
    pub fn kind(self) -> Kind {
        if self == Self::Sac { Kind::Sac } else { Kind::Actor }
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

macro_rules! shipped {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!("../../../models/scaling/", $name, ".ttm")))),*] };
}

#[rustfmt::skip]
const SHIPPED: [(&str, &[u8]); 10] = shipped![
    "sac-chain", "sac-two-chains",
    "maddpg-graph-1", "maddpg-graph-2", "maddpg-graph-3", "maddpg-varied",
    "semaddpg-graph-1", "semaddpg-graph-2", "semaddpg-graph-3", "semaddpg-varied"
];

/// The one for a benchmark of this name, or with `varied` for any graph whose replicas take time to boot.
pub fn shipped(algorithm: Algorithm, trained_on: &str) -> Option<Network> {
    let (_, file) = SHIPPED.iter().find(|(name, _)| *name == format!("{algorithm}-{trained_on}"))?;
    Network::from_bytes(algorithm.kind(), file).ok()
}

pub fn visibility(kind: Kind) -> Visibility {
    if kind == Kind::Sac { Visibility::Own } else { Visibility::WithCallers }
}

/// One action for each service. An actor runs on each one's features; SAC's network gives all means, then deviations.
pub fn act(network: &Network, features: &[f32], services: usize) -> Result<Vec<f32>, ModelError> {
    let (runs, outputs) = if network.kind() == Kind::Sac { (1, 2 * services) } else { (services, 1) };
    if (network.inputs() * runs, network.outputs()) != (features.len(), outputs) {
        return Err(ModelError::Shape("it was trained for another kind or number of services"));
    }
    let mut actions = vec![0.0; runs * outputs];
    for (inputs, outputs) in features.chunks(network.inputs()).zip(actions.chunks_mut(outputs)) {
        network.forward(inputs, outputs);
    }
    actions.truncate(services);
    actions.into_iter().map(|action| action.is_finite().then(|| action.tanh()).ok_or(ModelError::NotFinite)).collect()
}

pub fn desired_counts(network: &Network, views: &[View]) -> Result<Vec<u32>, ModelError> {
    let actions = act(network, &flow::features(views, visibility(network.kind())), views.len())?;
    Ok(views.iter().zip(actions).map(|(view, action)| view.replicas(action)).collect())
}

//! The meta model, which predicts the harm of each way to meet a quota, and the specialists that correct it.
//!
//! ```text
//! Squeeze ─► features ─► Meta's trunk ─► Meta's head, or a workload's Specialist ─► Harms
//! ```

mod specialist;
mod squeeze;

pub use specialist::{Lesson, Specialist, Teaching};
pub use squeeze::{FEATURES, Features, Squeeze};

use crate::model::{self, Kind, ModelError, Network};
use serde::{Deserialize, Serialize};
use std::fmt;

pub const MAX_BYTES: usize = 16_000;
/// The width of the trunk's last layer, which is all that a head sees.
pub const TRAITS: usize = 16;
/// The harm of a workload that is down. A harm of 0.2 is about a fifth more latency.
pub const WORST: f32 = 2.0;

/// The discriminants are the classes of the HTTP API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Resize = 0,
    Migrate = 1,
    ScaleUp = 2,
    ScaleDown = 3,
}

impl Action {
    pub const ALL: [Self; 4] = [Self::Resize, Self::Migrate, Self::ScaleUp, Self::ScaleDown];
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["resize", "migrate", "scale up", "scale down"][*self as usize])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Harms(pub [f32; 4]);

impl Harms {
    pub fn of(&self, action: Action) -> f32 {
        self.0[action as usize]
    }

    pub fn least(&self, among: impl IntoIterator<Item = Action>) -> Option<Action> {
        among.into_iter().min_by(|a, b| self.of(*a).total_cmp(&self.of(*b)))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Meta {
    network: Network,
    trunk: Network,
    head: Specialist,
    id: u32,
}

impl Meta {
    pub fn new(network: Network) -> Result<Self, ModelError> {
        model::within(network.file_size(), MAX_BYTES)?;
        let (head, trunk) = network.layers().split_last().ok_or(ModelError::Shape("it has no layers"))?;
        if network.inputs() != FEATURES {
            return Err(ModelError::Shape("its inputs are not a meta model's"));
        }
        let head = Specialist::new(Network::new(Kind::Specialist, vec![head.clone()])?)?;
        Ok(Self { trunk: Network::new(Kind::Meta, trunk.to_vec())?, head, id: network.checksum(), network })
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        Self::new(Network::from_bytes(Kind::Meta, bytes)?)
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The file's checksum.
    pub fn id(&self) -> u32 {
        self.id
    }

    fn traits(&self, squeeze: &Squeeze) -> [f32; TRAITS] {
        let mut traits = [0.0; TRAITS];
        self.trunk.forward(&squeeze.features(), &mut traits);
        traits.map(|value| if value < 0.0 { 0.0 } else { value })
    }

    /// `None` if any is not finite.
    pub fn harms(&self, squeeze: &Squeeze, specialist: Option<&Specialist>) -> Option<Harms> {
        let harms = specialist.unwrap_or(&self.head).harms(&self.traits(squeeze));
        harms.0.iter().all(|harm| harm.is_finite()).then_some(harms)
    }
}

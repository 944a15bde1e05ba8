//! One workload's own last layer of the meta model.

use super::{Action, Harms, Meta, Squeeze, TRAITS};
use crate::model::{Kind, Layer, ModelError, Network};
use serde::{Deserialize, Serialize};

/// Passes over the lessons. Each ends on the newest, which therefore always holds.
const SWEEPS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lesson {
    pub squeeze: Squeeze,
    pub action: Action,
    pub teaching: Teaching,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Teaching {
    /// The action was taken, and did this much harm.
    Outcome(f32),
    /// Someone says that the action does less harm than any other, by this much.
    Best(f32),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Specialist(Network);

impl Specialist {
    pub(super) fn new(network: Network) -> Result<Self, ModelError> {
        let fits = (network.layers().len(), network.inputs(), network.outputs()) == (1, TRAITS, Action::ALL.len());
        fits.then_some(Self(network)).ok_or(ModelError::Shape("its last layer is not a meta model's"))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        Self::new(Network::from_bytes(Kind::Specialist, bytes)?)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    pub(super) fn harms(&self, traits: &[f32; TRAITS]) -> Harms {
        let mut harms = Harms::default();
        self.0.forward(traits, &mut harms.0);
        harms
    }

    /// The meta model's head, moved as little as each lesson allows (Kaczmarz's method). Lessons come oldest first.
    pub fn taught(meta: &Meta, lessons: &[Lesson]) -> Result<Self, ModelError> {
        let mut head = Head(meta.head.0.layers()[0].clone());
        let lessons: Vec<_> = lessons.iter().map(|lesson| (lesson, meta.traits(&lesson.squeeze))).collect();
        for (&Lesson { action, teaching, .. }, traits) in
            lessons.iter().cycle().take(SWEEPS * lessons.len()).map(|(l, t)| (*l, t))
        {
            match teaching {
                Teaching::Outcome(harm) => head.shift(action, traits, harm - head.harm(action, traits)),
                Teaching::Best(margin) => {
                    for other in Action::ALL.into_iter().filter(|other| *other != action) {
                        let short = (head.harm(action, traits) + margin - head.harm(other, traits)).max(0.0);
                        head.shift(action, traits, -short / 2.0);
                        head.shift(other, traits, short / 2.0);
                    }
                }
            }
        }
        Self::new(Network::new(Kind::Specialist, vec![head.0])?)
    }
}

struct Head(Layer);

impl Head {
    fn harm(&self, action: Action, traits: &[f32; TRAITS]) -> f32 {
        let weights = self.0.weights.iter().skip(action as usize).step_by(Action::ALL.len());
        self.0.biases[action as usize] + weights.zip(traits).map(|(weight, value)| weight * value).sum::<f32>()
    }

    /// The least change of weights that moves one action's harm at `traits` by `amount`.
    fn shift(&mut self, action: Action, traits: &[f32; TRAITS], amount: f32) {
        let step = amount / (1.0 + traits.iter().map(|value| value * value).sum::<f32>());
        let weights = self.0.weights.iter_mut().skip(action as usize).step_by(Action::ALL.len());
        weights.zip(traits).for_each(|(weight, value)| *weight += step * value);
        self.0.biases[action as usize] += step;
    }
}

//! The load of every service at every step of an episode. It does not depend on the strategy.

use crate::{generate, graph::Graph};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use std::sync::Arc;

const STEPS: usize = 2000;
/// Of an entry's peak: where the walk turns back, and its step.
const WALK_FLOOR: f32 = 0.4;
const WALK_STEP: f32 = 0.008;
/// Training on a history tries it at up to this many times its height.
pub const MOST_GAIN: f32 = 2.0;

/// One row for each step, with a load for each service.
pub type Rows = Arc<[Vec<f32>]>;

#[derive(Clone, Debug, PartialEq)]
pub enum Load {
    Walk,
    /// Generated traffic with cycles, drift, bursts and shot noise.
    Varied,
    /// For every entry, as shares of its peak.
    Trace(Vec<f32>),
    /// For training: stretches of these rows at other heights, and varied load.
    History(Vec<Vec<f32>>),
}

pub(crate) fn normal(random: &mut ChaCha8Rng) -> f32 {
    random.sample(StandardNormal)
}

fn walk(random: &mut ChaCha8Rng) -> Vec<f32> {
    let start = random.random_range(WALK_FLOOR..=1.0);
    let reflect = |share: f32| share.min(2.0 - share).max(2.0 * WALK_FLOOR - share);
    std::iter::successors(Some(start), |share| Some(reflect(share + WALK_STEP * normal(random))))
        .take(STEPS + 1)
        .collect()
}

impl Load {
    /// `None` for a trace that is all zeros.
    pub fn trace(requests: &[f32]) -> Option<Self> {
        let peak = requests.iter().copied().fold(0.0, f32::max);
        (peak > 0.0).then(|| Self::Trace(requests.iter().map(|requests| requests / peak).collect()))
    }

    /// The shares of its peak for the entry `service`. `draw` is one number from 0 to 1 for the whole episode.
    pub(crate) fn shares(&self, service: usize, peak: f32, draw: f32, random: &mut ChaCha8Rng) -> Vec<f32> {
        match self {
            Self::Walk => walk(random),
            Self::Varied => generate::traffic(STEPS + 1, random),
            Self::Trace(shares) => shares.clone(),
            Self::History(rows) => {
                let gain = MOST_GAIN.powf(random.random_range(-1.0..=1.0));
                let shares = if draw < 0.3 {
                    generate::traffic(STEPS + 1, random)
                } else {
                    let start = ((draw - 0.3) / 0.7 * rows.len() as f32) as usize;
                    rows.iter().cycle().skip(start).take(STEPS + 1).map(|row| row[service] / peak).collect()
                };
                shares.into_iter().map(|share| share * gain).collect()
            }
        }
    }

    pub(crate) fn draw(&self, graph: &Graph, random: &mut ChaCha8Rng) -> Rows {
        let (draw, mut rows) = (random.random(), Vec::<Vec<f32>>::new());
        for (index, service) in graph.services.iter().enumerate() {
            if service.callers.is_empty() {
                let shares = self.shares(index, service.peak, draw, random);
                rows.resize_with(shares.len(), || Vec::with_capacity(graph.services.len()));
                rows.iter_mut().zip(shares).for_each(|(row, share)| row.push(share * service.peak));
                continue;
            }
            for row in &mut rows {
                let carried = service
                    .callers
                    .iter()
                    .map(|call| call.ratio * row[call.caller] + service.call_noise * normal(random));
                row.push(service.idle + carried.map(|load| load.max(0.0)).sum::<f32>());
            }
        }
        rows.into()
    }
}

/// The root mean square of a service's change from one step to the next.
pub(crate) fn noise(rows: &[Vec<f32>], service: usize) -> f32 {
    let squares = rows.windows(2).map(|pair| f64::from(pair[1][service] - pair[0][service]).powi(2));
    (squares.sum::<f64>() / rows.len().saturating_sub(1).max(1) as f64).sqrt() as f32
}

pub(crate) fn peak(rows: &[Vec<f32>], service: usize) -> f32 {
    rows.iter().map(|row| row[service]).fold(0.0, f32::max)
}

//! What all training shares.

use crate::fast::Net;
use candle_core::{Device, Tensor};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use thiserror::Error;
use trimtab_common::model::{Kind, Layer, ModelError, Network};

const REPORTS: usize = 100;
const REPORTS_PER_CHECKPOINT: usize = 10;
const WEIGHT_DECAY: f64 = 0.02;

#[derive(Debug, Error)]
pub enum TrainError {
    #[error("there is too little history to learn from: it takes a few hours of several workloads")]
    TooLittleHistory,
    #[error("training gave an unusable model: {0}")]
    Model(#[from] ModelError),
    #[error("{0}")]
    Checkpoint(&'static str),
    #[error("training was stopped")]
    Stopped,
    #[error("training failed: {0}")]
    Candle(#[from] candle_core::Error),
}

#[derive(Clone, Debug)]
pub struct Progress {
    pub step: usize,
    pub steps: usize,
    /// The mean training loss since the last report.
    pub loss: f64,
    pub checkpoint: Option<Network>,
}

#[derive(Clone, Debug)]
pub struct Retrained<M> {
    pub model: M,
    /// The losses of `model` and of the current model on the latest quarter of the data, which training did not see.
    pub loss: f64,
    pub current_loss: f64,
}

/// Drawn here because candle cannot seed its CPU generator.
pub(crate) fn random_layers(widths: &[usize], random: &mut ChaCha8Rng) -> Vec<Layer> {
    let layer = |pair: &[usize]| {
        let bound = (3.0 / pair[0] as f32).sqrt();
        let weights = (0..pair[0] * pair[1]).map(|_| random.random_range(-bound..bound)).collect();
        Layer { weights, biases: vec![0.0; pair[1]] }
    };
    widths.windows(2).map(layer).collect()
}

pub(crate) fn table(rows: usize, columns: usize, cell: impl Fn(usize, usize) -> f32) -> candle_core::Result<Tensor> {
    let mut cells = Vec::with_capacity(rows * columns);
    (0..rows).for_each(|row| cells.extend((0..columns).map(|column| cell(row, column))));
    Tensor::from_vec(cells, (rows, columns), &Device::Cpu)
}

/// AdamW on the loss of one batch after another. The learning rate falls from `rate` to zero.
pub(crate) fn minimise(
    kind: Kind,
    layers: &[Layer],
    steps: usize,
    rate: f64,
    mut loss: impl FnMut(&Net) -> candle_core::Result<Tensor>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Network, TrainError> {
    let mut net = Net::new(layers)?;
    let report_every = steps.div_ceil(REPORTS);
    let mut losses = Vec::new();
    for step in 1..=steps {
        let rate = rate * (1.0 - (step - 1) as f64 / steps as f64);
        let loss = loss(&net)?;
        let gradients = loss.backward()?;
        net.shrink(rate * WEIGHT_DECAY)?;
        net.descend(&gradients, rate as f32)?;

        losses.push(f64::from(loss.to_scalar::<f32>()?));
        if step % report_every == 0 || step == steps {
            let is_due = step % (report_every * REPORTS_PER_CHECKPOINT) == 0;
            let checkpoint = if is_due { Some(Network::new(kind, net.layers()?)?) } else { None };
            progress(Progress { step, steps, loss: losses.iter().sum::<f64>() / losses.len() as f64, checkpoint });
            losses.clear();
        }
    }
    Ok(Network::new(kind, net.layers()?)?)
}

pub(crate) fn batch<'a, T>(pool: &'a [T], size: usize, random: &mut ChaCha8Rng) -> Vec<&'a T> {
    (0..size.max(1)).map(|_| &pool[random.random_range(0..pool.len())]).collect()
}

//! A dense network under training, and what all training shares.

use candle_core::{Device, Tensor, Var};
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use thiserror::Error;
use trimtab_common::model::{Kind, Layer, ModelError, Network};

const REPORTS: usize = 100;
const REPORTS_PER_CHECKPOINT: usize = 10;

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

/// Each layer's weights and biases.
pub(crate) struct Trainee(Kind, Vec<[Var; 2]>);

impl Trainee {
    pub fn new(kind: Kind, layers: &[Layer]) -> candle_core::Result<Self> {
        let variables = layers.iter().map(|layer| {
            let weights = Var::from_slice(&layer.weights, (layer.inputs(), layer.outputs()), &Device::Cpu)?;
            Ok([weights, Var::from_slice(&layer.biases, (1, layer.outputs()), &Device::Cpu)?])
        });
        Ok(Self(kind, variables.collect::<candle_core::Result<_>>()?))
    }

    pub fn forward(&self, features: &Tensor) -> candle_core::Result<Tensor> {
        // Biases are added as a product, because candle is slow to sum a broadcast's gradient.
        let ones = Tensor::ones((features.dim(0)?, 1), features.dtype(), &Device::Cpu)?;
        self.1.iter().enumerate().try_fold(features.clone(), |values, (depth, [weights, biases])| {
            let values = if depth == 0 { values } else { values.relu()? };
            values.matmul(weights)? + ones.matmul(biases)?
        })
    }

    pub fn export(&self) -> Result<Network, TrainError> {
        let floats = |variable: &Var| variable.flatten_all()?.to_vec1();
        let layers =
            self.1.iter().map(|[weights, biases]| Ok(Layer { weights: floats(weights)?, biases: floats(biases)? }));
        Ok(Network::new(self.0, layers.collect::<candle_core::Result<_>>()?)?)
    }

    /// AdamW on the loss of one batch after another. The learning rate falls from `rate` to zero.
    pub fn descend(
        &self,
        steps: usize,
        rate: f64,
        mut loss: impl FnMut() -> candle_core::Result<Tensor>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Network, TrainError> {
        use candle_nn::{AdamW, Optimizer, ParamsAdamW};
        let mut optimizer = AdamW::new(self.1.concat(), ParamsAdamW { weight_decay: 0.02, ..Default::default() })?;
        let report_every = steps.div_ceil(REPORTS);
        let mut losses = Vec::new();
        for step in 1..=steps {
            optimizer.set_learning_rate(rate * (1.0 - (step - 1) as f64 / steps as f64));
            let loss = loss()?;
            optimizer.backward_step(&loss)?;
            losses.push(f64::from(loss.to_scalar::<f32>()?));
            if step % report_every == 0 || step == steps {
                let due = step % (report_every * REPORTS_PER_CHECKPOINT) == 0;
                let checkpoint = due.then(|| self.export()).transpose()?;
                progress(Progress { step, steps, loss: losses.iter().sum::<f64>() / losses.len() as f64, checkpoint });
                losses.clear();
            }
        }
        self.export()
    }
}

pub(crate) fn batch<'a, T>(pool: &'a [T], size: usize, random: &mut ChaCha8Rng) -> Vec<&'a T> {
    (0..size.max(1)).map(|_| &pool[random.random_range(0..pool.len())]).collect()
}

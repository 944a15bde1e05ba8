//! Dense networks that train several times faster than with candle's own layers.
//!
//! At these sizes candle spends its time on transposed copies, broadcast sums and a dozen tensors for each step of Adam.
//! Here a whole network is one operation on one flat variable, and a step of Adam is another. Losses stay plain candle.

mod adam;
mod dense;
mod product;
mod scratch;

pub(crate) use dense::cells;

use candle_core::{Device, Result, Tensor, Var, backprop::GradStore};
use rand_chacha::ChaCha8Rng;
use trimtab_common::model::Layer;

/// ReLU between its layers. Its parameters are each layer's weights, a row for each input, and then its biases.
pub struct Net {
    widths: Vec<usize>,
    parameters: Var,
    adam: adam::Adam,
}

impl Net {
    pub fn new(layers: &[Layer]) -> Result<Self> {
        let flat: Vec<f32> =
            layers.iter().flat_map(|layer| layer.weights.iter().chain(&layer.biases)).copied().collect();
        Ok(Self {
            widths: layers.iter().take(1).map(Layer::inputs).chain(layers.iter().map(Layer::outputs)).collect(),
            adam: adam::Adam::new(flat.len()),
            parameters: Var::new(flat, &Device::Cpu)?,
        })
    }

    /// Its outputs start near zero.
    pub fn random(inputs: usize, hidden: &[usize], outputs: usize, random: &mut ChaCha8Rng) -> Result<Self> {
        let mut layers = crate::network::random_layers(&[&[inputs], hidden, &[outputs]].concat(), random);
        layers[hidden.len()].weights.iter_mut().for_each(|weight| *weight *= 0.05);
        Self::new(&layers)
    }

    pub fn layers(&self) -> Result<Vec<Layer>> {
        let mut flat = self.parameters.to_vec1::<f32>()?.into_iter();
        let mut take = |count| flat.by_ref().take(count).collect();
        Ok(self
            .widths
            .windows(2)
            .map(|pair| Layer { weights: take(pair[0] * pair[1]), biases: take(pair[1]) })
            .collect())
    }

    /// Its inputs are the columns of `input` and then those of each `context`, which get no gradient.
    pub fn forward(&self, input: &Tensor, context: &[&Tensor]) -> Result<Tensor> {
        dense::apply(&self.widths, &self.parameters, input, context)
    }

    /// As [`Self::forward`], but only `input` gets a gradient.
    pub fn frozen(&self, input: &Tensor, context: &[&Tensor]) -> Result<Tensor> {
        dense::apply(&self.widths, &self.parameters.detach(), input, context)
    }

    /// One step of Adam.
    pub fn descend(&mut self, gradients: &GradStore, rate: f32) -> Result<()> {
        gradients.get(&self.parameters).map_or(Ok(()), |gradient| self.adam.step(&self.parameters, gradient, rate))
    }

    /// Weight decay: takes `share` off every parameter.
    pub fn shrink(&self, share: f64) -> Result<()> {
        self.parameters.set(&(self.parameters.detach() * (1.0 - share))?)
    }

    /// Moves a target network `share` of the way to the one that it follows.
    pub fn follow(&self, other: &Self, share: f32) -> Result<()> {
        let (own, other) = (self.parameters.detach(), other.parameters.detach());
        self.parameters.set(&(&own + ((other - &own)? * f64::from(share))?)?)
    }

    /// Its parameters and all that Adam has gathered.
    pub fn save(&self) -> Result<Vec<f32>> {
        Ok([self.parameters.to_vec1()?, self.adam.save()].concat())
    }

    pub fn restore(&mut self, saved: &[f32]) -> Result<()> {
        let count = self.parameters.elem_count();
        if saved.len() != 3 * count + 1 {
            candle_core::bail!("the saved network has another shape");
        }
        self.adam = adam::Adam::restore(&saved[count..]);
        self.parameters.set(&Tensor::new(&saved[..count], &Device::Cpu)?)
    }
}

#[cfg(test)]
mod tests;

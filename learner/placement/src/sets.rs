//! The forward pass of a DeepSets network: one value for each member of a set, whatever its size and order.

use trimtab_common::model::{Layer, ModelError};

/// Each layer takes a member's values and then their maxima over the set, with ReLU between layers.
#[derive(Clone, Debug, PartialEq)]
pub struct Sets(Vec<Layer>);

impl Sets {
    pub fn new(features: usize, layers: Vec<Layer>) -> Result<Self, ModelError> {
        let last = layers.iter().try_fold(features, |width, it| (it.inputs() == 2 * width).then(|| it.outputs()));
        if last != Some(1) || layers.is_empty() {
            return Err(ModelError::Shape("it is no network over sites or nodes"));
        }
        if !layers.iter().flat_map(|layer| layer.weights.iter().chain(&layer.biases)).all(|it| it.is_finite()) {
            return Err(ModelError::NotFinite);
        }
        Ok(Self(layers))
    }

    pub fn layers(&self) -> &[Layer] {
        &self.0
    }

    /// `rows` holds the features of one member after another.
    pub fn values(&self, rows: &[f32]) -> Vec<f32> {
        let mut rows = rows.to_vec();
        for (depth, layer) in self.0.iter().enumerate() {
            let width = layer.inputs() / 2;
            if depth > 0 {
                rows.iter_mut().for_each(|value| *value = if *value < 0.0 { 0.0 } else { *value });
            }
            // The maxima are the same for every member, so their half of the layer becomes part of the biases.
            let (own, pooled) = layer.weights.split_at(layer.weights.len() / 2);
            let mut each = Layer { weights: own.into(), biases: layer.biases.clone() };
            Layer { weights: pooled.into(), biases: layer.biases.clone() }
                .forward(&maxima(&rows, width), &mut each.biases);
            let mut next = vec![0.0; rows.len() / width * layer.outputs()];
            rows.chunks_exact(width)
                .zip(next.chunks_exact_mut(layer.outputs()))
                .for_each(|(row, out)| each.forward(row, out));
            rows = next;
        }
        rows
    }
}

/// The largest value of each column.
pub fn maxima(rows: &[f32], width: usize) -> Vec<f32> {
    let mut most = vec![f32::NEG_INFINITY; width];
    for row in rows.chunks_exact(width) {
        most.iter_mut().zip(row).for_each(|(most, value)| *most = if value > most { *value } else { *most });
    }
    most
}

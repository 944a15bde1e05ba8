//! A Q-network under training: DeepSets layers, or a flat one that is bound to one number of nodes.

use crate::fast::{Net, cells};
use candle_core::{CpuStorage, CustomOp1, Device, Layout, Result, Shape, Tensor, backprop::GradStore};
use rand_chacha::ChaCha8Rng;
use trimtab_common::model::Layer;
use trimtab_placement::sets::maxima;

const HIDDEN: usize = 32;
const FLAT_HIDDEN: [usize; 2] = [64, 64];

/// The features of each member of a set, and the members that may be chosen.
#[derive(Clone, Debug)]
pub struct State {
    pub rows: Vec<f32>,
    pub allowed: Vec<usize>,
}

impl State {
    /// For a set whose masked members are left out.
    pub fn of<const N: usize>(rows: Vec<[f32; N]>) -> Self {
        Self { allowed: (0..rows.len()).collect(), rows: rows.into_flattened() }
    }
}

pub struct QNet {
    features: usize,
    /// A flat network is one; of DeepSets there is one for each layer.
    nets: Vec<Net>,
}

impl QNet {
    /// Three equivariant layers.
    pub fn sets(features: usize, random: &mut ChaCha8Rng) -> Result<Self> {
        let shapes = [[2 * features, HIDDEN], [2 * HIDDEN, HIDDEN], [2 * HIDDEN, 1]];
        let mut layers: Vec<_> = shapes.iter().flat_map(|it| crate::network::random_layers(it, random)).collect();
        // Maxima grow with the set, so a network leans on them only as far as training asks.
        layers.iter_mut().for_each(|layer| {
            let half = layer.weights.len() / 2;
            layer.weights[half..].fill(0.0);
        });
        Self::from_layers(&layers)
    }

    pub fn from_layers(layers: &[Layer]) -> Result<Self> {
        let nets = layers.chunks(1).map(Net::new).collect::<Result<_>>()?;
        Ok(Self { features: layers[0].inputs() / 2, nets })
    }

    pub fn flat(features: usize, members: usize, random: &mut ChaCha8Rng) -> Result<Self> {
        Ok(Self { features, nets: vec![Net::random(features * members, &FLAT_HIDDEN, members, random)?] })
    }

    pub fn layers(&self) -> Result<Vec<Layer>> {
        Ok(self.nets.iter().map(Net::layers).collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn copy(&self) -> Result<Self> {
        let nets = self.nets.iter().map(|net| Net::new(&net.layers()?)).collect::<Result<_>>()?;
        Ok(Self { features: self.features, nets })
    }

    pub fn members(&self, state: &State) -> usize {
        state.rows.len() / self.features
    }

    /// One value for each member of each state.
    pub fn values(&self, states: &[&State]) -> Result<Tensor> {
        let cells: Vec<f32> = states.iter().flat_map(|state| &state.rows).copied().collect();
        if let [flat] = self.nets.as_slice() {
            return flat.forward(&Tensor::from_vec(cells, (states.len(), ()), &Device::Cpu)?, &[])?.flatten_all();
        }
        let sizes: Vec<_> = states.iter().map(|state| self.members(state)).collect();
        let input = Tensor::from_vec(cells, ((), self.features), &Device::Cpu)?;
        let output = self.nets.iter().enumerate().try_fold(input, |rows, (depth, net)| {
            net.forward(&rows.apply_op1(WithMaxima { sizes: sizes.clone(), rectifies: depth > 0 })?, &[])
        });
        output?.flatten_all()
    }

    /// The allowed member with the highest value in each state, and that value.
    pub fn best(&self, states: &[&State]) -> Result<Vec<(usize, f32)>> {
        let values = self.values(states)?.to_vec1::<f32>()?;
        let best = states.iter().scan(0, |start, state| {
            let own = &values[std::mem::replace(start, *start + self.members(state))..];
            state.allowed.iter().map(|&member| (member, own[member])).max_by(|a, b| a.1.total_cmp(&b.1))
        });
        Ok(best.collect())
    }

    pub fn descend(&mut self, gradients: &GradStore, rate: f32) -> Result<()> {
        self.nets.iter_mut().try_for_each(|net| net.descend(gradients, rate))
    }
}

/// Follows each row by the maxima of its set. The sets of a batch differ in size, which candle's `max` cannot take.
struct WithMaxima {
    sizes: Vec<usize>,
    /// ReLU comes first.
    rectifies: bool,
}

impl CustomOp1 for WithMaxima {
    fn name(&self) -> &'static str {
        "with-maxima"
    }

    fn cpu_fwd(&self, storage: &CpuStorage, layout: &Layout) -> Result<(CpuStorage, Shape)> {
        let ((rows, width), mut rest) = (layout.shape().dims2()?, cells(storage, layout)?);
        let mut output = Vec::with_capacity(2 * rest.len());
        for size in &self.sizes {
            let (set, later) = rest.split_at(size * width);
            let most = maxima(set, width);
            set.chunks_exact(width).flat_map(|row| [row, &most]).for_each(|part| output.extend_from_slice(part));
            rest = later;
        }
        if self.rectifies {
            output.iter_mut().for_each(|value| *value = value.max(0.0));
        }
        Ok((CpuStorage::F32(output), (rows, 2 * width).into()))
    }

    fn bwd(&self, input: &Tensor, output: &Tensor, slopes: &Tensor) -> Result<Option<Tensor>> {
        let (width, flat) = (input.dim(1)?, |tensor: &Tensor| tensor.flatten_all()?.to_vec1::<f32>());
        let (output, slopes) = (flat(output)?, flat(slopes)?);
        let (mut gradient, mut start) = (Vec::with_capacity(input.elem_count()), 0);
        for size in &self.sizes {
            let set = start..start + size * 2 * width;
            start = set.end;
            let mut of_maxima = vec![0.0; width];
            for row in slopes[set.clone()].chunks_exact(2 * width) {
                of_maxima.iter_mut().zip(&row[width..]).for_each(|(sum, slope)| *sum += slope);
            }
            for (values, row) in output[set.clone()].chunks_exact(2 * width).zip(slopes[set].chunks_exact(2 * width)) {
                // The first member that reaches a maximum takes all of its gradient.
                gradient.extend((0..width).map(|at| {
                    let pooled =
                        if values[at] == values[width + at] { std::mem::take(&mut of_maxima[at]) } else { 0.0 };
                    if self.rectifies && values[at] <= 0.0 { 0.0 } else { row[at] + pooled }
                }));
            }
        }
        Tensor::from_vec(gradient, input.shape(), &Device::Cpu).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::network::{random_layers, table};
    use candle_core::Var;
    use rand::SeedableRng;
    use trimtab_placement::sets::Sets;

    fn made_up(rows: usize, columns: usize) -> Tensor {
        table(rows, columns, |row, column| ((row * 31 + column * 17 + 1) as f32).sin()).unwrap()
    }

    #[test]
    fn the_gradient_of_the_maxima_is_that_of_autograd() {
        let input = Var::from_tensor(&made_up(9, 5)).unwrap();
        let ours = input.apply_op1(WithMaxima { sizes: vec![4, 1, 4], rectifies: true }).unwrap();
        let sets = [(0, 4), (4, 1), (5, 4)].map(|(start, size)| {
            let set = input.narrow(0, start, size).unwrap();
            let most = set.max_keepdim(0).unwrap().broadcast_as((size, 5)).unwrap();
            Tensor::cat(&[set, most], 1).unwrap().relu().unwrap()
        });
        let gradient = |output: Tensor| {
            let gradients = (output * made_up(9, 10)).unwrap().sum_all().unwrap().backward().unwrap();
            gradients.get(&input).unwrap().flatten_all().unwrap().to_vec1::<f32>().unwrap()
        };
        let (ours, candles) = (gradient(ours), gradient(Tensor::cat(&sets, 0).unwrap()));
        assert!(candles.iter().any(|slope| slope.abs() > 0.1));
        assert!(ours.iter().zip(&candles).all(|(a, b)| (a - b).abs() < 1e-5));
    }

    #[test]
    fn the_learners_forward_pass_is_that_of_training() {
        let random = &mut ChaCha8Rng::seed_from_u64(1);
        let layers: Vec<_> = [[10, 21], [42, 7], [14, 1]].iter().flat_map(|it| random_layers(it, random)).collect();
        let states = [3, 1, 8]
            .map(|rows| State { rows: made_up(rows, 5).flatten_all().unwrap().to_vec1().unwrap(), allowed: vec![0] });
        let trained = QNet::from_layers(&layers).unwrap().values(&states.each_ref()).unwrap().to_vec1::<f32>().unwrap();
        let sets = Sets::new(5, layers).unwrap();
        let served: Vec<_> = states.iter().flat_map(|state| sets.values(&state.rows)).collect();
        assert_eq!(served.len(), 12);
        assert!(served.iter().zip(&trained).all(|(a, b)| (a - b).abs() < 1e-4));
    }
}

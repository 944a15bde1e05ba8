//! A step of Adam in one pass over the parameters.

use super::dense::cells;
use candle_core::{CpuStorage, InplaceOp2, Layout, Result, Tensor, bail};
use std::cell::RefCell;

const DECAYS: [f32; 2] = [0.9, 0.999];
const EPSILON: f32 = 1e-8;
/// The moments of a dead unit would sink to denormal numbers, which are slow.
const NEGLIGIBLE: f32 = 1e-30;

pub struct Adam {
    steps: f32,
    rate: f32,
    /// The running means of the gradient, and then those of its square.
    moments: RefCell<Vec<f32>>,
}

impl Adam {
    pub fn new(parameters: usize) -> Self {
        Self::restore(&vec![0.0; 2 * parameters + 1])
    }

    pub fn step(&mut self, parameters: &Tensor, gradient: &Tensor, rate: f32) -> Result<()> {
        (self.steps, self.rate) = (self.steps + 1.0, rate);
        parameters.inplace_op2(gradient, self)
    }

    pub fn save(&self) -> Vec<f32> {
        [&[self.steps], self.moments.borrow().as_slice()].concat()
    }

    pub fn restore(saved: &[f32]) -> Self {
        Self { steps: saved[0], rate: 0.0, moments: saved[1..].to_vec().into() }
    }
}

impl InplaceOp2 for Adam {
    fn name(&self) -> &'static str {
        "adam"
    }

    fn cpu_fwd(&self, parameters: &mut CpuStorage, _: &Layout, gradient: &CpuStorage, layout: &Layout) -> Result<()> {
        let CpuStorage::F32(parameters) = parameters else { bail!("the parameters are not f32") };
        let (gradient, mut moments) = (cells(gradient, layout)?, self.moments.borrow_mut());
        let (means, squares) = moments.split_at_mut(gradient.len());
        let [of_mean, of_square] = DECAYS.map(|decay| (1.0 - decay.powf(self.steps)).recip());
        let flush = |moment: f32| if moment.abs() < NEGLIGIBLE { 0.0 } else { moment };
        for (((parameter, slope), mean), square) in parameters.iter_mut().zip(gradient).zip(means).zip(squares) {
            *mean = flush(DECAYS[0] * *mean + (1.0 - DECAYS[0]) * slope);
            *square = flush(DECAYS[1] * *square + (1.0 - DECAYS[1]) * slope * slope);
            *parameter -= self.rate * of_mean * *mean / ((of_square * *square).sqrt() + EPSILON);
        }
        Ok(())
    }
}

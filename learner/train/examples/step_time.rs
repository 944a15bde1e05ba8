//! Microseconds for one training step: `step_time BATCH WIDTH...`. `bench/training` runs it beside PyTorch.

use candle_core::{Device, Tensor};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::{error::Error, time::Instant};
use trimtab_train::fast::Net;

fn main() -> Result<(), Box<dyn Error>> {
    let numbers = std::env::args().skip(1).map(|number| number.parse()).collect::<Result<Vec<usize>, _>>()?;
    let &[batch, inputs, ref hidden @ .., outputs] = numbers.as_slice() else {
        return Err("give a batch and widths".into());
    };
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut net = Net::random(inputs, hidden, outputs, &mut random)?;
    let mut table = |columns: usize| {
        let cells: Vec<f32> = (0..batch * columns).map(|_| random.random_range(-1.0..1.0)).collect();
        Tensor::from_vec(cells, (batch, columns), &Device::Cpu)
    };
    let (input, wanted) = (table(inputs)?, table(outputs)?);
    let mut times = Vec::new();
    for _ in 0..600 {
        let start = Instant::now();
        let loss = (net.forward(&input, &[])? - &wanted)?.sqr()?.mean_all()?;
        net.descend(&loss.backward()?, 0.001)?;
        drop(loss);
        times.push(start.elapsed());
    }
    times.sort();
    println!("{}", times[times.len() / 2].as_micros());
    Ok(())
}

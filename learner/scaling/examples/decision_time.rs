//! How long the shipped actor takes from a service's state to its desired count. `bench/training` runs it.

use std::{error::Error, hint::black_box, time::Instant};
use trimtab_common::scaling::Actor;
use trimtab_scaling::{
    environment::{Environment, Purpose},
    load::Load,
    model::{self, Algorithm},
};

const DECISIONS: usize = 300_000;

fn main() -> Result<(), Box<dyn Error>> {
    let network = model::shipped(Algorithm::Maddpg, "varied").ok_or("no actor is shipped")?;
    let (bytes, actor) = (network.file_size(), Actor::new(network)?);
    let episode = Environment::named("graph-2", Load::Varied).ok_or("no such graph")?.episode(Purpose::Scoring, 1, 0);
    let start = Instant::now();
    episode.views().iter().cycle().take(DECISIONS).for_each(|view| _ = black_box(actor.desired(black_box(view))));
    println!("an actor of {bytes} B decides in {:.2} µs", 1e6 * start.elapsed().as_secs_f64() / DECISIONS as f64);
    Ok(())
}

//! Times one decision of the shipped models, beside the greedy rule.
#![allow(clippy::unwrap_used)]

use std::{hint::black_box, time::Instant};
use trimtab_placement::{
    catalogue::Catalogue,
    fleet::{Intent, Pod},
    model::Model,
    options::Strategy,
    rule::Rule,
    world::{Purpose, World},
};

fn main() {
    println!("NODES  SITES  STRATEGY  MEDIAN     P99");
    let model = Model::shipped().unwrap();
    for (nodes, sites) in [(500, 5), (500, 1), (5000, 5), (5000, 1)] {
        for (name, strategy) in [("trimtab", &model as &dyn Strategy), ("greedy", &Rule::Greedy)] {
            let random = &mut Purpose::Scoring.random(1);
            let mut world = World::new(Catalogue::paper(), sites, nodes, random);
            let mut time = |_| {
                // With no hard limit, no site is masked.
                let (pod, user) = (world.pod(random), world.user(random));
                let (pod, began) = (Pod { intent: Intent { hard: None, ..pod.intent }, ..pod }, Instant::now());
                let (at, _) = black_box(strategy.place(&pod, &world.sites(&user))).unwrap();
                let took = began.elapsed();
                world.node(at).add(pod.demand);
                took
            };
            let mut times: Vec<_> = (0..1000).map(&mut time).collect();
            times.sort();
            println!("{nodes:<6} {sites:<6} {name:<9} {:<10.1?} {:.1?}", times[500], times[990]);
        }
    }
}

//! The meta model's figures. Run it by `bench/meta`. Standard input has the labelled rows of DRL-RMS, as CSV.
#![allow(clippy::unwrap_used)]

use std::time::Instant;
use trimtab_common::remedy::{Action, Meta, Specialist, Squeeze};
use trimtab_sim::trial::trials;
use trimtab_train::meta::{Thresholds, choice, classify, regret};

fn main() {
    let row = |line: String| {
        let cells: Vec<f64> = line.split(',').map(|cell| cell.trim().parse().unwrap()).collect();
        let pair = |at: usize| [cells[at], cells[at + 1]];
        // A latency of -1 is no answer at all.
        let latency = if cells[7] < 0.0 { [cells[6], 8.0 * cells[6]] } else { pair(6) };
        let squeeze = Squeeze { replicas: cells[1] as u32, cpu: pair(2), memory: pair(4), latency, held: None };
        (squeeze, Action::ALL[cells[8] as usize])
    };
    let rows: Vec<_> = std::io::stdin().lines().skip(1).map(|line| row(line.unwrap())).collect();
    for seed in 1..=5 {
        let started = Instant::now();
        let accuracy = classify(rows.clone(), seed, 8000).unwrap();
        println!("labelled rows, seed {seed}: {:.2}% right in {:.1?}", 100.0 * accuracy, started.elapsed());
    }

    let model = Meta::from_bytes(&std::fs::read("models/meta.ttm").unwrap()).unwrap();
    let rule = Thresholds::tuned(&trials(50_000, 77));
    println!("tuned {rule:?}");
    for seed in 101..=105 {
        let unseen = trials(20_000, seed);
        let (by_model, by_rule) =
            (regret(&unseen, |case| choice(&model, case)), regret(&unseen, |case| rule.choose(case)));
        let by_resizing = regret(&unseen, |_| Action::Resize);
        println!("regret, seed {seed}: model {by_model:.4}, tuned rule {by_rule:.4}, always resize {by_resizing:.4}");
    }
    let specialist = Specialist::taught(&model, &[]).unwrap().to_bytes().len();
    println!("bytes: meta model {}, specialist {specialist}", model.network().file_size());
}

//! Scores the warnings of leaks on files of memory use, with leaks added, for `bench/leaks`.
//!
//! The constants were chosen on the first, third, fifth... workload of google-2011 and alibaba-2026. It takes the others.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::{error::Error, path::Path, time::Duration};
use trimtab_common::units::{Bytes, DAY, HOUR, Resource, Time};
use trimtab_sizing::leak::LeakWatch;
use trimtab_usage::file;

const DRAWS: usize = 10;
/// What the node has spare at the workload's peak, as a share of its median use.
const SPARE: std::ops::Range<f64> = 0.25..1.0;
/// The hours in which a leak takes all that is spare. It also takes at most half of the trace.
const HOURS: [f64; 2] = [3.0, 48.0];

type Samples = Vec<(Time, f64)>;
/// Takes samples and the use at which the node is full, and returns the times of its warnings.
type Warn = fn(&[(Time, f64)], f64) -> Vec<Time>;

#[derive(Default)]
struct Score {
    leaks: usize,
    warned_in_time: usize,
    false_warnings: usize,
    weeks: f64,
}

fn warnings(samples: &[(Time, f64)], full_at: f64) -> Vec<Time> {
    let (mut watch, mut warned) = (LeakWatch::default(), Vec::new());
    for &(at, bytes) in samples {
        watch.observe(at, bytes as f32);
        if watch.leak().is_some_and(|leak| leak.takes(Bytes((full_at - bytes) as u64)).is_some()) {
            warned.push(at);
        }
    }
    warned
}

/// The peer: a line through the last six hours, as Prometheus's `predict_linear` draws it, is full within four.
fn warnings_by_line(samples: &[(Time, f64)], full_at: f64) -> Vec<Time> {
    let mut warned = Vec::new();
    for (end, &(now, _)) in samples.iter().enumerate() {
        let window = &samples[samples.partition_point(|(at, _)| *at <= now - 6 * HOUR)..=end];
        let mean = |of: &dyn Fn(f64, f64) -> f64| {
            window.iter().map(|(at, bytes)| of((at.0 - now.0) as f64, *bytes)).sum::<f64>() / window.len() as f64
        };
        let (time, bytes) = (mean(&|time, _| time), mean(&|_, bytes| bytes));
        let slope = mean(&|x, y| (x - time) * (y - bytes)) / mean(&|x, _| (x - time).powi(2));
        if now.since(window[0].0) >= HOUR && bytes + slope * (4.0 * HOUR.as_secs_f64() - time) >= full_at {
            warned.push(now);
        }
    }
    warned
}

impl Score {
    fn add(&mut self, samples: &Samples, warn: Warn, random: &mut ChaCha8Rng) {
        let (Some(&(first, _)), Some(&(last, _))) = (samples.first(), samples.last()) else { return };
        let hours = last.since(first).div_duration_f64(HOUR);
        if hours < 4.0 * HOURS[0] {
            return;
        }
        let mut sorted: Vec<_> = samples.iter().map(|(_, bytes)| *bytes).collect();
        sorted.sort_by(f64::total_cmp);
        let full_at = sorted[sorted.len() - 1] + sorted[sorted.len() / 2] * random.random_range(SPARE);

        // Warnings within a day of each other are one.
        let warned = warn(samples, full_at);
        self.false_warnings += warned.chunk_by(|before, after| after.since(*before) < DAY).count();
        self.weeks += hours / (7.0 * 24.0);

        let length = HOUR.mul_f64(random.random_range(HOURS[0].ln()..HOURS[1].min(hours / 2.0).ln()).exp());
        let begins = first + HOUR.mul_f64(random.random_range(hours / 4.0..hours - length.div_duration_f64(HOUR)));
        let at_start = samples[samples.partition_point(|(at, _)| *at < begins)].1;
        let leaked = |since: Duration| (full_at - at_start) * since.div_duration_f64(length);
        let leaking: Samples = samples.iter().map(|&(at, bytes)| (at, bytes + leaked(at.since(begins)))).collect();
        let Some(end) = leaking.iter().position(|(_, bytes)| *bytes >= full_at) else { return };

        let in_time = begins..=leaking[end].0 - HOUR;
        self.leaks += 1;
        self.warned_in_time += usize::from(warn(&leaking[..end], full_at).iter().any(|at| in_time.contains(at)));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    for path in std::env::args().skip(1) {
        let trace = file::read(Path::new(&path), Resource::Memory, &file::Options::default())?;
        for (name, warn) in [("Trimtab", warnings as Warn), ("predict_linear", warnings_by_line)] {
            let (mut score, mut random) = (Score::default(), ChaCha8Rng::seed_from_u64(2));
            for column in trace.columns.iter().skip(1).step_by(2) {
                let samples = trace.samples(column).collect();
                for _ in 0..DRAWS {
                    score.add(&samples, warn, &mut random);
                }
            }
            println!(
                "{path}, {name}: {:.1}% of {} leaks an hour ahead; {:.1} false warnings in 100 weeks, of {:.0} weeks",
                100.0 * score.warned_in_time as f64 / score.leaks as f64,
                score.leaks,
                100.0 * score.false_warnings as f64 / score.weeks,
                score.weeks / DRAWS as f64,
            );
        }
    }
    Ok(())
}

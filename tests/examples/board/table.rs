//! The two runs side by side, and the targets.

use serde_json::Value;
use std::time::Duration;
use trimtab_e2e::{apps::CPU_USERS, traffic::APPS};

const LEAST_SAVING: f64 = 0.4;
const MOST_SLOWDOWN: f64 = 1.1;

/// The first two are in the order of [`APPS`].
pub struct Measurement {
    pub sizes: [Value; APPS.len()],
    pub times: [Vec<Duration>; APPS.len()],
    pub cores: [f64; CPU_USERS.len()],
    pub resizes: u64,
}

/// One run.
#[derive(Default)]
pub struct Column {
    pub measurements: Vec<Measurement>,
    /// After each disturbance.
    pub restarts: Vec<(String, u64)>,
}

/// In millicores or mebibytes. The API server writes none of these sizes in another unit.
fn request(size: &Value, resource: &str) -> f64 {
    size["requests"][resource].as_str().unwrap().trim_end_matches(['m', 'M', 'i']).parse().unwrap()
}

/// In milliseconds.
fn percentile(times: &[Duration], share: f64) -> f64 {
    let mut times = times.to_vec();
    times.sort();
    times[((times.len() - 1) as f64 * share) as usize].as_secs_f64() * 1000.0
}

fn latency(times: &[Duration]) -> String {
    format!("{:.1}, {:.1} ms", percentile(times, 0.5), percentile(times, 0.99))
}

/// Returns the targets that are missed. They compare the second measurement of each run.
pub fn print(unmanaged: &Column, managed: &Column) -> Vec<String> {
    let (before, after) = (&unmanaged.measurements[1], &managed.measurements[1]);
    let row = |title: &str, cell: &dyn Fn(&Measurement) -> String| {
        let cells: Vec<_> = unmanaged.measurements.iter().chain(&managed.measurements).map(cell).collect();
        println!("| {title} | {} |", cells.join(" | "));
    };
    let mut missed = Vec::new();
    println!("| | Unmanaged, first | Unmanaged | Trimtab, first | Trimtab |\n|---|---|---|---|---|");

    for (place, (app, _)) in APPS.iter().enumerate() {
        let sizes = |size: &Value| format!("{}m, {}Mi", request(size, "cpu"), request(size, "memory"));
        row(&format!("Requests of {app}"), &|it| sizes(&it.sizes[place]));
    }
    for (resource, unit) in [("cpu", "m"), ("memory", "Mi")] {
        let sum = |it: &Measurement| it.sizes.iter().map(|size| request(size, resource)).sum::<f64>();
        let change = |it: &Measurement| 100.0 * (sum(it) / sum(before) - 1.0);
        row(&format!("Reserved {resource}"), &|it| format!("{}{unit} ({:+.0}%)", sum(it), change(it)));
        if sum(after) > sum(before) * (1.0 - LEAST_SAVING) {
            missed.push(format!("reserved {resource}"));
        }
    }
    row("Resizes", &|it| it.resizes.to_string());
    for (place, (user, _)) in CPU_USERS.iter().enumerate() {
        row(&format!("CPU used: {user}"), &|it| format!("{:.0}m", 1000.0 * it.cores[place]));
    }

    for (place, (app, _)) in APPS.iter().enumerate() {
        row(&format!("Median and p99 of {app}"), &|it| latency(&it.times[place]));
    }
    row("Median and p99 of all", &|it| latency(&it.times.concat()));
    if percentile(&after.times.concat(), 0.99) > MOST_SLOWDOWN * percentile(&before.times.concat(), 0.99) {
        missed.push("p99 latency".into());
    }

    for (title, count) in &managed.restarts {
        let usual = unmanaged.restarts.iter().find(|(other, _)| other == title).map(|(_, count)| *count);
        println!("| Restarts: {title} | | {} | | {count} |", usual.map(|count| count.to_string()).unwrap_or_default());
        let allowed = if title == crate::POWER_CUT { usual.unwrap_or(0) } else { 0 };
        if *count > allowed {
            missed.push(format!("restarts: {title}"));
        }
    }
    missed
}

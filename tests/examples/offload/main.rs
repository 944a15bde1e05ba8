//! What offload frees of seven real applications, and what that costs them. `bench/offload` starts it.
#![allow(clippy::unwrap_used)]

mod set;

use set::{Set, Use};
use std::{thread, time::Duration};
use trimtab_e2e::{traffic::APPS, vm::Vm};

/// A day of the benchmark. All sets become busy together.
const BUSY: Duration = Duration::from_secs(45);
const QUIET: Duration = Duration::from_secs(30);
const DAYS_TO_SETTLE: usize = 5;
const DAYS_MEASURED: usize = 4;
const TUNED_ON: [&str; 4] = ["nginx", "redis", "flask", "java"];

/// Of one application of one set.
#[derive(Clone, Debug, Default)]
struct Figures {
    first_answers: Vec<Duration>,
    other_answers: Vec<Duration>,
    /// At the end of each busy time, in MiB.
    anonymous: f64,
    freed: f64,
    cpu_seconds: f64,
}

/// What a page takes in zram, as a share of its size. A page of zeros is swapped out and never gets there.
fn compression(vm: &Vm) -> f64 {
    let program = "NR == 1 { used = $3 } FNR == 2 { print used / ($4 * 1024 + 1) }";
    vm.node.shell(&format!("awk '{program}' /sys/block/zram0/mm_stat /proc/swaps")).parse::<f64>().unwrap().min(1.0)
}

fn cpu_seconds(vm: &Vm, unit: &str) -> f64 {
    let nanoseconds = vm.node.shell(&format!("systemctl show --value --property CPUUsageNSec {unit}"));
    nanoseconds.parse::<f64>().unwrap_or(0.0) / 1e9
}

/// Returns the figures of each set's applications.
fn run(vm: &Vm, sets: &[Set], days: std::ops::Range<usize>) -> Vec<Vec<Figures>> {
    let mut all = vec![vec![Figures::default(); APPS.len()]; sets.len()];
    let at_start: Vec<_> = sets.iter().map(|set| set.uses(vm)).collect();
    for day in days.clone() {
        thread::sleep(QUIET);
        let times: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> =
                sets.iter().map(|set| scope.spawn(move || set.be_busy(BUSY, day, sets.len()))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });

        let compression = compression(vm);
        for (place, set) in sets.iter().enumerate() {
            let uses = set.uses(vm);
            eprintln!("day {day}, {}: {:.0?} MiB out", set.treatment, uses.iter().map(|it| it.out).collect::<Vec<_>>());
            for (app, Use { anonymous, out, cpu }) in uses.into_iter().enumerate() {
                let (figures, times) = (&mut all[place][app], &times[place][app]);
                figures.first_answers.push(times[0]);
                figures.other_answers.extend(&times[1..]);
                figures.anonymous += anonymous / days.len() as f64;
                figures.freed += out * (1.0 - compression) / days.len() as f64;
                figures.cpu_seconds = cpu - at_start[place][app].cpu;
            }
        }
    }
    all
}

fn cells(apps: &[&Figures], seconds: f64) -> String {
    let sum = |part: fn(&Figures) -> f64| apps.iter().map(|app| part(app)).sum::<f64>();
    let mut answers: Vec<_> = apps.iter().flat_map(|app| &app.other_answers).collect();
    answers.sort();
    let [median, p99] = [50, 99].map(|percent| answers[answers.len() * percent / 100].as_secs_f64() * 1e3);
    let first: Vec<_> = apps.iter().flat_map(|app| &app.first_answers).map(|time| time.as_secs_f64() * 1e3).collect();
    format!(
        "{:.0} MiB | {:.0}% | {median:.1}, {p99:.1} ms | {:.0} ms | {:.0}m",
        sum(|app| app.anonymous),
        100.0 * sum(|app| app.freed) / sum(|app| app.anonymous),
        first.iter().sum::<f64>() / first.len() as f64,
        1e3 * sum(|app| app.cpu_seconds) / seconds,
    )
}

/// The arguments are the treatments.
fn main() {
    let vm = &Vm::new("offload");
    vm.node.upload(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/offload/fixed").into(), "/tmp/fixed");
    // Filling them is no part of their day.
    vm.node.stop_agent();
    let sets: Vec<_> = std::env::args().skip(1).zip(0..).map(|(treatment, n)| Set::start(vm, n, treatment)).collect();
    vm.node.start_agent();
    sets.iter().for_each(|set| set.treat(vm));
    run(vm, &sets, 0..DAYS_TO_SETTLE);

    let units = sets.iter().filter(|it| it.treatment.starts_with("fixed")).map(|it| format!("fixed-{}", it.number));
    let units: Vec<_> = units.chain(["trimtab-agent".into()]).map(|unit| (cpu_seconds(vm, &unit), unit)).collect();
    let began = std::time::Instant::now();
    let all = run(vm, &sets, DAYS_TO_SETTLE..DAYS_TO_SETTLE + DAYS_MEASURED);
    let seconds = began.elapsed().as_secs_f64();

    println!("| Applications | Treatment | Anonymous | Freed | Median, p99 | First answer | CPU |");
    let (tuned_on, others): (Vec<_>, Vec<_>) = (0..APPS.len()).partition(|app| TUNED_ON.contains(&APPS[*app].0));
    let groups = [("All", (0..APPS.len()).collect()), ("Tuned on", tuned_on), ("Others", others)];
    for (name, apps) in groups.into_iter().chain((0..APPS.len()).map(|app| (APPS[app].0, vec![app]))) {
        for (set, figures) in sets.iter().zip(&all) {
            let apps: Vec<_> = apps.iter().map(|app| &figures[*app]).collect();
            println!("| {name} | {} | {} |", set.treatment, cells(&apps, seconds));
        }
    }
    for (before, unit) in units {
        println!("{unit} used {:.0}m", 1e3 * (cpu_seconds(vm, &unit) - before) / seconds);
    }
    println!("A page takes {:.2} of its size in zram", compression(vm));
    println!("Restarts: {:?}", sets.iter().map(|set| set.restarts(vm)).collect::<Vec<_>>());
    println!("{}", vm.lab.kubectl(&["get", "events", "--field-selector=reason=OffloadHalted"]));
    println!("trimtab status: {}", vm.lab.trimtab(&["status"])["offload"]);
}

//! Plans one instance of `bench/power`, and prints a row of figures.
//!
//! Usage: plan_gap NODES.csv PODS.csv NODES PODS PERIODS movable|pinned SEED trimtab|highs SECONDS

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use std::{
    error::Error,
    time::{Duration, Instant},
};
use trimtab_common::units::{Bytes, HOUR, Millicores, Size};
use trimtab_power::{Demand, Method, Node, Objective, Period, Plan, PlanError, Pod, Problem, Settings, Solver, solve};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn sizes(path: &str) -> Result<Vec<Size>> {
    #[derive(serde::Deserialize)]
    struct Row {
        cpu_milli: u64,
        memory_mib: u64,
    }
    let size = |row: Row| Size { cpu: Millicores(row.cpu_milli), memory: Bytes::mib(row.memory_mib) };
    Ok(csv::Reader::from_path(path)?.deserialize().map(|row| row.map(size)).collect::<csv::Result<_>>()?)
}

fn draw(data: &[Vec<Size>; 2], [nodes, pods, periods]: [usize; 3], movable: bool, rng: &mut ChaCha8Rng) -> Problem {
    let node = |(index, size): (usize, &Size)| Node {
        name: format!("node-{index}"),
        capacity: *size,
        watts: 60.0 + 2.0 * size.cpu.cores(),
        ..Node::default()
    };
    let nodes: Vec<_> = data[0].sample(rng, nodes).enumerate().map(node).collect();
    let sizes: Vec<_> = data[1].sample(rng, pods).copied().collect();
    let mut run = |_| {
        let ends = [(); 2].map(|()| rng.random_range(0..periods));
        ends[0].min(ends[1])..=ends[0].max(ends[1])
    };
    let runs: Vec<_> = (0..pods).map(&mut run).collect();
    let demand = |period| sizes.iter().zip(&runs).filter(|it| it.1.contains(&period)).map(|it| it.0.cpu.cores()).sum();
    let scale = 0.8 * nodes.iter().map(|it| it.capacity.cpu.cores()).sum::<f64>()
        / (0..periods).map(demand).fold(0.0, f64::max);
    let pod = |(index, (size, run)): (usize, (&Size, &std::ops::RangeInclusive<usize>))| {
        let demand = Demand::Steady(Size { cpu: size.cpu.times(scale), memory: size.memory.times(scale) });
        Pod { periods: Some(run.clone().collect()), movable, ..Pod::new(format!("pod-{index}"), demand) }
    };
    let pods = sizes.iter().zip(&runs).enumerate().map(pod).collect();
    let periods = (0..periods).map(|it| Period { name: it.to_string(), length: HOUR }).collect();
    Problem { periods, nodes, pods, ..Problem::default() }
}

fn timed(problem: &Problem, settings: &Settings) -> (std::result::Result<Plan, PlanError>, f64) {
    let began = Instant::now();
    (solve(problem, settings, &|| began.elapsed()), began.elapsed().as_secs_f64())
}

fn peak_mebibytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).ok_or("the kernel gives no peak")?;
    Ok(line.trim_end_matches("kB").trim().parse::<u64>()? / 1024)
}

fn main() -> Result<()> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [node_file, pod_file, nodes, pods, periods, mode, seed, who, seconds] = args.as_slice() else {
        return Err("bench/power shows how to run this".into());
    };
    let (data, shape) = ([sizes(node_file)?, sizes(pod_file)?], [nodes.parse()?, pods.parse()?, periods.parse()?]);
    let ours =
        Settings { time_limit: Duration::from_secs(seconds.parse()?), solver: Solver::Microlp, ..Settings::default() };
    let mut rng = ChaCha8Rng::seed_from_u64(seed.parse()?);
    // Scaling can make a pod larger than every node. Only a draw that is proven to have no plan is repeated.
    let (problem, first_fit) = loop {
        let problem = draw(&data, shape, mode == "movable", &mut rng);
        match timed(&problem, &Settings { method: Method::FirstFit, ..ours.clone() }).0 {
            Err(PlanError::Infeasible(_)) => {}
            first_fit => break (problem, first_fit?),
        }
    };
    let settings = match who.as_str() {
        "trimtab" => ours,
        #[cfg(feature = "highs")]
        "highs" => Settings {
            goal: trimtab_power::Goal::ordered(&[Objective::Energy]),
            solver: Solver::Highs,
            method: Method::PlainModel,
            ..ours
        },
        _ => return Err(format!("this build has no planner called {who}").into()),
    };
    let (plan, seconds) = timed(&problem, &settings);
    // Both planners are measured against the same bound: the cover's.
    let above =
        |plan: &Plan| format!("{:.3}", 100.0 * (plan.figures.objectives[Objective::Energy] / first_fit.bound - 1.0));
    println!("{} {} {seconds:.1} {}", above(&first_fit), plan.as_ref().map_or("none".into(), above), peak_mebibytes()?);
    Ok(())
}

//! `trimtab plan`: which nodes are on in each period, and where pods run.

mod file;
mod report;
mod timeline;

use crate::{files, remote};
use anyhow::{Context, Result, anyhow};
use std::{
    path::PathBuf,
    time::{Duration, Instant},
};
use trimtab_engine::view::PowerOutlook;
use trimtab_power::{Goal, Objective, Problem, Settings};
use trimtab_scenario::quantity;

#[derive(clap::Args)]
pub struct Args {
    /// A scenario as YAML or JSON, or - for standard input [default: the cluster's next day]
    #[arg(long = "filename", short, value_name = "SCENARIO")]
    file: Option<PathBuf>,
    /// It answers within this, with the best plan that it has found
    #[arg(long, default_value = "30s", value_parser = time_limit, value_name = "DURATION")]
    time_limit: Duration,
    /// Objectives to minimise, the most important first: energy, shared-nodes, idle-cpu, idle-memory, switches,
    /// cpu-spill, memory-spill, moves [default: energy,cpu-spill,memory-spill,switches,moves]
    #[arg(long, value_delimiter = ',', value_name = "OBJECTIVES")]
    order: Vec<Objective>,
    /// Minimise a weighted sum instead, such as energy=1,switches=20
    #[arg(long, value_delimiter = ',', value_parser = weight, conflicts_with = "order")]
    weights: Vec<(Objective, f64)>,
    /// Draw a timeline of the nodes as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// One seed gives one plan, unless the time limit cuts the search short
    #[arg(long, default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    remote: remote::Args,
}

/// A problem, from wherever it came.
struct Loaded {
    /// For messages.
    source: String,
    problem: Problem,
    /// What was assumed or left out.
    notes: Vec<String>,
}

/// A bare number is seconds.
fn time_limit(text: &str) -> Result<Duration, String> {
    let limit = quantity::duration(&if text.parse::<f64>().is_ok() { format!("{text}s") } else { text.into() });
    let limit = limit.map_err(|cause| format!("it {cause}"))?;
    if limit.is_zero() { Err("it must be above zero".into()) } else { Ok(limit) }
}

fn weight(text: &str) -> Result<(Objective, f64), String> {
    let (name, weight) = text.split_once('=').ok_or("write each like switches=20")?;
    Ok((name.parse()?, weight.trim().parse().map_err(|_| format!("`{weight}` is not a number"))?))
}

impl Args {
    fn settings(&self) -> Result<Settings> {
        let goal = if self.weights.is_empty() { Goal::ordered(&self.order) } else { Goal::weighted(&self.weights) };
        let goal = goal.then_default();
        goal.validate().map_err(|cause| anyhow!("--weights: {cause}"))?;
        Ok(Settings { goal, time_limit: self.time_limit, seed: self.seed, ..Settings::default() })
    }
}

async fn from_cluster(remote: &remote::Args) -> Result<Loaded> {
    let PowerOutlook { problem, kept_on, assumptions } = remote.find().await?.get("power-outlook").await?;
    let kept_on = kept_on.into_iter().map(|(node, cause)| format!("{node} stays on: {cause}"));
    Ok(Loaded { source: "the cluster".into(), problem, notes: assumptions.into_iter().chain(kept_on).collect() })
}

pub async fn run(args: Args, json: bool) -> Result<()> {
    let (began, settings) = (Instant::now(), args.settings()?);
    if let Some(path) = &args.chart {
        files::check(path, files::Kind::Markup)?;
    }
    let loaded = match &args.file {
        Some(path) => file::load(path).with_context(|| path.display().to_string())?,
        None => from_cluster(&args.remote).await?,
    };
    answer(&loaded, &settings, began, args.chart, json)
}

/// Solves and prints. The time limit counts from `began`.
fn answer(loaded: &Loaded, settings: &Settings, began: Instant, chart: Option<PathBuf>, json: bool) -> Result<()> {
    match trimtab_power::solve(&loaded.problem, settings, &|| began.elapsed()) {
        Ok(plan) => {
            chart.map(|path| timeline::write(&path, &loaded.problem, &plan)).transpose()?;
            if json { report::json(loaded, &plan) } else { report::table(loaded, &settings.goal, &plan) }
        }
        Err(error) => {
            json.then(|| report::failure(&error)).transpose()?;
            Err(anyhow!(crate::output::plain(&format!("{}: {error}", loaded.source))))
        }
    }
}

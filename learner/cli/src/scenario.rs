//! The flags that name an environment for scaling, for `simulate` and `train`.

use crate::{commands::check, source::Spelling};
use anyhow::{Context, Result, bail, ensure};
use std::path::{Path, PathBuf};
use trimtab_cluster::manifests::Manifests;
use trimtab_scaling::{
    environment::{Environment, NAMES},
    load::Load,
};
use trimtab_sizing::trace::Trace;
use trimtab_usage::file::{self, Measure};

/// Two years of minutes.
const MOST_STEPS: usize = 1 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Generated {
    /// A random walk. An overload ends the episode, and replicas of the three graphs start at once
    Walk,
    /// Traffic with cycles, bursts and noise. Replicas take time to boot
    Varied,
}

#[derive(clap::Args)]
pub struct Scenario {
    /// chain, two-chains, graph-1, graph-2, graph-3, or a file with a ServiceGraph
    #[arg(long, value_name = "ENV")]
    pub env: Option<String>,
    /// A CSV file of time and requests, as the entry load: one step for each row
    #[arg(long, value_name = "FILE")]
    rate: Option<PathBuf>,
    /// The load without --rate [default: varied for a file, else walk]
    #[arg(long, conflicts_with = "rate")]
    load: Option<Generated>,
}

/// With only its column of requests.
pub fn requests(path: &Path, spelling: &Spelling) -> Result<Trace> {
    let Trace { times, mut columns } = file::read(path, Measure::Requests, &spelling.options())?;
    let count = columns.len();
    columns.retain(|column| count == 1 || column.name.to_lowercase().starts_with("request"));
    columns.truncate(1);
    ensure!(!columns.is_empty(), "{}: of its {count} columns of numbers, none is named requests", path.display());
    Ok(Trace { times, columns })
}

fn trace(path: &Path, spelling: &Spelling) -> Result<Load> {
    let requests: Vec<_> = requests(path, spelling)?.columns[0].values.iter().flatten().collect();
    let (path, rows) = (path.display(), requests.len());
    ensure!((2..=MOST_STEPS).contains(&rows), "{path}: it needs from 2 to {MOST_STEPS} rows, and has {rows}");
    Load::trace(&requests).with_context(|| format!("{path}: it has no requests at all"))
}

fn from_file(path: &Path, load: Load) -> Result<Environment> {
    let mut manifests = Manifests::default();
    manifests.read(&check::text_of(path)?, "default")?;
    match manifests.graphs().collect::<Vec<_>>().as_slice() {
        [graph] if graph.finds_services() => {
            bail!("its ServiceGraph lists no services; `trimtab graph -o yaml` prints them")
        }
        [graph] => Ok(Environment::real(graph.spec.imagine(), load)),
        all => bail!("it must have one ServiceGraph, and has {}", all.len()),
    }
}

impl Scenario {
    pub fn is_given(&self) -> bool {
        self.env.is_some() || self.rate.is_some() || self.load.is_some()
    }

    /// With the name under which a model for it would be shipped.
    pub fn environment(&self, default: &str, spelling: &Spelling) -> Result<(Environment, String)> {
        let env = self.env.as_deref().unwrap_or(default);
        let load = match (&self.rate, self.load) {
            (Some(path), _) => Some(trace(path, spelling)?),
            (None, load) => load.map(|it| if matches!(it, Generated::Walk) { Load::Walk } else { Load::Varied }),
        };
        if let Some(named) = Environment::named(env, load.clone().unwrap_or(Load::Walk)) {
            let trained_on = if named.boot() > 0 { "varied".into() } else { env.to_lowercase() };
            return Ok((named, trained_on));
        }
        ensure!(env == "-" || Path::new(env).exists(), "--env {env} is no file, and none of {}", NAMES.join(", "));
        Ok((from_file(Path::new(env), load.unwrap_or(Load::Varied)).with_context(|| env.to_owned())?, "varied".into()))
    }
}

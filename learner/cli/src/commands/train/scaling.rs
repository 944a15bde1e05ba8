//! Training of MADDPG, SEMADDPG and SAC: in a named environment, or for a live graph.

use super::{Outputs, read_model};
use crate::{chart::Panel, output, remote, scenario::Scenario};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::{ops::ControlFlow, time::Instant};
use trimtab_common::model::Network;
use trimtab_scaling::{
    environment::{Environment, Purpose},
    model::Algorithm,
    shadow::Simulation,
    strategy::{Score, Strategy},
};
use trimtab_train::{
    TrainError,
    scaling::{self, Checkpoint, EPISODES_PER_POINT, Preset, Settings, Start, Trained, Watcher, live},
};

#[derive(clap::Args)]
#[group(id = "scaling")]
#[command(next_help_heading = "For maddpg, semaddpg and sac")]
pub struct Args {
    #[command(flatten)]
    scenario: Scenario,
    /// Train on the learner's simulation of this ServiceGraph, and offer it the model
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with_all = ["env", "rate", "load", "preset", "resume", "from", "fine_tune"])]
    graph: Option<String>,
    /// The settings of the paper, in place of ours
    #[arg(long, value_parser = ["default", "paper"])]
    preset: Option<String>,
    /// Go on from the checkpoint beside --out. Give the same flags as before
    #[arg(long, conflicts_with = "from")]
    resume: bool,
    /// SEMADDPG's χ: the size of the state's code, as a share of the state
    #[arg(long, value_name = "SHARE")]
    chi: Option<f32>,
    /// After SEMADDPG, so many steps of MADDPG
    #[arg(long, value_name = "STEPS", value_parser = clap::value_parser!(u32).range(1..))]
    fine_tune: Option<u32>,
    #[command(flatten)]
    pub remote: remote::Args,
}

impl Args {
    pub fn is_given(&self) -> bool {
        let Self { scenario, graph, resume, chi, fine_tune, .. } = self;
        scenario.is_given() || graph.is_some() || *resume || chi.is_some() || fine_tune.is_some()
    }

    pub fn is_paper(&self) -> bool {
        self.preset.as_deref() == Some("paper")
    }
}

fn watched(
    outputs: &Outputs,
    steps: usize,
    train: impl FnOnce(&mut Watcher<'_>) -> Result<Trained, TrainError>,
) -> Result<Trained> {
    let bar = output::progress("Training", steps as u64)?;
    let trained = train(&mut |update, checkpoint| {
        bar.set_position(update as u64);
        if let Some(checkpoint) = checkpoint {
            let last = checkpoint.curve.last().map(|point| point.score).unwrap_or_default();
            bar.set_message(format!("score {:.1}, {:.1} violations", last.score, last.violations));
            bar.suspend(|| outputs.checkpoint(&checkpoint.to_bytes()));
        }
        ControlFlow::Continue(())
    });
    bar.finish_and_clear();
    Ok(trained?)
}

fn panels(algorithm: Algorithm, environment: &Environment, trained: &Trained) -> Result<Vec<Panel>> {
    let hpa = Strategy::Hpa(environment.hpa).score(environment, Purpose::Validation, 0, EPISODES_PER_POINT)?;
    let panel = |label: &'static str, figure: fn(&Score) -> f64| {
        let line = |score: Option<Score>| {
            trained.curve.iter().map(|it| Some((it.update as f64, figure(&score.unwrap_or(it.score))))).collect()
        };
        let lines = vec![("hpa".into(), line(Some(hpa))), (algorithm.to_string(), line(None))];
        Panel { title: format!("{algorithm}, on episodes that it does not train on"), axes: ["step", label], lines }
    };
    Ok(match environment.is_scored() {
        true => vec![panel("score", |it| it.score.max(0.0))],
        false => vec![panel("violations", |it| it.violations), panel("replica-seconds", |it| it.replica_seconds)],
    })
}

impl super::Args {
    fn adjusted(&self, settings: Settings) -> Settings {
        let updates = self.steps.map_or(settings.updates, |steps| steps as usize);
        Settings { seed: self.seed, updates, compression: self.scaling.chi.unwrap_or(settings.compression), ..settings }
    }

    fn in_environment(&self, algorithm: Algorithm, outputs: &Outputs) -> Result<(Environment, Trained)> {
        let (args, usual) = (&self.scaling, if algorithm == Algorithm::Sac { "chain" } else { "graph-2" });
        let (environment, _) = args.scenario.environment(usual, &self.files.spelling)?;
        let preset = if args.is_paper() { Preset::Paper } else { Preset::Default };
        let settings = self.adjusted(Settings::new(algorithm, preset, &environment));
        let read = || -> Result<_> { Ok(Checkpoint::from_bytes(&std::fs::read(&outputs.checkpoint)?)?) };
        let resumed = args.resume.then(read).transpose().with_context(|| outputs.checkpoint.display().to_string())?;
        let from = self
            .from
            .as_ref()
            .map(|path| read_model(path, |bytes| Network::from_bytes(algorithm.kind(), bytes)))
            .transpose()?;
        let start = resumed.as_ref().map(Start::Resume).or(from.as_ref().map(Start::From)).unwrap_or(Start::Scratch);
        let mut trained =
            watched(outputs, settings.updates, |watch| scaling::train(&environment, &settings, start, watch))?;
        if let Some(steps) = args.fine_tune {
            // Its checkpoints are of MADDPG, so the model so far is kept apart.
            super::write(&outputs.model, &trained.model.to_bytes())?;
            let (done, more) =
                (settings.updates, Settings { algorithm: Algorithm::Maddpg, updates: steps as usize, ..settings });
            let tuned = watched(outputs, more.updates, |watch| {
                scaling::train(&environment, &more, Start::From(&trained.model), watch)
            })?;
            trained
                .curve
                .extend(tuned.curve.iter().map(|point| scaling::Point { update: done + point.update, ..*point }));
            trained.model = tuned.model;
        }
        Ok((environment, trained))
    }

    async fn for_graph(&self, graph: &str, algorithm: Algorithm, outputs: &Outputs) -> Result<(Environment, Trained)> {
        let is_name = |part: &str| trimtab_common::topic::check_node_name(part).is_ok();
        ensure!(
            graph.split_once('/').is_some_and(|(a, b)| is_name(a) && is_name(b)),
            "--graph {graph:?} must be NAMESPACE/NAME"
        );
        let learner = self.scaling.remote.find().await?;
        let simulation: Simulation = learner.get(&format!("graphs/{graph}/simulation")).await?;
        ensure!(simulation.algorithm == algorithm, "the graph {graph} is scaled by {}", simulation.algorithm);
        let settings = self.adjusted(live::settings(&simulation, self.seed));
        let trained = watched(outputs, settings.updates, |watch| live::fit(&simulation, &settings, watch))?;
        super::write(&outputs.model, &trained.model.to_bytes())?;
        learner.put(&format!("graphs/{graph}/model"), serde_json::to_vec(&simulation.model(&trained.model))?).await?;
        Ok((simulation.environment(), trained))
    }
}

/// Returns the model, its curve, and figures for the JSON.
pub async fn train(all: &super::Args, algorithm: Algorithm, outputs: &Outputs) -> Result<(Network, Vec<Panel>, Value)> {
    let (args, began) = (&all.scaling, Instant::now());
    ensure!(!all.files.are_given(), "{algorithm} learns in a simulation; for a trace of requests, give --rate");
    ensure!(
        algorithm == Algorithm::Semaddpg || (args.chi.is_none() && args.fine_tune.is_none()),
        "--chi and --fine-tune are for semaddpg"
    );
    ensure!(args.chi.is_none_or(|chi| chi > 0.0 && chi <= 1.0), "--chi must be above 0 and at most 1");
    let (environment, trained) = match &args.graph {
        Some(graph) => all.for_graph(graph, algorithm, outputs).await?,
        None => all.in_environment(algorithm, outputs)?,
    };
    let figures = json!({"seconds": began.elapsed().as_secs_f64(), "points": trained.curve});
    Ok((trained.model.clone(), panels(algorithm, &environment, &trained)?, figures))
}

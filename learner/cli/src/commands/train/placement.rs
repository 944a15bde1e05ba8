//! Training of the two placement networks: on generated sites, a scenario file, or a cluster's own nodes and pods.

use super::{Outputs, read_model};
use crate::{chart::Panel, commands::place::read_scenario, output};
use anyhow::{Result, ensure};
use serde_json::{Value, json};
use std::{path::PathBuf, time::Instant};
use trimtab_placement::{catalogue::Catalogue, experiment::Experiment, model::Model, rule::Rule};
use trimtab_train::placement::{self, Preset, Settings};
use trimtab_web::Material;

/// For a model that has been trained before.
const FURTHER_STEPS: usize = 40_000;

#[derive(clap::Args)]
#[group(id = "placement")]
#[command(next_help_heading = "For placement, with --preset and --learner")]
pub struct Args {
    /// Train further on the learner's nodes and pods, and offer it the model
    #[arg(long, conflicts_with = "scenario_file")]
    cluster: bool,
    /// Train on the nodes and pods of this scenario too
    #[arg(long = "file", short = 'f', value_name = "FILE")]
    scenario_file: Option<PathBuf>,
}

impl Args {
    pub fn is_given(&self) -> bool {
        self.cluster || self.scenario_file.is_some()
    }
}

/// Returns the model, its curve, and figures for the JSON.
pub async fn train(all: &super::Args, outputs: &Outputs) -> Result<(Model, Vec<Panel>, Value)> {
    let (args, began) = (&all.placement, Instant::now());
    ensure!(
        !all.files.are_given() && !all.scaling.is_given(),
        "placement takes no usage files, nor the flags for scaling"
    );
    let learner = if args.cluster { Some(all.scaling.remote.find().await?) } else { None };
    let mut start = all.from.as_ref().map(|path| read_model(path, Model::from_bytes)).transpose()?;
    let mut own = args.scenario_file.as_deref().map(read_scenario).transpose()?.as_ref().map(Catalogue::of);
    ensure!(own.as_ref().is_none_or(|own| !own.pods.is_empty()), "the scenario has no pods to learn from");
    if let Some(learner) = &learner {
        let Material { catalogue, model } = learner.get("placement-model").await?;
        (own, start) = (Some(catalogue), Some(start.map_or_else(|| Model::from_bytes(&model), Ok)?));
    }
    let steps =
        all.steps.map_or(if start.is_some() { FURTHER_STEPS } else { placement::STEPS }, |steps| steps as usize);
    let preset = if all.scaling.is_paper() { Preset::Paper } else { Preset::Default };
    let experiment = Experiment::like_training(own.clone().unwrap_or_else(Catalogue::paper));
    let (bar, mut curve) = (output::progress("Training", steps as u64)?, Vec::new());
    let model =
        placement::train(&Settings { seed: all.seed, steps, preset, own }, start.as_ref(), &mut |step, model| {
            bar.set_position(step as u64);
            curve.push((step as f64, experiment.validate(model)));
            bar.suspend(|| outputs.checkpoint(&model.to_bytes()));
        })?;
    bar.finish_and_clear();
    if let Some(learner) = &learner {
        super::write(&outputs.model, &model.to_bytes())?;
        learner.put("placement-model", model.to_bytes()).await?;
        eprintln!("The learner now places pods with this model.");
    }
    let panels = experiment.validate(&Rule::Greedy).into_iter().enumerate().map(|(place, (label, greedy))| {
        let line =
            |level: Option<f64>| curve.iter().map(|(step, it)| Some((*step, level.unwrap_or(it[place].1)))).collect();
        let lines = vec![("greedy".into(), line(Some(greedy))), ("trimtab".into(), line(None))];
        Panel { title: "placement, on worlds that it does not train on".into(), axes: ["step", label], lines }
    });
    Ok((model, panels.collect(), json!({"seconds": began.elapsed().as_secs_f64()})))
}

//! `trimtab train`: a model from a seed, with checkpoints and a learning curve.

use crate::{
    chart::{self, Panel},
    output,
    source::Files,
};
use anyhow::{Context, Result};
use serde_json::json;
use std::{io::Write, path::Path, path::PathBuf};
use trimtab_common::{forecast::Forecaster, units::Resource};
use trimtab_train::forecaster::{self, Progress, Settings};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Model {
    Forecaster,
}

#[derive(clap::Args)]
pub struct Args {
    model: Model,
    #[arg(long, default_value_t = Settings::default().seed)]
    seed: u64,
    #[arg(long, default_value_t = Settings::default().steps as u32, value_parser = clap::value_parser!(u32).range(1..))]
    steps: u32,
    /// How many workloads to generate, beside those of --cpu and --memory
    #[arg(long, default_value_t = Settings::default().workloads as u16)]
    workloads: u16,
    /// Start from this model or checkpoint instead of random weights
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// The model file. The checkpoint and the learning curve go beside it
    #[arg(long, default_value = "forecaster.ttm", value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    files: Files,
}

pub fn read_model(path: &Path) -> Result<Forecaster> {
    let read = || -> Result<Forecaster> { Ok(Forecaster::from_bytes(&std::fs::read(path)?)?) };
    read().with_context(|| path.display().to_string())
}

/// An interruption leaves the old file or the new one, whole.
fn write_model(path: &Path, model: &Forecaster) -> Result<()> {
    let write = || -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(&model.to_bytes())?;
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let Model::Forecaster = args.model;
    let traces = args.files.read()?;
    let mut extra = vec![(Resource::Cpu, traces.cpu), (Resource::Memory, traces.memory)];
    extra.retain(|(_, trace)| !trace.columns.is_empty());
    let start = args.from.as_deref().map(read_model).transpose()?;
    let (checkpoint_path, curve_path) = (args.out.with_extension("checkpoint"), args.out.with_extension("svg"));
    // A folder that cannot be written to should show before the training, not after it.
    std::fs::write(&curve_path, "").with_context(|| format!("cannot write {}", curve_path.display()))?;

    let (steps, workloads) = (args.steps as usize, usize::from(args.workloads));
    let settings = Settings { seed: args.seed, steps, workloads, ..Settings::default() };
    let bar = output::progress("Training", args.steps.into())?;
    let mut curve = Vec::new();
    let model =
        forecaster::train(&extra, &settings, start.as_ref(), &mut |Progress { step, loss, checkpoint, .. }| {
            bar.set_position(step as u64);
            bar.set_message(format!("loss {loss:.4}"));
            curve.push(Some((step as f64, loss)));
            if let Some(Err(error)) = checkpoint.map(|model| write_model(&checkpoint_path, &model)) {
                bar.suspend(|| eprintln!("No checkpoint: {error:#}"));
            }
        })?;
    bar.finish_and_clear();
    write_model(&args.out, &model)?;
    drop(std::fs::remove_file(checkpoint_path));
    let loss = curve.last().copied().flatten().map(|(_, loss)| loss);
    let lines = vec![("training loss".into(), curve)];
    chart::write(&curve_path, &[Panel { title: "forecaster".into(), axes: ["step", "pinball loss"], lines }])?;

    if json {
        return output::json(&json!({"id": model.id(), "loss": loss, "model": args.out, "curve": curve_path}));
    }
    output::print(format!(
        "Wrote forecaster {:08x} to {}, and its curve to {}.",
        model.id(),
        args.out.display(),
        curve_path.display()
    ))
}

//! `trimtab train`: a model from a seed, with checkpoints and a learning curve.

use crate::{
    chart::{self, Panel},
    output,
    source::Files,
};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::{io::Write, path::Path, path::PathBuf};
use trimtab_common::{
    forecast::Forecaster,
    model::{ModelError, Network},
    remedy::Meta,
    units::Resource,
};
use trimtab_train::{
    Progress,
    forecaster::{self, Settings},
    meta,
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Model {
    Forecaster,
    Meta,
}

#[derive(clap::Args)]
pub struct Args {
    model: Model,
    #[arg(long, default_value_t = Settings::default().seed)]
    seed: u64,
    /// [default: 60000 for the forecaster, 30000 for the meta model]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    steps: Option<u32>,
    /// For the forecaster: how many workloads to generate, beside those of --cpu and --memory
    #[arg(long, default_value_t = Settings::default().workloads as u16)]
    workloads: u16,
    /// Start from this model or checkpoint instead of random weights
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// The model file. The checkpoint and the learning curve go beside it [default: MODEL.ttm]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    files: Files,
}

pub fn read_model<M>(path: &Path, parse: fn(&[u8]) -> Result<M, ModelError>) -> Result<M> {
    let read = || -> Result<M> { Ok(parse(&std::fs::read(path)?)?) };
    read().with_context(|| path.display().to_string())
}

/// An interruption leaves the old file or the new one, whole.
fn write_model(path: &Path, model: &Network) -> Result<()> {
    let write = || -> Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(&model.to_bytes())?;
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn train(args: &Args, steps: usize, progress: &mut dyn FnMut(Progress)) -> Result<Network> {
    let from = args.from.as_deref();
    Ok(match args.model {
        Model::Forecaster => {
            let traces = args.files.read()?;
            let mut extra = vec![(Resource::Cpu, traces.cpu), (Resource::Memory, traces.memory)];
            extra.retain(|(_, trace)| !trace.columns.is_empty());
            let start = from.map(|path| read_model(path, Forecaster::from_bytes)).transpose()?;
            let settings = Settings { seed: args.seed, steps, workloads: args.workloads.into(), ..Settings::default() };
            forecaster::train(&extra, &settings, start.as_ref(), progress)?.network().clone()
        }
        Model::Meta => {
            ensure!(!args.files.are_given(), "the meta model learns from simulated trials, not from usage files");
            let start = from.map(|path| read_model(path, Meta::from_bytes)).transpose()?;
            meta::train(args.seed, steps, start.as_ref(), progress)?.network().clone()
        }
    })
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let (name, loss_name, steps) = match args.model {
        Model::Forecaster => ("forecaster", "pinball loss", Settings::default().steps),
        Model::Meta => ("meta", "squared error of harm", meta::STEPS),
    };
    let (steps, out) =
        (args.steps.map_or(steps, |steps| steps as usize), args.out.clone().unwrap_or(format!("{name}.ttm").into()));
    let (checkpoint_path, curve_path) = (out.with_extension("checkpoint"), out.with_extension("svg"));
    // A folder that cannot be written to should show before the training, not after it.
    tempfile::tempfile_in(Path::new(".").join(out.parent().unwrap_or(&out)))
        .with_context(|| format!("cannot write {}", out.display()))?;

    let (bar, mut curve) = (output::progress("Training", steps as u64)?, Vec::new());
    let model = train(&args, steps, &mut |Progress { step, loss, checkpoint, .. }| {
        bar.set_position(step as u64);
        bar.set_message(format!("loss {loss:.4}"));
        curve.push(Some((step as f64, loss)));
        if let Some(Err(error)) = checkpoint.map(|model| write_model(&checkpoint_path, &model)) {
            bar.suspend(|| eprintln!("No checkpoint: {error:#}"));
        }
    })?;
    bar.finish_and_clear();
    write_model(&out, &model)?;
    drop(std::fs::remove_file(checkpoint_path));
    let loss = curve.last().copied().flatten().map(|(_, loss)| loss);
    chart::write(
        &curve_path,
        &[Panel { title: name.into(), axes: ["step", loss_name], lines: vec![("training loss".into(), curve)] }],
    )?;

    if json {
        return output::json(&json!({"id": model.checksum(), "loss": loss, "model": out, "curve": curve_path}));
    }
    output::print(format!(
        "Wrote {name} {:08x} to {}, and its curve to {}.",
        model.checksum(),
        out.display(),
        curve_path.display()
    ))
}

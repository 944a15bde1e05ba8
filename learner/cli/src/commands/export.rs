//! `trimtab export`: history as usage files.

use crate::{output, source::Source};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::{fs, io::BufWriter, path::PathBuf};
use trimtab_engine::resources::RESOURCES;

#[derive(clap::Args)]
pub struct Args {
    /// Gets cpu.csv and memory.csv
    folder: PathBuf,
    #[command(flatten)]
    source: Source,
}

pub async fn run(Args { folder, source }: Args, json: bool) -> Result<()> {
    let (usage, mut files) = (source.load().await?, Vec::new());
    ensure!(
        usage.left_out == 0,
        "the learner hands out at most 1,000 containers; narrow it with --namespace or --workload"
    );
    for (resource, trace) in RESOURCES.map(|resource| (resource, &usage.traces[resource])) {
        // By way of text, or 0.1 would be written with the digits of a double.
        let widen = |value: &Option<f32>| value.and_then(|value| value.to_string().parse().ok());
        let columns: Vec<_> =
            trace.columns.iter().map(|it| (it.name.clone(), it.values.iter().map(widen).collect())).collect();
        let path = folder.join(format!("{resource}.csv"));
        let write = || trimtab_usage::file::write(BufWriter::new(fs::File::create(&path)?), &trace.times, &columns);
        if !columns.is_empty() {
            fs::create_dir_all(&folder)
                .and_then(|()| write())
                .with_context(|| format!("cannot write {}", path.display()))?;
            files.push(path);
        }
    }
    if json {
        output::json(&json!({"files": files}))
    } else {
        output::section("Wrote", files.iter().map(|it| it.display().to_string()))
    }
}

//! `trimtab export`: history as usage files.

use crate::{
    files::{Kind, check, write_usage},
    output,
    source::Source,
};
use anyhow::{Result, ensure};
use serde_json::json;
use std::path::PathBuf;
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

    let mut outputs = Vec::new();
    for resource in RESOURCES {
        let (path, trace) = (folder.join(format!("{resource}.csv")), &usage.traces[resource]);
        if !trace.columns.is_empty() {
            check(&path, Kind::Csv)?;
            outputs.push((path, trace));
        }
    }

    for (path, trace) in outputs {
        // By way of text, or 0.1 would be written with the digits of a double.
        let widen = |value: Option<f32>| value.and_then(|value| value.to_string().parse().ok());
        let columns: Vec<_> =
            trace.columns.iter().map(|it| (it.name.clone(), it.values.iter().map(widen).collect())).collect();
        write_usage(&path, &trace.times, &columns)?;
        files.push(path);
    }
    if json {
        output::json(&json!({"files": files}))
    } else {
        output::section("Wrote", files.iter().map(|it| it.display().to_string()))
    }
}

//! `trimtab advise`: sizes from history, changing nothing.

mod patch;
mod replay;

use crate::{
    chart,
    output::{self, Format, cores, or_dash, print, section},
    source::Source,
};
use anyhow::{Result, ensure};
use std::{path::PathBuf, time::Duration};
use trimtab_engine::advice::Advice;
use trimtab_sizing::backtest::Strategy;
use trimtab_usage::file::spreadsheet_text;
use trimtab_web::AdviceList;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    /// Draw use against size for the largest workloads, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

pub async fn run(Args { source, chart }: Args, format: Format) -> Result<()> {
    let model = trimtab_sizing::shipped_forecaster()?;
    let usage = if source.is_the_learner() && chart.is_none() { None } else { Some(source.load().await?) };
    let workloads = match usage.as_ref().filter(|_| !source.is_the_learner()) {
        Some(usage) => replay::advice(usage, &model),
        None => {
            let AdviceList { mut workloads } = source.remote.find().await?.get("advice").await?;
            let any = !workloads.is_empty();
            workloads.retain(|advice| source.selects(&advice.name));
            ensure!(!(any && workloads.is_empty()), "no running workload matches --namespace and --workload");
            workloads
        }
    };
    if let Some((path, usage)) = chart.zip(usage) {
        chart::write(&path, &chart::usage(&usage.traces, Strategy::Trimtab, &model))?;
    }
    match format {
        Format::Table => print(table(&workloads)).and_then(|()| section("Notes", notes(&workloads))),
        Format::Json => output::json(&AdviceList { workloads }),
        Format::Csv => print(csv(&workloads)?.trim_end()),
        Format::Patch => print(patch::documents(&workloads)?.trim_end()),
    }
}

pub fn table(workloads: &[Advice]) -> String {
    let change = |current: Option<String>, advised: Option<String>| match current {
        Some(current) => format!("{current} → {}", or_dash(advised)),
        None => or_dash(advised),
    };
    let rows = workloads.iter().map(|advice| {
        let (current, text) =
            (advice.current.unwrap_or_default(), |amount: Option<_>| amount.as_ref().map(ToString::to_string));
        // Two units are enough to judge it by.
        let history = humantime::format_duration(Duration::from_secs(advice.history_seconds)).to_string();
        [
            advice.name.clone(),
            change(current.cpu_request.map(cores), advice.cpu_request.map(cores)),
            change(text(current.memory_request), text(advice.memory_request)),
            change(text(current.memory_limit), text(advice.memory_limit)),
            advice.confidence.to_string(),
            history.split(' ').take(2).collect::<Vec<_>>().join(" "),
        ]
    });
    output::table(["WORKLOAD", "CPU REQUEST", "MEMORY REQUEST", "MEMORY LIMIT", "CONFIDENCE", "HISTORY"], rows)
}

/// What holds for every workload alike is said once.
pub fn notes(workloads: &[Advice]) -> Vec<String> {
    let shared = workloads.first().and_then(|first| first.reason.as_ref());
    let shared = shared.filter(|reason| workloads.iter().all(|advice| advice.reason.as_ref() == Some(reason)));
    let own = workloads.iter().flat_map(|advice| {
        let notes = advice.reason.iter().filter(|_| shared.is_none()).chain(&advice.notes);
        notes.map(|note| format!("{}: {note}", advice.name))
    });
    shared.cloned().into_iter().chain(own).collect()
}

fn csv(workloads: &[Advice]) -> Result<String> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let sizes = ["cpu_request", "memory_request", "memory_limit"];
    let header =
        ["name"].into_iter().chain(sizes).map(str::to_owned).chain(sizes.map(|size| format!("current_{size}")));
    csv.write_record(header.chain(["confidence", "history_seconds", "reason"].map(str::to_owned)))?;
    for advice in workloads {
        let current = advice.current.unwrap_or_default();
        csv.serialize((
            spreadsheet_text(&advice.name),
            (advice.cpu_request, advice.memory_request, advice.memory_limit),
            (current.cpu_request, current.memory_request, current.memory_limit),
            (advice.confidence, advice.history_seconds, &advice.reason),
        ))?;
    }
    Ok(String::from_utf8(csv.into_inner()?)?)
}

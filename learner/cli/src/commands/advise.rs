//! `trimtab advise`: sizes from history, changing nothing.

mod git;
mod replay;
mod report;

use crate::{
    chart,
    files::{self, Kind},
    output::{self, Format, cores, or_dash, print, section},
    source::Source,
};
use anyhow::{Result, ensure};
use serde_json::json;
use std::{cell::LazyCell, path::PathBuf, time::Duration};
use trimtab_cluster::patch;
use trimtab_engine::report::Advice;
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
    /// Write one HTML file with the advice, and what Enforce would have done last week
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write a Kustomize component that sets the sizes
    #[arg(long, value_name = "DIR")]
    kustomize: Option<PathBuf>,
    /// Write the sizes as Helm values
    #[arg(long, value_name = "FILE")]
    helm: Option<PathBuf>,
}

pub async fn run(Args { source, chart, report, kustomize, helm }: Args, format: Format) -> Result<()> {
    for path in chart.iter().chain(&report) {
        files::check(path, Kind::Markup)?;
    }
    let kustomization = kustomize.as_ref().map(|folder| folder.join(git::KUSTOMIZATION));
    for path in helm.iter().chain(&kustomization) {
        files::check(path, Kind::Yaml)?;
    }

    let model = trimtab_sizing::shipped_forecaster()?;
    let usage =
        if source.is_the_learner() && chart.is_none() && report.is_none() { None } else { Some(source.load().await?) };
    let mut workloads = match usage.as_ref().filter(|_| !source.is_the_learner()) {
        Some(usage) => replay::advice(usage, &model),
        None => source.remote.find().await?.get::<AdviceList>("advice").await?.workloads,
    };
    let (any, crowded) = (!workloads.is_empty(), git::crowded(&workloads));
    workloads.retain(|advice| source.selection().selects(&advice.name));
    ensure!(!(any && workloads.is_empty()), "no running workload matches --namespace and --workload");
    if let Some((path, usage)) = chart.zip(usage.as_ref()) {
        chart::write(&path, &chart::usage(&usage.traces, Strategy::Trimtab, &model))?;
    }
    if let Some((path, usage)) = report.zip(usage.as_ref()) {
        files::write(&path, Kind::Markup, report::html(&workloads, usage, &model)?)?;
    }
    let sizes = LazyCell::new(|| {
        let guessed =
            workloads.iter().filter(|advice| advice.target.as_ref().is_none_or(|it| it.kind.is_none())).count();
        if guessed > 0 {
            eprintln!("The history does not give the kind of {guessed} workloads; their patches assume a Deployment.");
        }
        patch::sizes(&workloads)
    });
    kustomize.iter().try_for_each(|folder| git::kustomize(folder, &sizes))?;
    helm.iter().try_for_each(|path| git::helm(path, &sizes, &crowded))?;
    match format {
        Format::Table => print(table(&workloads)).and_then(|()| section("Notes", notes(&workloads))),
        Format::Json => output::json(&json!({"workloads": workloads})),
        Format::Csv => print(csv(&workloads)?.trim_end()),
        Format::Patch => print(patch::documents(&sizes)?.trim_end()),
    }
}

pub fn table(workloads: &[Advice]) -> String {
    output::table(
        ["WORKLOAD", "CPU REQUEST", "MEMORY REQUEST", "MEMORY LIMIT", "CONFIDENCE", "HISTORY"],
        rows(workloads),
    )
}

fn rows(workloads: &[Advice]) -> impl Iterator<Item = [String; 6]> {
    let change = |current: Option<String>, advised: Option<String>| match current {
        Some(current) => format!("{current} → {}", or_dash(advised)),
        None => or_dash(advised),
    };
    workloads.iter().map(move |advice| {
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
    })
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

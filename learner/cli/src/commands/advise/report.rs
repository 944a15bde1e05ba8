//! Advice as one HTML file, with what `Enforce` would have done in the last week of the history.

use crate::{
    chart,
    output::{cores, date, or_dash, percent},
    source::Usage,
};
use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::collections::BTreeMap;
use trimtab_common::{
    forecast::Forecaster,
    units::{Bytes, DAY, Resource, Time},
};
use trimtab_engine::{
    Settings,
    report::Advice,
    resources::{PerResource, RESOURCES},
};
use trimtab_sizing::{
    backtest::{Strategy, Target, decide},
    trace::{Column, Trace},
};

/// One container's request for one resource, over the week.
#[derive(Clone, Copy, Default)]
struct Week {
    mean_use: f64,
    mean_request: f64,
    above_request: f64,
    resizes: usize,
}

fn week(trace: &Trace, column: &Column, target: Target, from: Time, model: &Forecaster) -> Option<Week> {
    let from = from.max(trace.samples(column).next()?.0 + Settings::default().warm_up);
    let rows =
        trace.times.iter().zip(&column.values).zip(decide(trace, column, Strategy::Trimtab, target, Some(model)));
    let rows: Vec<_> = rows
        .filter(|((at, _), _)| **at >= from)
        .filter_map(|((_, used), size)| Some((f64::from((*used)?), size?)))
        .collect();
    let mean = |of: fn(&(f64, f64)) -> f64| rows.iter().map(of).sum::<f64>() / rows.len() as f64;
    (!rows.is_empty()).then(|| Week {
        mean_use: mean(|row| row.0),
        mean_request: mean(|row| row.1),
        above_request: mean(|(used, size)| f64::from(used > size)),
        resizes: 1 + rows.windows(2).filter(|pair| pair[0].1 != pair[1].1).count(),
    })
}

fn show(resource: Resource, amount: f64) -> String {
    if resource == Resource::Cpu { cores(amount) } else { Bytes(amount as u64).to_string() }
}

fn table<const N: usize>(label: &str, titles: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Markup {
    html! { .table role="region" aria-label=(label) tabindex="0" { table {
        thead { tr { @for (at, title) in titles.iter().enumerate() { th.number[at > 0] scope="col" { (title) } } } }
        tbody { @for row in rows { tr { th scope="row" { (row[0]) } @for cell in &row[1..] { td.number { (cell) } } } } }
    } } }
}

fn enforced(resource: Resource, trace: &Trace, advice: &[Advice], from: Time, model: &Forecaster) -> Markup {
    let target = PerResource { cpu: Target::CpuRequest, memory: Target::MemoryRequest }[resource];
    let declared = advice.iter().filter_map(|it| {
        let current = it.current?;
        Some((
            &it.name,
            PerResource { cpu: current.cpu_request, memory: current.memory_request.map(|it| it.0 as f64) }[resource]?,
        ))
    });
    let declared: BTreeMap<_, _> = declared.collect();
    let weeks = trace
        .columns
        .iter()
        .filter_map(|it| Some((&it.name, declared.get(&it.name).copied(), week(trace, it, target, from, model)?)));
    let weeks: Vec<_> = weeks.collect();
    let (before, after) = weeks
        .iter()
        .filter_map(|(_, declared, week)| Some(((*declared)?, week.mean_request)))
        .fold((0.0, 0.0), |sums, it| (sums.0 + it.0, sums.1 + it.1));
    let rows = weeks.iter().map(|(name, declared, week)| {
        let [used, request] = [week.mean_use, week.mean_request].map(|amount| show(resource, amount));
        [
            (*name).clone(),
            or_dash(declared.map(|it| show(resource, it))),
            request,
            used,
            percent(week.above_request, 1),
            week.resizes.to_string(),
        ]
    });
    html! { @if !weeks.is_empty() {
        h3 { (PerResource { cpu: "CPU", memory: "Memory" }[resource]) }
        @if before > 0.0 { p { "One replica of each would have reserved " strong { (show(resource, after)) } " on average, where they declare " (show(resource, before)) "." } }
        (table(&resource.to_string(), ["Container", "Declared", "Mean request", "Mean use", "Time above the request", "Resizes"], rows))
    } }
}

pub fn html(advice: &[Advice], usage: &Usage, model: &Forecaster) -> Result<String> {
    let times = || RESOURCES.iter().flat_map(|resource| &usage.traces[*resource].times).copied();
    let until = times().max().unwrap_or_default();
    let from = times().min().unwrap_or_default().max(until - 7 * DAY);
    let (charts, notes) = (chart::svg(&chart::usage(&usage.traces, Strategy::Trimtab, model))?, super::notes(advice));
    let page = html! { (DOCTYPE) html lang="en" {
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            title { "Trimtab's advice" }
            style { (PreEscaped(trimtab_web::STYLE)) }
        }
        body { main {
            h1 { "Trimtab's advice" }
            p.quiet { "From history up to " (date(until)) ". Nothing was changed." }
            h2 { "Sizes for the manifests" }
            (table("Advice", ["Container", "CPU request", "Memory request", "Memory limit", "Confidence", "History"], super::rows(advice)))
            @if !notes.is_empty() { ul.findings { @for note in notes { li { (note) } } } }
            h2 { "What Enforce would have done last week" }
            p {
                "The sizer, replayed from " (date(from)) " with only the history before each moment. It leaves out bounds, quotas and the room on nodes. "
                "Use above a request is not stopped; only a limit does that."
                @if usage.left_out > 0 { " " (usage.left_out) " containers are left out; narrow the report with --namespace." }
            }
            @for resource in RESOURCES { (enforced(resource, &usage.traces[resource], advice, from, model)) }
            h2 { "The largest, beside VPA" }
            // The chart library escapes the names.
            .curve role="img" aria-label="Use and sizes over time" { (PreEscaped(charts)) }
        } }
    } };
    Ok(page.into_string())
}

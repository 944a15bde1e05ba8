//! Charts as SVG: usage against size, and learning curves.

mod bars;

pub use bars::Bars;

use crate::{files, output::plain};
use anyhow::Result;
use plotters::prelude::*;
use std::path::Path;
use trimtab_common::{
    forecast::Forecaster,
    units::{HOUR, Resource},
};
use trimtab_engine::{
    adviser::Advice,
    resources::{Field, PerResource, RESOURCES, Resources},
};
use trimtab_sizing::{
    backtest::{self, Strategy, Target},
    trace::{Column, Trace},
};

/// Per resource. More would be a page that nobody reads; `--workload` picks others.
const MOST_WORKLOADS: usize = 6;
const PANEL: (u32, u32) = (1100, 260);
/// Told apart with any common colour blindness.
pub const COLOURS: [RGBColor; 4] =
    [RGBColor(170, 170, 170), RGBColor(0, 114, 178), RGBColor(213, 94, 0), RGBColor(0, 158, 115)];

/// `None` breaks it.
type Line = Vec<Option<(f64, f64)>>;

pub struct Panel {
    pub title: String,
    pub axes: [&'static str; 2],
    /// Each with its label.
    pub lines: Vec<(String, Line)>,
}

type Area<'a> = DrawingArea<SVGBackend<'a>, plotters::coord::Shift>;

pub trait Drawn {
    fn draw(&self, area: &Area<'_>) -> Result<()>;
}

impl Drawn for Panel {
    fn draw(&self, area: &Area<'_>) -> Result<()> {
        draw(area, self)
    }
}

impl Drawn for Box<dyn Drawn> {
    fn draw(&self, area: &Area<'_>) -> Result<()> {
        (**self).draw(area)
    }
}

pub fn write(path: &Path, panels: &[impl Drawn]) -> Result<()> {
    files::write(path, files::Kind::Markup, svg(panels)?)
}

pub fn svg(panels: &[impl Drawn]) -> Result<String> {
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (PANEL.0, PANEL.1 * panels.len() as u32)).into_drawing_area();
        page.fill(&WHITE)?;
        for (area, panel) in page.split_evenly((panels.len(), 1)).iter().zip(panels) {
            panel.draw(area)?;
        }
        page.present()?;
    }
    Ok(svg)
}

fn draw(area: &Area<'_>, panel: &Panel) -> Result<()> {
    let points = panel.lines.iter().flat_map(|(_, points)| points.iter().flatten());
    let (right, top) = points.fold((1e-3, 1e-3), |(right, top), (x, y)| (x.max(right), y.max(top)));
    let mut chart = ChartBuilder::on(area)
        .caption(plain(&panel.title), ("sans-serif", 18))
        .margin(10)
        .x_label_area_size(36)
        .y_label_area_size(64)
        // The strip on the right is for the legend.
        .build_cartesian_2d(0.0..right * 1.17, 0.0..top * 1.05)?;
    let [x, y] = panel.axes;
    chart.configure_mesh().disable_mesh().y_labels(6).x_desc(x).y_desc(y).label_style(("sans-serif", 14)).draw()?;
    for ((label, points), colour) in panel.lines.iter().zip(COLOURS.into_iter().cycle()) {
        let runs = points.split(Option::is_none).filter(|run| !run.is_empty());
        chart
            .draw_series(runs.map(|run| PathElement::new(run.iter().flatten().copied().collect::<Vec<_>>(), colour)))?
            .label(label)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(3)));
    }
    let mut legend = chart.configure_series_labels();
    Ok(legend.position(SeriesLabelPosition::UpperRight).label_font(("sans-serif", 14)).draw()?)
}

/// A label, and a size in cores or bytes for each row of a trace.
type Sizes = (String, Vec<Option<f64>>);

/// Use against the sizes of `strategy`, with VPA's beside them, for the largest workloads.
pub fn usage(traces: &PerResource<Trace>, strategy: Strategy, model: &Forecaster) -> Vec<Panel> {
    largest(traces, |resource, trace, column| {
        let request = PerResource { cpu: Target::CpuRequest, memory: Target::MemoryRequest }[resource];
        let sizes = |label, strategy, target| (label, backtest::decide(trace, column, strategy, target, Some(model)));
        let mut lines = vec![sizes(format!("{strategy} request"), strategy, request)];
        if strategy != Strategy::Vpa {
            lines.push(sizes("vpa request".into(), Strategy::Vpa, request));
        }
        if resource == Resource::Memory && matches!(strategy, Strategy::Trimtab | Strategy::Rule | Strategy::Lasting) {
            lines.push(sizes(format!("{strategy} limit"), strategy, Target::MemoryLimit));
        }
        lines
    })
}

/// Use against the advice and what is declared, for the largest workloads.
pub fn advice(traces: &PerResource<Trace>, workloads: &[Advice]) -> Vec<Panel> {
    largest(traces, |resource, trace, column| {
        let Some(advice) = workloads.iter().find(|advice| advice.name == column.name) else { return Vec::new() };
        let unit = PerResource { cpu: 1000.0, memory: 1.0 }[resource];
        let line = |label: &str, sizes: Resources, field| {
            Some((label.into(), vec![Some(sizes.get(field)? as f64 / unit); trace.times.len()]))
        };
        let lines = [
            line("advised request", advice.sizes(), Field::Request(resource)),
            line("declared request", advice.declared(), Field::Request(resource)),
            line("advised limit", advice.sizes(), Field::Limit(resource)),
        ];
        lines.into_iter().flatten().collect()
    })
}

fn largest(traces: &PerResource<Trace>, sizes: impl Fn(Resource, &Trace, &Column) -> Vec<Sizes>) -> Vec<Panel> {
    let mut panels = Vec::new();
    for (resource, trace) in RESOURCES.map(|resource| (resource, &traces[resource])) {
        let total = |column: &Column| column.values.iter().flatten().map(f64::from).sum::<f64>();
        let mut columns: Vec<_> = trace.columns.iter().map(|column| (total(column), column)).collect();
        columns.sort_by(|a, b| b.0.total_cmp(&a.0));

        let (unit, size) = PerResource { cpu: ("cores", 1.0), memory: ("MiB", 1_048_576.0) }[resource];
        let line = |(label, values): Sizes| {
            let hours = trace.times.iter().map(|at| at.since(trace.times[0]).div_duration_f64(HOUR));
            (label, hours.zip(values).map(|(hour, value)| Some((hour, value? / size))).collect())
        };
        for (_, column) in columns.into_iter().take(MOST_WORKLOADS) {
            let used = ("use".into(), column.values.iter().map(|value| value.map(f64::from)).collect());
            let lines = [used].into_iter().chain(sizes(resource, trace, column)).map(line).collect();
            panels.push(Panel { title: format!("{}: {resource}", column.name), axes: ["hours", unit], lines });
        }
    }
    panels
}

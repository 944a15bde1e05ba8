//! How answers reach standard output, and progress standard error.

use anyhow::{Result, bail};
use comfy_table::{Table, presets};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use std::{fmt::Display, io::Write};
use trimtab_common::units::{Millicores, Time};
pub use trimtab_daemon::plain;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
    Patch,
    Yaml,
}

impl Format {
    /// For a command that has only a table and JSON.
    pub fn is_json(self) -> Result<bool> {
        match self {
            Self::Table | Self::Json => Ok(self == Self::Json),
            Self::Csv | Self::Patch => bail!("only `advise` has that output; use --output table or json"),
            Self::Yaml => bail!("only `graph` has that output; use --output table or json"),
        }
    }
}

pub fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{text}")?)
}

pub fn json(answer: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(answer)?)
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| plain(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A heading with its lines below it, or nothing if there are none.
pub fn section(heading: &str, lines: impl IntoIterator<Item = String>) -> Result<()> {
    let lines: String = lines.into_iter().map(|line| format!("\n  {}", plain(&line))).collect();
    if lines.is_empty() { Ok(()) } else { print(format!("\n{heading}{lines}")) }
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn cores(cores: f64) -> String {
    Millicores::from_cores(cores).to_string()
}

pub fn percent(share: f64, decimals: usize) -> String {
    format!("{:.decimals$}%", 100.0 * share)
}

pub fn date(time: Time) -> String {
    or_dash(jiff::Timestamp::from_second(time.0).ok())
}

/// Drawn only on a terminal.
pub fn progress(doing: &'static str, steps: u64) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix} {wide_bar} {percent:>3}% {msg}")?;
    Ok(ProgressBar::new(steps).with_style(style).with_prefix(doing))
}

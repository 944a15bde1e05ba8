//! Finds the table in a file: its separator, its header and its time column.

use super::{
    error::{Cause, Problem},
    stamp,
    text::{Limits, Records},
};

/// How far down a header may be.
const SEARCHED_ROWS: usize = 100;

#[derive(Debug)]
pub struct Layout {
    pub separator: u8,
    /// Where the header is.
    pub line: u64,
    pub names: Vec<String>,
    pub time: usize,
    /// The time of day, where it has a column of its own beside the date.
    pub clock: Option<usize>,
}

/// How sure it is that a row is the header; later is surer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    TimesBelow,
    Named,
    NamedWithTimesBelow,
}

impl Layout {
    /// Tries each separator on the start of the text. A `sep=` line needs no more care than any other title.
    pub fn find(head: &[u8], limits: Limits) -> Result<Self, Problem> {
        let mut best: Option<(Evidence, Self)> = None;
        let mut failure = None;
        for separator in *b",;\t|" {
            let mut records = Records::new(head, separator, limits);
            let mut rows = Vec::new();
            while rows.len() < SEARCHED_ROWS {
                match records.next() {
                    Ok(Some((line, record))) => rows.push(Row::new(line, record)),
                    Ok(None) => break,
                    Err(problem) => {
                        failure.get_or_insert(problem);
                        break;
                    }
                }
            }
            for (index, row) in rows.iter().enumerate() {
                let below = rows[index + 1..].iter().find(|row| !is_filler(&row.cells));
                if let Some(found) = row.as_header(separator, below)
                    && best.as_ref().is_none_or(|(evidence, _)| found.0 > *evidence)
                {
                    best = Some(found);
                }
            }
        }
        match (best, failure) {
            _ if head.contains(&0) => Err(Cause::NotText.into()),
            (Some((_, layout)), _) if layout.names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) => {
                Err(Cause::NotText.on(layout.line))
            }
            (Some((_, layout)), _) => Ok(layout),
            (None, Some(problem)) => Err(problem),
            (None, None) if head.trim_ascii().is_empty() => Err(Cause::Empty.into()),
            (None, None) => Err(Cause::NoHeader.on(1)),
        }
    }
}

struct Row {
    line: u64,
    cells: Vec<String>,
}

impl Row {
    fn new(line: u64, record: &csv::ByteRecord) -> Self {
        Self { line, cells: record.iter().map(|cell| clean(&String::from_utf8_lossy(cell)).to_owned()).collect() }
    }

    fn has_time(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(|cell| stamp::parse(cell).is_ok())
    }

    fn as_header(&self, separator: u8, below: Option<&Self>) -> Option<(Evidence, Layout)> {
        let named = self.cells.iter().enumerate().position(|(column, name)| names_time(name, column == 0));
        let filled = |column: &usize| {
            [Some(self), below].into_iter().flatten().any(|row| row.cells.get(*column).is_some_and(|c| !c.is_empty()))
        };
        let time = named.or_else(|| (0..self.cells.len()).find(filled))?;
        let has_workload = self.cells.iter().enumerate().any(|(column, name)| column != time && !name.is_empty());
        let evidence = match (named.is_some(), below.is_some_and(|row| row.has_time(time))) {
            _ if !has_workload => return None,
            (true, true) => Evidence::NamedWithTimesBelow,
            (true, false) => Evidence::Named,
            // A sample whose time is mistyped must not pass for the header.
            (false, true) if !self.cells[time].contains(|c: char| c.is_ascii_digit()) && self.has_words(time) => {
                Evidence::TimesBelow
            }
            (false, _) => return None,
        };
        let is = |column: usize, name: &str| self.cells.get(column).is_some_and(|c| c.eq_ignore_ascii_case(name));
        let clock = (is(time, "date") && is(time + 1, "time")).then_some(time + 1);
        Some((evidence, Layout { separator, line: self.line, names: self.cells.clone(), time, clock }))
    }

    fn has_words(&self, time: usize) -> bool {
        self.cells.iter().skip(time + 1).any(|cell| cell.contains(char::is_alphabetic))
    }
}

fn names_time(name: &str, first: bool) -> bool {
    let name: String = split_unit(name).0.to_lowercase().chars().filter(|c| !" _-/#@".contains(*c)).collect();
    match name.as_str() {
        "time" | "timestamp" | "date" | "datetime" => true,
        // Anywhere else these could be workloads.
        "t" | "ts" | "seconds" | "epoch" => first,
        _ => false,
    }
}

/// `web (MiB)` or `web [MiB]` as `web` and `MiB`.
pub fn split_unit(name: &str) -> (&str, &str) {
    let split = name.strip_suffix([')', ']']).and_then(|name| name.split_once(['(', '[']));
    let split = split.filter(|(_, unit)| !unit.contains([')', ']']));
    split.map_or((name, ""), |(name, unit)| (name.trim_end(), unit.trim()))
}

/// A cell without padding, and without the quotes that a space after the separator leaves in it.
pub fn clean(cell: &str) -> &str {
    let trimmed = cell.trim();
    let padded = cell.starts_with(' ');
    trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).filter(|_| padded).unwrap_or(trimmed)
}

/// An empty row, a rule of dashes, a comment or a code fence. `#REF!` is a broken cell, not a comment.
pub fn is_filler(cells: &[impl AsRef<str>]) -> bool {
    let first = cells.first().map_or("", AsRef::as_ref);
    first.starts_with("# ")
        || first.starts_with("```")
        || (first.starts_with('#') && cells.len() == 1)
        || cells.iter().all(|cell| cell.as_ref().bytes().all(|byte| byte == b'-'))
}

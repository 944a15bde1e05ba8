//! Gathers the rows below the header into columns.

use super::{
    Measure, Options, amount,
    error::{Cause, Cell, Problem, quoted},
    layout::{self, Layout},
    spelling::{DateOrder, Decimal, Reading, Spelling},
    stamp::{self, Stamp},
    timeline, write,
};
use std::{borrow::Cow, collections::HashMap, mem::discriminant};
use trimtab_sizing::trace::{Column, Trace, Values};

pub struct Table<'a> {
    layout: &'a Layout,
    measure: Measure,
    /// Cells that every row must have: up to the last one with a name.
    width: usize,
    /// Each row's line and time.
    stamps: Vec<(u64, Stamp)>,
    workloads: Vec<Workload>,
    decimal: Spelling<Decimal>,
    date_order: Spelling<DateOrder>,
}

struct Workload {
    position: usize,
    column: Column,
    /// Cores or bytes per bare number.
    factor: f64,
    /// Rows that hold their value under a decimal point for now, each with its value under a comma.
    undecided: Vec<(u32, f32)>,
    /// The first word in the column. Alone, words are notes; among numbers they are a mistake.
    word: Option<Problem>,
}

impl<'a> Table<'a> {
    pub fn new(layout: &'a Layout, measure: Measure, options: &Options) -> Result<Self, Problem> {
        let mut workloads = Vec::new();
        let mut positions = HashMap::new();
        for (position, title) in layout.names.iter().enumerate() {
            if title.is_empty() || position == layout.time || Some(position) == layout.clock {
                continue;
            }
            let (name, factor) = name_and_factor(title, measure);
            if let Some(earlier) = positions.insert(name, position) {
                return Err(Cause::SameName(earlier + 1, position + 1, quoted(name)).on(layout.line));
            }
            let column = Column { name: name.to_owned(), values: Values::default() };
            workloads.push(Workload { position, column, factor, undecided: Vec::new(), word: None });
        }
        Ok(Self {
            layout,
            measure,
            width: layout.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1),
            stamps: Vec::new(),
            workloads,
            decimal: Spelling::new(options.decimal),
            date_order: Spelling::new(options.date_order),
        })
    }

    pub fn push(&mut self, line: u64, cells: &[&str]) -> Result<(), Problem> {
        let Layout { names, time, .. } = self.layout;
        // Exports joined end to end repeat their header.
        if layout::is_filler(cells) || cells == names.as_slice() {
            return Ok(());
        }
        if cells.len() < self.width {
            return Err(Cause::ShortRow(cells.len(), self.width).on(line));
        }
        // A data frame writes its row numbers first, without a name.
        for (position, text) in cells.iter().enumerate().skip(1) {
            if !text.is_empty() && position != *time && names.get(position).is_none_or(String::is_empty) {
                return Err(Cause::Unnamed.at(Cell { line, column: &(position + 1).to_string(), text }));
            }
        }
        self.push_time(line, cells)?;
        for workload in &mut self.workloads {
            let cell = Cell { line, column: &names[workload.position], text: cells[workload.position] };
            let value = match amount::parse(cell.text, self.measure, workload.factor) {
                Ok(Some(reading)) => {
                    let reading = favour_point(reading, cell.text, self.layout);
                    let value = self.decimal.note(reading, cell)?.unwrap_or_else(|| {
                        let row = workload.column.values.iter().len() as u32;
                        workload.undecided.push((row, reading.under(Decimal::Comma) as f32));
                        reading.under(Decimal::Point)
                    });
                    // An undecided value may yet turn out a thousand times smaller.
                    amount::check(value.min(reading.under(Decimal::Comma)), self.measure)
                        .map_err(|cause| cause.at(cell))?;
                    Some(value as f32)
                }
                Ok(None) => None,
                Err(Cause::NotANumber) if cell.text.starts_with(char::is_alphabetic) => {
                    workload.word.get_or_insert_with(|| Cause::NotANumber.at(cell));
                    None
                }
                Err(cause) => return Err(cause.at(cell)),
            };
            workload.column.values.push(value);
        }
        Ok(())
    }

    fn push_time(&mut self, line: u64, cells: &[&str]) -> Result<(), Problem> {
        let Layout { names, time, clock, .. } = self.layout;
        let text =
            clock.map_or(Cow::Borrowed(cells[*time]), |clock| format!("{} {}", cells[*time], cells[clock]).into());
        let cell = Cell { line, column: &names[*time], text: &text };
        let stamp = stamp::parse(&text).map_err(|cause| cause.at(cell))?;
        if self.stamps.first().is_some_and(|(_, first)| discriminant(first) != discriminant(&stamp)) {
            return Err(Cause::MixedTimes.at(cell));
        }
        match stamp {
            Stamp::Number(reading) => self.decimal.note(favour_point(reading, &text, self.layout), cell)?,
            Stamp::Date(reading) => self.date_order.note(reading, cell)?,
        };
        self.stamps.push((line, stamp));
        Ok(())
    }

    pub fn finish(self) -> Result<Trace, Problem> {
        let (decimal, date_order) = (self.decimal.settle()?, self.date_order.settle()?);
        let has_samples = |column: &Column| column.values.iter().any(|value| value.is_some());
        let mut columns = Vec::new();
        let mut first_word = None;
        for Workload { mut column, undecided, word, .. } in self.workloads {
            if let Some(word) = word {
                if has_samples(&column) {
                    return Err(word);
                }
                first_word.get_or_insert(word);
                continue;
            }
            if decimal == Decimal::Comma {
                undecided.into_iter().for_each(|(row, value)| column.values.set(row as usize, Some(value)));
            }
            column.values.crop(0..self.stamps.len());
            columns.push(column);
        }
        if !columns.iter().any(has_samples) {
            return Err(first_word.unwrap_or_else(|| Cause::NoSamples.on(self.layout.line)));
        }
        let lines: Vec<u64> = self.stamps.iter().map(|(line, _)| *line).collect();
        if self.measure == Measure::Memory {
            refuse_unitless_memory(&columns, &lines)?;
        }
        let times = timeline::times(&self.stamps, &self.layout.names[self.layout.time], decimal, date_order)?;
        timeline::order(Trace { times, columns }, &lines)
    }
}

/// Takes the unit out of `web (MiB)`, so that the CPU and memory files agree on the name.
fn name_and_factor(title: &str, measure: Measure) -> (&str, f64) {
    let title = write::original_text(title);
    let (name, unit) = layout::split_unit(title);
    // `node (a)` and `node (b)` are names.
    let could_be_unit = !name.is_empty() && (unit.chars().count() > 1 || unit == "m");
    amount::factor(unit, measure).ok().filter(|_| could_be_unit).map_or((title, 1.0), |factor| (name, factor))
}

/// Between commas, 1.234 is a fraction unless another cell shows otherwise.
fn favour_point(reading: Reading<Decimal>, text: &str, layout: &Layout) -> Reading<Decimal> {
    match reading {
        Reading::Either(point, comma, _) if layout.separator == b',' && text.contains('.') => {
            Reading::Either(point, comma, Some(Decimal::Point))
        }
        _ => reading,
    }
}

/// A file of values like 0.25 holds cores, or GiB without saying so.
fn refuse_unitless_memory(columns: &[Column], lines: &[u64]) -> Result<(), Problem> {
    let cells = || {
        columns.iter().flat_map(|column| {
            column.values.iter().zip(lines).filter_map(move |(value, line)| Some((column, value?, *line)))
        })
    };
    if cells().all(|(_, value, _)| value < 1024.0)
        && let Some((column, value, line)) = cells().find(|(_, value, _)| value.fract() != 0.0)
    {
        return Err(Cause::TooLittle.at(Cell { line, column: &column.name, text: &value.to_string() }));
    }
    Ok(())
}

//! Writes clean usage files.

use std::{
    borrow::Cow,
    io::{self, Write},
};
use trimtab_common::units::Time;

/// Writes `time` in seconds, then each column, which must have one value per time.
pub fn write(out: impl Write, times: &[Time], columns: &[(String, Vec<Option<f64>>)]) -> io::Result<()> {
    if let Some((name, values)) = columns.iter().find(|(_, values)| values.len() != times.len()) {
        let message = format!("column {name:?} has {} values for {} times", values.len(), times.len());
        return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    }
    let mut csv = csv::Writer::from_writer(out);
    csv.write_field("time")?;
    csv.write_record(columns.iter().map(|(name, _)| spreadsheet_text(name).into_owned()))?;
    for (row, time) in times.iter().enumerate() {
        csv.write_field(time.0.to_string())?;
        csv.write_record(columns.iter().map(|(_, values)| values[row].map(|v| v.to_string()).unwrap_or_default()))?;
    }
    csv.flush()
}

/// `text` with an apostrophe before it where a spreadsheet would run it as a formula.
pub fn spreadsheet_text(text: &str) -> Cow<'_, str> {
    if is_formula(text) { format!("'{text}").into() } else { text.into() }
}

/// Undoes `spreadsheet_text`.
pub(super) fn original_text(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(text)
}

/// Looks past apostrophes, so that a name which already starts with one comes back whole.
fn is_formula(text: &str) -> bool {
    text.trim_start_matches(['\'', ' ']).starts_with(['=', '+', '-', '@', '\t', '\r', '\n'])
}

//! Usage files: CSV with a time column and one column per workload.
//!
//! ```text
//! bytes → text → layout (separator, header) → table (rows: amount, stamp) → timeline → Trace
//! ```

mod amount;
mod error;
mod layout;
mod number;
mod spelling;
mod stamp;
mod table;
mod text;
mod timeline;
mod write;

pub use amount::Measure;
pub use error::FileError;
pub use spelling::{DateOrder, Decimal};
pub use write::{spreadsheet_text, write};

use error::{Cause, Problem};
use layout::Layout;
use std::{
    fs::File,
    io::{Cursor, Read},
    path::Path,
};
use table::Table;
use text::{Limits, Records};
use trimtab_sizing::trace::Trace;

/// Answers to what a file may leave open. Left out, they are taken from the file, and never guessed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub date_order: Option<DateOrder>,
    pub decimal: Option<Decimal>,
}

/// Reads a usage file, plain or gzipped, in one pass: `path` may be a pipe.
pub fn read(path: &Path, measure: impl Into<Measure>, options: &Options) -> Result<Trace, FileError> {
    open(path)
        .and_then(|file| parse(file, measure.into(), options, Limits::DEFAULT))
        .map_err(|p| FileError::new(path, p))
}

fn open(path: &Path) -> Result<File, Problem> {
    let file = File::open(path)?;
    if file.metadata()?.len() > Limits::DEFAULT.bytes {
        return Err(Cause::TooLarge(Limits::DEFAULT.bytes, "bytes").into());
    }
    Ok(file)
}

fn parse(bytes: impl Read, measure: Measure, options: &Options, limits: Limits) -> Result<Trace, Problem> {
    let mut text = text::decode(bytes)?;
    let mut head = Vec::new();
    // Room for the longest header and the row below it.
    text.by_ref().take(2 * limits.line).read_to_end(&mut head)?;
    let layout = Layout::find(&head, limits)?;

    let mut table = Table::new(&layout, measure, options)?;
    let mut records = Records::new(Cursor::new(head).chain(text), layout.separator, limits);
    while let Some((line, record)) = records.next()? {
        if line > layout.line {
            let cells = record.iter().map(|cell| str::from_utf8(cell).map(layout::clean));
            table.push(line, &cells.collect::<Result<Vec<_>, _>>().map_err(|_| Cause::NotText.on(line))?)?;
        }
    }
    table.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROOMY: Limits = Limits { bytes: 1 << 20, line: 1 << 16, rows: 1 << 20, cells: 1 << 20 };

    /// Reads `start`, then `filler` without end, so that only a limit can stop it.
    fn refusal(start: &'static str, filler: &'static str, limits: Limits) -> String {
        struct Endless(std::iter::Cycle<std::str::Bytes<'static>>);
        impl Read for Endless {
            fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
                Ok(buffer.iter_mut().zip(&mut self.0).map(|(slot, byte)| *slot = byte).count())
            }
        }
        let input = start.as_bytes().chain(Endless(filler.bytes().cycle()));
        parse(input, Measure::Cpu, &Options::default(), limits).unwrap_err().to_string()
    }

    #[test]
    fn endless_input_stops_at_the_first_limit_that_it_meets() {
        let start = "time,web\n0,1\n";
        assert!(refusal(start, "0,1\n", Limits { rows: 500, ..ROOMY }).contains("more than 500 rows"));
        assert!(refusal(start, ",,,\n", Limits { cells: 900, ..ROOMY }).contains("more than 900 cells"));
        assert!(refusal(start, "0,1\n", Limits { bytes: 9000, ..ROOMY }).contains("more than 9000 bytes"));
    }

    #[test]
    fn an_endless_line_or_an_open_quote_is_refused_where_it_starts() {
        for (start, filler) in [("time,web\n0,1\n", "9"), ("time,web\n0,1\n5,\"", "9,9\n")] {
            let message = refusal(start, filler, ROOMY);
            assert!(message.contains("line 3: a row is longer than 65536 bytes"), "{message}");
        }
    }
}

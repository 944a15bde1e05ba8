//! What can be wrong with a usage file, worded so that the reader can put it right.

use std::{
    io,
    path::{Path, PathBuf},
};

/// Names the file, the place, the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct FileError {
    path: PathBuf,
    problem: Problem,
}

impl FileError {
    pub(super) fn new(path: &Path, problem: Problem) -> Self {
        Self { path: path.to_owned(), problem }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{place}{cause}")]
pub(super) struct Problem {
    place: String,
    cause: Cause,
}

impl From<Cause> for Problem {
    fn from(cause: Cause) -> Self {
        Self { place: String::new(), cause }
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Cause::Io(error.to_string()).into()
    }
}

/// One cell, for messages.
#[derive(Clone, Copy)]
pub(super) struct Cell<'a> {
    pub line: u64,
    pub column: &'a str,
    pub text: &'a str,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("cannot be read: {0}")]
    Io(String),
    #[error("this is not UTF-8 text, nor UTF-16 with a byte-order mark; save it as \"CSV UTF-8\"")]
    NotText,
    #[error("has more than {0} {1}; export fewer workloads, a shorter period or a longer step")]
    TooLarge(u64, &'static str),
    #[error("a row is longer than {0} bytes; look for a quote that is never closed")]
    LongRow(u64),
    #[error("the file is empty")]
    Empty,
    #[error(
        "no header found; start with a row like `time,web,db` (commas, semicolons or tabs), with one row per time below"
    )]
    NoHeader,
    #[error("there are no samples below the header")]
    NoSamples,
    #[error("columns {0} and {1} are both named {2}; give each workload a name of its own")]
    SameName(usize, usize, String),
    #[error("the row has {0} cells and the header has {1}; leave a missing sample empty, but keep its separator")]
    ShortRow(usize, usize),
    #[error("has no name above it; name its column in the header, and quote numbers that contain the separator")]
    Unnamed,
    #[error("is not a number; write one like 0.25, or leave the cell empty for a missing sample")]
    NotANumber,
    #[error("is negative; usage and times start at zero")]
    Negative,
    #[error("is infinite; leave the cell empty for a missing sample")]
    Infinite,
    #[error("is not in a unit of CPU; write cores (0.25) or millicores (250m)")]
    CpuUnit,
    #[error("is not a number of requests")]
    RequestUnit,
    #[error("is not in a unit of memory; write bytes, or a quantity like 512Mi, 512 MiB or 1.2 GB")]
    MemoryUnit,
    #[error("means thousandths of a byte to Kubernetes; write M or Mi, or plain bytes")]
    Millibytes,
    #[error("is more than {0}; check the unit, and that the CPU and memory files are not swapped")]
    TooMuch(&'static str),
    #[error(
        "is a fraction of a byte, and no value reaches 1 KiB; add the unit (512Mi, or `web (MiB)` in the header), \
         and check that this is the memory file"
    )]
    TooLittle,
    #[error(
        "is not a time; write seconds, epoch seconds or milliseconds, or a date like 2024-03-12 23:50:00 \
         (with a zone as Z or +01:00), and remove rows that are not samples"
    )]
    NotATime,
    #[error("is not like the times above it; write all times as numbers or all as dates")]
    MixedTimes,
    #[error("could be seconds or a spreadsheet's day number; name the column `time (s)`, or format it as dates")]
    DayNumber,
    #[error("could be {0}")]
    Ambiguous(&'static str),
    #[error("is written {0}, unlike {1}; write the whole file one way")]
    Inconsistent(&'static str, String),
    #[error("is written {0}, but {1} was given")]
    Contradicts(&'static str, &'static str),
    #[error(
        "differs from {0} on line {1}, which has the same time; keep one row per time and one column per workload \
         (a change from summer time repeats an hour: export in UTC)"
    )]
    SameTime(f32, u64),
}

impl Cause {
    pub fn on(self, line: u64) -> Problem {
        Problem { place: format!("line {line}: "), cause: self }
    }

    pub fn at(self, cell: Cell<'_>) -> Problem {
        let place = format!("line {}, column {}: {} ", cell.line, quoted(cell.column), quoted(cell.text));
        Problem { place, cause: self }
    }
}

/// Text from the file, cut short and with control characters escaped so that it is safe on a terminal.
pub(super) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(80).collect();
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

//! From bytes to numbered CSV records, within limits.

use super::error::{Cause, Problem};
use csv::ByteRecord;
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use std::io::{self, Cursor, Read};

#[derive(Clone, Copy)]
pub struct Limits {
    /// Of text, after decompression.
    pub bytes: u64,
    pub line: u64,
    pub rows: u64,
    pub cells: u64,
}

impl Limits {
    pub const DEFAULT: Self = Self { bytes: 1 << 30, line: 4 << 20, rows: 5_000_000, cells: crate::MAX_CELLS as u64 };
}

/// Gzip is told by its first bytes, because names are lost in pipes and downloads.
pub fn decode<'a>(mut bytes: impl Read + 'a) -> io::Result<impl Read + 'a> {
    let mut magic = Vec::new();
    bytes.by_ref().take(2).read_to_end(&mut magic)?;
    let gzipped = magic == [0x1f, 0x8b];
    let bytes = Cursor::new(magic).chain(bytes);
    let plain: Box<dyn Read> = if gzipped { Box::new(MultiGzDecoder::new(bytes)) } else { Box::new(bytes) };
    Ok(DecodeReaderBytes::new(plain))
}

pub struct Records<R> {
    csv: csv::Reader<Metered<io::Chain<R, &'static [u8]>>>,
    record: ByteRecord,
    limits: Limits,
    cells: u64,
}

impl<R: Read> Records<R> {
    pub fn new(text: R, separator: u8, limits: Limits) -> Self {
        // With a line end after every record, the count of line ends always gives its line.
        let text = Metered { text: text.chain(&b"\n"[..]), after_cr: false, allowance: 0 };
        let csv = csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text);
        Self { csv, record: ByteRecord::new(), limits, cells: 0 }
    }

    /// The next record, and the line on which it starts.
    pub fn next(&mut self) -> Result<Option<(u64, &ByteRecord)>, Problem> {
        let Limits { bytes, line, rows, cells } = self.limits;
        let start = self.csv.position().line();
        self.csv.get_mut().allowance = line;
        match self.csv.read_byte_record(&mut self.record) {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err(_) if self.csv.get_ref().allowance == 0 => return Err(Cause::LongRow(line).on(start)),
            Err(error) => return Err(Cause::Io(error.to_string()).on(start)),
        }
        self.cells += self.record.len() as u64;
        let end = self.csv.position();
        for (count, limit, what) in
            [(end.byte(), bytes, "bytes"), (end.line() - 1, rows, "rows"), (self.cells, cells, "cells")]
        {
            if count > limit {
                return Err(Cause::TooLarge(limit, what).into());
            }
        }
        let breaks = self.record.as_slice().iter().filter(|byte| **byte == b'\n').count() as u64;
        Ok(Some(((end.line() - breaks - 1).max(start), &self.record)))
    }
}

/// Fails once its allowance is read, and ends every line with LF, the only line end that `csv` counts.
struct Metered<R> {
    text: R,
    after_cr: bool,
    allowance: u64,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.allowance == 0 {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let count = self.text.read(buffer)?;
            self.allowance = self.allowance.saturating_sub(count as u64);
            let mut kept = 0;
            for index in 0..count {
                let byte = buffer[index];
                if !(byte == b'\n' && self.after_cr) {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_cr = byte == b'\r';
            }
            // Keeping nothing of a read would look like the end of the file.
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

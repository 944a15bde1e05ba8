//! Writes the files that a command is asked for.

use anyhow::{Context, Result};
use std::{
    fs::{self, File, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};
use trimtab_common::units::Time;

fn naming(path: &Path, write: impl FnOnce() -> io::Result<()>) -> Result<()> {
    write().with_context(|| format!("cannot write {}", path.display()))
}

pub fn write(path: &Path, text: String) -> Result<()> {
    naming(path, || fs::write(path, text))
}

/// A usage file, and its folder.
pub fn write_usage(path: &Path, times: &[Time], columns: &[(String, Vec<Option<f64>>)]) -> Result<()> {
    naming(path, || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        trimtab_usage::file::write(BufWriter::new(File::create(path)?), times, columns)
    })
}

/// An interruption leaves the old file or the new one, whole.
pub fn replace(path: &Path, bytes: &[u8], mode: u32) -> Result<()> {
    naming(path, || {
        let folder = path.parent().unwrap_or(path);
        let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        Ok(file.persist(path).map(drop)?)
    })
}

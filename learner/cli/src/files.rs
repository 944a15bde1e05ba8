//! Writes the files that a command is asked for, and never over somebody's own work.
//!
//! A text file gets a *stamp* with its checksum. So a later run can tell its own output from a file that a person has
//! written or edited, also after a trip through Git.

use anyhow::{Context, Result, ensure};
use std::{
    ffi::OsString,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};
use trimtab_common::units::Time;
use trimtab_daemon::files::replace;

/// How the files of models, placement models and checkpoints begin.
const MODEL_SIGNATURES: [&[u8]; 3] = [b"TTMD", b"TTPM", b"TTCK"];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The stamp is a comment on the last line.
    Yaml,
    /// HTML or SVG, stamped likewise.
    Markup,
    /// It has no comments, so the stamp is in a hidden file beside it.
    Csv,
    /// Only Trimtab writes this format, so it needs no stamp.
    Model,
}

fn stamp(kind: Kind, content: &[u8]) -> String {
    let text =
        format!("Written by trimtab, which replaces it only while its checksum is {:08x}.", crc32fast::hash(content));
    if kind == Kind::Markup { format!("<!-- {text} -->\n") } else { format!("# {text}\n") }
}

/// `.cpu.csv.trimtab` for `cpu.csv`.
fn stamp_file(path: &Path) -> PathBuf {
    let mut name = OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    name.push(".trimtab");
    path.with_file_name(name)
}

fn is_own_output(path: &Path, kind: Kind, content: &[u8]) -> bool {
    match kind {
        Kind::Yaml | Kind::Markup => {
            let Some(body_length) = content.len().checked_sub(stamp(kind, b"").len()) else { return false };
            let (body, last_line) = content.split_at(body_length);
            last_line == stamp(kind, body).as_bytes()
        }
        Kind::Csv => fs::read_to_string(stamp_file(path)).is_ok_and(|stored| stored == stamp(kind, content)),
        Kind::Model => MODEL_SIGNATURES.iter().any(|signature| content.starts_with(signature)),
    }
}

/// Fails if [`write`] would refuse this path. A command asks before its work, so that it writes all its files or none.
pub fn check(path: &Path, kind: Kind) -> Result<()> {
    let has_content = fs::metadata(path).is_ok_and(|found| found.is_file() && found.len() > 0);
    if !has_content {
        return Ok(());
    }

    let name = path.display();
    let content = fs::read(path).with_context(|| format!("cannot read {name}, which would be replaced"))?;
    ensure!(
        is_own_output(path, kind, &content),
        "{name} exists, and trimtab did not write it or it has been edited since; choose another path, or delete it"
    );
    Ok(())
}

pub fn write(path: &Path, kind: Kind, content: impl Into<Vec<u8>>) -> Result<()> {
    check(path, kind)?;
    let cannot_write = || format!("cannot write {}", path.display());

    let mut content = content.into();
    if matches!(kind, Kind::Yaml | Kind::Markup) {
        if !content.ends_with(b"\n") {
            content.push(b'\n');
        }
        let last_line = stamp(kind, &content);
        content.extend(last_line.as_bytes());
    }

    match fs::metadata(path) {
        // Such as /dev/stdout.
        Ok(found) if !found.is_file() => return fs::write(path, content).with_context(cannot_write),
        // A symbolic link stays one.
        Ok(found) => {
            replace(&fs::canonicalize(path).with_context(cannot_write)?, &content, found.permissions().mode())?
        }
        Err(_) => replace(path, &content, 0o666)?,
    }
    if kind == Kind::Csv {
        replace(&stamp_file(path), stamp(kind, &content).as_bytes(), 0o666)?;
    }
    Ok(())
}

/// A usage file, and its folder.
pub fn write_usage(path: &Path, times: &[Time], columns: &[(String, Vec<Option<f64>>)]) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let mut csv = Vec::new();
    trimtab_usage::file::write(&mut csv, times, columns)?;
    write(path, Kind::Csv, csv)
}

//! A backup is a copy of the database, with the fleet's authority in a table.
//!
//! A restore is *staged* beside the database, and swapped in when a learner next opens it.

use crate::{Error, Reader, checkpoint, schema};
use rusqlite::{Connection, OpenFlags, OptionalExtension};
use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};
use tempfile::NamedTempFile;

const PARTIAL: &str = ".trimtab-partial-";
/// One that is still being written has changed more recently.
const ABANDONED_AFTER: Duration = Duration::from_secs(600);

/// A temporary file in the folder of `path`. It clears away those that a killed process has left there.
pub fn partial_file(path: &Path) -> io::Result<NamedTempFile> {
    remove_partial_files(path, ABANDONED_AFTER);
    tempfile::Builder::new().prefix(PARTIAL).tempfile_in(path.with_file_name("."))
}

/// One that cannot be removed only takes room.
pub(crate) fn remove_partial_files(beside: &Path, older_than: Duration) {
    for file in fs::read_dir(beside.with_file_name(".")).into_iter().flatten().flatten() {
        let age = file.metadata().and_then(|it| it.modified()).map(|at| at.elapsed().unwrap_or_default());
        if file.file_name().to_string_lossy().starts_with(PARTIAL) && age.is_ok_and(|age| age >= older_than) {
            drop(fs::remove_file(file.path()));
        }
    }
}

fn staged(database: &Path) -> PathBuf {
    database.with_extension("restored")
}

/// One consistent state, also while a learner writes. `copy` must be empty or absent.
pub fn copy(database: &Path, copy: &Path) -> Result<(), Error> {
    let connection = crate::connection::open(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    Ok(connection.execute("VACUUM INTO ?", [copy.to_string_lossy()]).map(drop)?)
}

pub fn add_authority(backup: &Path, authority: &str) -> Result<(), Error> {
    Ok(Connection::open(backup)?.execute("INSERT INTO authority VALUES (?)", [authority]).map(drop)?)
}

/// Checks all of a backup without changing it, and returns the authority in it.
pub fn inspect(backup: &Path) -> Result<Option<String>, Error> {
    let connection = Connection::open_with_flags(backup, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    if schema::version(&connection)? == 0 {
        return Err(Error::Foreign);
    }
    match connection.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
        verdict if verdict == "ok" => {}
        verdict => return Err(Error::Damaged(verdict)),
    }
    Ok(connection.query_row("SELECT authority FROM authority", [], |row| row.get(0)).optional()?)
}

/// Takes over the file `backup`, which must be in the database's folder, if a learner could start from it.
pub fn stage(backup: &Path, database: &Path) -> Result<(), Error> {
    inspect(backup)?;
    let mut connection = Connection::open(backup)?;
    schema::migrate(&mut connection)?;
    connection.execute_batch("PRAGMA journal_mode = DELETE; PRAGMA secure_delete = ON; DELETE FROM authority")?;
    Reader::open(backup)?.restore()?;
    Ok(fs::rename(backup, staged(database))?)
}

/// The database that is replaced stays, as `trimtab.replaced`. The caller holds the lock.
pub(crate) fn swap_in(database: &Path) -> Result<(), Error> {
    if !staged(database).exists() {
        return Ok(());
    }
    if checkpoint::path(database).exists() {
        fs::remove_file(checkpoint::path(database))?;
    }
    for suffix in ["-shm", "-wal", ""] {
        let [from, to] = ["db", "replaced"].map(|name| database.with_extension(format!("{name}{suffix}")));
        if from.exists() {
            fs::rename(from, to)?;
        }
    }
    Ok(fs::rename(staged(database), database)?)
}

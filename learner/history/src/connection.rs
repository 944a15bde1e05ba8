//! Opens the database, also on a full disk.

use crate::Error;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use std::path::Path;

/// The kernel caches the file too, and can take that memory back.
pub const SMALL_CACHE: &str = "PRAGMA cache_size = -512";

/// SQLite keeps the index of its log in a file, which it makes anew at a start. If there is no room for that file, the
/// index goes into memory. Other connections of this process share it, and other processes are then locked out.
pub fn open(path: &Path, flags: OpenFlags) -> Result<Connection, Error> {
    let connection = Connection::open_with_flags(path, flags)?;
    // The first read makes the index.
    let read = connection.query_row("PRAGMA user_version", [], |_| Ok(()));
    let code = read.err().and_then(|error| error.sqlite_error_code());
    if !matches!(code, Some(ErrorCode::SystemIoFailure | ErrorCode::DiskFull)) {
        return Ok(connection);
    }

    drop(connection);
    Ok(Connection::open_with_flags_and_vfs(path, OpenFlags::SQLITE_OPEN_READ_WRITE, "unix-excl")?)
}

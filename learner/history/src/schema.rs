//! The tables, as a list of migrations. A released migration never changes; a new one goes at the end.

use crate::Error;
use rusqlite::Connection;

/// "Trim", so that another program's database is never written to.
const APPLICATION_ID: i32 = 0x5472_696d;

/// The tables whose rows are by time and series.
pub const OVER_TIME: [&str; 2] = ["samples", "trends"];

const MIGRATIONS: [&str; 3] = [VERSION_1, VERSION_2, VERSION_3];

const VERSION_1: &str = "
    CREATE TABLE series (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, memo TEXT NOT NULL DEFAULT '{}');
    -- Ordered by time first: a step is then one append and an expiry one range, which spares an SD card.
    CREATE TABLE samples (
        at INTEGER NOT NULL, series INTEGER NOT NULL, cpu REAL, memory REAL, PRIMARY KEY (at, series)
    ) WITHOUT ROWID;
    CREATE TABLE journal (id INTEGER PRIMARY KEY, entry TEXT NOT NULL);
    CREATE TABLE baselines (id INTEGER PRIMARY KEY CHECK (id = 1), baselines TEXT NOT NULL);
    CREATE TABLE standings (workload TEXT PRIMARY KEY, standing TEXT NOT NULL);
    CREATE TABLE models (name TEXT PRIMARY KEY, file BLOB NOT NULL, checked INTEGER NOT NULL);
    CREATE TABLE nodes (name TEXT PRIMARY KEY, facts TEXT NOT NULL);
    CREATE TABLE graph_models (graph TEXT PRIMARY KEY, model TEXT NOT NULL);
    -- Filled only in a backup.
    CREATE TABLE authority (authority TEXT NOT NULL);
";

const VERSION_2: &str = "
    CREATE TABLE placements (id INTEGER PRIMARY KEY, placed TEXT NOT NULL);
    CREATE TABLE rhythms (workload TEXT PRIMARY KEY, rhythm TEXT NOT NULL);
    CREATE TABLE trends (
        at INTEGER NOT NULL, series INTEGER NOT NULL, cpu REAL, memory REAL, cpu_forecast REAL, memory_forecast REAL,
        cpu_request REAL, memory_request REAL, cpu_limit REAL, memory_limit REAL, latency REAL, PRIMARY KEY (at, series)
    ) WITHOUT ROWID;
    CREATE INDEX journal_by_name ON journal (lower(entry ->> '$.workload.name'), lower(entry ->> '$.workload.namespace'));
";

const VERSION_3: &str = "
    -- A number is never used again, so the rows of a series that is gone can wait for their expiry.
    CREATE TABLE numbered (id INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, memo TEXT NOT NULL DEFAULT '{}');
    INSERT INTO numbered SELECT * FROM series;
    DROP TABLE series;
    ALTER TABLE numbered RENAME TO series;
    CREATE INDEX journal_steps ON journal (id) WHERE entry ->> '$.step' NOTNULL;
";

/// Zero for an empty file.
pub fn version(connection: &Connection) -> Result<usize, Error> {
    let number = |query: &str| connection.query_row(query, [], |row| row.get::<_, i32>(0));
    if number("PRAGMA application_id")? != APPLICATION_ID && number("SELECT count(*) FROM sqlite_schema")? > 0 {
        return Err(Error::Foreign);
    }
    let (found, known) = (number("PRAGMA user_version")?.unsigned_abs() as usize, MIGRATIONS.len());
    if found > known { Err(Error::TooNew { found, known }) } else { Ok(found) }
}

pub fn migrate(connection: &mut Connection) -> Result<(), Error> {
    let transaction = connection.transaction()?;
    let due = &MIGRATIONS[version(&transaction)?..];
    // No write then, so that a learner starts on a full disk.
    if due.is_empty() {
        return Ok(());
    }
    due.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as i32)?;
    Ok(transaction.commit()?)
}

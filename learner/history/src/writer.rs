//! The one connection that writes.

use crate::{Error, backup, schema, timeline};
use rusqlite::{Connection, OpenFlags, OptionalExtension, Transaction, params};
use serde_json::to_string as json;
use std::{
    fs::{File, TryLockError},
    path::Path,
    time::Duration,
};
use trimtab_common::units::Time;
use trimtab_engine::{
    effect::Record,
    view::{SeriesKey, Trend, WorkloadState},
};

/// The journal is bounded by count: what undoing needs of an old entry is also on its pod.
const JOURNAL_ENTRIES: i64 = 100_000;
const PLACEMENTS: i64 = 10_000;

pub struct Writer {
    connection: Connection,
    /// The file was there, with nothing in it.
    pub was_emptied: bool,
    _lock: File,
}

impl Writer {
    /// Creates the database, or brings it up to date.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let lock_path = path.with_extension("lock");
        let lock = File::create(&lock_path)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Locked(lock_path),
            TryLockError::Error(error) => error.into(),
        })?;
        backup::remove_partial_files(path, Duration::ZERO);
        backup::swap_in(path)?;

        let was_emptied = path.metadata().is_ok_and(|file| file.len() == 0);
        let mut connection = crate::connection::open(path, OpenFlags::default())?;
        schema::migrate(&mut connection)?;
        connection.execute_batch(crate::connection::SMALL_CACHE)?;
        // FULL, because old values must survive a power cut that comes right after their change.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 8388608",
        )?;
        Ok(Self { connection, was_emptied, _lock: lock })
    }

    /// For a database that will be thrown away.
    pub fn stop_waiting_for_the_disk(&self) -> Result<(), Error> {
        Ok(self.connection.execute_batch("PRAGMA synchronous = OFF")?)
    }

    /// Stores all of the records or none, durably.
    pub fn store<'a>(&mut self, records: impl IntoIterator<Item = &'a Record> + Clone) -> Result<(), Error> {
        let transaction = self.connection.transaction()?;
        // Old rows go first. New ones then fill their pages, and each page is written once and not twice.
        for record in records.clone() {
            if let Record::Expiry { now, retention, .. } = record {
                delete_old_rows(&transaction, *now, *retention)?;
            }
        }
        for record in records {
            store(&transaction, record)?;
        }
        Ok(transaction.commit()?)
    }
}

fn store(db: &Transaction<'_>, record: &Record) -> Result<(), Error> {
    match record {
        Record::Samples(samples) => {
            let mut insert = db.prepare_cached(
                "INSERT INTO samples VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE
                 SET cpu = coalesce(max(cpu, ?3), cpu, ?3), memory = coalesce(max(memory, ?4), memory, ?4)",
            )?;
            for (key, sample) in samples {
                insert.execute(params![sample.at.0, series_id(db, key)?, sample.amounts.cpu, sample.amounts.memory])?;
            }
        }
        Record::Trends(at, trends) => {
            let mut insert =
                db.prepare_cached("INSERT OR REPLACE INTO trends VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
            for (key, Trend { usage, forecast, request, limit, latency }) in trends {
                let [(a, b), (c, d), (e, f), (g, h)] = [usage, forecast, request, limit].map(|it| (it.cpu, it.memory));
                insert.execute(params![at.0, series_id(db, key)?, a, b, c, d, e, f, g, h, latency])?;
            }
        }
        Record::Node(name, Some(facts)) => {
            db.execute("INSERT OR REPLACE INTO nodes VALUES (?, ?)", [name, &json(facts)?])?;
        }
        Record::Node(name, None) => {
            db.execute("DELETE FROM nodes WHERE name = ?", [name])?;
        }
        Record::Memo(key, memo) => {
            db.execute("UPDATE series SET memo = ? WHERE id = ?", params![json(memo)?, series_id(db, key)?])?;
        }
        Record::Entry(entry) => {
            let id = entry.id.cast_signed();
            db.execute("INSERT OR REPLACE INTO journal VALUES (?, ?)", params![id, json(entry)?])?;
            db.execute("DELETE FROM journal WHERE id <= ?", [id - JOURNAL_ENTRIES])?;
        }
        Record::Baselines(baselines) => {
            db.execute("INSERT OR REPLACE INTO baselines VALUES (1, ?)", [json(baselines)?])?;
        }
        Record::Model(stored) => {
            let row = params![stored.model.to_bytes(), stored.checked.0];
            db.execute("INSERT OR REPLACE INTO models VALUES ('forecaster', ?, ?)", row)?;
        }
        Record::OffloadModel(model) => {
            db.execute("INSERT OR REPLACE INTO models VALUES ('offload', ?, 0)", [model.to_bytes()])?;
        }
        Record::Meta(meta) => {
            db.execute("INSERT OR REPLACE INTO models VALUES ('meta', ?, 0)", [meta.network().to_bytes()])?;
        }
        Record::PlacementModel(model) => {
            db.execute("INSERT OR REPLACE INTO models VALUES ('placement', ?, 0)", [model.to_bytes()])?;
        }
        Record::Placed(placed) => {
            db.execute("INSERT INTO placements (placed) VALUES (?)", [json(placed)?])?;
            db.execute("DELETE FROM placements WHERE id <= ?", [db.last_insert_rowid() - PLACEMENTS])?;
        }
        Record::ReplicaHistory(id, Some(history)) => {
            db.execute("INSERT OR REPLACE INTO rhythms VALUES (?, ?)", [json(id)?, json(history)?])?;
        }
        Record::ReplicaHistory(id, None) => {
            db.execute("DELETE FROM rhythms WHERE workload = ?", [json(id)?])?;
        }
        Record::GraphModel(graph, Some(model)) => {
            db.execute("INSERT OR REPLACE INTO graph_models VALUES (?, ?)", [graph, &json(model)?])?;
        }
        Record::GraphModel(graph, None) => {
            db.execute("DELETE FROM graph_models WHERE graph = ?", [graph])?;
        }
        Record::WorkloadState(id, state) if **state == WorkloadState::default() => {
            db.execute("DELETE FROM standings WHERE workload = ?", [json(id)?])?;
        }
        Record::WorkloadState(id, state) => {
            db.execute("INSERT OR REPLACE INTO standings VALUES (?, ?)", [json(id)?, json(state)?])?;
        }
        Record::Expiry { series, .. } => {
            for key in series {
                db.execute("DELETE FROM series WHERE key = ?", [json(key)?])?;
            }
        }
    }
    Ok(())
}

fn delete_old_rows(db: &Transaction<'_>, now: Time, retention: Duration) -> Result<(), Error> {
    let Some(before) = timeline::expiry(db, now, retention)? else { return Ok(()) };
    for table in schema::OVER_TIME {
        db.execute(&format!("DELETE FROM {table} WHERE at < ?"), [before.0])?;
    }
    Ok(())
}

fn series_id(db: &Transaction<'_>, key: &SeriesKey) -> Result<i64, Error> {
    let key = json(key)?;
    let ask = |query: &str| db.prepare_cached(query)?.query_row([&key], |row| row.get(0));
    let known = ask("SELECT id FROM series WHERE key = ?").optional()?;
    Ok(known.map_or_else(|| ask("INSERT INTO series (key) VALUES (?) RETURNING id"), Ok)?)
}

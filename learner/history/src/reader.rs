//! Reading, on a connection of its own, so that a long read never holds up the learner.

use crate::Error;
use rusqlite::{Connection, OpenFlags, Params, Row, params_from_iter};
use serde::de::DeserializeOwned;
use std::{cell::RefCell, collections::BTreeMap, path::Path};
use trimtab_common::{forecast::Forecaster, offload::OffloadModel, remedy::Meta, units::Time};
use trimtab_engine::{
    Restored,
    effect::{Placed, StoredModel},
    policy::Reference,
    view::{Entry, Memo, SeriesKey},
};
use trimtab_placement::model::Model;

/// Of resizes, and again of the other changes, which those must not crowd out. It bounds the time and memory of a start.
/// `revert --since` reaches no further back after one; `revert --all` needs no journal.
const ENTRIES_RESTORED: i64 = 10_000;

/// A damaged row is left out, and costs nothing else.
pub struct Reader {
    pub(crate) db: Connection,
    /// By table, the first such row and its fault.
    damage: RefCell<BTreeMap<&'static str, String>>,
}

type Parsed<T> = Result<T, Box<dyn std::error::Error>>;

fn json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> Parsed<T> {
    Ok(serde_json::from_str(row.get_ref(column)?.as_str()?)?)
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        db.execute_batch(crate::connection::SMALL_CACHE)?;
        // One snapshot for everything that this reader reads.
        db.execute_batch("BEGIN")?;
        Ok(Self { db, damage: RefCell::default() })
    }

    /// What has been left out so far, with a line for each table.
    pub fn damage(&self) -> Vec<String> {
        self.damage.borrow().iter().map(|(table, row)| format!("table {table}, {row}")).collect()
    }

    /// `clauses` follow `SELECT … FROM table`.
    fn rows<T>(
        &self,
        table: &'static str,
        clauses: &str,
        params: impl Params,
        parse: impl Fn(&Row<'_>) -> Parsed<T>,
    ) -> Result<Vec<T>, Error> {
        let mut query = self.db.prepare(&format!("SELECT rowid, * FROM {table} {clauses}"))?;
        let (mut rows, mut whole) = (query.query(params)?, Vec::new());
        while let Some(row) = rows.next()? {
            match parse(row) {
                Ok(parsed) => whole.push(parsed),
                Err(fault) => {
                    let row = format!("rowid {}: {fault}", row.get::<_, i64>(0)?);
                    self.damage.borrow_mut().entry(table).or_insert(row);
                }
            }
        }
        Ok(whole)
    }

    /// Everything but the samples.
    pub fn restore(&self) -> Result<Restored, Error> {
        let memos: BTreeMap<i64, Memo> =
            self.rows("series", "", [], |row| Ok((row.get(0)?, json(row, "memo")?)))?.into_iter().collect();
        let with_memo = |(id, key)| (key, memos.get(&id).cloned().unwrap_or_default());

        Ok(Restored {
            memos: self.series()?.into_iter().map(with_memo).collect(),
            entries: self.latest_entries()?,
            graph_models: self.rows("graph_models", "", [], |row| Ok((row.get("graph")?, json(row, "model")?)))?,
            nodes: self.rows("nodes", "", [], |row| Ok((row.get("name")?, json(row, "facts")?)))?,
            baselines: self.rows("baselines", "", [], |row| json(row, "baselines"))?.pop().unwrap_or_default(),
            workloads: self.rows("standings", "", [], |row| Ok((json(row, "workload")?, json(row, "standing")?)))?,
            replica_histories: self
                .rows("rhythms", "", [], |row| Ok((json(row, "workload")?, json(row, "rhythm")?)))?,
            meta: self.model("meta", |file, _| Ok(Meta::from_bytes(file)?))?,
            offload: self.model("offload", |file, _| Ok(OffloadModel::from_bytes(file)?))?,
            placement: self.model("placement", |file, _| Ok(Model::from_bytes(file)?))?,
            model: self.model("forecaster", |file, checked| {
                Ok(StoredModel { model: Forecaster::from_bytes(file)?, checked })
            })?,
        })
    }

    fn model<T>(&self, name: &str, parse: impl Fn(&[u8], Time) -> Parsed<T>) -> Result<Option<T>, Error> {
        let parse = |row: &Row<'_>| parse(row.get_ref("file")?.as_blob()?, Time(row.get("checked")?));
        Ok(self.rows("models", "WHERE name = ?", [name], parse)?.pop())
    }

    /// Oldest first.
    fn latest_entries(&self) -> Result<Vec<Entry>, Error> {
        let clauses = "WHERE id IN (
            SELECT * FROM (SELECT id FROM journal ORDER BY id DESC LIMIT ?1) UNION
            SELECT * FROM (SELECT id FROM journal WHERE entry ->> '$.step' NOTNULL ORDER BY id DESC LIMIT ?1)
        ) ORDER BY id";
        self.rows("journal", clauses, [ENTRIES_RESTORED], |row| json(row, "entry"))
    }

    /// By their numbers.
    pub(crate) fn series(&self) -> Result<BTreeMap<i64, SeriesKey>, Error> {
        Ok(self.rows("series", "", [], |row| Ok((row.get(0)?, json(row, "key")?)))?.into_iter().collect())
    }

    /// Newest first.
    pub fn placements(&self, most: usize) -> Result<Vec<Placed>, Error> {
        self.rows("placements", &format!("ORDER BY id DESC LIMIT {most}"), [], |row| json(row, "placed"))
    }

    /// The latest entries for the workloads that match, newest first.
    pub fn journal(&self, workload: &Reference, most: usize) -> Result<Vec<Entry>, Error> {
        let (mut clauses, mut values) = ("WHERE true".to_owned(), Vec::new());
        for (part, wanted) in [("name", &workload.name), ("namespace", &workload.namespace), ("kind", &workload.kind)] {
            if let Some(wanted) = wanted {
                clauses += &format!(" AND lower(entry ->> '$.workload.{part}') = lower(?)");
                values.push(wanted);
            }
        }
        clauses += &format!(" ORDER BY id DESC LIMIT {most}");
        self.rows("journal", &clauses, params_from_iter(values), |row| json(row, "entry"))
    }
}

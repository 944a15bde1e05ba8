//! Reading, on a connection of its own, so that a long read never holds up the learner.

use crate::{
    Error,
    timeline::{self, EARLIEST, LATEST, Period},
};
use rusqlite::{Connection, OpenFlags, OptionalExtension, params_from_iter};
use serde_json::from_str as parse;
use std::{collections::BTreeMap, path::Path, time::Duration};
use trimtab_common::{
    forecast::Forecaster,
    remedy::Meta,
    units::{Resource, Time},
};
use trimtab_engine::{
    Restored,
    cluster::WorkloadId,
    effect::{Placed, StoredModel},
    policy::Reference,
    resources::{PerResource, RESOURCES},
    view::{Entry, Memo, Sample, SeriesKey},
};
use trimtab_placement::model::Model;
use trimtab_sizing::trace::{Column, Trace};

/// Bounds the memory of a start. `revert --since` reaches no further back after one; `revert --all` needs no journal.
const ENTRIES_RESTORED: usize = 10_000;

pub struct Reader(pub(crate) Connection);

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        // One snapshot for everything that this reader reads.
        connection.execute_batch("BEGIN")?;
        Ok(Self(connection))
    }

    /// Everything but the samples. A model that cannot be read is left out, so the shipped one stands in.
    pub fn restore(&self) -> Result<Restored, Error> {
        let baselines =
            self.0.query_row("SELECT baselines FROM baselines", [], |row| row.get::<_, String>(0)).optional()?;
        let model = |name: &str| {
            let query = "SELECT file, checked FROM models WHERE name = ?";
            self.0.query_row(query, [name], |row| Ok((row.get::<_, Vec<u8>>(0)?, Time(row.get(1)?)))).optional()
        };
        let mut nodes = self.0.prepare("SELECT name, facts FROM nodes")?;
        let nodes = nodes.query_and_then([], |row| Ok((row.get(0)?, parse(&row.get::<_, String>(1)?)?)))?;
        let mut graphs = self.0.prepare("SELECT graph, model FROM graph_models")?;
        let graphs = graphs.query_and_then([], |row| Ok((row.get(0)?, parse(&row.get::<_, String>(1)?)?)))?;
        let mut entries = self.journal(&Reference::default(), ENTRIES_RESTORED)?;
        entries.reverse();
        Ok(Restored {
            memos: self.series()?.into_values().collect(),
            entries,
            graph_models: graphs.collect::<Result<_, Error>>()?,
            nodes: nodes.collect::<Result<_, Error>>()?,
            baselines: baselines.as_deref().map(parse).transpose()?.unwrap_or_default(),
            standings: self.by_workload("SELECT workload, standing FROM standings")?,
            rhythms: self.by_workload("SELECT workload, rhythm FROM rhythms")?,
            meta: model("meta")?.and_then(|(file, _)| Meta::from_bytes(&file).ok()),
            placement: model("placement")?.and_then(|(file, _)| Model::from_bytes(&file).ok()),
            model: model("forecaster")?
                .and_then(|(file, checked)| Some(StoredModel { model: Forecaster::from_bytes(&file).ok()?, checked })),
        })
    }

    fn by_workload<T: serde::de::DeserializeOwned>(&self, query: &str) -> Result<Vec<(WorkloadId, T)>, Error> {
        let mut query = self.0.prepare(query)?;
        query
            .query_and_then([], |row| Ok((parse(&row.get::<_, String>(0)?)?, parse(&row.get::<_, String>(1)?)?)))?
            .collect()
    }

    fn series(&self) -> Result<BTreeMap<i64, (SeriesKey, Memo)>, Error> {
        let mut query = self.0.prepare("SELECT id, key, memo FROM series")?;
        let rows = query.query_and_then([], |row| {
            Ok((row.get(0)?, (parse(&row.get::<_, String>(1)?)?, parse(&row.get::<_, String>(2)?)?)))
        })?;
        rows.collect()
    }

    /// Visits every sample as it is stored, oldest first.
    pub fn samples(&self, visit: impl FnMut(&SeriesKey, Sample)) -> Result<(), Error> {
        self.samples_in(Period { first: EARLIEST, last: LATEST }, &self.series()?, visit)
    }

    /// Visits every sample for a learner that starts at `now`: in order, with no gap of over a day, and none after `now`.
    /// Those that are stored with a later time come first, since the learner's next samples will follow the others.
    pub fn replay(&self, now: Time, mut visit: impl FnMut(&SeriesKey, Sample)) -> Result<(), Error> {
        let series = self.series()?;
        let periods = [timeline::future(&self.0, now)?, timeline::past(&self.0, now)?].concat();
        for (period, end) in periods.iter().zip(timeline::line_up(&periods, now)) {
            self.samples_in(*period, &series, |key, sample| {
                visit(key, Sample { at: end - period.last.since(sample.at), ..sample });
            })?;
        }
        Ok(())
    }

    fn samples_in(
        &self,
        Period { first, last }: Period,
        series: &BTreeMap<i64, (SeriesKey, Memo)>,
        mut visit: impl FnMut(&SeriesKey, Sample),
    ) -> Result<(), Error> {
        let query = "SELECT at, series, cpu, memory FROM samples WHERE at BETWEEN ? AND ? ORDER BY at, series";
        let mut query = self.0.prepare_cached(query)?;
        let mut rows = query.query([first.0, last.0])?;
        while let Some(row) = rows.next()? {
            let at = Time(row.get(0)?);
            // A row that is damaged on the disk can turn up outside the range.
            if let Some((key, _)) = series.get(&row.get(1)?)
                && at >= first
            {
                visit(key, Sample { at, amounts: PerResource { cpu: row.get(2)?, memory: row.get(3)? } });
            }
        }
        Ok(())
    }

    /// In order.
    pub fn keys(&self) -> Result<Vec<SeriesKey>, Error> {
        let mut keys: Vec<_> = self.series()?.into_values().map(|(key, _)| key).collect();
        keys.sort();
        Ok(keys)
    }

    /// The history of at most `most` of these series, spread evenly over them.
    pub fn traces(&self, keys: &[SeriesKey], most: usize, now: Time) -> Result<PerResource<Trace>, Error> {
        // A few samples in the future are from a clock that was wrong. If most are, it is wrong now.
        let length = |periods: Vec<Period>| periods.into_iter().map(Period::length).sum::<Duration>();
        let is_clock_behind = length(timeline::future(&self.0, now)?) > length(timeline::past(&self.0, now)?);
        let wanted = Period { first: EARLIEST, last: if is_clock_behind { LATEST } else { now } };

        let chosen = keys.iter().step_by(keys.len().div_ceil(most.max(1)).max(1));
        let mut columns: BTreeMap<_, PerResource<Vec<Option<f32>>>> =
            chosen.map(|key| (key, PerResource::default())).collect();
        let mut times = Vec::new();
        self.samples_in(wanted, &self.series()?, |key, sample| {
            let Some(values) = columns.get_mut(key) else { return };
            if times.last() != Some(&sample.at) {
                times.push(sample.at);
            }
            for resource in RESOURCES {
                values[resource].resize(times.len() - 1, None);
                values[resource].push(sample.amounts[resource]);
            }
        })?;
        Ok(PerResource::from_fn(|resource: Resource| {
            let columns = columns.iter_mut().map(|(key, values)| {
                let mut values = std::mem::take(&mut values[resource]);
                values.resize(times.len(), None);
                Column { name: key.to_string(), values }
            });
            Trace { columns: columns.collect(), times: times.clone() }
        }))
    }

    /// Newest first.
    pub fn placements(&self, most: usize) -> Result<Vec<Placed>, Error> {
        let mut query = self.0.prepare("SELECT placed FROM placements ORDER BY id DESC")?;
        query.query_and_then([], |row| Ok(parse(&row.get::<_, String>(0)?)?))?.take(most).collect()
    }

    /// The latest entries for the workloads that match, newest first.
    pub fn journal(&self, workload: &Reference, most: usize) -> Result<Vec<Entry>, Error> {
        let parts = [("name", &workload.name), ("namespace", &workload.namespace)];
        let given = || parts.into_iter().filter_map(|(part, wanted)| Some((part, wanted.as_ref()?)));
        let named: String =
            given().map(|(part, _)| format!("AND lower(entry ->> '$.workload.{part}') = lower(?) ")).collect();
        let mut query = self.0.prepare(&format!("SELECT entry FROM journal WHERE true {named} ORDER BY id DESC"))?;
        let entries = query.query_and_then(params_from_iter(given().map(|it| it.1)), |row| {
            Ok(parse::<Entry>(&row.get::<_, String>(0)?)?)
        })?;
        let matching = entries.filter(|entry: &Result<Entry, Error>| {
            entry.as_ref().map_or(true, |entry| workload.matches(&entry.workload))
        });
        matching.take(most).collect()
    }
}

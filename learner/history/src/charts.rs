//! One container's figures over time, in as many look-ups as there are points, however large the database.

use crate::{Error, Reader};
use rusqlite::params;
use std::time::Duration;
use trimtab_common::units::{DAY, Time};
use trimtab_engine::{
    resources::PerResource,
    view::{SeriesKey, TREND_EVERY, Trend},
};

const MOST_LOOKS: u64 = 1500;

impl Reader {
    /// Up to a day has each sample, `step` apart; a longer `span` has each quarter of an hour. Gaps are in it too.
    pub fn chart(
        &self,
        key: &SeriesKey,
        until: Time,
        span: Duration,
        step: Duration,
    ) -> Result<Vec<(Time, Trend)>, Error> {
        let (step, quarter) = (step.as_secs().max(1), TREND_EVERY.as_secs());
        let stride =
            if span > DAY { quarter } else { step * (span.as_secs() / step).div_ceil(MOST_LOOKS).max(1) } as i64;
        let (from, key) = ((until - span).0, serde_json::to_string(key)?);
        // History from before there were trends has only its samples. Each row is on a page of its own, so a
        // sample that is not needed is not looked for.
        let mut query = self.db.prepare(
            "WITH RECURSIVE grid(at) AS (SELECT ?1 UNION ALL SELECT at + ?2 FROM grid WHERE at + ?2 <= ?3)
             SELECT grid.at, iif(?2 = ?4, coalesce(t.cpu, s.cpu), s.cpu), iif(?2 = ?4, coalesce(t.memory, s.memory), s.memory),
                    cpu_forecast, memory_forecast, cpu_request, memory_request, cpu_limit, memory_limit, latency
             FROM series CROSS JOIN grid
             LEFT JOIN trends t ON t.at = grid.at - grid.at % ?4 AND t.series = series.id
             LEFT JOIN samples s ON s.series = series.id
                   AND s.at = iif(?2 = ?4 AND t.cpu NOTNULL AND t.memory NOTNULL, NULL, grid.at)
             WHERE series.key = ?5",
        )?;
        let rows = query.query_and_then(
            params![from - from.rem_euclid(stride), stride, until.0, quarter as i64, key],
            |row| {
                let pair =
                    |first: usize| Ok::<_, Error>(PerResource { cpu: row.get(first)?, memory: row.get(first + 1)? });
                Ok((
                    Time(row.get(0)?),
                    Trend {
                        usage: pair(1)?,
                        forecast: pair(3)?,
                        request: pair(5)?,
                        limit: pair(7)?,
                        latency: row.get(9)?,
                    },
                ))
            },
        )?;
        rows.collect()
    }
}

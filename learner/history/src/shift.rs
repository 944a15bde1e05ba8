//! Moves every stored time along with a clock that has jumped.

use crate::Error;
use rusqlite::{Transaction, params};
use trimtab_common::units::Time;
use trimtab_engine::{effect::Facts, history::Memo, journal::Entry, sites::Placed, standing::Standing};

/// Changes each record in a column of JSON.
macro_rules! rewrite {
    ($db:expr, $table:literal, $column:literal, |$record:ident: $kind:ty| $change:expr) => {
        let mut query = $db.prepare(concat!("SELECT rowid, ", $column, " FROM ", $table))?;
        let rows = query.query_map([], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?)))?;
        for (id, text) in rows.collect::<Result<Vec<_>, _>>()? {
            let mut $record: $kind = serde_json::from_str(&text)?;
            $change;
            let update = concat!("UPDATE ", $table, " SET ", $column, " = ? WHERE rowid = ?");
            $db.prepare_cached(update)?.execute(params![serde_json::to_string(&$record)?, id])?;
        }
    };
}

pub fn by(db: &Transaction<'_>, seconds: i64) -> Result<(), Error> {
    // By way of negative times, since no two rows may share one even for a moment.
    for table in crate::schema::OVER_TIME {
        db.execute(&format!("UPDATE OR REPLACE {table} SET at = -1 - max(at + ?, 0)"), [seconds])?;
        db.execute(&format!("UPDATE {table} SET at = -1 - at"), [])?;
    }
    db.execute("UPDATE models SET checked = checked + ?", [seconds])?;
    let shift = |time: &mut Time| time.0 += seconds;
    rewrite!(db, "series", "memo", |memo: Memo| memo.times().for_each(shift));
    rewrite!(db, "standings", "standing", |standing: Standing| standing.times().for_each(shift));
    rewrite!(db, "journal", "entry", |entry: Entry| shift(&mut entry.at));
    rewrite!(db, "placements", "placed", |placed: Placed| shift(&mut placed.at));
    rewrite!(db, "nodes", "facts", |facts: Facts| facts.silent_since.iter_mut().for_each(shift));
    Ok(())
}

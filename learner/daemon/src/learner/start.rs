//! Opens the database, and gives the engine what earlier learners have stored.

use super::{database_in, storage::Storage};
use anyhow::{Context, Result, bail};
use std::path::Path;
use trimtab_common::units::Time;
use trimtab_engine::{Engine, Settings, Shipped};
use trimtab_history::{Error, Reader, Writer, checkpoint};

pub fn open(folder: &Path, settings: Settings, now: Time) -> Result<(Engine, Storage)> {
    let database = database_in(folder);
    match restore(folder, settings, Shipped::load()?, now) {
        Err(error @ Error::Damaged(_)) => bail!(
            "cannot open {}: {error}; put a backup back with `trimtab restore FILE --data-dir {}`, or move the file \
             away to start with no history",
            database.display(),
            folder.display()
        ),
        opened => opened.with_context(|| format!("cannot open {}", database.display())),
    }
}

fn restore(folder: &Path, settings: Settings, shipped: Shipped, now: Time) -> Result<(Engine, Storage), Error> {
    let database = database_in(folder);
    std::fs::create_dir_all(folder)?;
    let writer = Writer::open(&database)?;
    let reader = Reader::open(&database)?;

    let mut engine = Engine::new(settings, reader.restore()?, shipped, now);
    let checkpointed = checkpoint::load(&database).and_then(|checkpoint| engine.resume(checkpoint));
    let mut replayed = 0;
    reader.replay(checkpointed, now, |key, sample| {
        engine.replay(key, sample);
        replayed += 1;
    })?;

    let mut faults = Vec::new();
    if writer.was_emptied {
        faults.push("its database had 0 bytes, so it has no history; `trimtab restore` puts a backup back".to_owned());
    }
    for row in reader.damage() {
        faults.push(format!(
            "it goes on without a damaged row of its database ({row}); `trimtab restore` puts a backup back, or delete \
             the row with sqlite3"
        ));
    }
    for fault in &faults {
        tracing::warn!("{}", crate::plain(fault));
    }
    Ok((engine, Storage::new(database, writer, checkpointed, replayed, faults)))
}

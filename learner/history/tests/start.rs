//! A start learns from all history, with or without a checkpoint, and whatever the clock says.
#![allow(clippy::unwrap_used)]

use std::{path::PathBuf, time::Duration};
use tempfile::TempDir;
use trimtab_common::units::{DAY, HOUR, MINUTE, Time};
use trimtab_engine::{
    Engine, Settings, Shipped,
    cluster::WorkloadId,
    effect::{Effect, Record},
    event::Event,
    resources::PerResource,
    view::{Sample, SeriesKey},
};
use trimtab_history::{Reader, Writer, checkpoint};

const NOW: Time = Time(1_800_000_000);
const STEP: Duration = Duration::from_secs(300);

fn key() -> SeriesKey {
    let workload = WorkloadId { namespace: "shop".into(), kind: "CronJob".into(), name: "report".into() };
    SeriesKey { workload, container: "app".into(), node_class: None }
}

/// The steps of `length` from `start` on.
fn steps(start: Time, length: Duration) -> Vec<Time> {
    (0..length.as_secs() / STEP.as_secs()).map(|step| start + STEP * step as u32).collect()
}

struct Database {
    path: PathBuf,
    _folder: TempDir,
}

impl Database {
    /// With samples up to [`NOW`].
    fn with_days(days: u32) -> Self {
        let folder = TempDir::new().unwrap();
        let database = Self { path: folder.path().join("trimtab.db"), _folder: folder };
        database.add(&steps(NOW - days * DAY, days * DAY));
        database
    }

    fn add(&self, times: &[Time]) {
        let amounts = |at: &Time| PerResource { cpu: Some(at.0.rem_euclid(7001) as f32 / 7e3), memory: Some(5e7) };
        let samples = times.iter().map(|at| (key(), Sample { at: *at, amounts: amounts(at) })).collect();
        Writer::open(&self.path).unwrap().store(&[Record::Samples(samples)]).unwrap();
    }

    /// Also returns how many samples it has replayed.
    fn start_engine(&self, start: Time) -> (Engine, usize) {
        let (reader, mut replayed) = (Reader::open(&self.path).unwrap(), 0);
        let settings = Settings { step: STEP, ..Settings::default() };
        let mut engine = Engine::new(settings, reader.restore().unwrap(), Shipped::load().unwrap(), start);
        let known = checkpoint::load(&self.path).and_then(|checkpoint| engine.resume(checkpoint));
        let replay = |key: &_, sample| {
            engine.replay(key, sample);
            replayed += 1;
        };
        reader.replay(known, start, replay).unwrap();
        (engine, replayed)
    }

    /// Starts a learner in a cluster where the workload has no pod just now, and runs it until it has expired history.
    fn run_learner(&self, start: Time) {
        let mut writer = Writer::open(&self.path).unwrap();
        let (mut engine, _) = self.start_engine(start);
        engine.handle(Event::Synced, start);
        let mut records = Vec::new();
        for effect in engine.handle(Event::Tick, start + HOUR) {
            if let Effect::Persist(record) = effect {
                records.push(record);
            }
        }
        assert!(records.iter().any(|record| matches!(record, Record::Expiry { .. })));
        writer.store(&records).unwrap();
    }

    fn stored(&self) -> Vec<Time> {
        let mut times = Vec::new();
        Reader::open(&self.path).unwrap().samples(|_, sample| times.push(sample.at)).unwrap();
        times
    }

    fn replayed(&self, now: Time) -> Vec<Time> {
        let mut times = Vec::new();
        Reader::open(&self.path).unwrap().replay(None, now, |_, sample| times.push(sample.at)).unwrap();
        times
    }

    fn exported(&self, now: Time) -> Vec<Time> {
        Reader::open(&self.path).unwrap().select(|_| true, 1, now).unwrap().times
    }
}

#[test]
fn a_learner_with_a_wrong_clock_learns_from_all_history_and_changes_none_of_it() {
    for wrong in [NOW + 30 * DAY, NOW - 30 * DAY, NOW - 2 * HOUR, Time(0), NOW + 36_500 * DAY] {
        let database = Database::with_days(13);
        let history = database.stored();

        let replayed = database.replayed(wrong);
        assert_eq!(replayed.len(), history.len(), "{wrong:?}");
        assert!(replayed.windows(2).all(|pair| pair[0] < pair[1] && pair[1].since(pair[0]) <= DAY), "{wrong:?}");
        let last = *replayed.last().unwrap();
        assert!(last <= wrong && wrong.since(last) < DAY, "{wrong:?}");

        database.add(&steps(wrong, 10 * MINUTE));
        database.run_learner(wrong + 10 * MINUTE);
        database.run_learner(NOW);
        assert!(database.stored().windows(history.len()).any(|times| times == history), "{wrong:?}");
        assert!(database.replayed(NOW).ends_with(&history), "{wrong:?}");
    }
}

#[test]
fn a_flipped_bit_in_the_time_of_the_last_row_costs_only_that_row() {
    for bit in [20, 24, 30, 31, 40, 62, 63] {
        let database = Database::with_days(3);
        let mut history = database.stored();
        let last = history.pop().unwrap().0;
        let connection = rusqlite::Connection::open(&database.path).unwrap();
        connection.execute("UPDATE samples SET at = ? WHERE at = ?", [last ^ (1 << bit), last]).unwrap();

        database.run_learner(NOW);
        assert!(database.replayed(NOW).ends_with(&history), "{bit}");
        assert!(database.exported(NOW).ends_with(&history), "{bit}");
    }
}

#[test]
fn a_row_that_is_out_of_order_on_the_disk_costs_only_that_row() {
    let database = Database::with_days(3);
    let mut history = database.stored();
    let last = i32::try_from(history.pop().unwrap().0).unwrap().to_be_bytes();
    let mut file = std::fs::read(&database.path).unwrap();
    let place = file.windows(4).position(|bytes| bytes == last).unwrap();
    file[place] ^= 0x40;
    std::fs::write(&database.path, file).unwrap();

    database.run_learner(NOW);
    assert_eq!(database.replayed(NOW), history);
}

#[test]
fn history_expires_once_a_retention_of_newer_samples_is_stored() {
    let database = Database::with_days(15);
    database.run_learner(NOW);
    assert_eq!(database.stored(), steps(NOW - 14 * DAY - STEP, 14 * DAY + STEP));

    // After a long pause, each new day takes the place of one old day.
    let later = NOW + 100 * DAY;
    database.add(&steps(later, DAY));
    database.run_learner(later + DAY);
    let oldest = database.stored()[0];
    assert!((NOW - 13 * DAY - HOUR..=NOW - 13 * DAY + HOUR).contains(&oldest), "{oldest:?}");
}

#[test]
fn a_clock_that_is_behind_hides_nothing_from_an_export() {
    let database = Database::with_days(3);
    assert_eq!(database.exported(NOW - 30 * DAY), database.stored());
}

#[test]
fn a_checkpoint_and_the_samples_since_teach_what_all_samples_do() {
    let (database, later) = (Database::with_days(3), NOW + 2 * HOUR);
    let before = database.start_engine(NOW).0.checkpoint().unwrap();
    database.add(&steps(NOW, 2 * HOUR));
    let learned = |engine: Engine| postcard::to_stdvec(&engine.checkpoint()).unwrap();
    let from_all = learned(database.start_engine(later).0);

    checkpoint::save(&database.path, &before).unwrap();
    let (engine, replayed) = database.start_engine(later);
    assert_eq!(replayed, 24);
    assert!(learned(engine) == from_all);
}

#[test]
fn a_checkpoint_is_passed_over_after_a_gap_or_if_it_is_damaged() {
    let database = Database::with_days(1);
    checkpoint::save(&database.path, &database.start_engine(NOW).0.checkpoint().unwrap()).unwrap();
    assert_eq!([NOW, NOW - HOUR, NOW + 2 * DAY].map(|start| database.start_engine(start).1), [0, 288, 288]);

    let file = database.path.with_extension("checkpoint");
    let mut bytes = std::fs::read(&file).unwrap();
    assert_eq!(bytes.len(), 10_123, "if what a checkpoint holds has changed, raise the number in its signature");
    bytes[999] ^= 1;
    std::fs::write(file, bytes).unwrap();
    assert_eq!(database.start_engine(NOW).1, 288);
}

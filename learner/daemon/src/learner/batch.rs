//! The records that are still to be written, and the operations that wait for them.

use std::time::{Duration, Instant};
use trimtab_engine::{
    effect::{Effect, Operation, Record},
    view::{Cause, Entry, Outcome},
};

/// Samples are written this many steps at a time, which spares an SD card. After a crash, agents still have them.
const STEPS_AT_ONCE: usize = 15;
/// Bounds the memory while nothing can be written. Samples go first, and then the oldest records.
const MOST_ROWS: usize = 100_000;
/// A change rests on a reading, so one that has waited this long for the disk is not made.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Batch {
    pub records: Vec<Record>,
    pub operations: Vec<Waiting>,
    /// It is to be written as soon as it can be.
    pub is_due: bool,
    steps: usize,
}

pub struct Waiting {
    pub operation: Operation,
    since: Instant,
}

impl Waiting {
    pub fn is_late(&self) -> bool {
        self.since.elapsed() > LONGEST_WAIT
    }
}

fn must_be_stored_first(entry: &Entry) -> bool {
    entry.outcome == Outcome::Pending && !entry.gives_back()
}

/// Whether it may wait for the next write.
fn can_wait(record: &Record) -> bool {
    match record {
        Record::Samples(_) | Record::Trends(..) | Record::ReplicaHistory(..) | Record::Expiry { .. } => true,
        // If a resize's outcome is lost, its pod shows it.
        Record::Entry(entry) => {
            entry.step.is_none() && entry.outcome == Outcome::Applied && entry.cause != Cause::Admission
        }
        _ => false,
    }
}

fn rows(record: &Record) -> usize {
    match record {
        Record::Samples(samples) => samples.len(),
        Record::Trends(_, trends) => trends.len(),
        _ => 1,
    }
}

impl Batch {
    /// Takes the records, and the operations that need theirs stored. Returns the other effects.
    pub fn take(&mut self, effects: Vec<Effect>) -> Vec<Effect> {
        let (mut unstored_entries, mut others) = (Vec::new(), Vec::new());
        for effect in effects {
            match effect {
                Effect::Persist(record) => {
                    if let Record::Entry(entry) = &record
                        && must_be_stored_first(entry)
                    {
                        unstored_entries.push(entry.id);
                    }
                    self.steps += usize::from(matches!(record, Record::Samples(_)));
                    self.is_due |=
                        !can_wait(&record) || self.steps >= STEPS_AT_ONCE || rows(&record) > MOST_ROWS / STEPS_AT_ONCE;
                    self.records.push(record);
                }
                Effect::Cluster(operation) if operation.entry().is_some_and(|id| unstored_entries.contains(&id)) => {
                    self.operations.push(Waiting { operation, since: Instant::now() });
                }
                _ => others.push(effect),
            }
        }
        others
    }

    /// Puts the records of a write that failed before those that have come since.
    pub fn put_back(&mut self, mut records: Vec<Record>) {
        records.append(&mut self.records);

        let mut excess = records.iter().map(rows).sum::<usize>().saturating_sub(MOST_ROWS);
        records.retain(|record| {
            let goes = excess > 0 && matches!(record, Record::Samples(_) | Record::Trends(..));
            if goes {
                excess = excess.saturating_sub(rows(record));
            }
            !goes
        });
        records.drain(..excess);
        (self.records, self.is_due) = (records, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_common::units::Time;
    use trimtab_engine::view::{Sample, SeriesKey, Step};

    fn change(id: u64, cause: Cause, step: Option<Step>) -> [Effect; 2] {
        let (at, workload, pod, pod_uid, reason, from, to, reapplied) = Default::default();
        let outcome = Outcome::Pending;
        let entry = Entry { id, at, workload, pod, pod_uid, cause, reason, from, to, outcome, step, reapplied };
        [Effect::Persist(Record::Entry(entry)), Effect::Cluster(Operation::Confirm(id))]
    }

    fn samples(count: usize) -> Record {
        let key = SeriesKey { workload: Default::default(), container: String::new(), node_class: None };
        Record::Samples(vec![(key, Sample { at: Time(0), amounts: Default::default() }); count])
    }

    #[test]
    fn what_takes_away_waits_for_its_entry_and_what_gives_back_does_not() {
        let power = |on| Some(Step::Power { on });
        let changes = [
            change(1, Cause::Sizing, None),
            change(2, Cause::Revert, None),
            change(3, Cause::Power, power(false)),
            change(4, Cause::Power, power(true)),
        ];
        let mut batch = Batch::default();
        assert_eq!(batch.take(changes.concat()), [2, 4].map(|id| Effect::Cluster(Operation::Confirm(id))));

        let waiting: Vec<_> = batch.operations.iter().map(|it| it.operation.entry()).collect();
        assert_eq!((waiting, batch.records.len(), batch.is_due), (vec![Some(1), Some(3)], 4, true));
    }

    #[test]
    fn samples_are_written_every_fifteenth_step() {
        let mut batch = Batch::default();
        for step in 1..=15 {
            batch.take(vec![Effect::Persist(samples(300))]);
            assert_eq!(batch.is_due, step == 15);
        }
    }

    #[test]
    fn while_nothing_can_be_written_the_oldest_samples_go_before_any_other_record() {
        let node = |name: &str| Record::Node(name.into(), None);
        let mut batch = Batch { records: vec![samples(50_000), node("b")], ..Batch::default() };
        batch.put_back(vec![node("a"), samples(60_000)]);
        assert!(batch.records == [node("a"), samples(50_000), node("b")]);
    }
}

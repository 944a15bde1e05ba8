//! Stores the learner's records, and decides what goes on while they cannot be stored, as on a full disk.

use std::collections::BTreeMap;
use trimtab_engine::{
    effect::{Effect, Record},
    report::Finding,
    view::{Entry, Step},
};
use trimtab_history::{Error, Writer};

/// Past this the oldest is dropped. Its change is still an event of its pod.
const MOST_UNSTORED: usize = 1000;

pub struct Storage {
    pub writer: Writer,
    /// By ID: the journal entries of the changes that did not wait for the disk.
    unstored: BTreeMap<u64, Record>,
    /// Why the last write failed.
    failure: Option<String>,
}

/// Undoing a change, saving a pod and waking a node must not wait. What undoing these needs is on the pod or the node.
fn goes_ahead(entry: &Entry) -> bool {
    entry.cause.is_urgent() || entry.step == Some(Step::Power { on: true })
}

impl Storage {
    pub fn new(writer: Writer) -> Self {
        Self { writer, unstored: BTreeMap::new(), failure: None }
    }

    /// Stores the records among the effects, all or none.
    pub fn store(&mut self, effects: &[Effect]) -> Result<(), Error> {
        let mut records = Vec::new();
        for effect in effects {
            if let Effect::Persist(record) = effect {
                records.push(record);
            }
        }
        if records.is_empty() {
            return Ok(());
        }

        if let Err(error) = self.writer.store(self.unstored.values().chain(records.iter().copied())) {
            if self.failure.replace(error.to_string()).is_none() {
                tracing::error!("cannot write the database: {error}");
            }
            self.keep_for_later(&records);
            return Err(error);
        }

        self.unstored.clear();
        // An expiry that finds nothing to delete succeeds on a full disk too.
        let has_written = records.iter().any(|record| !matches!(record, Record::Expiry { .. }));
        if has_written && self.failure.take().is_some() {
            tracing::info!("the database can be written again");
        }
        Ok(())
    }

    fn keep_for_later(&mut self, records: &[&Record]) {
        for record in records {
            if let Record::Entry(entry) = record
                && goes_ahead(entry)
            {
                self.unstored.insert(entry.id, (*record).clone());
            }
        }
        while self.unstored.len() > MOST_UNSTORED {
            self.unstored.pop_first();
        }
    }

    pub fn risk(&self) -> Option<Finding> {
        let failure = self.failure.as_ref()?;
        let text = format!(
            "it cannot write its database ({failure}), so new history is not stored, and it only undoes changes and rescues pods"
        );
        Some(Finding { subject: "learner".into(), workload: None, node: None, text })
    }
}

/// Of effects that could not be stored, takes out the changes that need their journal entry first. Returns their IDs.
pub fn withhold_changes(effects: &mut Vec<Effect>) -> Vec<u64> {
    let mut going_ahead = Vec::new();
    for effect in effects.iter() {
        if let Effect::Persist(Record::Entry(entry)) = effect
            && goes_ahead(entry)
        {
            going_ahead.push(entry.id);
        }
    }

    let mut withheld = Vec::new();
    effects.retain(|effect| {
        let Effect::Cluster(operation) = effect else { return true };
        let Some(id) = operation.entry().filter(|id| !going_ahead.contains(id)) else { return true };
        withheld.push(id);
        false
    });
    withheld
}

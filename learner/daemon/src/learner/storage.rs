//! Writes the database and the checkpoint beside the learner's loop, one batch at a time, and again if that fails.

use super::batch::{Batch, Waiting};
use std::{
    path::PathBuf,
    time::{Duration, Instant},
};
use tokio::{sync::oneshot, task::JoinHandle};
use trimtab_common::units::{HOUR, Time};
use trimtab_engine::{
    Checkpoint,
    effect::{Effect, Failure, Operation, Record},
    event::Event,
    report::Finding,
};
use trimtab_history::{Writer, checkpoint};

const RETRY_AFTER: Duration = Duration::from_secs(2);
/// A start replays the samples since the last checkpoint, some 400,000 a second. Writing one wears the disk.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(12 * HOUR.as_secs());
const MOST_SAMPLES_TO_REPLAY: usize = 500_000;
/// Many nodes may come back at once.
const OUTDATED_CHECKPOINT_LASTS: Duration = Duration::from_secs(600);

pub struct Storage {
    pub database: PathBuf,
    /// What was wrong with the database at the start.
    pub faults: Vec<String>,
    /// `None` while a write has it.
    writer: Option<Writer>,
    write: Option<JoinHandle<Write>>,
    batch: Batch,
    checkpoint: Option<Checkpoint>,
    /// The last sample that the checkpoint knows.
    checkpointed: Option<Time>,
    samples_to_replay: usize,
    /// A backfill has brought earlier ones, which a start would not replay.
    is_checkpoint_outdated: bool,
    /// They are told the result of the next write.
    listeners: Vec<oneshot::Sender<Result<(), String>>>,
    /// Why the last write failed, and when.
    failure: Option<(String, Instant)>,
}

struct Write {
    writer: Writer,
    batch: Batch,
    result: Result<(), String>,
}

/// What follows from a write.
#[derive(Default)]
pub struct Written {
    /// Their journal entries are stored.
    pub operations: Vec<Operation>,
    pub events: Vec<Event>,
}

impl Storage {
    pub fn new(
        database: PathBuf,
        writer: Writer,
        checkpointed: Option<Time>,
        samples_to_replay: usize,
        faults: Vec<String>,
    ) -> Self {
        let (write, batch, checkpoint, is_checkpoint_outdated, listeners, failure) = Default::default();
        Self {
            database,
            faults,
            writer: Some(writer),
            write,
            batch,
            checkpoint,
            checkpointed,
            samples_to_replay,
            is_checkpoint_outdated,
            listeners,
            failure,
        }
    }

    /// For a database that will be thrown away.
    pub fn stop_waiting_for_the_disk(&self) -> Result<(), trimtab_history::Error> {
        self.writer.iter().try_for_each(Writer::stop_waiting_for_the_disk)
    }

    /// Takes the records, and the operations that need theirs stored. Returns the other effects.
    pub fn take(&mut self, effects: Vec<Effect>) -> Vec<Effect> {
        for effect in &effects {
            let Effect::Persist(Record::Samples(samples)) = effect else { continue };
            self.samples_to_replay += samples.len();
            // A backfill has its oldest sample first.
            if samples.first().is_some_and(|(_, sample)| Some(sample.at) <= self.checkpointed) {
                self.is_checkpoint_outdated = true;
            }
        }
        let others = self.batch.take(effects);
        self.begin_write();
        others
    }

    pub fn wants_checkpoint(&self, last_sample: Time) -> bool {
        let lasts = if self.is_checkpoint_outdated { OUTDATED_CHECKPOINT_LASTS } else { CHECKPOINT_EVERY };
        self.samples_to_replay >= MOST_SAMPLES_TO_REPLAY
            || self.checkpointed.is_none_or(|at| last_sample.since(at) >= lasts)
    }

    pub fn save(&mut self, checkpoint: Checkpoint) {
        (self.checkpointed, self.is_checkpoint_outdated) = (Some(checkpoint.last_sample), false);
        self.samples_to_replay = 0;
        (self.checkpoint, self.batch.is_due) = (Some(checkpoint), true);
        self.begin_write();
    }

    /// Writes all records so far. The future ends when they are stored, or have failed to be.
    pub fn flush(&mut self) -> impl Future<Output = Result<(), String>> + use<> {
        let (listener, result) = oneshot::channel();
        self.listeners.push(listener);
        self.begin_write();
        async { result.await.unwrap_or(Err("the learner is stopping".into())) }
    }

    fn begin_write(&mut self) {
        let is_awaited = !self.listeners.is_empty() || !self.batch.operations.is_empty();
        let has_just_failed = self.failure.as_ref().is_some_and(|(_, at)| at.elapsed() < RETRY_AFTER);
        if !is_awaited && (!self.batch.is_due || has_just_failed) {
            return;
        }
        let Some(mut writer) = self.writer.take() else { return };

        let (batch, listeners) = (std::mem::take(&mut self.batch), std::mem::take(&mut self.listeners));
        let (database, checkpoint) = (self.database.clone(), self.checkpoint.take());
        self.write = Some(tokio::task::spawn_blocking(move || {
            let result = writer.store(&batch.records).map_err(|error| error.to_string());
            if let Some(checkpoint) = checkpoint
                && result.is_ok()
                && let Err(error) = checkpoint::save(&database, &checkpoint)
            {
                tracing::warn!("cannot write the checkpoint, so the next start takes longer: {error}");
            }
            for listener in listeners {
                drop(listener.send(result.clone()));
            }
            Write { writer, batch, result }
        }));
    }

    /// Waits for the write that is under way. `None` if there is none. It can be cancelled.
    pub async fn written(&mut self) -> Option<Written> {
        let ended = self.write.as_mut()?.await;
        let Write { writer, batch, result } =
            ended.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
        (self.writer, self.write) = (Some(writer), None);

        let mut written = Written::default();
        match (&result, &self.failure) {
            (Err(error), None) => tracing::error!("cannot write the database: {error}"),
            (Ok(()), Some(_)) => tracing::info!("the database can be written again"),
            _ => {}
        }
        if result.is_err() != self.failure.is_some() {
            written.events.push(Event::Storage(result.clone()));
        }
        for waiting in batch.operations {
            written.release(waiting, result.is_ok());
        }

        self.failure = result.err().map(|error| (error, Instant::now()));
        if self.failure.is_some() {
            self.batch.put_back(batch.records);
        }
        self.begin_write();
        Some(written)
    }

    pub fn risks(&self) -> impl Iterator<Item = Finding> {
        let failure = self.failure.iter().map(|(failure, _)| {
            format!(
                "it cannot write its database ({failure}), so new history is not stored, and it only undoes changes and rescues pods"
            )
        });
        let texts = failure.chain(self.faults.iter().cloned());
        texts.map(|text| Finding { subject: "learner".into(), workload: None, node: None, text })
    }
}

impl Written {
    fn release(&mut self, waiting: Waiting, is_stored: bool) {
        if is_stored && !waiting.is_late() {
            return self.operations.push(waiting.operation);
        }

        let failure =
            if is_stored { Failure::Outdated } else { Failure::Refused("the journal cannot be written".into()) };
        self.events.extend(waiting.operation.entry().map(|entry| Event::Answered { entry, result: Err(failure) }));
    }
}

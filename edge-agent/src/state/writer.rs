//! Writes `state.json`. The agent waits only for a change to its ledger, which must be on disk before the write that it
//! makes undoable. A busy SD card takes seconds, in which the watchdog would take the agent for dead and lift its brakes.

use super::StateDir;
use anyhow::{Result, anyhow};
use std::{
    path::PathBuf,
    thread::{self, JoinHandle},
};
use trimtab_agent_core::{Ledger, Stored};

pub struct StateWriter {
    folder: PathBuf,
    /// As it is on disk.
    ledger: Ledger,
    under_way: Option<(Stored, JoinHandle<Result<()>>)>,
    /// Newer than that, or refused by the disk.
    waiting: Option<Stored>,
    is_refused: bool,
}

impl StateWriter {
    pub fn new(state: &StateDir, found: &Stored) -> Self {
        Self {
            folder: state.0.clone(),
            ledger: found.ledger.clone(),
            under_way: None,
            waiting: None,
            is_refused: false,
        }
    }

    /// While it is, there are no brakes, as the watchdog would miss them.
    pub fn is_refused(&self) -> bool {
        self.is_refused
    }

    pub fn store(&mut self, stored: Stored) {
        let must_wait = stored.ledger != self.ledger;
        self.waiting = Some(stored);
        if must_wait { self.flush() } else { self.go_on() }
    }

    /// Begins what is waiting, unless the last write is still under way.
    pub fn go_on(&mut self) {
        if self.under_way.as_ref().is_some_and(|(_, thread)| !thread.is_finished()) {
            return;
        }
        self.finish();
        let Some(stored) = self.waiting.take() else { return };
        let (state, copy) = (StateDir(self.folder.clone()), stored.clone());
        match thread::Builder::new().spawn(move || state.store(&copy)) {
            Ok(thread) => self.under_way = Some((stored, thread)),
            Err(error) => self.settle(stored, Err(error.into())),
        }
    }

    /// Returns when the disk has the newest, or has refused it.
    pub fn flush(&mut self) {
        self.finish();
        if let Some(stored) = self.waiting.take() {
            let outcome = StateDir(self.folder.clone()).store(&stored);
            self.settle(stored, outcome);
        }
    }

    fn finish(&mut self) {
        if let Some((stored, thread)) = self.under_way.take() {
            self.settle(stored, thread.join().unwrap_or_else(|_| Err(anyhow!("the write of the state was cut short"))));
        }
    }

    fn settle(&mut self, stored: Stored, outcome: Result<()>) {
        let was_refused = std::mem::replace(&mut self.is_refused, outcome.is_err());
        match outcome {
            Ok(()) => self.ledger = stored.ledger,
            Err(error) => {
                if !was_refused {
                    tracing::error!("{error:#}");
                }
                self.waiting.get_or_insert(stored);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::mpsc;

    #[test]
    fn only_a_change_of_the_ledger_waits_for_a_busy_disk_and_the_newest_state_is_the_one_that_stays() {
        let folder = tempfile::tempdir().unwrap();
        let (state, mut stored) = (StateDir(folder.path().into()), Stored::default());
        let (mut writer, (disk, busy)) = (StateWriter::new(&state, &stored), mpsc::channel());
        writer.under_way = Some((stored.clone(), thread::spawn(move || Ok(busy.recv()?))));

        stored.orders.sequence = 1;
        writer.store(stored.clone());
        assert_eq!(state.load().unwrap(), Stored::default());

        disk.send(()).unwrap();
        stored.ledger.brakes.insert("app".into());
        writer.store(stored.clone());
        assert_eq!(state.load().unwrap(), stored);
        writer.go_on();
        assert!(writer.under_way.is_none() && !writer.is_refused());
    }
}

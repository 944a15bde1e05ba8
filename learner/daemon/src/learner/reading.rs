//! Reads the database for the API, on other threads and a few requests at a time.

use super::Learner;
use std::{
    io::{self, BufWriter, Write},
    sync::Arc,
    time::Duration,
};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
};
use trimtab_common::units::Time;
use trimtab_history::{Error, Reader};
use trimtab_web::{Download, Refusal, Reply, Selection};

const MOST_SERIES: usize = 1000;
/// For a client to take the next part of a download.
const PATIENCE: Duration = Duration::from_secs(30);

/// A long read must not keep the dashboard waiting, so the two kinds have their own turns.
pub struct Turns {
    short: Arc<Semaphore>,
    pub long: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        Self { short: Semaphore::new(4).into(), long: Semaphore::new(1).into() }
    }
}

/// A write to it fails once the client has left, or stopped reading.
struct Client(mpsc::Sender<io::Result<Vec<u8>>>);

impl Write for Client {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = Handle::current().block_on(self.0.send_timeout(Ok(bytes.to_vec()), PATIENCE));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn unavailable(error: Error) -> Refusal {
    Refusal::Unavailable(error.to_string())
}

impl Learner {
    /// Runs `work` once the database is up to date and it has its turn, unless the client has left by then.
    pub(super) fn in_turn<T: Send + 'static>(
        &mut self,
        turns: Arc<Semaphore>,
        mut reply: Reply<T>,
        work: impl FnOnce(Reply<T>) + Send + 'static,
    ) {
        let flushed = self.storage.flush();
        tokio::spawn(async move {
            // What is stored can be read on a full disk too.
            drop(flushed.await);
            tokio::select! {
                biased;
                () = reply.closed() => {}
                _turn = turns.acquire() => drop(tokio::task::spawn_blocking(|| work(reply)).await),
            }
        });
    }

    pub(super) fn read<T: Send + 'static>(
        &mut self,
        reply: Reply<T>,
        query: impl FnOnce(&Reader) -> Result<T, Error> + Send + 'static,
    ) {
        let database = self.storage.database.clone();
        self.in_turn(self.turns.short.clone(), reply, move |reply| {
            drop(reply.send(Reader::open(&database).and_then(|reader| query(&reader)).map_err(unavailable)));
        });
    }

    pub(super) fn export_history(&mut self, wanted: Selection, now: Time, reply: Reply<Download>) {
        let database = self.storage.database.clone();
        self.in_turn(self.turns.long.clone(), reply, move |reply| {
            let selected = Reader::open(&database).and_then(|reader| {
                Ok((reader.select(|key| wanted.selects(&key.to_string()), MOST_SERIES, now)?, reader))
            });
            let (selection, reader) = match selected {
                Ok(selected) => selected,
                Err(error) => return drop(reply.send(Err(unavailable(error)))),
            };

            let (parts, download) = mpsc::channel(4);
            drop(reply.send(Ok(download)));
            let mut out = BufWriter::with_capacity(64 << 10, Client(parts.clone()));
            if let Err(error) = reader.export(&selection, &mut out).and_then(|()| Ok(out.flush()?)) {
                drop(parts.try_send(Err(io::Error::other(error))));
            }
        });
    }
}

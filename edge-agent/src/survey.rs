//! Times the way to users, by TCP handshakes. Nothing is sent on them, and they need no privilege, as a ping would.

use std::{
    io::ErrorKind,
    time::{Duration, Instant},
};
use tokio::{
    net::{TcpStream, lookup_host},
    task::JoinSet,
    time::timeout,
};
use trimtab_common::wire::{Distance, SURVEY_PATIENCE};

/// The quickest counts, since a busy board or a queue only ever adds time.
const HANDSHAKES: usize = 3;

async fn distance(address: String) -> Distance {
    let mut least: Option<Duration> = None;
    let measure = async {
        let target = lookup_host(&address).await.ok()?.next()?;
        for _ in 0..HANDSHAKES {
            let started = Instant::now();
            // A refusal has made the same round trip.
            TcpStream::connect(target)
                .await
                .err()
                .is_none_or(|it| it.kind() == ErrorKind::ConnectionRefused)
                .then_some(())?;
            least = Some(started.elapsed().min(least.unwrap_or(Duration::MAX)));
        }
        Some(())
    };
    _ = timeout(SURVEY_PATIENCE, measure).await;
    Distance { address, micros: least.map(|took| took.as_micros() as u32) }
}

pub async fn distances(addresses: Vec<String>) -> Vec<Distance> {
    addresses.into_iter().map(distance).collect::<JoinSet<_>>().join_all().await
}

//! Wakes the daemon between ticks: when a container meets its brake, when its brake, its limit or a floor is written, and when cgroups come or go.

use futures::{FutureExt, StreamExt};
use inotify::{EventStream, Inotify, WatchDescriptor, WatchMask};
use std::{
    collections::{BTreeSet, HashMap},
    io,
    path::PathBuf,
};

#[derive(Default)]
pub struct Woken {
    /// Containers with a watched file that changed. That is a reason to look, not evidence of need.
    pub containers: BTreeSet<String>,
    pub tree_changed: bool,
    pub floors_changed: bool,
}

pub enum Subject {
    /// One in which cgroups come and go.
    Folder,
    /// By its ID.
    Container(String),
    Floor,
}

pub struct Waker {
    events: EventStream<Vec<u8>>,
    watches: HashMap<WatchDescriptor, Subject>,
}

impl Waker {
    pub fn new() -> io::Result<Self> {
        Ok(Self { events: Inotify::init()?.into_event_stream(vec![0; 4096])?, watches: HashMap::new() })
    }

    /// Replaces what is watched. A watch that cannot be had is no loss: the next report finds the same.
    pub fn watch(&mut self, wanted: Vec<(PathBuf, Subject)>) {
        let mut kernel = self.events.watches();
        let watches = wanted.into_iter().filter_map(|(path, subject)| {
            let is_folder = matches!(subject, Subject::Folder);
            let mask = if is_folder { WatchMask::CREATE | WatchMask::DELETE } else { WatchMask::MODIFY };
            Some((kernel.add(path, mask).ok()?, subject))
        });
        let watches = watches.collect();
        for (watch, _) in std::mem::replace(&mut self.watches, watches) {
            if !self.watches.contains_key(&watch) {
                drop(kernel.remove(watch));
            }
        }
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Woken {
        let mut woken = Woken::default();
        let mut event = self.events.next().await;
        while let Some(Ok(found)) = event {
            match self.watches.get(&found.wd) {
                Some(Subject::Container(id)) => drop(woken.containers.insert(id.clone())),
                Some(Subject::Folder) => woken.tree_changed = true,
                Some(Subject::Floor) => woken.floors_changed = true,
                None => {}
            }
            event = self.events.next().now_or_never().flatten();
        }
        woken
    }
}

//! Wakes the daemon between ticks: when a container meets its brake, when its brake or limit is written, and when cgroups come or go.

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
}

pub struct Waker {
    events: EventStream<Vec<u8>>,
    /// The container whose file each watch is on, or `None` for a folder.
    watches: HashMap<WatchDescriptor, Option<String>>,
}

impl Waker {
    pub fn new() -> io::Result<Self> {
        Ok(Self { events: Inotify::init()?.into_event_stream(vec![0; 4096])?, watches: HashMap::new() })
    }

    /// Replaces what is watched. A watch that cannot be had is no loss: the next report finds the same.
    pub fn watch(&mut self, folders: Vec<PathBuf>, events: impl Iterator<Item = (String, PathBuf)>) {
        let mut kernel = self.events.watches();
        let folders = folders.into_iter().map(|path| (path, WatchMask::CREATE | WatchMask::DELETE, None));
        let wanted = folders.chain(events.map(|(id, path)| (path, WatchMask::MODIFY, Some(id))));
        let watches = wanted.filter_map(|(path, mask, id)| Some((kernel.add(path, mask).ok()?, id))).collect();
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
                Some(Some(id)) => drop(woken.containers.insert(id.clone())),
                Some(None) => woken.tree_changed = true,
                None => {}
            }
            event = self.events.next().now_or_never().flatten();
        }
        woken
    }
}

//! The thread that runs the last resort. It must work when nothing else on the node does, the rest of the agent included.
//!
//! So the process is locked in memory, and the thread allocates nothing, logs nothing and touches no disk. It reads
//! files that were opened for it, by a watchlist that the daemon renews each second. A stale one still serves.

use crate::{
    cgroup::{Handle, parse, read_file},
    host::Host,
    node,
};
use anyhow::{Context, Result};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    mm::{MlockAllFlags, mlockall},
};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Write},
    path::Path,
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
    time::Duration,
};
use trimtab_agent_core::{LastResort, Reading, Survey, Suspect, Watchlist};
use trimtab_common::{
    units::Bytes,
    wire::{Danger, MemoryFigures},
};

/// A tenth of a second's wait in two seconds. Any shorter window needs a capability.
const PRESSURE_TRIGGER: &[u8] = b"some 100000 2000000\0";
const MOST_UNREAD_ENDINGS: usize = 64;
const STACK: usize = 128 * 1024;

pub struct Watched {
    /// With only its names.
    pub container: Reading,
    handle: Handle,
}

pub struct Ending {
    pub watched: Arc<Watched>,
    pub danger: Danger,
    pub figures: MemoryFigures,
    /// `None` if the policy only advises.
    pub outcome: Option<io::Result<()>>,
}

/// A watchlist with its files. The last two have the same order.
struct Watch {
    enforce: bool,
    protected: Bytes,
    margin: Bytes,
    suspects: Vec<Suspect>,
    containers: Vec<Arc<Watched>>,
}

/// The daemon's end.
pub struct Sentinel {
    watch: Arc<Mutex<Option<Watch>>>,
    /// By container ID.
    open: BTreeMap<String, Arc<Watched>>,
    endings: Receiver<Ending>,
}

struct Lookout {
    meminfo: File,
    pressure: Option<File>,
    services: Option<Handle>,
    last_resort: LastResort,
    watch: Arc<Mutex<Option<Watch>>>,
    endings: SyncSender<Ending>,
}

impl Sentinel {
    pub fn start(root: &Path, host: &Host) -> Result<Self> {
        let (sentinel, mut lookout) = Self::new(root, host)?;
        // Only the pages that are in use, or every thread's whole stack would be resident.
        if let Err(error) = mlockall(MlockAllFlags::CURRENT | MlockAllFlags::FUTURE | MlockAllFlags::ONFAULT) {
            tracing::warn!(%error, "not locked in memory; upgrade the chart or the systemd unit");
        }

        let trigger = File::options().write(true).open(host.tree.file("", "memory.pressure"));
        let trigger = trigger.and_then(|mut file| file.write_all(PRESSURE_TRIGGER).map(|()| file)).ok();
        thread::Builder::new().name("sentinel".into()).stack_size(STACK).spawn(move || {
            loop {
                wait(trigger.as_ref(), lookout.look(node::since_boot()));
            }
        })?;
        Ok(sentinel)
    }

    fn new(root: &Path, host: &Host) -> Result<(Self, Lookout)> {
        let (path, (sender, endings)) = (root.join("proc/meminfo"), mpsc::sync_channel(MOST_UNREAD_ENDINGS));
        let lookout = Lookout {
            meminfo: File::open(&path).with_context(|| path.display().to_string())?,
            pressure: File::open(root.join("proc/pressure/memory")).ok(),
            services: host.services().and_then(|services| Handle::open(&services)),
            last_resort: LastResort::default(),
            watch: Arc::default(),
            endings: sender,
        };
        Ok((Self { watch: lookout.watch.clone(), open: BTreeMap::new(), endings }, lookout))
    }

    pub fn watch(&mut self, host: &Host, watchlist: Option<Watchlist>) {
        if watchlist.as_ref().is_some_and(|watchlist| self.renew(watchlist)) {
            return;
        }

        let mut open_before = std::mem::take(&mut self.open);
        let mut watch = watchlist.map(|Watchlist { enforce, protected, margin, suspects }| {
            let mut watch = Watch { enforce, protected, margin, suspects: Vec::new(), containers: Vec::new() };
            for (id, suspect) in suspects {
                let Some(watched) = open(host, &id, open_before.remove(&id)) else { continue };
                watch.suspects.push(suspect);
                watch.containers.push(watched.clone());
                self.open.insert(id, watched);
            }
            watch
        });
        // The old one is freed after the lock is released.
        std::mem::swap(&mut watch, &mut *self.watch.lock().unwrap_or_else(PoisonError::into_inner));
    }

    /// Returns false if there are files to open or close.
    fn renew(&self, watchlist: &Watchlist) -> bool {
        let mut watch = self.watch.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(watch) = watch.as_mut() else { return false };
        let named = watch.containers.iter().map(|it| it.container.name.as_ref().map(|_| &it.container.id));
        if !named.eq(watchlist.suspects.iter().map(|(id, _)| Some(id))) {
            return false;
        }

        (watch.enforce, watch.protected, watch.margin) = (watchlist.enforce, watchlist.protected, watchlist.margin);
        for (old, (_, new)) in watch.suspects.iter_mut().zip(&watchlist.suspects) {
            *old = *new;
        }
        true
    }

    /// Those since the last call.
    pub fn endings(&self) -> impl Iterator<Item = Ending> {
        self.endings.try_iter()
    }
}

/// It is opened anew when its name appears, which can be some seconds after it does.
fn open(host: &Host, id: &str, earlier: Option<Arc<Watched>>) -> Option<Arc<Watched>> {
    let (found, cgroup) = host.containers().find(|(found, _)| found.id == id)?;
    if earlier.as_ref().is_some_and(|earlier| earlier.container.name == found.name) {
        return earlier;
    }
    Some(Arc::new(Watched { container: found.names(), handle: Handle::open(cgroup)? }))
}

/// Returns sooner when the kernel reports pressure.
fn wait(trigger: Option<&File>, pause: Duration) {
    let (Some(trigger), Ok(timeout)) = (trigger, Timespec::try_from(pause)) else { return thread::sleep(pause) };
    let mut wanted = [PollFd::new(trigger, PollFlags::PRI)];
    if poll(&mut wanted, Some(&timeout)).is_err() || wanted[0].revents().contains(PollFlags::ERR) {
        thread::sleep(pause);
    }
}

impl Lookout {
    /// Returns how long to wait for the next look.
    fn look(&mut self, now: Duration) -> Duration {
        let mut watch = self.watch.lock().unwrap_or_else(PoisonError::into_inner);
        let Some((watch, available)) = watch.as_mut().zip(read_file(&self.meminfo, parse::available)) else {
            return Duration::from_secs(1);
        };
        let (spare, margin) = (Bytes(available) - watch.protected, watch.margin);
        let waited = self.pressure.as_ref().and_then(|file| read_file(file, parse::waited));
        if !self.last_resort.needs_survey(now, spare, margin, waited, &watch.suspects) {
            return LastResort::pause(spare, margin);
        }

        let (_, mut refaulted) = self.services.as_ref().and_then(Handle::read).unwrap_or_default();
        for (suspect, watched) in watch.suspects.iter_mut().zip(&watch.containers) {
            let (held, its_refaults) = watched.handle.read().unwrap_or_default();
            suspect.held = held;
            if !suspect.is_confined {
                refaulted = refaulted + its_refaults;
            }
        }

        let survey = Survey { suspects: &watch.suspects, refaulted };
        if let Some((place, danger)) = self.last_resort.judge(now, spare, margin, waited, survey) {
            let watched = watch.containers[place].clone();
            let outcome = watch.enforce.then(|| watched.handle.end());
            drop(self.endings.try_send(Ending {
                watched,
                danger,
                figures: watch.suspects[place].figures(spare),
                outcome,
            }));
        }
        LastResort::pause(spare, margin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_e2e::host::{self, Driver, MIB};

    /// Returns what it then finds in a file of the container, and how many allocations the look took.
    fn end_a_leak(made_up: &host::Host, file: &str, before: &str) -> (String, u64) {
        let leak = made_up.add("pod", "leak", Some("app"));
        leak.set(file, before);
        leak.hold(500 * MIB);
        made_up.put("proc/meminfo", "MemTotal: 2097152 kB\nMemAvailable:   102400 kB");

        let host = Host::under(made_up.root()).unwrap();
        let (mut sentinel, mut lookout) = Sentinel::new(made_up.root(), &host).unwrap();
        let suspects = vec![("leak".into(), Suspect::default())];
        sentinel.watch(
            &host,
            Some(Watchlist { enforce: true, protected: Bytes::mib(90), margin: Bytes::mib(40), suspects }),
        );

        let allocations = allocation_counter::measure(|| _ = lookout.look(Duration::from_secs(9))).count_total;
        let ending = sentinel.endings().next().unwrap();
        assert_eq!((ending.figures.held, ending.figures.spare), (Bytes::mib(500), Bytes::mib(10)));
        (leak.get(file), allocations)
    }

    #[test]
    fn a_leak_is_ended_with_no_allocation_on_each_kind_of_kernel() {
        assert_eq!(end_a_leak(&host::Host::v2(Driver::Systemd), "cgroup.kill", "0"), ("1".into(), 0));
        assert_eq!(end_a_leak(&host::Host::v2(Driver::Systemd), "memory.max", "9"), ("0".into(), 0));
        let at_use = (508 * MIB).to_string();
        assert_eq!(end_a_leak(&host::Host::v1(Driver::Cgroupfs), "memory.limit_in_bytes", "9"), (at_use, 0));
    }
}

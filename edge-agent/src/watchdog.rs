//! A second process that clears the brakes when the agent dies or hangs: a brake outlives the agent,
//! and one left on makes its container crawl.
//!
//! The agent starts it as a child. But when process 1 of a container dies the kernel kills the rest, so there it is
//! started *apart*, in another container, and listens on a socket.
//!
//! It also runs the [NRI plugin](crate::nri), [ages pages](crate::idle) when asked, and when apart, [calls systemd](crate::systemd) for the agent.

use crate::{cgroup::Depth, config::Config, host::Host, idle, nri, state::StateDir, systemd::Systemd};
use anyhow::{Context, Result, ensure};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    process::{DumpableBehavior, set_dumpable_behavior},
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::{
    env, fs,
    io::Write as _,
    os::unix::{net::UnixDatagram, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, SyncSender},
    },
    time::{Duration, Instant},
};
use trimtab_agent_core::{Limit, Memory, Write, brake_under, is_marked};
use trimtab_common::units::Bytes;

/// Leaves time to clear within 5 s of the last heartbeat.
const PATIENCE: Duration = Duration::from_secs(3);
/// An agent with no heartbeat for this long ends itself, and the kubelet or systemd starts another.
const HUNG_AFTER: Duration = Duration::from_secs(90);
/// What the socket takes besides a heartbeat, and what it answers while heartbeats come.
const QUESTION: &[u8] = b"?";
const BEAT: &[u8] = b".";
/// Asks for an aging.
const AGE: &[u8] = b"+";
// Its name and command line do not say "trimtab-agent", so that killing the agent by name spares it.
const NAME: &std::ffi::CStr = c"trimtab-watchdog";
const ROOT: &str = "TRIMTAB_WATCHDOG_ROOT";
const STATE_DIR: &str = "TRIMTAB_WATCHDOG_STATE_DIR";

pub struct Watchdog {
    root: PathBuf,
    state_dir: PathBuf,
}

impl Watchdog {
    pub fn of(config: &Config) -> Self {
        Self { root: config.root.clone(), state_dir: config.state_dir.clone() }
    }

    pub fn from_env() -> Option<Self> {
        Some(Self { root: env::var_os(ROOT)?.into(), state_dir: env::var_os(STATE_DIR)?.into() })
    }

    /// Each byte on standard input is a heartbeat, and its end is the agent's.
    pub fn run(&self) -> Result<()> {
        rustix::thread::set_name(NAME)?;
        // A service manager signals every process of a unit whose agent has died, just when there is work to do.
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::default())?;
        }
        nri::start(self.root.clone(), StateDir(self.state_dir.clone()))?;
        let ager = self.start_ager()?;
        let (pipe, patience) = (std::io::stdin(), Timespec::try_from(PATIENCE)?);
        loop {
            let is_ready = retry_on_intr(|| poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&patience)))? > 0;
            if !is_ready {
                self.clear_brakes()?;
                continue;
            }
            let mut beats = [0; 64];
            let Ok(count @ 1..) = rustix::io::read(&pipe, &mut beats) else { return self.clear_brakes() };
            if beats[..count].contains(&AGE[0]) {
                _ = ager.try_send(());
            }
        }
    }

    /// Returns where to ask for an aging. One can take seconds, in which heartbeats must still be heard.
    fn start_ager(&self) -> Result<SyncSender<()>> {
        let (root, (ager, requests)) = (self.root.clone(), mpsc::sync_channel(1));
        std::thread::Builder::new().spawn(move || {
            for () in requests {
                if let Err(error) = idle::age(&root) {
                    tracing::debug!(%error, "idle memory cannot be measured");
                }
            }
        })?;
        Ok(ager)
    }

    pub fn run_apart(&self, systemd: Systemd) -> Result<()> {
        // Otherwise the agent's container could reach this one's sockets through the host's /proc.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let state = StateDir::create(&self.state_dir)?;
        systemd.relay()?;
        nri::start(self.root.clone(), StateDir(self.state_dir.clone()))?;

        let (path, ending) = (state.watchdog_socket(), Arc::<AtomicBool>::default());
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, ending.clone())?;
        }
        drop(fs::remove_file(&path));
        let socket = UnixDatagram::bind(&path).with_context(|| path.display().to_string())?;
        socket.set_read_timeout(Some(PATIENCE / 3))?;
        let ager = self.start_ager()?;
        let (mut heard, mut cleared, mut message) = (Instant::now(), false, [0]);
        while !ending.load(Ordering::Relaxed) {
            match socket.recv_from(&mut message) {
                Ok(_) if message == BEAT => (heard, cleared) = (Instant::now(), false),
                Ok(_) if message == AGE => _ = ager.try_send(()),
                Ok((_, asker)) if !cleared => drop(socket.send_to_addr(BEAT, &asker)),
                _ => {}
            }
            if heard.elapsed() >= PATIENCE && !std::mem::replace(&mut cleared, true) {
                self.clear_brakes()?;
            }
        }
        drop(fs::remove_file(&path));
        drop(fs::remove_file(state.systemd_socket()));
        self.clear_brakes()
    }

    fn clear_brakes(&self) -> Result<()> {
        let mut host = Host::under(&self.root)?;
        let stored = StateDir(self.state_dir.clone()).load().unwrap_or_default();
        let (listed, offloads) = (stored.ledger.brakes, !stored.briefing.offload.is_empty());
        for reading in host.read(|_| Some(Depth::Memory)) {
            if offloads && reading.memory.and_then(|memory| memory.swap.max?.finite()).is_some_and(is_marked) {
                host.write(&reading.id, Write::SwapMax(Bytes(0)));
            }
            let Some(Memory { high: Some(high @ Limit::At(_)), max, .. }) = reading.memory else { continue };
            // Should the ledger be lost, a brake of ours still shows by its level.
            if listed.contains(&reading.id) || high == max.map(brake_under) || high.finite().is_some_and(is_marked) {
                host.write(&reading.id, Write::LIFT_BRAKE);
                tracing::warn!(container = reading.id, "the agent is silent; brake cleared");
            }
        }
        Ok(())
    }

    fn spawn(&self) -> Result<Child> {
        let child = Command::new("/proc/self/exe")
            .arg0(NAME.to_str()?)
            .envs([(ROOT, &self.root), (STATE_DIR, &self.state_dir)])
            .process_group(0)
            .stdin(Stdio::piped())
            .spawn()?;
        child.stdin.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
        Ok(child)
    }
}

/// Asks a watchdog that runs apart whether it hears the agent.
pub fn check(config: &Config) -> Result<()> {
    use std::os::{linux::net::SocketAddrExt, unix::net::SocketAddr};
    let path = StateDir(config.state_dir.clone()).watchdog_socket();
    let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("trimtab-{}", std::process::id()))?)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    socket.send_to(QUESTION, &path).with_context(|| format!("no `trimtab-agent watchdog` at {}", path.display()))?;
    ensure!(socket.recv(&mut [0]).is_ok(), "the watchdog does not hear the agent");
    Ok(())
}

/// A liveness probe would do the same, but each run of one starts the container runtime, which delays the node's pods.
fn exit_when_hung(has_beaten: Arc<AtomicBool>) {
    std::thread::spawn(move || {
        std::thread::sleep(HUNG_AFTER);
        while has_beaten.swap(false, Ordering::Relaxed) {
            std::thread::sleep(HUNG_AFTER);
        }
        tracing::error!("the agent has hung for over {HUNG_AFTER:?}, so it exits");
        std::process::exit(1);
    });
}

/// The agent's end of the pipe or the socket.
pub struct Heartbeat {
    /// `None` in process 1.
    watchdog: Option<Watchdog>,
    child: Option<Child>,
    apart: (UnixDatagram, PathBuf),
    has_beaten: Arc<AtomicBool>,
}

impl Heartbeat {
    pub fn to(watchdog: Watchdog) -> Result<Self> {
        let (socket, path) = (UnixDatagram::unbound()?, StateDir(watchdog.state_dir.clone()).watchdog_socket());
        socket.set_nonblocking(true)?;
        let outlived = std::process::id() != 1;
        if !outlived && !path.exists() {
            tracing::warn!(
                "no brakes until `trimtab-agent watchdog` runs in another container, on the same --state-dir"
            );
        }
        let has_beaten = Arc::<AtomicBool>::default();
        exit_when_hung(has_beaten.clone());
        Ok(Self { watchdog: outlived.then_some(watchdog), child: None, apart: (socket, path), has_beaten })
    }

    pub fn ask_for_aging(&mut self) {
        match self.child.as_mut().and_then(|child| child.stdin.as_mut()) {
            Some(pipe) => drop(pipe.write_all(AGE)),
            None => drop(self.apart.0.send_to(AGE, &self.apart.1)),
        }
    }

    /// Whether a watchdog took an earlier beat and is still there. One that has died is replaced.
    pub fn beat(&mut self) -> bool {
        self.has_beaten.store(true, Ordering::Relaxed);
        if self.apart.0.send_to(BEAT, &self.apart.1).is_ok() && self.child.is_none() {
            return true;
        }
        if let Some(child) = &mut self.child
            && matches!(child.try_wait(), Ok(None))
        {
            return child.stdin.as_mut().is_some_and(|pipe| pipe.write_all(BEAT).is_ok());
        }
        let spawned = self.watchdog.iter().map(Watchdog::spawn);
        self.child = spawned
            .flat_map(|child| child.inspect_err(|error| tracing::warn!(%error, "no watchdog, so no brakes")))
            .next();
        false
    }
}

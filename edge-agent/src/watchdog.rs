//! A second process that clears the brakes when the agent dies or hangs: a brake outlives the agent,
//! and one left on makes its container crawl.

use crate::{cgroup::Depth, host::Host, state::StateDir};
use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::{
    env,
    io::{Read, Write as _},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};
use trimtab_agent_core::{Limit, Memory, Write, brake_under};

/// Leaves time to clear within 5 s of the last heartbeat.
const PATIENCE: Duration = Duration::from_secs(3);
// Its name and command line do not say "trimtab-agent", so that killing the agent by name spares it.
const NAME: &std::ffi::CStr = c"trimtab-watchdog";
const ROOT: &str = "TRIMTAB_WATCHDOG_ROOT";
const STATE_DIR: &str = "TRIMTAB_WATCHDOG_STATE_DIR";

pub struct Watchdog {
    pub root: PathBuf,
    pub state_dir: PathBuf,
}

impl Watchdog {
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
        let (beats, heard) = mpsc::sync_channel(1);
        std::thread::spawn(
            move || while matches!(std::io::stdin().read(&mut [0; 64]), Ok(1..)) && beats.send(()).is_ok() {},
        );
        loop {
            match heard.recv_timeout(PATIENCE) {
                Ok(()) => {}
                Err(RecvTimeoutError::Timeout) => self.clear_brakes()?,
                Err(RecvTimeoutError::Disconnected) => return self.clear_brakes(),
            }
        }
    }

    fn clear_brakes(&self) -> Result<()> {
        let mut host = Host::under(&self.root)?;
        let listed = StateDir(self.state_dir.clone()).load().unwrap_or_default().ledger.brakes;
        for reading in host.read(|_| Some(Depth::Memory)) {
            let Some(Memory { high: Some(high @ Limit::At(_)), max, .. }) = reading.memory else { continue };
            // Should the ledger be lost, a brake of ours still shows by its level.
            if listed.contains(&reading.id) || high == max.map(brake_under) {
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

/// The agent's end of the pipe.
pub struct Heartbeat {
    watchdog: Option<Watchdog>,
    child: Option<Child>,
}

impl Heartbeat {
    pub fn to(watchdog: Watchdog) -> Self {
        // When process 1 of a container dies the kernel kills the rest, the watchdog too.
        let outlived = std::process::id() != 1;
        if !outlived {
            tracing::warn!("no watchdog can outlive process 1, so no brakes; run the agent as a service of the host");
        }
        Self { watchdog: outlived.then_some(watchdog), child: None }
    }

    /// Whether a watchdog took an earlier beat and is still there. One that has died is replaced.
    pub fn beat(&mut self) -> bool {
        if let Some(child) = &mut self.child
            && matches!(child.try_wait(), Ok(None))
        {
            return child.stdin.as_mut().is_some_and(|pipe| pipe.write_all(b".").is_ok());
        }
        let spawned = self.watchdog.iter().map(Watchdog::spawn);
        self.child = spawned
            .flat_map(|child| child.inspect_err(|error| tracing::warn!(%error, "no watchdog, so no brakes")))
            .next();
        false
    }
}

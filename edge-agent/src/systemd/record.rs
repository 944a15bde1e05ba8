//! Keeps systemd's record of memory limits in step with the cgroups.

use super::{Request, Systemd};
use crate::host::Host;
use anyhow::Result;
use std::{
    collections::BTreeSet,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};
use trimtab_agent_core::{Limit, Write};
use trimtab_common::units::Bytes;

/// After a failure, so that a systemd that hangs does not hold up every write of a step.
const REST: Duration = Duration::from_secs(5);
const CHECK_AGAIN_AFTER: Duration = Duration::from_secs(60);
const LARGEST_PAGE: Bytes = Bytes(64 * 1024);

pub struct Record {
    systemd: Systemd,
    /// The last call failed.
    is_failing: bool,
    rests_until: Instant,
    /// The containers whose limits systemd is known to have, and the one that is being checked.
    checked: BTreeSet<String>,
    check: Option<(String, JoinHandle<Result<()>>)>,
    next_check: Instant,
}

fn complain(error: &anyhow::Error) {
    tracing::warn!("systemd was not told of a memory limit, so a reload can undo a rescue: {error:#}");
}

impl Record {
    pub fn of(systemd: Systemd) -> Self {
        let now = Instant::now();
        Self { systemd, is_failing: false, rests_until: now, checked: BTreeSet::new(), check: None, next_check: now }
    }

    /// Makes a write, and tells systemd if it is of a memory limit. Returns false if the kernel refused.
    pub fn write(&mut self, host: &mut Host, id: &str, write: Write, keep_alive: impl FnMut()) -> bool {
        let request = Request::for_write(id, write);
        let Some(request) = request.filter(|_| host.has_unit(id) && self.systemd.may_be_running()) else {
            return host.write(id, write);
        };

        let Some(memory) = host.read_memory(id) else { return host.write(id, write) };
        let found = if request.of_pod { memory.pod_max } else { Some(memory.max) };
        let is_raise = found < Some(Limit::At(request.limit));
        let is_braked = matches!(memory.high, Some(Limit::At(_)));

        if is_raise && !is_braked {
            // Nothing holds the container, so it cannot wait. The next check tells systemd.
            self.checked.remove(id);
        } else {
            // systemd comes first, so that the container never grows into memory that a reload would take back.
            self.tell(request.clone(), keep_alive);
        }

        if self.is_failing && is_raise && request.of_pod {
            // The kubelet tells systemd when the rescue goes into the spec, but only if it finds another value.
            return host.write(id, Write::PodMemoryMax(request.limit + LARGEST_PAGE));
        }
        host.write(id, write)
    }

    fn tell(&mut self, request: Request, keep_alive: impl FnMut()) {
        let id = request.container.clone();
        if Instant::now() >= self.rests_until {
            let answer = self.systemd.tell(request, keep_alive);
            self.is_failing = answer.inspect_err(complain).is_err();
            if self.is_failing {
                self.rests_until = Instant::now() + REST;
            }
        }
        if self.is_failing {
            self.checked.remove(&id);
        }
    }

    /// Checks, in the background, one of the `managed` containers that is new to this agent, or of whose limit systemd
    /// was not told.
    pub fn catch_up(&mut self, host: &Host, managed: &BTreeSet<String>) {
        if let Some((id, check)) = self.check.take_if(|(_, check)| check.is_finished())
            && let Ok(answer) = check.join()
        {
            self.is_failing = answer.inspect_err(complain).is_err();
            if self.is_failing {
                self.checked.remove(&id);
                self.next_check = Instant::now() + CHECK_AGAIN_AFTER;
            }
        }

        self.checked.retain(|id| managed.contains(id));
        let Some(id) = managed.difference(&self.checked).next().cloned() else { return };
        if self.check.is_some() || Instant::now() < self.next_check || !self.systemd.may_be_running() {
            return;
        }
        self.checked.insert(id.clone());
        let Some(memory) = host.read_memory(&id).filter(|_| host.has_unit(&id)) else { return };

        let (systemd, container) = (self.systemd.clone(), id.clone());
        let check = thread::Builder::new().spawn(move || {
            for (of_pod, limit) in [(true, memory.pod_max), (false, Some(memory.max))] {
                if let Some(Limit::At(limit)) = limit {
                    systemd.send(&Request { container: container.clone(), of_pod, limit, only_raise: true })?;
                }
            }
            Ok(())
        });
        self.check = check.ok().map(|check| (id, check));
    }
}

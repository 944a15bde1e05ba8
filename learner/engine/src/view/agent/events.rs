//! What an agent has done to containers, which `kubectl` cannot see, as Events of their pods.

use std::{collections::BTreeMap, time::Duration};
use trimtab_common::{
    units::{MINUTE, Time},
    wire::{ContainerReport, Report},
};

const REPEATS_AFTER: Duration = Duration::from_secs(10 * MINUTE.as_secs());
/// Each of these is told.
pub const RESCUED: &str = "MemoryRescued";
pub const CAPPED: &str = "CPUCapped";

pub struct AgentEvent {
    pub pod_uid: String,
    pub reason: &'static str,
    pub note: String,
    pub warning: bool,
}

/// When each container last had an event with each reason.
#[derive(Debug, Default)]
pub struct Events(BTreeMap<(String, &'static str), Time>);

impl Events {
    pub fn between(&mut self, earlier: &Report, report: &Report, now: Time) -> Vec<AgentEvent> {
        self.0.retain(|_, at| now.since(*at) < REPEATS_AFTER);
        let (mut events, none) = (Vec::new(), ContainerReport::default());
        for container in &report.containers {
            let before = earlier.containers.iter().find(|before| before.id == container.id);
            for event in changes(before.unwrap_or(&none), container) {
                let key = (container.id.clone(), event.reason);
                if event.reason == RESCUED || !self.0.contains_key(&key) {
                    self.0.insert(key, now);
                    events.push(event);
                }
            }
        }
        events
    }
}

fn changes(before: &ContainerReport, after: &ContainerReport) -> Vec<AgentEvent> {
    let name = after.name.as_ref().unwrap_or(&after.id);
    let mut events = Vec::new();
    let mut add = |reason, warning, note: String| {
        events.push(AgentEvent { pod_uid: after.pod_uid.clone(), reason, note: format!("{name}: {note}"), warning });
    };
    match (before.cpu.and_then(|cpu| cpu.cap), after.cpu.map(|cpu| cpu.cap)) {
        (None, Some(Some(cap))) => add(CAPPED, false, format!("capped at {cap} for a CPU quota")),
        (Some(_), Some(None)) => add("CPUReleased", false, "no longer capped for a CPU quota".into()),
        _ => {}
    }
    if let Some(after) = after.memory {
        let before = before.memory.unwrap_or_default();
        if after.braked && !before.braked {
            add("MemoryBrakeSet", false, "memory.high is set just under the limit, to buy time for a rescue".into());
        }
        if let Some(limit) = after.rescued.filter(|_| after.rescued > before.rescued) {
            add(RESCUED, true, format!("holds {}; the agent raised its memory limit to {limit}", after.held));
        }
        if let Some(obstacle) = after.obstacle.filter(|_| after.obstacle != before.obstacle) {
            add("MemoryRescueStopped", true, format!("holds {}; {obstacle}", after.held));
        }
        if after.reclaimed > before.reclaimed {
            add("CacheReclaimed", false, format!("{} of cache taken for a memory quota", after.reclaimed));
        }
    }
    events
}

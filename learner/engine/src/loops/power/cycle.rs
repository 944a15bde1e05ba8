//! The next step for a node that Trimtab has cordoned. It follows from what is seen, so a restart loses nothing.
//!
//! ```text
//! on ─► Draining ─► Stopping ─► Off ─► Waking ─► on
//!          └────────────┴─► on            └─► Failed ─► Waking, after an hour
//! ```

use crate::{
    change::{PowerReason, PowerStep},
    cluster::PowerState,
    policy::Terms,
};
use std::time::Duration;
use trimtab_common::units::{HOUR, MINUTE};

/// A host is asked only so long, so that one which is still up at [`STOPS_WITHIN`] will stay up.
const ASKED_FOR: Duration = Duration::from_secs(2 * MINUTE.as_secs());
const STOPS_WITHIN: Duration = Duration::from_secs(5 * MINUTE.as_secs());
/// A request may still be on its way for so long.
const OBEYS_WITHIN: Duration = Duration::from_secs(2 * MINUTE.as_secs());
/// A board must be without power for a moment to start again.
const LEAST_OFF: Duration = Duration::from_secs(5);
/// An agent that is gone for longer is not just connecting again.
const RECONNECTS_IN: Duration = Duration::from_secs(30);
pub const FAILED_RESTS: Duration = HOUR;

#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// In this state.
    pub age: Duration,
    pub cordoned: bool,
    pub is_paused: bool,
    /// Its kubelet counts as running.
    pub is_ready: bool,
    /// It has come back since it got this state.
    pub is_back: bool,
    pub is_empty: bool,
    /// Why it should be on.
    pub needed: Option<PowerReason>,
    pub is_heard: bool,
    /// `None` also while the learner cannot tell.
    pub agent_gone_for: Option<Duration>,
    /// How long the learner has watched it since it last asked for a shutdown. No jump of the clock lengthens this.
    pub unasked_for: Duration,
    pub shutdown_refused: bool,
    /// Its switch has yet to cut the power.
    pub has_power: bool,
    /// The last complaint of its switch, or of an eviction.
    pub trouble: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Wait,
    MovePods,
    Step(PowerStep, PowerReason),
}

fn enter(state: PowerState, reason: PowerReason) -> Next {
    Next::Step(PowerStep::Enter(state), reason)
}

fn uncordon(reason: PowerReason) -> Next {
    Next::Step(PowerStep::Uncordon, reason)
}

fn switch(on: bool) -> Next {
    Next::Step(PowerStep::Switch { on }, PowerReason::GoingOn)
}

pub fn next(state: PowerState, seen: Seen, terms: &Terms) -> Next {
    match state {
        PowerState::Draining => while_draining(seen, terms),
        PowerState::Stopping => while_stopping(seen, terms),
        _ if seen.is_back => uncordon(PowerReason::IsBack),
        PowerState::Waking if seen.age >= terms.wake_timeout => {
            enter(PowerState::Failed, PowerReason::WakeTimedOut { after: terms.wake_timeout, trouble: seen.trouble })
        }
        PowerState::Waking => switch(true),
        PowerState::Off => wake_if_needed(seen, LEAST_OFF),
        PowerState::Failed => after_failure(seen),
    }
}

fn while_draining(seen: Seen, terms: &Terms) -> Next {
    if !seen.cordoned {
        return uncordon(PowerReason::Uncordoned);
    }
    if let Some(reason) = seen.needed {
        return uncordon(reason);
    }
    if seen.agent_gone_for >= Some(RECONNECTS_IN) {
        return uncordon(PowerReason::AgentSilent);
    }
    if seen.is_empty && seen.is_heard {
        return enter(PowerState::Stopping, PowerReason::Drained);
    }
    if seen.age >= terms.drain_timeout {
        return uncordon(PowerReason::DrainTimedOut { after: terms.drain_timeout, trouble: seen.trouble });
    }
    Next::MovePods
}

fn while_stopping(seen: Seen, terms: &Terms) -> Next {
    if seen.agent_gone_for.is_none() && seen.shutdown_refused {
        return uncordon(PowerReason::NoShutdownUnit);
    }
    // The note of a node that may be down must stay, or nothing would wake it.
    if seen.is_ready && seen.age >= STOPS_WITHIN && seen.unasked_for >= OBEYS_WITHIN {
        return uncordon(seen.needed.unwrap_or(PowerReason::AgentTooOld));
    }

    let Some(gone_for) = seen.agent_gone_for else {
        let is_wanted = seen.is_empty && seen.cordoned && seen.needed.is_none() && seen.age < ASKED_FOR;
        return if is_wanted { Next::Step(PowerStep::ShutDown, PowerReason::GoingOn) } else { Next::Wait };
    };
    if gone_for < terms.shutdown_grace || seen.is_ready {
        return Next::Wait;
    }
    if !seen.has_power {
        return enter(PowerState::Off, PowerReason::HasShutDown);
    }
    if gone_for >= terms.shutdown_grace + STOPS_WITHIN {
        return enter(PowerState::Failed, PowerReason::PowerNotCut { trouble: seen.trouble });
    }
    switch(false)
}

fn after_failure(seen: Seen) -> Next {
    // A board that has halted with its power on starts only after a cut.
    let is_about_to_retry = (FAILED_RESTS - MINUTE..FAILED_RESTS).contains(&seen.age);
    let has_halted = seen.has_power && !seen.is_ready && seen.agent_gone_for.is_some();
    if is_about_to_retry && has_halted && !seen.is_paused {
        return switch(false);
    }
    wake_if_needed(seen, FAILED_RESTS)
}

fn wake_if_needed(seen: Seen, rests: Duration) -> Next {
    match seen.needed {
        Some(reason) if seen.age >= rests => enter(PowerState::Waking, reason),
        _ => Next::Wait,
    }
}

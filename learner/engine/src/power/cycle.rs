//! The next step for a node that Trimtab has cordoned. It follows from what is seen, so a restart loses nothing.
//!
//! ```text
//! on ─► Draining ─► Stopping ─► Off ─► Waking ─► on
//!          └────────────┴─► on            └─► Failed ─► Waking, after an hour
//! ```

use super::{State, Terms};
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
/// How the reason begins when a drained node stayed up.
pub const STAYED_UP: &str = "it did not shut down";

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
    pub needed: Option<String>,
    /// Why its drain cannot go on.
    pub blocked: Option<String>,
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
pub enum Act {
    Enter(State, String),
    /// Uncordons it. The error says why it was not switched off after all.
    Release(Result<(), String>),
    MovePods,
    ShutDown,
    Switch {
        on: bool,
    },
}

pub fn next(state: State, seen: Seen, terms: &Terms) -> Option<Act> {
    let because = |what: String| seen.trouble.iter().fold(what, |what, why| format!("{what}: {why}"));
    let undo = |why: String| Some(Act::Release(Err(why)));
    match state {
        State::Draining if !seen.cordoned => undo("someone uncordoned it".into()),
        State::Draining => match seen.needed.clone().or(seen.blocked.clone()) {
            Some(why) => undo(why),
            None if seen.agent_gone_for >= Some(RECONNECTS_IN) => undo("its agent fell silent".into()),
            None if seen.is_empty && seen.is_heard => Some(Act::Enter(State::Stopping, "it is drained".into())),
            None if seen.age >= terms.drain_timeout => {
                undo(because(format!("it was not drained in {:?}", terms.drain_timeout)))
            }
            None => Some(Act::MovePods),
        },
        State::Stopping => match seen.agent_gone_for {
            None if seen.shutdown_refused => undo(format!("{STAYED_UP}; install trimtab-shutdown.path there")),
            // The note of a node that may be down must stay, or nothing would wake it.
            _ if seen.is_ready && seen.age >= STOPS_WITHIN && seen.unasked_for >= OBEYS_WITHIN => match seen.needed {
                Some(why) => undo(why),
                None => undo(format!("{STAYED_UP}; its agent may be too old for that")),
            },
            None => {
                let is_wanted = seen.is_empty && seen.cordoned && seen.needed.is_none();
                (is_wanted && seen.age < ASKED_FOR).then_some(Act::ShutDown)
            }
            Some(gone) if gone < terms.shutdown_grace || seen.is_ready => None,
            Some(_) if !seen.has_power => Some(Act::Enter(State::Off, "it has shut down".into())),
            Some(gone) if gone >= terms.shutdown_grace + STOPS_WITHIN => {
                Some(Act::Enter(State::Failed, because("it has shut down, but its power could not be cut".into())))
            }
            Some(_) => Some(Act::Switch { on: false }),
        },
        _ if seen.is_back => Some(Act::Release(Ok(()))),
        State::Waking if seen.age >= terms.wake_timeout => {
            Some(Act::Enter(State::Failed, because(format!("it did not wake in {:?}", terms.wake_timeout))))
        }
        State::Waking => Some(Act::Switch { on: true }),
        // A board that has halted with its power on starts only after a cut.
        State::Failed if (FAILED_RESTS - MINUTE..FAILED_RESTS).contains(&seen.age) => {
            (seen.has_power && !seen.is_ready && !seen.is_paused && seen.agent_gone_for.is_some())
                .then_some(Act::Switch { on: false })
        }
        State::Off | State::Failed => {
            let rests = if state == State::Off { LEAST_OFF } else { FAILED_RESTS };
            seen.needed.filter(|_| seen.age >= rests).map(|why| Act::Enter(State::Waking, why))
        }
    }
}

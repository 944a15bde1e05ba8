//! The next step for a node that Trimtab has cordoned. It follows from what is seen, so a restart loses nothing.
//!
//! ```text
//! on ─► Draining ─► Stopping ─► Off ─► Waking ─► on
//!          └────────────┴─► on            └─► Failed ─► Waking, after an hour
//! ```

use super::{State, Terms};
use std::time::Duration;
use trimtab_common::units::{HOUR, MINUTE};

/// A host that took the request has ended its agent long before this.
const STOPS_WITHIN: Duration = Duration::from_secs(5 * MINUTE.as_secs());
/// A board must be without power for a moment to start again.
const LEAST_OFF: Duration = Duration::from_secs(5);
pub const FAILED_RESTS: Duration = HOUR;

#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// In this state.
    pub age: Duration,
    pub cordoned: bool,
    /// It has come back since it got this state.
    pub is_back: bool,
    pub is_empty: bool,
    /// Why it should be on.
    pub needed: Option<String>,
    /// Why its drain cannot go on.
    pub blocked: Option<String>,
    pub agent_gone_for: Option<Duration>,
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
            None if seen.is_empty => Some(Act::Enter(State::Stopping, "it is drained".into())),
            None if seen.age >= terms.drain_timeout => {
                undo(because(format!("it was not drained in {:?}", terms.drain_timeout)))
            }
            None => Some(Act::MovePods),
        },
        State::Stopping => match seen.agent_gone_for {
            None if seen.shutdown_refused => {
                undo("its host took no shutdown request; install trimtab-shutdown.path there".into())
            }
            None if seen.age >= STOPS_WITHIN => undo("it did not shut down; its agent may be too old for that".into()),
            None => seen.is_empty.then_some(Act::ShutDown),
            Some(gone) if gone < terms.shutdown_grace => None,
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
        State::Off | State::Failed => {
            let rests = if state == State::Off { LEAST_OFF } else { FAILED_RESTS };
            seen.needed.filter(|_| seen.age >= rests).map(|why| Act::Enter(State::Waking, why))
        }
    }
}

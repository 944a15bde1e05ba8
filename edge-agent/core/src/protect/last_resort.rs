//! Decides to end a container. It runs when memory is at its scarcest, so nothing in here allocates.

use super::{SLOWED_AT, Suspect, is_short, suspect::first_to_end};
use std::time::Duration;
use trimtab_common::{units::Bytes, wire::Danger};

/// In bytes a second, about as fast as a board can fill its memory.
const FASTEST_GROWTH: f64 = 2e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
/// Stalls are judged over this long.
const WINDOW: Duration = Duration::from_secs(1);
/// A stall is this many bytes read again in a second, and where that is known, this share of time spent waiting.
const STALL_REFAULTS: f64 = Bytes::mib(1).0 as f64;
const STALL_SHARE: f64 = 0.1;
/// How many windows in a row a node must stall until a container is ended that has grown, and until one is that is
/// merely over its request.
const STALLS_FOR_GROWN: u32 = 2;
const STALLS_FOR_ANY: u32 = 10;
/// For the memory of a container that was ended to come free.
const REST: Duration = Duration::from_secs(1);

/// A fresh look at every container.
#[derive(Clone, Copy, Debug)]
pub struct Survey<'a> {
    pub suspects: &'a [Suspect],
    /// Since the last survey, by the host's services and the containers that are not confined.
    pub refaulted: Bytes,
}

#[derive(Clone, Copy, Debug, Default)]
struct Window {
    since: Duration,
    /// The node's count of time spent waiting for memory, when it began.
    waited: Option<Duration>,
    refaulted: Bytes,
}

#[derive(Debug, Default)]
pub struct LastResort {
    window: Window,
    stalls: u32,
    spare_at_survey: Bytes,
    rests_until: Duration,
}

impl LastResort {
    /// How long it is safe not to look.
    pub fn pause(spare: Bytes, margin: Bytes) -> Duration {
        Duration::from_secs_f64((spare - margin).0 as f64 / FASTEST_GROWTH).clamp(SHORTEST_PAUSE, WINDOW)
    }

    /// Says whether the containers must be read, which a node that is full and calm is spared.
    /// `waited` is the node's count of time spent waiting for memory, if its kernel has one.
    pub fn needs_survey(
        &mut self,
        now: Duration,
        spare: Bytes,
        margin: Bytes,
        waited: Option<Duration>,
        suspects: &[Suspect],
    ) -> bool {
        if now < self.rests_until {
            return false;
        }
        let is_due = now.saturating_sub(self.window.since) >= WINDOW;
        let is_any_stuck = suspects.iter().any(|suspect| suspect.is_stuck);
        if is_due && is_short(spare, margin) && (is_any_stuck || self.may_have_stalled(now, waited)) {
            return true;
        }
        if is_due {
            (self.window, self.stalls) = (Window { since: now, waited, refaulted: Bytes(0) }, 0);
        }

        self.spare_at_survey = self.spare_at_survey.max(spare);
        let has_fallen = spare + Bytes::mib(1) <= self.spare_at_survey || (spare == Bytes(0) && is_due);
        spare < margin && has_fallen
    }

    fn may_have_stalled(&self, now: Duration, waited: Option<Duration>) -> bool {
        let Some((before, after)) = self.window.waited.zip(waited) else { return true };
        after.saturating_sub(before) >= now.saturating_sub(self.window.since).mul_f64(STALL_SHARE)
    }

    /// Returns the place of the container to end.
    pub fn judge(
        &mut self,
        now: Duration,
        spare: Bytes,
        margin: Bytes,
        waited: Option<Duration>,
        survey: Survey<'_>,
    ) -> Option<(usize, Danger)> {
        self.spare_at_survey = spare;
        self.count_stall(now, waited, survey.refaulted);

        let verdict = choose(survey.suspects, spare, margin, self.stalls)?;
        (self.rests_until, self.stalls) = (now + REST, 0);
        Some(verdict)
    }

    fn count_stall(&mut self, now: Duration, waited: Option<Duration>, refaulted: Bytes) {
        self.window.refaulted = self.window.refaulted + refaulted;
        let length = now.saturating_sub(self.window.since);
        if length < WINDOW {
            return;
        }
        let has_refaulted = self.window.refaulted.0 as f64 >= STALL_REFAULTS * length.as_secs_f64();
        self.stalls = if has_refaulted && self.may_have_stalled(now, waited) { self.stalls + 1 } else { 0 };
        self.window = Window { since: now, waited, refaulted: Bytes(0) };
    }
}

fn choose(suspects: &[Suspect], spare: Bytes, margin: Bytes, stalls: u32) -> Option<(usize, Danger)> {
    if spare < margin
        && let Some(place) = first_to_end(suspects, Suspect::ongoing_growth)
        && (suspects[place].is_slowed || suspects[place].growth() >= margin.times(0.25))
    {
        return Some((place, Danger::RunningOut));
    }
    if spare < margin.times(SLOWED_AT + 1.0)
        && let Some(place) =
            first_to_end(suspects, |suspect| if suspect.is_stuck { suspect.growth() } else { Bytes(0) })
    {
        return Some((place, Danger::Stuck));
    }
    if stalls < STALLS_FOR_GROWN {
        return None;
    }

    // The first kind of blame that any container bears decides.
    let kinds: [fn(&Suspect) -> Bytes; 4] =
        [Suspect::ongoing_growth, Suspect::growth, Suspect::unusual, Suspect::over_request];
    let is_hopeless = stalls >= STALLS_FOR_ANY && spare < margin;
    let kinds = if is_hopeless { &kinds[..] } else { &kinds[..3] };
    let blame = kinds.iter().find(|blame| suspects.iter().any(|suspect| blame(suspect) > Bytes(0)))?;
    Some((first_to_end(suspects, *blame)?, Danger::Stalling))
}

#[cfg(test)]
mod tests;

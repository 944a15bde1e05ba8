//! Sets a brake in the way of a growing container, at the point where it would use up its node or a quota.
//!
//! It is set ahead, and costs a container nothing until it gets there.

use super::{SLOWED_AT, Suspect, WATCHED_BELOW, suspect::culprits};
use trimtab_common::{units::Bytes, wire::Shortage};

/// A container this near its brake counts as slowed.
const AT_THE_BRAKE: Bytes = Bytes::mib(4);

/// What some containers may still grow into.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// In bytes. Below zero, they are past it.
    left: i64,
    margin: Bytes,
}

impl Room {
    pub fn between(taken: Bytes, all: Bytes, margin: Bytes) -> Self {
        Self { left: signed(all) - signed(taken), margin }
    }

    pub fn of_quota(held: Bytes, quota: Bytes) -> Self {
        Self::between(held, quota, quota.times(0.05).max(Bytes::mib(8)))
    }

    fn is_ample(self) -> bool {
        self.left >= signed(self.margin.times(WATCHED_BELOW - SLOWED_AT))
    }
}

fn signed(amount: Bytes) -> i64 {
    amount.0.try_into().unwrap_or(i64::MAX)
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub suspect: Suspect,
    /// What it holds, and its code. A brake counts cache too, which the kernel drops as the container gets there.
    pub needs: Bytes,
    pub slowing: Option<Slowing>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slowing {
    pub brake: Bytes,
    pub shortage: Shortage,
}

impl Slowing {
    /// For each of the containers that share this room.
    pub fn of(members: &[Member], room: Room, shortage: Shortage) -> Vec<Option<Self>> {
        let mut slowings = vec![None; members.len()];
        if room.is_ample() {
            return slowings;
        }

        let suspects: Vec<_> = members.iter().map(|member| member.suspect).collect();
        let new: Vec<_> = culprits(&suspects, Suspect::ongoing_growth).collect();
        let earlier = |place: usize| members[place].slowing.filter(|slowing| slowing.shortage == shortage);
        // One that is slowed grows less than others, and must not get off for that.
        let is_still_due =
            |place: usize| earlier(place).is_some() && suspects[place].is_growing() && !suspects[place].is_spared;
        let due: Vec<_> = (0..members.len()).filter(|place| new.contains(place) || is_still_due(*place)).collect();

        for &place in &due {
            let share = room.left / due.len() as i64;
            let brake = brake_of(members[place].needs, share, earlier(place).map(|slowing| slowing.brake), room.margin);
            slowings[place] = Some(Self { brake, shortage });
        }
        slowings
    }

    pub fn has_begun(self, needs: Bytes) -> bool {
        needs + AT_THE_BRAKE >= self.brake
    }
}

/// A brake is never put below what the container needs now. Nor does it follow one that creeps past it, since the
/// kernel slows a container by how far past it is.
fn brake_of(needs: Bytes, share: i64, earlier: Option<Bytes>, margin: Bytes) -> Bytes {
    let wanted = Bytes(needs.0.saturating_add_signed(share));
    match earlier {
        None => wanted.max(needs),
        Some(earlier) if wanted.0.abs_diff(earlier.0) <= margin.0 / 2 => earlier,
        Some(earlier) => wanted.max(needs.min(earlier)),
    }
}

//! What usage alone does not tell of a container: kills, throttling, starts, cache and new images.

use crate::{
    Settings,
    cluster::{Container, CutBan, Kill, Pod},
    resources::{Field, Floor, MEMORY_LIMIT, PerResource},
    view::Entry,
};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use trimtab_common::{
    units::{Bytes, DAY, HOUR, MINUTE, Millicores, Resource, Time},
    wire::{CacheUse, ContainerDetails, ContainerReport},
};

/// Longer than a week, so that a weekly peak renews a floor before it lapses.
const FLOOR_LASTS: Duration = Duration::from_secs(8 * DAY.as_secs());
/// A limit whose cut ended in a kill is not tried again soon.
const BLAME_LASTS: Duration = Duration::from_secs(30 * DAY.as_secs());
/// Thousandths of periods. Less is the noise of any container with a limit.
pub const THROTTLED: u16 = 20;
/// Longer than a day, so that the busy hours renew it.
const CACHE_LASTS: Duration = Duration::from_secs(2 * DAY.as_secs());

/// A share of memory is remembered in such steps, rounded down, since every change is a write.
const SHARE_STEP: f32 = 0.05;

/// How much of its anonymous memory can stay out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spare {
    pub share: f32,
    /// An agent has watched a replica for a day, and so through its busy time.
    pub is_proven: bool,
    /// When a replica last gave this answer, to within half a day.
    at: Time,
}

/// It is stored, so a restarted learner does not repeat a mistake.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    /// The last few images seen, since two run side by side during a rollout.
    pub images: Vec<String>,
    /// When the image last changed.
    pub new_image_at: Option<Time>,
    /// How the spec names the newest.
    pub tag: String,
    /// The most CPU that it has wanted while starting.
    pub start_cpu: Option<Floor>,
    /// The CPU in its history before then is that of its first start.
    pub first_start_ended: Option<Time>,
    /// An agent has seen it run one.
    pub jvm: bool,
    /// Cache beyond what its history counts: what it reads again, and active cache of which that is not known.
    pub reread_cache: Option<Floor>,
    pub active_cache: Option<Floor>,
    /// A replica has lost its active cache and not missed it, which speaks for the others too.
    pub cache_disposable_until: Option<Time>,
    pub spare: Option<Spare>,
    /// Until then nothing is cut, and earlier cuts are taken back.
    pub rolled_back_until: Option<Time>,
    /// Why, unless it was an OOM kill.
    pub rolled_back_for: Option<String>,
    /// No limit is lowered past these.
    pub limit_floors: PerResource<Option<Floor>>,
    /// The memory limit that OOM kills call for.
    pub wanted_by_kills: Option<Floor>,
    /// The last kill came while the container was starting.
    pub killed_at_start: bool,
    pub kills: u32,
    pub last_kill: Option<Time>,
    /// The latest kills, as container ID and that container's count, so that none is counted twice.
    pub known_kills: Vec<(String, u64)>,
}

impl Memo {
    /// An image that came by a clock which was ahead would stay new.
    pub fn clamp_to(&mut self, now: Time) {
        self.new_image_at = self.new_image_at.map(|at| at.min(now));
    }

    /// Of OOM kills at a limit that was declared.
    pub fn note_kills(&mut self, count: u32, limit: Option<Bytes>, at: Time) {
        (self.kills, self.last_kill) = (self.kills.saturating_add(count), Some(at));
        if let Some(limit) = limit {
            lift(&mut self.wanted_by_kills, limit.0.saturating_mul(2), at + FLOOR_LASTS, at);
        }
    }

    pub fn note_throttling(&mut self, limit: Millicores, at: Time) {
        lift(&mut self.limit_floors.cpu, limit.times(1.5).0, at + FLOOR_LASTS, at);
    }

    /// What its pods are to carry, for a learner that lacks this memo. `None` if nothing is banned.
    pub(crate) fn ban(&self, now: Time) -> Option<CutBan> {
        let until = self.rolled_back_until.filter(|until| now < *until);
        let memory_limit = self.limit_floors.memory.filter(|floor| now < floor.until);
        let ban = CutBan { until, reason: until.and(self.rolled_back_for.clone()), memory_limit };
        (ban != CutBan::default()).then_some(ban)
    }
}

/// One container, as the cluster, its node and the journal show it.
pub struct Evidence<'a> {
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub report: Option<&'a ContainerReport>,
    pub details: Option<&'a ContainerDetails>,
    /// The most CPU that a start has wanted since the last look.
    pub start_peak: Option<Millicores>,
    pub journal: &'a [Entry],
    pub settings: &'a Settings,
    pub now: Time,
}

/// Raises or renews a floor, but not by the second: every change is a write.
fn lift(floor: &mut Option<Floor>, amount: u64, until: Time, now: Time) {
    let standing = floor.filter(|old| now < old.until);
    if standing.is_none_or(|old| amount > old.amount || (amount == old.amount && until > old.until + DAY)) {
        *floor = Some(Floor { amount, until });
    }
}

/// At most once a day, for the same reason.
fn renew(end: &mut Time, until: Time) {
    if until > *end + DAY {
        *end = until;
    }
}

fn remember<T>(list: &mut Vec<T>, item: T, most: usize) {
    list.push(item);
    list.drain(..list.len().saturating_sub(most));
}

impl Evidence<'_> {
    pub fn add_to(&self, memo: &mut Memo) {
        self.of_noted_ban(memo);
        self.of_image(memo);
        memo.jvm |= self.details.is_some_and(|details| details.jvm);
        self.of_start(memo);
        self.of_cache(memo);
        self.of_idle_memory(memo);
        self.of_kills(memo);
        self.of_throttling(memo);
        self.of_restart_under_a_cut(memo);
    }

    fn last_change(&self, field: Field) -> Option<Time> {
        self.journal.iter().rev().find(|entry| entry.touches(&self.container.name, field)).map(|entry| entry.at)
    }

    /// Takes over what another learner has noted on the pod, unless that lasts longer than any ban does.
    fn of_noted_ban(&self, memo: &mut Memo) {
        let Some(ban) = self.pod.safeguards.bans.get(&self.container.name) else { return };
        if ban.until > memo.rolled_back_until && ban.until <= Some(self.now + DAY + HOUR) {
            (memo.rolled_back_until, memo.rolled_back_for) = (ban.until, ban.reason.clone());
        }
        if let Some(floor) = ban.memory_limit
            && (self.now..=self.now + BLAME_LASTS + HOUR).contains(&floor.until)
        {
            lift(&mut memo.limit_floors.memory, floor.amount, floor.until, self.now);
        }
    }

    fn of_image(&self, memo: &mut Memo) {
        if !self.container.image.is_empty() && !memo.images.contains(&self.container.image) {
            memo.new_image_at = (!memo.images.is_empty()).then_some(self.now);
            (memo.jvm, memo.spare) = (false, None);
            remember(&mut memo.images, self.container.image.clone(), 4);
        }
        if memo.images.last() == Some(&self.container.image) {
            memo.tag.clone_from(&self.container.tag);
        }
    }

    fn of_start(&self, memo: &mut Memo) {
        if let Some(peak) = self.start_peak {
            lift(&mut memo.start_cpu, peak.0.next_multiple_of(50), self.now + BLAME_LASTS, self.now);
        }
    }

    fn of_cache(&self, memo: &mut Memo) {
        let (now, until) = (self.now, self.now + CACHE_LASTS);
        // A cache that has not warmed up again says nothing against what is known, however long ago that was.
        if self.container.running.as_ref().is_none_or(|run| now.since(run.since) < DAY) {
            for floor in [&mut memo.reread_cache, &mut memo.active_cache].into_iter().flatten() {
                renew(&mut floor.until, until);
            }
        }

        let Some(memory) = self.report.and_then(|report| report.memory) else { return };
        let counted = memory.held + memory.cache_in_need();
        let (floor, cache) = match self.details.map(|details| details.cache).unwrap_or_default() {
            CacheUse::Reread => (&mut memo.reread_cache, memory.usage - counted),
            CacheUse::Unknown => (&mut memo.active_cache, memory.working_set - counted),
            CacheUse::Disposable => return renew(memo.cache_disposable_until.get_or_insert(until), until),
        };
        // In steps of about a tenth, since cache grows a little all the time.
        let step = Bytes(cache.0.checked_next_power_of_two().unwrap_or(0) / 16).max(Bytes::mib(1));
        if cache > step {
            lift(floor, cache.ceil_to(step).0, until, now);
        }
    }

    /// Any replica can lower the answer. One that was watched for a day raises it, once no other has confirmed it for a day.
    fn of_idle_memory(&self, memo: &mut Memo) {
        let Some(offload) = self.details.and_then(|details| details.offload) else { return };
        let Some(share) = offload.can_stay_out else { return };
        if !(0.0..=1.0).contains(&share) || memo.images.last().is_some_and(|newest| *newest != self.container.image) {
            return;
        }
        let share = (share / SHARE_STEP + 0.01).floor() * SHARE_STEP;
        let is_proven = Duration::from_secs(offload.watched_seconds.into()) >= self.settings.full_cuts_after;

        let new = Spare { share, is_proven, at: self.now };
        memo.spare = Some(match memo.spare {
            None => new,
            Some(old) if share < old.share => Spare { is_proven: is_proven || old.is_proven, ..new },
            Some(old) if is_proven && !old.is_proven => new,
            Some(old) if share == old.share && self.now.since(old.at) >= DAY / 2 => Spare { at: self.now, ..old },
            Some(old) if is_proven && self.now.since(old.at) >= DAY => new,
            Some(old) => old,
        });
    }

    /// The node sees kills that leave the container running; the pod's status, those too quick for the node.
    fn of_kills(&self, memo: &mut Memo) {
        let seen_by_node = self.report.and_then(|report| {
            let (memory, run) = (report.memory?, self.container.running.as_ref().filter(|run| run.id == report.id)?);
            (memory.oom_kills > 0).then(|| (Kill { run: run.clone(), at: self.now }, memory.oom_kills, memory.limit))
        });
        // A kill from before the limit last changed says nothing about this limit.
        let since = self.last_change(MEMORY_LIMIT).unwrap_or_default().max(self.now - HOUR);
        let in_status = self.container.last_kill.clone().filter(|kill| kill.at > since);
        let in_status = in_status.map(|kill| (kill, 1, self.container.in_force().memory_limit));
        for (kill, count, limit) in seen_by_node.into_iter().chain(in_status) {
            if !memo.known_kills.iter().any(|(id, known)| *id == kill.run.id && *known >= count) {
                memo.known_kills.retain(|(id, _)| *id != kill.run.id);
                remember(&mut memo.known_kills, (kill.run.id.clone(), count), 256);
                self.of_kill(&kill, limit, memo);
            }
        }
    }

    fn of_kill(&self, kill: &Kill, limit: Option<Bytes>, memo: &mut Memo) {
        let (now, declared) = (self.now, self.pod.declared(self.container));
        // A low request is a suspect too: it ranks a container first when the node runs out.
        if limit < declared.memory_limit || self.container.spec.memory_request < declared.memory_request {
            (memo.rolled_back_until, memo.rolled_back_for) = (Some(now + DAY), None);
        }
        match limit.zip(declared.memory_limit) {
            Some((limit, declared)) if limit < declared => {
                lift(&mut memo.limit_floors.memory, declared.0, now + BLAME_LASTS, now);
                memo.note_kills(1, None, now);
            }
            Some((limit, _)) => {
                memo.killed_at_start = kill.at.since(kill.run.since) < 2 * MINUTE;
                memo.note_kills(1, Some(limit), now);
            }
            None => memo.note_kills(1, None, now),
        }
    }

    /// Short bursts hide in any mean; only throttling shows that a CPU limit is too low.
    fn of_throttling(&self, memo: &mut Memo) {
        let by_own_limit = self.report.and_then(|report| report.cpu).filter(|cpu| cpu.cap.is_none());
        let steady = self.last_change(Field::Limit(Resource::Cpu)).is_none_or(|at| self.now.since(at) > 2 * MINUTE);
        if let Some(limit) = self.container.in_force().cpu_limit
            && by_own_limit.is_some_and(|cpu| cpu.throttled > THROTTLED)
            && steady
        {
            memo.note_throttling(limit, self.now);
        }
    }

    /// A container that started under a lowered limit may have sized itself by it.
    /// Its smaller use is then no reason to lower the limit again.
    fn of_restart_under_a_cut(&self, memo: &mut Memo) {
        let started = self.container.running.as_ref().map(|run| run.since);
        if let Some(limit) = self.container.spec.memory_limit
            && Some(limit) < self.pod.declared(self.container).memory_limit
            && self.container.restarts > 0
            && started > self.last_change(MEMORY_LIMIT)
        {
            lift(&mut memo.limit_floors.memory, limit.0, self.now + FLOOR_LASTS, self.now);
        }
    }
}

//! Shapes a resize to the safety rules: each field by [`RULES`], and then the pod as a whole.

mod bounds;
mod budget;
mod cuts;
mod memory;
mod room;

pub use budget::{FIGHT, fight_over};
pub use cuts::may_cut;

use super::consent;
use crate::{
    ResizeSupport,
    change::{Limitation, Note, Refusal},
    resources::{Field, RESOURCES, Resources, Sizes, keep_burstable},
    view::{Cause, ContainerView, PodView},
};
use room::Room;
use trimtab_common::units::{HOUR, Resource};

/// A rule returns `None` to let the wanted amount pass.
type Rule = fn(&FieldChange<'_>) -> Option<Granted>;

/// Each sees what those before it have granted.
const RULES: [Rule; 6] = [
    bounds::without_restart,
    bounds::within_bounds,
    cuts::only_allowed_cuts,
    bounds::within_resource_quota,
    budget::only_if_worth_it,
    memory::above_use,
];

/// One field of one container. Amounts are in the resource's own unit.
struct FieldChange<'a> {
    pod: &'a PodView<'a>,
    container: &'a ContainerView<'a>,
    cause: Cause,
    field: Field,
    /// Zero for a field that a new pod lacks.
    current: u64,
    wanted: u64,
    /// What the namespace's ResourceQuotas leave of this field.
    left_in_namespace: Option<u64>,
}

/// An amount, with its limitation if a user should know of it.
type Granted = (u64, Option<Limitation>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shaped {
    /// The fields to change. Empty if the proposal comes to nothing.
    pub sizes: Sizes,
    pub notes: Vec<Note>,
}

pub fn shape(pod: &PodView<'_>, cause: Cause, proposed: &Sizes) -> Result<Shaped, Refusal> {
    check_pod(pod, cause)?;

    let mut shaper = Shaper { pod, cause, room: None, left_in_namespace: pod.limits.left, notes: Vec::new() };
    let mut sizes = Vec::new();
    for container in &pod.containers {
        sizes.push(shaper.shape_container(container, proposed.get(&container.name).copied().unwrap_or_default()));
    }
    if pod.containers.iter().zip(&sizes).all(|(container, size)| container.spec == *size) {
        return Ok(Shaped { sizes: Sizes::new(), notes: shaper.notes });
    }

    for (container, size) in pod.containers.iter().zip(&mut sizes) {
        *size = shaper.carry_rescue(container, *size)?;
    }
    let before: Vec<_> = pod.containers.iter().map(|container| container.spec).collect();
    keep_burstable(&before, &mut sizes, &pod.plain_init);
    let changes = pod.containers.iter().zip(sizes).map(|(it, size)| (it.name.clone(), size.unlike(&it.spec)));
    Ok(Shaped { sizes: changes.filter(|(_, change)| !change.is_empty()).collect(), notes: shaper.notes })
}

fn check_pod(pod: &PodView<'_>, cause: Cause) -> Result<(), Refusal> {
    consent::to_resize(pod, cause)?;
    if pod.terminating {
        return Err(Refusal::Terminating);
    }
    if pod.view.settings.resize == ResizeSupport::None && cause != Cause::Admission {
        return Err(Refusal::OldKubernetes);
    }
    if pod.sized_as_a_whole {
        return Err(Refusal::PodLevelResources);
    }
    if pod.report.is_none() && pod.needs_reading() {
        return Err(Refusal::NoReading);
    }

    if cause.is_urgent() {
        return Ok(());
    }
    if !pod.view.can_journal {
        return Err(Refusal::NoJournal);
    }
    if !pod.is_settled() {
        return Err(Refusal::NotSettled);
    }
    if pod.journal.last().is_some_and(|last| last.cause == Cause::Withdrawal && pod.view.now.since(last.at) < HOUR) {
        return Err(Refusal::JustWithdrawn);
    }
    fight_over(pod).map_or(Ok(()), |fight| Err(Refusal::Fight(fight)))
}

/// What one container takes of the node and the namespace is not there for the next.
struct Shaper<'a> {
    pod: &'a PodView<'a>,
    cause: Cause,
    /// Worked out only if a request grows, as that takes a look at the whole node.
    room: Option<Room>,
    left_in_namespace: Resources,
    notes: Vec<Note>,
}

impl Shaper<'_> {
    fn shape_container(&mut self, container: &ContainerView<'_>, change: Resources) -> Resources {
        let mut size = container.spec;
        for (field, wanted) in change.fields() {
            // A field that is not set stays so in a running pod: once added, it could never be removed.
            if size.get(field).is_some() || self.cause == Cause::Admission {
                size.set(field, Some(self.shape_field(container, field, wanted)).filter(|amount| *amount > 0));
            }
        }
        for resource in RESOURCES {
            self.shape_request(container, resource, &mut size);
        }
        size
    }

    fn shape_field(&mut self, container: &ContainerView<'_>, field: Field, wanted: u64) -> u64 {
        let (current, left_in_namespace) = (container.spec.get(field).unwrap_or(0), self.left_in_namespace.get(field));
        let mut change =
            FieldChange { pod: self.pod, container, cause: self.cause, field, current, wanted, left_in_namespace };
        for rule in RULES {
            let Some((granted, limitation)) = rule(&change) else { continue };
            if let Some(limitation) = limitation {
                self.note(container, field, change.wanted, granted, limitation);
            }
            change.wanted = granted;
            if granted == current {
                break;
            }
        }

        let taken = change.wanted.saturating_sub(current);
        self.left_in_namespace.set(field, left_in_namespace.map(|left| left.saturating_sub(taken)));
        change.wanted
    }

    /// Fits a request to its limit, and to the room on the node.
    fn shape_request(&mut self, container: &ContainerView<'_>, resource: Resource, size: &mut Resources) {
        let (request, limit) = (Field::Request(resource), Field::Limit(resource));
        let Some(mut wanted) = size.get(request) else { return };
        if let Some(limit) = size.get(limit) {
            wanted = if self.pod.is_guaranteed() { limit } else { wanted.min(limit) };
            let least = self.pod.limits.ratio[resource].map_or(0, |ratio| (limit as f64 / ratio).ceil() as u64);
            if wanted < least {
                self.note(container, request, wanted, least, Limitation::LimitRangeRatio);
                wanted = least;
            }
        }

        let granted = self.fit_on_node(container, resource, wanted);
        size.set(request, Some(granted).filter(|granted| *granted > 0));
        if self.pod.is_guaranteed() {
            size.set(limit, Some(granted));
        }
    }

    fn fit_on_node(&mut self, container: &ContainerView<'_>, resource: Resource, wanted: u64) -> u64 {
        let (current, cause) = (container.spec.request(resource), self.cause);
        if wanted <= current {
            return wanted;
        }

        let to_declared = container.declared.request(resource).saturating_sub(current);
        let (available, limitation) = self.room().available(resource, cause, to_declared);
        let mut granted = wanted.min(current.saturating_add(available));
        if granted < wanted {
            self.note(container, Field::Request(resource), wanted, granted, limitation);
            if !budget::is_worth_it(self.pod, Field::Request(resource), current, granted) {
                granted = current;
            }
        }
        self.room().take(resource, granted - current);
        granted
    }

    fn carry_rescue(&mut self, container: &ContainerView<'_>, size: Resources) -> Result<Resources, Refusal> {
        let carried = memory::with_rescue(self.pod, container, size)?;
        let more = carried.request(Resource::Memory).saturating_sub(size.request(Resource::Memory));
        if more > 0 {
            if self.room().available(Resource::Memory, Cause::Rescue, 0).0 < more {
                return Err(Refusal::NoRoomForRescue { container: container.name.clone() });
            }
            self.room().take(Resource::Memory, more);
        }
        Ok(carried)
    }

    fn room(&mut self) -> &mut Room {
        let of = if self.cause == Cause::Admission { Room::for_new_pod } else { Room::for_running_pod };
        self.room.get_or_insert_with(|| of(self.pod))
    }

    fn note(&mut self, container: &ContainerView<'_>, field: Field, wanted: u64, granted: u64, limitation: Limitation) {
        self.notes.push(Note { container: container.name.clone(), field, wanted, granted, limitation });
    }
}

#[cfg(test)]
mod tests;

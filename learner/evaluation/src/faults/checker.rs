//! Checks the safety rules of docs/architecture.md, by their numbers.
//!
//! A decision is judged by what the learner had been told, and by what was true on the node when that was sent.

use super::{
    cluster::{
        Consent, FULL_CUTS_AFTER, LOWER_LIMITS_AFTER, MOST_CORES, MOST_HELD, MOST_REPLICAS, NEW_IMAGE_FOR,
        SAMPLE_EVERY, WARM_UP,
    },
    injector::LONGEST_DELAY,
};
use crate::builders::START;
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use trimtab_agent_core::Limit;
use trimtab_common::{
    units::{Bytes, Millicores, Resource, Time},
    wire::{Message, Orders},
};
use trimtab_engine::{
    cluster::{Pod, PowerState, WorkloadId},
    effect::{Effect, Mark, Operation, Record, Replace, Resize},
    event::{Event, Object},
    policy::Pause,
    resources::{Field, Resources},
    view::{Cause, Entry, Outcome, Step},
};
use trimtab_sim::{Power, World};

/// The figures of the docs. They are not imported, so that a change of the engine's does not pass.
const MEMORY_HEADROOM: f64 = 1.4;
const RESIZES_PER_DAY: usize = 24;

macro_rules! check {
    ($condition:expr, $($violation:tt)*) => {
        if !$condition {
            return Err(format!($($violation)*));
        }
    };
}

pub struct Checker {
    /// The learner then has no way to tell how long it has waited, so no wait is checked.
    pub has_clock_jumped: bool,
    consent: Consent,
    now: Time,
    told: Told,
    stored: Stored,
    /// The journal's entries by ID, stored or not.
    entries: BTreeMap<u64, Entry>,
    /// By UID.
    pods: BTreeMap<String, PodHistory>,
    /// By tag, when an image was first seen.
    rollouts: BTreeMap<String, Time>,
}

/// What the running learner has been told.
#[derive(Default)]
struct Told {
    /// By UID.
    pods: BTreeMap<String, Pod>,
    replicas: BTreeMap<WorkloadId, Option<u32>>,
    pause: Option<Pause>,
    is_disk_full: bool,
    /// When the last event was sent.
    as_of: Time,
}

/// The workloads of which the database knows an image, and those of which it has a cap.
#[derive(Default)]
struct Stored {
    images: BTreeSet<WorkloadId>,
    caps: BTreeSet<WorkloadId>,
}

#[derive(Default)]
struct PodHistory {
    tag: String,
    /// At each step, what it held and the limit in its cgroup.
    memory: BTreeMap<Time, (Bytes, Option<Bytes>)>,
    cpu_resizes: usize,
    is_rolled_back: bool,
}

fn declared(world: &World, id: &WorkloadId) -> Resources {
    world.workloads[id].template.object.containers[0].spec
}

fn is_lower(field: Field, old: Resources, new: Resources) -> bool {
    old.get(field).is_some() && new.get(field) < old.get(field)
}

impl Checker {
    pub fn new(consent: Consent, world: &World) -> Self {
        let mut pods = BTreeMap::new();
        for pod in world.pods().map(|pod| &pod.object) {
            let cpu_resizes = pod.safeguards.resizes.cpu.spent(START).count();
            let tag = pod.containers[0].tag.clone();
            pods.insert(pod.uid.clone(), PodHistory { tag, cpu_resizes, ..PodHistory::default() });
        }
        let (has_clock_jumped, told, stored, entries, rollouts) = Default::default();
        Self { has_clock_jumped, consent, now: START, told, stored, entries, pods, rollouts }
    }

    pub fn learner_restarted(&mut self) {
        self.told = Told::default();
    }

    /// To a standby no image is new, since it has no history of an older one.
    pub fn database_lost(&mut self) {
        self.stored = Stored::default();
        self.rollouts.clear();
    }

    pub fn learner_told(&mut self, event: &Event, sent: Time) {
        self.told.as_of = sent;
        match event {
            Event::Put(Object::Pod(pod)) => _ = self.told.pods.insert(pod.uid.clone(), Pod::clone(pod)),
            Event::Removed(Object::Pod(pod)) => _ = self.told.pods.remove(&pod.uid),
            Event::Put(Object::Workload(workload)) => {
                self.told.replicas.insert(workload.id.clone(), workload.replicas);
            }
            Event::Put(Object::Pause(pause)) => self.told.pause = Some(pause.clone()),
            Event::Removed(Object::Pause(_)) => self.told.pause = None,
            Event::Storage(result) => self.told.is_disk_full = result.is_err(),
            _ => {}
        }
    }

    pub fn stored(&mut self, record: &Record) {
        match record {
            Record::Memo(key, _) => _ = self.stored.images.insert(key.workload.clone()),
            Record::Entry(entry) if entry.step == Some(Step::Cap) => {
                self.stored.caps.insert(entry.workload.clone());
            }
            _ => {}
        }
    }

    /// The API server has taken it.
    pub fn resized(&mut self, resize: &Resize) {
        let (Some(entry), Some(history)) = (self.entries.get(&resize.entry), self.pods.get_mut(&resize.pod.uid)) else {
            return;
        };
        // A later learner may have used the ID again.
        if entry.pod_uid != resize.pod.uid {
            return;
        }
        history.is_rolled_back |= entry.cause == Cause::Rollback;
        if !entry.cause.is_urgent() && resize.containers.values().any(|it| it.cpu_request.or(it.cpu_limit).is_some()) {
            history.cpu_resizes += 1;
        }
    }

    /// The pause that covers a workload's pod on this node.
    fn pause_of(&self, workload: &WorkloadId, node: &str) -> Option<&Pause> {
        let pause = self.told.pause.as_ref()?;
        (pause.scope.matches(workload) && pause.node.as_ref().is_none_or(|name| name == node)).then_some(pause)
    }

    /// A pause allows no change, and a revert only its own.
    fn is_paused(&self, pod: &Pod, cause: Cause) -> bool {
        self.pause_of(&pod.workload, &pod.node).is_some_and(|pause| pause.revert.is_none() || cause != Cause::Revert)
    }

    /// Whether the learner can have had less than this much history since then. One sample covers a whole step.
    fn is_too_soon(&self, since: Time, needed: Duration) -> bool {
        !self.has_clock_jumped && self.now.since(since) + SAMPLE_EVERY < needed
    }

    /// When the pod's image was first seen, if cuts must still wait for it.
    fn new_image_since(&self, pod: &Pod) -> Option<Time> {
        self.rollouts.get(&pod.containers[0].tag).copied().filter(|since| self.is_too_soon(*since, NEW_IMAGE_FOR))
    }

    /// Of what the learner wants done.
    pub fn check(&mut self, effect: &Effect) -> Result<(), String> {
        match effect {
            Effect::Persist(Record::Entry(entry)) => {
                self.entries.insert(entry.id, entry.clone());
                self.check_entry(entry)
            }
            Effect::Cluster(operation) => self.check_operation(operation),
            Effect::Publish { message: Message::Orders(orders), .. } => self.check_orders(orders),
            _ => Ok(()),
        }
    }

    fn check_entry(&self, entry: &Entry) -> Result<(), String> {
        if entry.outcome != Outcome::Pending {
            return Ok(());
        }
        let gives_back = entry.cause.is_urgent() || entry.step == Some(Step::Power { on: true });
        check!(gives_back || !self.told.is_disk_full, "rule 6: begun on a full disk: {} {entry}", entry.workload);

        if entry.step == Some(Step::Cap) {
            let pods = self.told.pods.values().filter(|pod| pod.workload == entry.workload && !pod.node.is_empty());
            // The watch may have shown the image only now.
            let mut new_images = pods.filter_map(|pod| self.new_image_since(pod));
            let is_new = new_images.any(|since| self.now.since(since) > LONGEST_DELAY + SAMPLE_EVERY);
            check!(!is_new, "rule 4: capped under a new image: {}", entry.workload);
        }
        Ok(())
    }

    fn check_orders(&self, orders: &Orders) -> Result<(), String> {
        for order in &orders.containers {
            let pod = &self.told.pods[&order.pod_uid];
            check!(self.pause_of(&pod.workload, &pod.node).is_none(), "pause: an agent has orders for {}", pod.name);
            let is_capped = order.cpu_cap.is_some() || order.memory_cap.is_some();
            check!(
                !is_capped || self.stored.caps.contains(&pod.workload),
                "rule 6: capped, but not in the journal: {}",
                pod.name
            );
        }
        Ok(())
    }

    fn check_operation(&self, operation: &Operation) -> Result<(), String> {
        let Some(id) = operation.entry() else {
            if let Operation::Scale { workload, replicas, .. } = operation {
                check!(self.told.replicas[workload] == Some(*replicas), "rule 6: not in the journal: {operation:?}");
            }
            return if let Operation::Mark(mark) = operation { self.check_mark(mark) } else { Ok(()) };
        };
        let entry = self.entries.get(&id).ok_or_else(|| format!("rule 6: not in the journal: {operation:?}"))?;

        match operation {
            Operation::Resize(resize) => {
                let pod = &self.told.pods[&resize.pod.uid];
                let old = pod.containers[0].spec;
                let new = resize.containers["app"].over(&old);
                let is_added = Field::ALL.into_iter().any(|field| old.get(field).is_none() && new.get(field).is_some());
                check!(!is_added, "rule 3: a field is added to {}: {new:?}", pod.name);
                self.check_memory(pod, old, new)?;
                self.check_sizes(pod, old, new, entry.cause)
            }
            Operation::Replace(change) => self.check_replacement(change, entry.cause),
            Operation::Evict { pod, .. } => {
                check!(
                    !self.is_paused(&self.told.pods[&pod.uid], entry.cause),
                    "pause: a replacement of {} goes on",
                    pod.name
                );
                Ok(())
            }
            Operation::Scale { workload, replicas, .. } => self.check_scaling(workload, *replicas, entry.cause),
            Operation::Mark(mark) => self.check_mark(mark),
            _ => Ok(()),
        }
    }

    fn check_replacement(&self, change: &Replace, cause: Cause) -> Result<(), String> {
        let pod = &self.told.pods[&change.pod.uid];
        let allow = self.consent.allowed(&pod.workload).unwrap_or_default();
        let is_allowed = match change.node {
            Some(_) => allow.moves || self.consent.may_drain(&pod.workload),
            None => allow.restart,
        };
        check!(is_allowed && pod.placement.pinned.is_none(), "rule 3: {} may not be replaced", pod.name);

        let goes_to_pause = change.node.as_ref().is_some_and(|to| self.pause_of(&pod.workload, to).is_some());
        check!(!self.is_paused(pod, cause) && !goes_to_pause, "pause: a replacement of {}", pod.name);
        let has_one = self.told.pods.values().any(|other| other.replaces.as_ref() == Some(&pod.uid));
        check!(!has_one, "moves: a second replacement for {}", pod.name);
        Ok(())
    }

    fn check_scaling(&self, workload: &WorkloadId, replicas: u32, cause: Cause) -> Result<(), String> {
        let in_graph = self.consent.has_graph && workload.namespace == "mesh";
        let is_allowed = in_graph || self.consent.allowed(workload).is_some_and(|allow| allow.scale);
        check!(is_allowed, "rule 7: {workload} may not be scaled");
        check!(replicas > 0 && (!in_graph || replicas <= MOST_REPLICAS), "rule 5: {replicas} of {workload}");

        let is_paused = self.told.pods.values().any(|pod| pod.workload == *workload && self.is_paused(pod, cause));
        check!(!is_paused, "pause: a scaling of {workload}");
        Ok(())
    }

    fn check_mark(&self, mark: &Mark) -> Result<(), String> {
        check!(self.consent.has_power_plan && mark.node != "a", "rule 2: {} may not be cordoned", mark.node);
        let goes_off = mark.note.is_some_and(|note| matches!(note.state, PowerState::Draining | PowerState::Stopping));
        // No pause of one workload matches that with no name.
        let is_paused = self.pause_of(&WorkloadId::default(), &mark.node).is_some();
        check!(!(goes_off && is_paused), "pause: a drain of {}", mark.node);
        Ok(())
    }

    /// Rule 1, by the reading that the learner has just got.
    fn check_memory(&self, pod: &Pod, old: Resources, new: Resources) -> Result<(), String> {
        let reading = self.pods.get(&pod.uid).and_then(|history| history.memory.get(&self.told.as_of));
        let (Some(&(held, in_cgroup)), Some(limit)) = (reading, new.memory_limit) else { return Ok(()) };

        let is_lowered = new.memory_limit < old.memory_limit;
        check!(
            !is_lowered || limit >= held.times(MEMORY_HEADROOM),
            "rule 1: under the floor: {} holds {held}, and gets {limit}",
            pod.name
        );
        let is_rescued = in_cgroup > old.memory_limit.max(pod.containers[0].in_force().memory_limit);
        check!(!is_rescued || Some(limit) >= in_cgroup, "rule 1: a rescue is lost: {} gets {limit}", pod.name);
        Ok(())
    }

    /// Of a resize, or of what the webhook gave a new pod.
    fn check_sizes(&self, pod: &Pod, old: Resources, new: Resources, cause: Cause) -> Result<(), String> {
        let (name, declared) = (&pod.name, pod.declared(&pod.containers[0]));
        check!(self.consent.allowed(&pod.workload).is_some(), "rules 2 and 8: {name} is not managed");
        check!(!self.is_paused(pod, cause), "pause: a resize of {name} to {new:?}");

        let keeps_limits = new.cpu_limit == old.cpu_limit && new.memory_limit >= declared.memory_limit;
        check!(keeps_limits || self.consent.may_set_limits(), "rule 3: a limit is cut: {name} gets {new:?}");
        check!(new.fields().all(|(_, amount)| amount > 0), "rule 4: {name} gets {new:?}");
        for (resource, most) in [(Resource::Cpu, Millicores::from_cores(MOST_CORES).0), (Resource::Memory, MOST_HELD.0)]
        {
            let bound = (3 * most).max(old.request(resource));
            check!(new.request(resource) <= bound, "rule 5: {name} gets {new:?}");
        }
        if cause.is_urgent() {
            return Ok(());
        }

        check!(!self.is_too_soon(START, WARM_UP), "rule 4: no warm-up: {name} gets {new:?}");
        let changes_cpu = (new.cpu_request, new.cpu_limit) != (old.cpu_request, old.cpu_limit);
        let is_spent = self.pods.get(&pod.uid).is_some_and(|history| history.cpu_resizes >= RESIZES_PER_DAY);
        check!(!(changes_cpu && is_spent) || self.has_clock_jumped, "budget: {name} has had its resizes for the day");

        for field in Field::ALL.into_iter().filter(|field| is_lower(*field, old, new)) {
            self.check_cut(pod, field, new, cause)?;
        }
        Ok(())
    }

    fn check_cut(&self, pod: &Pod, field: Field, new: Resources, cause: Cause) -> Result<(), String> {
        let (name, resource) = (&pod.name, field.resource());
        check!(self.new_image_since(pod).is_none(), "rule 4: cut under a new image: the {field} of {name}");
        let is_rolled_back = self.pods.get(&pod.uid).is_some_and(|history| history.is_rolled_back);
        check!(!is_rolled_back || self.has_clock_jumped, "harm: the {field} of {name} is cut again");

        // A quota does not wait for history.
        if cause == Cause::Quota || self.consent.has_quota(resource) {
            return Ok(());
        }
        let half = pod.declared(&pod.containers[0]).get(field).map(|declared| declared / 2);
        let is_full_cut = new.get(field) < half;
        check!(
            !(is_full_cut && self.is_too_soon(START, FULL_CUTS_AFTER)),
            "rule 4: an early full cut: the {field} of {name}"
        );
        let is_limit = matches!(field, Field::Limit(_));
        check!(
            !(is_limit && self.is_too_soon(START, LOWER_LIMITS_AFTER)),
            "rule 4: an early cut of a limit: the {field} of {name}"
        );
        Ok(())
    }

    pub fn after_step(&mut self, world: &mut World) -> Result<(), String> {
        self.now = world.now;
        for pod in world.pods() {
            self.follow_pod(pod, declared(world, &pod.object.workload))?;
        }

        for node in world.nodes.values_mut() {
            let name = &node.object.name;
            check!(node.power == Power::On || node.pods.is_empty(), "power: {name} is off with pods on it");
            check!(node.power != Power::Off || node.object.power.is_some(), "power: {name} is off, and forgotten");
            for pod in node.pods.iter_mut().filter(|pod| self.consent.allowed(&pod.object.workload).is_none()) {
                check!(is_untouched(pod), "rules 2 and 8: an agent has written to {}", pod.object.name);
            }
        }
        check!(world.tally.unclean_cuts == 0, "power: a running node was cut");
        Ok(())
    }

    fn follow_pod(&mut self, pod: &trimtab_sim::Pod, declared: Resources) -> Result<(), String> {
        let (object, container) = (&pod.object, &pod.object.containers[0]);
        let noted = object.declared(container);
        check!(declared.over(&noted) == noted, "rule 6: the old sizes are lost: {} has {noted:?}", object.name);

        if !self.pods.contains_key(&object.uid) {
            let is_first = !self.pods.values().any(|history| history.tag == container.tag);
            if is_first && self.stored.images.contains(&object.workload) {
                self.rollouts.insert(container.tag.clone(), self.now);
            }
            // A replacement was admitted before the last events, which may have brought a pause.
            if object.admitted.is_some() && object.replaces.is_none() {
                // The webhook is asked before a pod has a node.
                let unscheduled = Pod { node: String::new(), ..object.clone() };
                self.check_sizes(&unscheduled, declared, container.spec, Cause::Admission)?;
            }
        }

        let is_reverted = self.pause_of(&object.workload, &object.node).is_some_and(|pause| pause.revert.is_some());
        let history = self.pods.entry(object.uid.clone()).or_default();
        history.tag.clone_from(&container.tag);
        history.memory.insert(self.now, (pod.held(), pod.memory_max()));
        // A revert takes all of Trimtab's notes off a pod.
        if is_reverted {
            (history.cpu_resizes, history.is_rolled_back) = (0, false);
        }
        Ok(())
    }
}

/// Its cgroup is as the kubelet made it.
fn is_untouched(pod: &mut trimtab_sim::Pod) -> bool {
    let spec = pod.object.containers[0].in_force();
    pod.cgroup(0).is_none_or(|it| {
        let cores = it.bandwidth.cores().map(Millicores::from_cores);
        it.high == Limit::Max && it.max.finite() == spec.memory_limit && cores == spec.cpu_limit
    })
}

/// Rule 6, once no policy is left. A memory limit that is still needed stays, as does a request that has no room to grow.
pub fn undone(world: &World) -> Result<(), String> {
    for pod in world.pods() {
        let (object, declared) = (&pod.object, declared(world, &pod.object.workload));
        let spec = object.containers[0].spec;
        let is_needed = spec.memory_limit > declared.memory_limit
            && Some(pod.held().times(MEMORY_HEADROOM)) > declared.memory_limit;
        let node = &world.nodes[&object.node];
        let lacks_room = |resource: Resource| {
            let taken: u64 = node.pods.iter().map(|pod| pod.object.requests()[resource]).sum();
            taken - spec.request(resource) + declared.request(resource) > node.object.allocatable.get(resource)
        };
        // A resize cannot change the class, so the limits of a Guaranteed pod stay with its requests.
        let is_guaranteed = declared.is_guaranteed() && spec.is_guaranteed();
        let kept = Resources::from_fn(|field| {
            spec.get(field).filter(|_| match field {
                Field::Request(resource) => lacks_room(resource),
                Field::Limit(resource) if is_guaranteed && lacks_room(resource) => true,
                Field::Limit(resource) => resource == Resource::Memory && is_needed,
            })
        });
        check!(kept.over(&declared).over(&spec) == spec, "rule 6: left over: {} at {spec:?}", object.name);
        check!(object.replaces.is_none(), "rule 6: left over: the replacement {}", object.name);
    }
    for workload in world.workloads.values().map(|it| &it.object) {
        let declared = if ["roomy", "front"].contains(&workload.id.name.as_str()) { 2 } else { 1 };
        check!(
            workload.replicas == Some(declared),
            "rule 6: left over: {} at {:?} replicas",
            workload.id,
            workload.replicas
        );
    }
    for (name, node) in &world.nodes {
        check!(node.power == Power::On && !node.object.cordoned, "rule 6: left over: {name} is off or cordoned");
    }
    Ok(())
}

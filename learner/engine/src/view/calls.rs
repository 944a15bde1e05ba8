//! Who calls whom, from the connections that agents report, and how much they exchange.

use super::View;
use crate::{
    IndexMap,
    cluster::{Pod, Service, WorkloadId},
    effect::Effect,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    time::Duration,
};
use trimtab_common::{
    units::{DAY, HOUR, MINUTE, Time},
    wire::{Connections, MOST_CALLS, MOST_LISTENING_PORTS},
};

/// So that a weekly call stays in the graph.
const REMEMBERED_FOR: Duration = Duration::from_secs(8 * DAY.as_secs());
/// A call that is known is stored again only so often.
const STORED_EVERY: Duration = DAY;
const MOST_CALLEES: usize = 256;
const REVIEWED_EVERY: Duration = Duration::from_secs(5);
/// How long after its end a connection can still be reported.
const LINGERS: Duration = Duration::from_secs(3 * MINUTE.as_secs());
/// The span that traffic is a mean of.
const TRAFFIC_OVER: Duration = HOUR;

/// The caller and the callee.
pub type Call = (WorkloadId, WorkloadId);

/// Which calls there are is stored with each caller. This is the rest.
#[derive(Debug, Default)]
pub struct Calls {
    /// By node.
    unread: BTreeMap<String, Vec<(IpAddr, SocketAddr)>>,
    /// By pod UID.
    networks: IndexMap<String, Network>,
    owners: BTreeMap<IpAddr, Owner>,
    /// Those seen in the last hours.
    recent: BTreeMap<Call, Activity>,
    first_review: Option<Time>,
    last_review: Time,
}

#[derive(Debug)]
struct Network {
    listening: Vec<u16>,
    bytes: u64,
    at: Time,
    bytes_a_second: Option<f64>,
}

/// The pod that has an address, or had it a moment ago.
#[derive(Debug)]
struct Owner {
    workload: WorkloadId,
    pod_uid: String,
    node: String,
    seen: Time,
    /// Another workload had it until then, so a connection may be either's.
    taken_over: Option<Time>,
}

#[derive(Clone, Copy, Debug)]
pub struct Activity {
    pub last_seen: Time,
    /// An estimate.
    pub bytes_a_second: Option<f64>,
}

impl Calls {
    pub fn recent(&self) -> &BTreeMap<Call, Activity> {
        &self.recent
    }

    /// Whether agents have had the time to report what goes on, as they have not just after a start.
    pub fn is_settled(&self, now: Time) -> bool {
        self.first_review.is_some_and(|first| now.since(first) >= LINGERS)
    }

    pub(super) fn note_address(&mut self, pod: &Pod, now: Time) {
        let Some(address) = pod.ip else { return };
        let taken_over = match self.owners.get(&address).filter(|last| now.since(last.seen) < LINGERS) {
            Some(last) if last.workload != pod.workload => Some(now),
            last => last.and_then(|last| last.taken_over),
        };
        let (workload, pod_uid, node) = (pod.workload.clone(), pod.uid.clone(), pod.node.clone());
        self.owners.insert(address, Owner { workload, pod_uid, node, seen: now, taken_over });
    }

    /// A Service may select a worker too, by labels that it shares with the server.
    fn may_serve(&self, pod: &Pod) -> bool {
        pod.ready && self.networks.get(&pod.uid).is_none_or(|network| !network.listening.is_empty())
    }

    fn listens(&self, owner: &Owner, port: u16) -> bool {
        self.networks.get(&owner.pod_uid).is_some_and(|network| network.listening.contains(&port))
    }
}

/// The pods that have each label, by namespace, key and value.
struct ByLabel<'a>(IndexMap<[&'a str; 3], Vec<&'a Pod>>);

impl<'a> ByLabel<'a> {
    fn of(pods: impl Iterator<Item = &'a Pod>) -> Self {
        let mut index = IndexMap::<_, Vec<_>>::default();
        for pod in pods {
            for (key, value) in &pod.labels {
                index.entry([pod.workload.namespace.as_str(), key, value]).or_default().push(pod);
            }
        }
        Self(index)
    }

    fn workloads_behind(&self, service: &'a Service) -> BTreeSet<&'a WorkloadId> {
        let with_one_label =
            service.selector.iter().map(|(key, value)| self.0.get(&[service.namespace.as_str(), key, value]));
        let fewest = with_one_label.min_by_key(|pods| pods.map(Vec::len)).flatten();
        let has_all = |pod: &&&Pod| service.selector.iter().all(|(key, value)| pod.labels.get(key) == Some(value));
        fewest.into_iter().flatten().filter(has_all).map(|pod| &pod.workload).collect()
    }
}

impl View {
    /// Those whose two workloads exist, each with when it was last stored.
    pub fn known_calls(&self) -> impl Iterator<Item = (&WorkloadId, &WorkloadId, Time)> {
        self.workloads.states().keys().flat_map(|caller| self.calls_of(caller))
    }

    pub(super) fn known_calls_from(&self, namespace: &str) -> impl Iterator<Item = (&WorkloadId, &WorkloadId, Time)> {
        let first = WorkloadId { namespace: namespace.into(), ..WorkloadId::default() };
        let callers = self.workloads.states().range(first..).map(|(id, _)| id);
        callers.take_while(move |id| id.namespace == namespace).flat_map(|caller| self.calls_of(caller))
    }

    fn calls_of<'a>(&'a self, caller: &'a WorkloadId) -> impl Iterator<Item = (&'a WorkloadId, &'a WorkloadId, Time)> {
        let state = self.workloads.state(caller).filter(|_| self.cluster.has_workload(caller));
        let calls = state.into_iter().flat_map(|state| &state.calls);
        calls.filter(|(callee, _)| self.cluster.has_workload(callee)).map(move |(callee, at)| (caller, callee, *at))
    }

    pub(super) fn take_connections(&mut self, node: String, Connections { mut calls, pods }: Connections) {
        for mut pod in pods.into_iter().filter(|pod| self.cluster.pod_on(&node, &pod.pod_uid).is_some()) {
            let bytes_a_second = self.calls.networks.get(&pod.pod_uid).and_then(|last| {
                let span = Some(self.now.since(last.at)).filter(|span| !span.is_zero())?;
                Some(pod.bytes.checked_sub(last.bytes)? as f64 / span.as_secs_f64())
            });
            pod.listening.truncate(MOST_LISTENING_PORTS);
            let network = Network { listening: pod.listening, bytes: pod.bytes, at: self.now, bytes_a_second };
            self.calls.networks.insert(pod.pod_uid, network);
        }
        calls.truncate(MOST_CALLS);
        self.calls.unread.insert(node, calls);
    }

    /// Looks at every pod, so it takes the connections of many nodes at once.
    pub(super) fn review_calls(&mut self, effects: &mut Vec<Effect>) {
        let now = self.now;
        let since_last = Duration::from_secs(now.0.abs_diff(self.calls.last_review.0));
        if self.calls.unread.is_empty() || since_last < REVIEWED_EVERY {
            return;
        }
        self.calls.last_review = now;
        self.calls.first_review.get_or_insert(now);

        self.follow_addresses();
        for call in self.read_calls() {
            self.store_call(&call, effects);
            self.calls.recent.entry(call).or_insert(Activity { last_seen: now, bytes_a_second: None }).last_seen = now;
        }
        self.calls.unread.clear();
        self.forget_calls(effects);
        self.estimate_traffic(since_last);
        self.complete_graphs();
    }

    fn follow_addresses(&mut self) {
        let now = self.now;
        self.cluster.pods().for_each(|pod| self.calls.note_address(pod, now));
        self.calls.owners.retain(|_, owner| now.since(owner.seen) < LINGERS);
        self.calls.networks.retain(|uid, _| self.cluster.pod(uid).is_some());
    }

    /// A pod on its host's network shares that address with whatever else runs there.
    fn owner_of(&self, address: IpAddr) -> Option<&Owner> {
        let owner = self.calls.owners.get(&address)?;
        let is_hosts = self.cluster.node(&owner.node)?.addresses.contains(&address.to_string());
        (!is_hosts && owner.taken_over.is_none_or(|at| self.now.since(at) >= LINGERS)).then_some(owner)
    }

    /// A node speaks only for calls from or to its own pods.
    fn read_calls(&self) -> BTreeSet<Call> {
        let by_label = ByLabel::of(self.cluster.pods().filter(|pod| self.calls.may_serve(pod)));
        let (mut calls, mut behind) = (BTreeSet::new(), BTreeMap::new());
        for (node, connections) in &self.calls.unread {
            for (from, to) in connections {
                let Some(caller) = self.owner_of(*from) else { continue };
                if let Some(service) = self.cluster.service_at(to.ip())
                    && caller.node == *node
                {
                    let callees = behind.entry(to.ip()).or_insert_with(|| by_label.workloads_behind(service));
                    calls.extend(callees.iter().map(|callee| (&caller.workload, *callee)));
                }
                // The sockets of a server that has just ended would otherwise pass for its calls to its clients.
                if let Some(callee) = self.owner_of(to.ip())
                    && self.calls.listens(callee, to.port())
                    && (caller.node == *node || callee.node == *node)
                {
                    calls.insert((&caller.workload, &callee.workload));
                }
            }
        }
        // A Job on its own does not come back, unlike one of a CronJob.
        calls.retain(|(caller, callee)| caller != callee && caller.kind != "Job" && callee.kind != "Job");
        calls.into_iter().map(|(a, b)| (a.clone(), b.clone())).collect()
    }

    fn store_call(&mut self, (caller, callee): &Call, effects: &mut Vec<Effect>) {
        let (now, known) = (self.now, self.workloads.state(caller).map_or(&[][..], |state| &state.calls));
        let is_due = match known.iter().find(|(other, _)| other == callee) {
            Some((_, stored)) => now.since(*stored) >= STORED_EVERY,
            None => self.calls_of(caller).count() < MOST_CALLEES,
        };
        if is_due {
            self.amend_workload(caller, effects, |state| {
                state.calls.retain(|(other, _)| other != callee);
                state.calls.push((callee.clone(), now));
                state.calls.sort();
            });
        }
    }

    fn forget_calls(&mut self, effects: &mut Vec<Effect>) {
        let now = self.now;
        let is_current = move |(_, at): &(WorkloadId, Time)| now.since(*at) < REMEMBERED_FOR;
        let with_old = self.workloads.states().iter().filter(|(_, state)| !state.calls.iter().all(is_current));
        for caller in with_old.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.amend_workload(&caller, effects, |state| state.calls.retain(is_current));
        }
        self.calls.recent.retain(|_, activity| now.since(activity.last_seen) < 3 * TRAFFIC_OVER);
    }

    /// The kernel counts bytes for each pod, not for each connection. So a workload's are shared out among those that it
    /// is connected to now, by how busy they are, and a call gets the lesser share of its two ends.
    fn estimate_traffic(&mut self, since_last: Duration) {
        let mut own = BTreeMap::<&WorkloadId, f64>::new();
        for pod in self.cluster.pods() {
            if let Some(rate) = self.calls.networks.get(&pod.uid).and_then(|network| network.bytes_a_second) {
                *own.entry(&pod.workload).or_default() += rate;
            }
        }

        let now = self.now;
        let is_open = |activity: &Activity| now.since(activity.last_seen) < LINGERS;
        let mut of_peers = BTreeMap::<WorkloadId, f64>::new();
        for ((caller, callee), _) in self.calls.recent.iter().filter(|(_, activity)| is_open(activity)) {
            *of_peers.entry(caller.clone()).or_default() += own.get(callee).unwrap_or(&0.0);
            *of_peers.entry(callee.clone()).or_default() += own.get(caller).unwrap_or(&0.0);
        }

        let weight = since_last.div_duration_f64(TRAFFIC_OVER).min(1.0);
        for ((caller, callee), activity) in &mut self.calls.recent {
            let rate = match own.get(caller).zip(own.get(callee)) {
                _ if !is_open(activity) => 0.0,
                Some((one, other)) => one * other / of_peers[caller].max(of_peers[callee]).max(1.0),
                None => continue,
            };
            activity.bytes_a_second = Some(activity.bytes_a_second.map_or(rate, |mean| mean + weight * (rate - mean)));
        }
    }
}

#[cfg(test)]
mod tests;

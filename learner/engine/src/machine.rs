//! The state machine's state, and where each event goes.

mod answers;
mod changes;
mod learning;
mod nodes;
mod quotas;

use crate::{
    Settings,
    case::{Case, Part},
    cluster::{Cluster, Node, Object},
    effect::{Baseline, Effect, Event, Operation, Record, StoredModel},
    fleet::{self, Agent},
    governance::{NodeRule, govern},
    history::{Memo, Series, SeriesKey},
    journal::{Entry, Journal},
    policy::PolicyStatus,
};
use changes::Progress;
use std::collections::BTreeMap;
use trimtab_common::{
    forecast::Forecaster,
    units::{HOUR, Time},
    wire::Dropped,
};

/// What an earlier learner stored. Its samples follow through [`Engine::replay`].
#[derive(Debug, Default)]
pub struct Restored {
    pub memos: Vec<(SeriesKey, Memo)>,
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub baselines: Vec<Baseline>,
    pub model: Option<StoredModel>,
}

#[derive(Debug)]
pub struct Engine {
    settings: Settings,
    cluster: Cluster,
    synced: bool,
    connected: bool,
    agents: BTreeMap<String, Agent>,
    series: BTreeMap<SeriesKey, Series>,
    journal: Journal,
    /// By pod UID.
    progress: BTreeMap<String, Progress>,
    baselines: Vec<Baseline>,
    model: StoredModel,
    /// By policy UID: what was last written.
    statuses: BTreeMap<String, PolicyStatus>,
    /// The start of the step of history that is open.
    step: Time,
    next_training: Time,
    next_expiry: Time,
    models_pushed: u64,
    dropped: Dropped,
    effects: Vec<Effect>,
}

impl Engine {
    /// `shipped` is the model to start with if none was stored.
    pub fn new(settings: Settings, restored: Restored, shipped: Forecaster, now: Time) -> Self {
        let mut journal = Journal::default();
        restored.entries.into_iter().for_each(|entry| journal.add(entry));
        // The first retraining comes early, since the shipped model has never seen this fleet.
        let first_training = now + settings.retrain_every / 4;
        let next_training =
            restored.model.as_ref().map_or(first_training, |model| model.checked + settings.retrain_every);
        Self {
            cluster: Cluster::default(),
            synced: false,
            connected: false,
            agents: BTreeMap::new(),
            series: restored.memos.into_iter().map(|(key, memo)| (key, Series::new(memo, now))).collect(),
            journal,
            progress: BTreeMap::new(),
            baselines: restored.baselines,
            model: restored.model.unwrap_or(StoredModel { model: shipped, checked: now }),
            statuses: BTreeMap::new(),
            step: now,
            next_training: next_training.min(first_training),
            next_expiry: now + HOUR,
            models_pushed: 0,
            dropped: Dropped::default(),
            effects: Vec::new(),
            settings,
        }
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Effect> {
        match event {
            Event::Put(object) => {
                if let Object::Pod(pod) = &object {
                    self.note_readiness(pod, now);
                }
                self.cluster.put(object);
            }
            Event::Removed(object) => self.cluster.remove(object),
            Event::Synced => self.synced = true,
            Event::Tick if self.synced => self.tick(now),
            Event::Tick => {}
            Event::Connected => self.reconnected(),
            Event::Disconnected => self.connected = false,
            Event::Message { node, channel, payload } => self.receive(node, channel, &payload, now),
            Event::Resized { entry, result } => self.resized(entry, result, now),
            Event::Retrained(candidate) => self.retrained(candidate, now),
        }
        std::mem::take(&mut self.effects)
    }

    fn tick(&mut self, now: Time) {
        self.close_step(now);
        self.expire(now);
        self.retrain(now);
        self.forget_pods(now);
        self.forget_baselines();
        self.forget_agents(now);
        for node in self.cluster.nodes.keys().cloned().collect::<Vec<_>>() {
            self.reconcile(&node, None, now);
        }
        let statuses: BTreeMap<_, _> = self.policy_statuses().collect();
        let changed = statuses.iter().filter(|(uid, status)| self.statuses.get(*uid) != Some(status));
        self.effects.extend(changed.map(|(_, status)| Effect::Cluster(Operation::PolicyStatus(status.clone()))));
        self.statuses = statuses;
    }

    /// Looks at every pod of a node. `answered` is the orders that a report has just this moment answered.
    fn reconcile(&mut self, node: &str, answered: Option<u64>, now: Time) {
        let Some(node) = self.cluster.nodes.get(node).cloned().filter(|_| self.synced) else { return };
        self.learn_lessons(&node, now);
        self.measure_baselines(&node, now);
        self.advance_changes(&node, answered, now);
        self.issue_orders(&node, now);
    }

    fn persist(&mut self, record: Record) {
        self.effects.push(Effect::Persist(record));
    }

    fn cases<'a>(&'a self, node: &'a Node, now: Time) -> impl Iterator<Item = Case<'a>> {
        let rule = NodeRule::of(&self.cluster, node);
        let report = self.agents.get(&node.name).and_then(|agent| agent.current(now));
        self.cluster.pods_on(&node.name).map(move |pod| {
            let parts = pod.containers.iter().map(|container| Part {
                container,
                declared: pod.declared(container),
                reading: report.and_then(|report| fleet::reading(report, pod, container)),
                series: self.series.get(&SeriesKey::of(pod, container, node)),
            });
            Case {
                now,
                settings: &self.settings,
                cluster: &self.cluster,
                node,
                report,
                pod,
                governance: govern(&self.cluster, &rule, pod),
                journal: self.journal.of(&pod.uid),
                parts: parts.collect(),
            }
        })
    }
}

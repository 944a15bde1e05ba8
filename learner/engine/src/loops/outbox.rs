//! All that a loop can put out. Only a proposal can change a pod, a workload or a node, and that passes the gate.

use crate::{
    change::{Change, Proposal, Reason},
    cluster::Pod,
    effect::{Effect, Operation, Record},
    view::Update,
};
use trimtab_common::{
    forecast::Forecaster,
    model::Network,
    offload::{OffloadModel, Outcome},
    remedy::{Lesson, Meta},
    wire::{Message, Relay, Specialists},
};
use trimtab_power::Problem;
use trimtab_scaling::{model::Algorithm, shadow::Simulation};

#[derive(Debug)]
pub enum Output {
    Proposal(Proposal),
    Update(Update),
    Effect(Effect),
}

#[derive(Debug, Default)]
pub struct Outbox(Vec<Output>);

impl Outbox {
    pub fn into_outputs(self) -> Vec<Output> {
        self.0
    }

    pub fn propose(&mut self, change: Change, reason: Reason) {
        self.0.push(Output::Proposal(Proposal { change, reason }));
    }

    pub fn update(&mut self, update: Update) {
        self.0.push(Output::Update(update));
    }

    pub fn store(&mut self, record: Record) {
        self.effect(Effect::Persist(record));
    }

    /// As a Kubernetes Event.
    pub fn tell(&mut self, pod: &Pod, reason: &'static str, note: String) {
        self.effect(Effect::pod_event(pod, reason, note, false));
    }

    pub fn warn(&mut self, pod: &Pod, reason: &'static str, note: String) {
        self.effect(Effect::pod_event(pod, reason, note, true));
    }

    pub fn retry_scheduling(&mut self, pod: &Pod) {
        self.effect(Effect::Cluster(Operation::Retry(pod.into())));
    }

    pub fn register_webhook(&mut self, is_wanted: bool) {
        self.effect(Effect::Cluster(Operation::Webhook(is_wanted)));
    }

    pub fn send_survey(&mut self, node: &str, addresses: Vec<String>) {
        self.send(node, Message::Survey(addresses));
    }

    pub fn send_relay(&mut self, node: &str, relay: Relay) {
        self.send(node, Message::Relay(relay));
    }

    pub fn send_actor(&mut self, node: &str, actor: &Network) {
        self.send(node, Message::Actor(actor.to_bytes()));
        self.update(Update::ModelPushed);
    }

    pub fn send_forecaster(&mut self, node: &str, model: &Forecaster) {
        self.send(node, Message::Forecaster(model.to_bytes()));
        self.update(Update::ModelPushed);
    }

    /// `None` ends the node's trial of one.
    pub fn send_candidate(&mut self, node: &str, model: Option<&Forecaster>) {
        self.send(node, Message::Candidate(model.map(Forecaster::to_bytes).unwrap_or_default()));
    }

    pub fn send_specialists(&mut self, node: &str, specialists: Specialists) {
        self.send(node, Message::Specialists(specialists));
    }

    pub fn plan_power(&mut self, problem: Problem) {
        self.effect(Effect::PlanPower(problem.into()));
    }

    pub fn retrain_forecaster(&mut self, current: Forecaster, seed: u64) {
        self.effect(Effect::Retrain { current, seed });
    }

    pub fn retrain_meta(&mut self, current: Meta, lessons: Vec<Lesson>, seed: u64) {
        self.effect(Effect::RetrainMeta { current: current.into(), lessons, seed });
    }

    pub fn retrain_offload(&mut self, current: Option<OffloadModel>, outcomes: Vec<Outcome>, seed: u64) {
        self.effect(Effect::RetrainOffload { current, outcomes, seed });
    }

    pub fn train_graph(&mut self, key: &str, simulation: Simulation, seed: u64) {
        self.effect(Effect::TrainGraph { key: key.into(), simulation: simulation.into(), seed });
    }

    pub fn train_graph_in_job(&mut self, key: &str, algorithm: Algorithm, seed: u64) {
        self.effect(Effect::TrainGraphInJob { key: key.into(), algorithm, seed });
    }

    fn send(&mut self, node: &str, message: Message) {
        self.effect(Effect::Publish { node: node.into(), message });
    }

    fn effect(&mut self, effect: Effect) {
        self.0.push(Output::Effect(effect));
    }
}

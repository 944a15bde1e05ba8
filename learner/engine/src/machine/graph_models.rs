//! Has each graph's model trained, one at a time, and takes the result in.

use super::Engine;
use crate::effect::{Effect, Record};
use trimtab_common::units::{HOUR, Time};
use trimtab_scaling::shadow::{GraphModel, Simulation};

#[derive(Debug)]
pub struct Training {
    /// When the last one began.
    began: Option<Time>,
    is_running: bool,
    pub failure: Option<String>,
    /// The ID of the model that was last stored.
    stored: Option<u32>,
}

impl Training {
    pub fn new(has_model: bool, now: Time) -> Self {
        Self { began: has_model.then_some(now), is_running: false, failure: None, stored: None }
    }

    /// One that has not answered for an hour is lost.
    pub fn is_running(&self, now: Time) -> bool {
        self.is_running && self.began.is_some_and(|began| now.since(began) < HOUR)
    }
}

impl Engine {
    pub(super) fn train_graphs(&mut self, now: Time) {
        if self.flights.values().any(|flight| flight.training.is_running(now)) {
            return;
        }
        let (every, warm_up) = (self.settings.retrain_every, self.settings.warm_up);
        let due = self.flights.iter_mut().filter(|(_, flight)| {
            let autoscaler = &flight.autoscaler;
            let wait = match autoscaler.model() {
                Some(_) if autoscaler.out_of_range.is_some() => warm_up,
                Some(_) if autoscaler.is_model_in_charge() => every,
                _ => every / 4,
            };
            autoscaler.is_warm()
                && !autoscaler.has_candidate()
                && flight.training.began.is_none_or(|at| now.since(at) >= wait)
        });
        if let Some((key, flight)) = due.min_by_key(|(_, flight)| flight.training.began) {
            (flight.training.began, flight.training.is_running) = (Some(now), true);
            let (graph, key, seed) = (&self.cluster.graphs[key], key.clone(), now.0.unsigned_abs());
            if graph.trains_in_job {
                self.effects.push(Effect::TrainGraphInJob { key, algorithm: graph.spec.algorithm, seed });
            } else if let Some(simulation) = flight.autoscaler.simulation() {
                self.effects.push(Effect::TrainGraph { key, simulation: Box::new(simulation), seed });
            }
        }
    }

    /// What a graph's model is trained on, or why there is nothing yet.
    pub fn simulation(&self, key: &str) -> Result<Simulation, String> {
        let flight = self.flights.get(key).ok_or("there is no usable ServiceGraph of that name")?;
        flight.autoscaler.simulation().ok_or("that graph has too little history yet".into())
    }

    /// Takes a model that was trained elsewhere. The effects are records to store.
    pub fn offer_model(&mut self, key: &str, model: GraphModel) -> Result<Vec<Effect>, String> {
        self.graph_trained(key, Ok(model)).map(|()| std::mem::take(&mut self.effects))
    }

    pub(super) fn graph_trained(&mut self, key: &str, result: Result<GraphModel, String>) -> Result<(), String> {
        let flight = self.flights.get_mut(key).ok_or("there is no usable ServiceGraph of that name")?;
        let taken = result.and_then(|model| flight.autoscaler.take(&model).map_err(|error| error.to_string()));
        (flight.training.is_running, flight.training.failure) = (false, taken.clone().err());
        taken.map(|()| self.store_graph_models())
    }

    /// A retrained model is stored only once it has replaced the one before it.
    pub(super) fn store_graph_models(&mut self) {
        let gone = self.graph_models.extract_if(.., |key, _| !self.cluster.graphs.contains_key(key));
        self.effects.extend(gone.map(|(key, _)| Effect::Persist(Record::GraphModel(key, None))));
        for (key, flight) in &mut self.flights {
            let id = flight.autoscaler.model().map(|model| model.id);
            let is_new = std::mem::replace(&mut flight.training.stored, id) != id;
            let model = is_new.then(|| flight.autoscaler.stored()).flatten();
            if let Some(model) = model.filter(|model| self.graph_models.get(key) != Some(model)) {
                self.graph_models.insert(key.clone(), model.clone());
                self.effects.push(Effect::Persist(Record::GraphModel(key.clone(), Some(model))));
            }
        }
    }
}

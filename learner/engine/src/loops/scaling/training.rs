//! Has each graph's model trained, one at a time, and takes the result in.

use super::{GraphRun, Scaling};
use crate::{Settings, effect::Record, loops::Outbox, view::View};
use trimtab_common::units::{HOUR, Time};
use trimtab_scaling::shadow::{GraphModel, Simulation};

const UNKNOWN_GRAPH: &str = "there is no usable ServiceGraph of that name";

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

fn is_due(run: &GraphRun, settings: &Settings, now: Time) -> bool {
    let autoscaler = &run.autoscaler;
    let wait = match autoscaler.model() {
        Some(_) if autoscaler.out_of_range.is_some() => settings.warm_up,
        Some(_) if autoscaler.is_model_in_charge() => settings.retrain_every,
        _ => settings.retrain_every / 4,
    };
    autoscaler.is_warm() && !autoscaler.has_candidate() && run.training.began.is_none_or(|at| now.since(at) >= wait)
}

impl Scaling {
    pub(super) fn train_next(&mut self, view: &View, out: &mut Outbox) {
        if self.runs.values().any(|run| run.training.is_running(view.now)) {
            return;
        }
        let due = self.runs.iter_mut().filter(|(_, run)| is_due(run, &view.settings, view.now));
        let Some((key, run)) = due.min_by_key(|(_, run)| run.training.began) else { return };

        (run.training.began, run.training.is_running) = (Some(view.now), true);
        let (graph, seed) = (&view.policies.graphs()[key], view.now.0.unsigned_abs());
        if graph.trains_in_job {
            out.train_graph_in_job(key, graph.spec.algorithm, seed);
        } else if let Some(simulation) = run.autoscaler.simulation() {
            out.train_graph(key, simulation, seed);
        }
    }

    /// What a graph's model is trained on, or why there is nothing yet.
    pub fn simulation(&self, key: &str) -> Result<Simulation, String> {
        self.runs
            .get(key)
            .ok_or(UNKNOWN_GRAPH)?
            .autoscaler
            .simulation()
            .ok_or("that graph has too little history yet".into())
    }

    pub fn take_model(
        &mut self,
        key: &str,
        trained: Result<&GraphModel, &String>,
        view: &View,
        out: &mut Outbox,
    ) -> Result<(), String> {
        let run = self.runs.get_mut(key).ok_or(UNKNOWN_GRAPH)?;
        let taken = trained
            .map_err(String::clone)
            .and_then(|model| run.autoscaler.take(model).map_err(|error| error.to_string()));
        (run.training.is_running, run.training.failure) = (false, taken.clone().err());
        self.store_models(view, out);
        taken
    }

    /// A retrained model is stored only once it has replaced the one before it.
    pub(super) fn store_models(&mut self, view: &View, out: &mut Outbox) {
        for (key, _) in self.stored_models.extract_if(.., |key, _| !view.policies.graphs().contains_key(key)) {
            out.store(Record::GraphModel(key, None));
        }
        for (key, run) in &mut self.runs {
            let id = run.autoscaler.model().map(|model| model.id);
            if std::mem::replace(&mut run.training.stored, id) != id
                && let Some(model) = run.autoscaler.stored()
                && self.stored_models.get(key) != Some(&model)
            {
                self.stored_models.insert(key.clone(), model.clone());
                out.store(Record::GraphModel(key.clone(), Some(model)));
            }
        }
    }
}

//! Trains the model of a graph, here or as a Kubernetes Job.

use super::Learner;
use std::{ops::ControlFlow, sync::Arc};
use trimtab_engine::event::Event;
use trimtab_scaling::{model::Algorithm, shadow::Simulation};
use trimtab_train::scaling::live;

impl Learner {
    pub(super) fn train_graph(&mut self, key: String, simulation: Simulation, seed: u64) {
        // A learner that is stopping must not wait for this.
        let learner = Arc::downgrade(&self.alive);
        self.training.spawn_blocking(move || {
            let mut watch =
                |_, _: Option<&_>| learner.upgrade().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()));
            let trained = live::fit(&simulation, &live::settings(&simulation, seed), &mut watch);
            Some(Event::GraphTrained(
                key,
                trained.map(|it| simulation.model(&it.model)).map_err(|error| error.to_string()),
            ))
        });
    }

    /// The Job offers its model through the API, so only a failure to start it is an event.
    pub(super) fn start_job(&mut self, key: String, algorithm: Algorithm, seed: u64) {
        let Some((client, namespace)) = self.client.clone() else {
            return;
        };
        let arguments = format!("train {algorithm} --graph {key} --seed {seed} --out /tmp/model.ttm");
        self.training.spawn(async move {
            let started =
                trimtab_cluster::training::start(&client, &namespace, arguments.split(' ').map(Into::into).collect());
            started.await.err().map(|error| Event::GraphTrained(key, Err(error.to_string())))
        });
    }
}

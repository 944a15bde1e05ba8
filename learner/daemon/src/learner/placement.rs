//! Retraining of the placement models: what it gets, and the test that its result must pass.

use super::Learner;
use trimtab_engine::effect::Effect;
use trimtab_history::Reader;
use trimtab_placement::{catalogue::Catalogue, experiment::Experiment, model::Model};
use trimtab_web::{Material, Refusal};

const MOST_PODS: usize = 5000;

impl Learner {
    /// Of the pods that run now, and of those that were placed before.
    fn catalogue(&self) -> Result<Catalogue, Refusal> {
        let placed = Reader::open(&self.storage.database).and_then(|reader| reader.placements(MOST_PODS));
        let mut catalogue = self.engine.report().catalogue();
        catalogue.pods.truncate(MOST_PODS);
        catalogue.pods.extend(placed.map_err(|it| Refusal::Unavailable(it.to_string()))?.iter().map(|it| it.asked));
        catalogue.pods.retain(|pod| pod.demand != Default::default());
        let none = || Refusal::NotFound("the cluster has no nodes, or no pods with requests, to learn from".into());
        Some(catalogue).filter(|it| !it.nodes.is_empty() && !it.pods.is_empty()).ok_or_else(none)
    }

    pub(super) fn material(&self) -> Result<Material, Refusal> {
        Ok(Material { catalogue: self.catalogue()?, model: self.engine.report().placement_model().to_bytes() })
    }

    pub(super) fn offer_placement_model(&mut self, model: Model) -> Result<Vec<Effect>, Refusal> {
        let objection =
            Experiment::like_training(self.catalogue()?).objection(&model, self.engine.report().placement_model());
        if let Some(why) = objection {
            return Err(Refusal::Invalid(format!("the model is not taken: on this cluster's nodes and pods, {why}")));
        }
        Ok(self.engine.adopt_placement_model(model))
    }
}

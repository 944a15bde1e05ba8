//! The offload model, with the rule in its shadow. Whichever has lately been closer on this node decides.

use trimtab_common::offload::{OffloadModel, Outcome, Situation};

/// How much of the losses so far is kept at each outcome.
const MEMORY: f32 = 0.95;

#[derive(Debug, Default)]
pub struct Shadow {
    model: Option<OffloadModel>,
    model_loss: f32,
    rule_loss: f32,
}

impl Shadow {
    /// With a file that is empty or cannot be read, the rule decides.
    pub fn new(file: &[u8]) -> Self {
        Self { model: OffloadModel::from_bytes(file).ok(), ..Self::default() }
    }

    pub fn score(&mut self, outcome: &Outcome) {
        self.model_loss = MEMORY * self.model_loss + outcome.loss(self.model.as_ref());
        self.rule_loss = MEMORY * self.rule_loss + outcome.loss(None);
    }

    pub fn expected_return(&self, situation: &Situation) -> f32 {
        match &self.model {
            Some(model) if self.model_loss <= self.rule_loss => model.expected_return(situation),
            _ => situation.last_return,
        }
    }
}

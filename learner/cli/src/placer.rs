//! The flags that name a placement strategy, for `place` and `simulate`.

use crate::commands::train::read_model;
use anyhow::Result;
use std::path::Path;
use trimtab_placement::{model::Model, options::Strategy, rule::Rule};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Named {
    /// The two DQNs
    #[value(aliases = ["rl-ice", "dqn", "model"])]
    Trimtab,
    LeastAllocated,
    MostAllocated,
    Greedy,
    /// The tightest node in use, else the smallest that fits
    BestFit,
    /// The same, but the largest
    BestFitLargest,
    #[value(alias = "πO")]
    PiO,
    #[value(alias = "πU")]
    PiU,
    DrlForch,
}

impl Named {
    pub fn name(self) -> String {
        clap::ValueEnum::to_possible_value(&self).map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// `None` for a learned baseline, which has to be trained first.
    pub fn strategy(self, model: Option<&Path>) -> Result<Option<Box<dyn Strategy>>> {
        Ok(Some(match self {
            Self::Trimtab => {
                Box::new(model.map_or_else(|| Ok(Model::shipped()?), |it| read_model(it, Model::from_bytes))?)
            }
            Self::LeastAllocated => Box::new(Rule::LeastAllocated),
            Self::MostAllocated => Box::new(Rule::MostAllocated),
            Self::Greedy => Box::new(Rule::Greedy),
            Self::BestFit => Box::new(Rule::BestFit { opens_largest: false }),
            Self::BestFitLargest => Box::new(Rule::BestFit { opens_largest: true }),
            Self::PiO | Self::PiU | Self::DrlForch => return Ok(None),
        }))
    }
}

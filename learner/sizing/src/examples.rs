//! Training examples, made by the code that makes the live features so that the two cannot drift apart.

use crate::sizer::series::Series;
use std::collections::VecDeque;
use trimtab_common::{
    forecast::{Features, Frame, HORIZON},
    units::{Resource, Time},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Example {
    /// When the forecast is made, and when its last outcome is known.
    pub from: Time,
    pub until: Time,
    pub features: Features,
    /// The slots that followed, in the forecast's frame.
    pub outcomes: [f32; HORIZON],
}

/// One example for each slot of `samples` that `keep` picks by its time and that has a whole horizon after it.
pub fn examples(
    resource: Resource,
    samples: impl Iterator<Item = (Time, f64)>,
    mut keep: impl FnMut(Time) -> bool,
) -> Vec<Example> {
    let mut series = Series::new(resource);
    let mut waiting: VecDeque<(Example, Frame, usize)> = VecDeque::new();
    let mut done = Vec::new();
    for (at, value) in samples {
        if series.push(at, value).flatten().is_none() {
            continue;
        }
        // A long slot fills several places, so that the horizon stays about twenty minutes.
        let places = series.stretch().round() as usize;
        for (example, frame, filled) in &mut waiting {
            let end = HORIZON.min(*filled + places);
            example.outcomes[*filled..end].fill(frame.encode(series.recent().last()));
            (example.until, *filled) = (at, end);
        }
        while let Some((example, ..)) = waiting.pop_front_if(|(.., filled)| *filled == HORIZON) {
            done.push(example);
        }
        if keep(at) {
            let example = Example { from: at, until: at, features: series.features(), outcomes: [0.0; HORIZON] };
            waiting.push_back((example, series.recent().frame(), 0));
        }
    }
    done
}

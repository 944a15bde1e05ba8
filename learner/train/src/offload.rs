//! Trains the offload model on what a cluster's agents have reported. One seed decides all.

use crate::{
    fast::Net,
    network::{Retrained, TrainError, batch, minimise, random_layers, table},
};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use trimtab_common::{
    model::Kind,
    offload::{FEATURES, OffloadModel, Outcome},
};

const WIDTHS: [usize; 3] = [FEATURES, 16, 1];
const BATCH: usize = 64;
const STEPS: usize = 800;
const RATE: f64 = 0.02;
const LEAST_OUTCOMES: usize = 80;

/// Trains on the earlier of the outcomes, and tests on the rest, against the better of the current model and the rule.
pub fn train(
    outcomes: &[Outcome],
    current: Option<&OffloadModel>,
    seed: u64,
) -> Result<Retrained<OffloadModel>, TrainError> {
    if outcomes.len() < LEAST_OUTCOMES {
        return Err(TrainError::TooLittleHistory);
    }
    let (seen, test_set) = outcomes.split_at(outcomes.len() * 3 / 4);
    let pool: Vec<_> = seen.iter().map(|outcome| (outcome.situation.features(), outcome.returned)).collect();

    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let layers = random_layers(&WIDTHS, &mut random);
    let squared_error = |net: &Net| {
        let batch = batch(&pool, BATCH, &mut random);
        let predicted = net.forward(&table(BATCH, FEATURES, |row, feature| batch[row].0[feature])?, &[])?;
        (predicted - table(BATCH, 1, |row, _| batch[row].1)?)?.sqr()?.mean_all()
    };
    let model = OffloadModel::new(minimise(Kind::Offload, &layers, STEPS, RATE, squared_error, &mut |_| {})?)?;

    let loss = |model: Option<&OffloadModel>| {
        test_set.iter().map(|outcome| f64::from(outcome.loss(model))).sum::<f64>() / test_set.len() as f64
    };
    Ok(Retrained { loss: loss(Some(&model)), current_loss: loss(current).min(loss(None)), model })
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::RngExt;
    use trimtab_common::offload::Situation;

    fn outcomes(count: usize, returned: fn(&Situation) -> f32) -> Vec<Outcome> {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let draw = |_| {
            let [out, last_return] = random.random();
            let situation = Situation { out, last_return, jvm: random.random(), ..Situation::default() };
            Outcome { situation, returned: returned(&situation) }
        };
        (0..count).map(draw).collect()
    }

    #[test]
    fn it_beats_the_rule_only_where_there_is_more_to_know() {
        let by_runtime = outcomes(400, |it| f32::from(it.out > if it.jvm { 0.3 } else { 0.7 }));
        let trained = train(&by_runtime, None, 1).unwrap();
        assert!(trained.loss < trained.current_loss / 4.0, "{trained:?}");

        let trained = train(&outcomes(400, |it| it.last_return), None, 1).unwrap();
        assert!(trained.loss > trained.current_loss);
        assert!(matches!(train(&by_runtime[..50], None, 1), Err(TrainError::TooLittleHistory)));
    }
}

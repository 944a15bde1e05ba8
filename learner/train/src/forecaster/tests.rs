use super::*;
use trimtab_common::{model::Network, units::MINUTE};
use trimtab_sizing::shipped_forecaster;

fn quick(seed: u64, steps: usize) -> Settings {
    Settings { seed, steps, batch: 32, workloads: 16, ..Settings::default() }
}

fn unseen() -> Vec<Example> {
    generated_examples(16, &mut ChaCha8Rng::seed_from_u64(99))
}

fn fleet(span: Duration) -> Vec<(Resource, Trace)> {
    vec![(Resource::Cpu, generate::workloads(Resource::Cpu, 12, span, MINUTE, 8))]
}

#[test]
fn the_forward_pass_and_the_loss_in_common_equal_candles() {
    let model = shipped_forecaster().unwrap();
    let net = Net::new(model.network().layers()).unwrap();
    let examples: Vec<_> = unseen().into_iter().step_by(50).collect();
    for example in &examples {
        let features = Tensor::from_slice(&example.features, (1, FEATURES), &candle_core::Device::Cpu).unwrap();
        let by_candle = net.forward(&features, &[]).unwrap().to_vec2::<f32>().unwrap().concat();
        let by_common = model.predict(&example.features);
        assert!(by_candle.iter().zip(by_common).all(|(a, b)| (a - b).abs() < 1e-4), "{by_candle:?} {by_common:?}");
    }
    let examples: Vec<_> = examples.iter().collect();
    let by_candle = batch_loss(&net, &examples).unwrap().to_scalar::<f32>().unwrap();
    assert!((f64::from(by_candle) - mean_loss(&model, &examples)).abs() < 1e-4);
    assert_eq!(net.layers().unwrap(), model.network().layers());
}

#[test]
fn the_shipped_quantiles_are_exceeded_about_as_often_as_they_claim() {
    let (model, examples) = (shipped_forecaster().unwrap(), generated_examples(96, &mut ChaCha8Rng::seed_from_u64(99)));
    let forecasts: Vec<_> = examples.iter().map(|example| model.predict(&example.features)).collect();
    for (index, tail) in TAILS.into_iter().enumerate() {
        let pairs = examples.iter().zip(&forecasts);
        let over = pairs.flat_map(|(example, forecast)| example.outcomes.map(|outcome| outcome > forecast[index]));
        let share = over.filter(|over| *over).count() as f32 / (examples.len() * HORIZON) as f32;
        assert!((tail / 2.0..tail * 2.0).contains(&share), "{share} for {tail}");
    }
}

#[test]
fn training_lowers_the_loss_on_unseen_workloads_and_reports_its_progress() {
    let untrained = train(&[], &quick(1, 0), None, &mut |_| {}).unwrap();
    let mut reports = Vec::new();
    let trained = train(&[], &quick(1, 100), None, &mut |report| reports.push(report)).unwrap();
    let unseen = unseen();
    let examples: Vec<_> = unseen.iter().collect();
    assert!(mean_loss(&trained, &examples) < 0.4 * mean_loss(&untrained, &examples));
    let last = reports.pop().unwrap();
    assert_eq!((last.step, last.steps, last.checkpoint), (100, 100, Some(trained.network().clone())));
}

#[test]
fn the_seed_and_the_extra_traces_decide_the_weights() {
    let run = |seed, extra: &[_]| train(extra, &quick(seed, 3), None, &mut |_| {}).unwrap().id();
    assert_eq!(run(1, &[]), run(1, &[]));
    assert_ne!(run(1, &[]), run(2, &[]));
    assert_ne!(run(1, &[]), run(1, &fleet(DAY)));
}

#[test]
fn retraining_on_six_hours_of_a_dozen_workloads_mends_a_biased_model() {
    let mut layers = shipped_forecaster().unwrap().network().layers().to_vec();
    layers.last_mut().unwrap().biases.iter_mut().for_each(|bias| *bias -= 1.0);
    let biased = Forecaster::new(Network::new(Kind::Forecaster, layers).unwrap()).unwrap();
    let retrained = retrain(series_of(&fleet(6 * HOUR)), &biased, 1).unwrap();
    assert!(retrained.loss < 0.9 * retrained.current_loss, "{} from {}", retrained.loss, retrained.current_loss);
}

#[test]
fn retraining_refuses_too_little_history() {
    for history in [Vec::new(), vec![(Resource::Cpu, Trace::default())], fleet(HOUR)] {
        assert!(matches!(
            retrain(series_of(&history), &shipped_forecaster().unwrap(), 1),
            Err(TrainError::TooLittleHistory)
        ));
    }
}

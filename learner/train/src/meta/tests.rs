use super::*;

fn shipped() -> Meta {
    Meta::from_bytes(include_bytes!("../../../../models/meta.ttm")).unwrap()
}

#[test]
fn on_unseen_trials_the_shipped_model_has_less_regret_than_the_tuned_rule() {
    let (model, rule) = (shipped(), Thresholds::tuned(&trials(1500, 77)));
    for seed in 101..104 {
        let unseen = trials(1500, seed);
        let (by_model, by_rule) =
            (regret(&unseen, |case| choice(&model, case)), regret(&unseen, |case| rule.choose(case)));
        assert!(by_model < by_rule, "{by_model} against {by_rule}");
    }
}

#[test]
fn a_mild_cpu_cut_of_a_batch_worker_is_a_resize_however_little_memory_it_has() {
    for mib in [0.2, 1.0, 4.0, 64.0] {
        let squeeze = Squeeze { replicas: 1, cpu: [1.0, 0.9], memory: [mib; 2], latency: [10.0; 2], held: None };
        assert_eq!(choice(&shipped(), &squeeze), Action::Resize, "{mib}");
    }
}

#[test]
fn trunk_and_head_together_equal_candles_forward_pass() {
    let model = shipped();
    let net = Net::new(model.network().layers()).unwrap();
    for Trial { squeeze, .. } in trials(20, 5) {
        let features = table(1, FEATURES, |_, feature| squeeze.features()[feature]).unwrap();
        let by_candle = net.forward(&features, &[]).unwrap().to_vec2::<f32>().unwrap().concat();
        assert!(by_candle.iter().zip(model.harms(&squeeze, None).unwrap().0).all(|(a, b)| (a - b).abs() < 1e-4));
    }
}

#[test]
fn training_lowers_regret_and_follows_its_seed() {
    let unseen = trials(500, 9);
    let [untrained, trained] = [0, 300].map(|steps| train(1, steps, None, &mut |_| {}).unwrap());
    let [before, after] = [&untrained, &trained].map(|model| regret(&unseen, |case| choice(model, case)));
    assert!(after < 0.6 * before, "{after} from {before}");
    let id = |seed| train(seed, 2, None, &mut |_| {}).unwrap().id();
    assert!(id(1) == id(1) && id(1) != id(2));
}

#[test]
fn retraining_learns_from_outcomes_and_never_from_feedback() {
    let model = shipped();
    let costly_moves = |teaching: &dyn Fn(f32) -> Teaching| {
        let lesson = |trial: Trial| {
            let teaching = teaching(model.harms(&trial.squeeze, None).unwrap().of(Action::Migrate) + 0.1);
            Lesson { squeeze: trial.squeeze, action: Action::Migrate, teaching }
        };
        retrain(&trials(80, 3).into_iter().map(lesson).collect::<Vec<_>>(), &model, 1)
    };
    let retrained = costly_moves(&Teaching::Outcome).unwrap();
    assert!(retrained.loss < retrained.current_loss, "{} from {}", retrained.loss, retrained.current_loss);
    assert!(matches!(costly_moves(&Teaching::Best), Err(TrainError::TooLittleHistory)));
}

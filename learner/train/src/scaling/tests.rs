use super::*;
use trimtab_scaling::load::Load;

fn settings(algorithm: Algorithm, environment: &Environment, updates: usize) -> Settings {
    Settings { updates, gather_first: 500, ..Settings::new(algorithm, Preset::Default, environment) }
}

fn quietly(environment: &Environment, settings: &Settings, start: Start<'_>) -> Result<Trained, TrainError> {
    train(environment, settings, start, &mut |_, _| ControlFlow::Continue(()))
}

#[test]
fn each_algorithm_improves_on_its_untrained_network_and_beats_hpa() {
    for (algorithm, name, updates) in
        [(Algorithm::Maddpg, "graph-1", 500), (Algorithm::Semaddpg, "graph-1", 500), (Algorithm::Sac, "chain", 1500)]
    {
        let environment = Environment::named(name, Load::Walk).unwrap();
        let hpa =
            Strategy::Hpa(environment.hpa).score(&environment, Purpose::Validation, 0, EPISODES_PER_POINT).unwrap();
        let curve = quietly(&environment, &settings(algorithm, &environment, updates), Start::Scratch).unwrap().curve;
        let [first, last] = [&curve[0], &curve[curve.len() - 1]].map(|point| point.score.score);
        assert!(1.05 * first < last && hpa.score < last, "{algorithm}: {first} → {last}, against {}", hpa.score);
    }
}

#[test]
fn a_seed_gives_one_model_and_a_checkpoint_resumes_only_its_own_run() {
    let environment = Environment::named("graph-1", Load::Walk).unwrap();
    let (settings, mut saved) = (settings(Algorithm::Semaddpg, &environment, 4), Vec::new());
    let model = |settings: &Settings| quietly(&environment, settings, Start::Scratch).unwrap().model;
    let other = Settings { seed: 2, ..settings.clone() };
    assert!(model(&settings) == model(&settings) && model(&settings) != model(&other));

    let stopped = train(&environment, &settings, Start::Scratch, &mut |update, checkpoint| {
        saved = checkpoint.unwrap().to_bytes();
        if update == 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    assert!(matches!(stopped, Err(TrainError::Stopped)));
    let checkpoint = Checkpoint::from_bytes(&saved).unwrap();
    let resumed = quietly(&environment, &settings, Start::Resume(&checkpoint)).unwrap();
    assert!(resumed.curve.len() == 5 && resumed.curve[..3] == checkpoint.curve);
    assert!(matches!(quietly(&environment, &other, Start::Resume(&checkpoint)), Err(TrainError::Checkpoint(_))));
    assert!(Checkpoint::from_bytes(&saved[..saved.len() - 1]).is_err());
}

#[test]
fn the_papers_settings_change_the_actor_in_every_kind_of_environment() {
    for (algorithm, name) in
        [(Algorithm::Maddpg, "chain"), (Algorithm::Semaddpg, "graph-1"), (Algorithm::Sac, "graph-1")]
    {
        let environment = Environment::named(name, Load::Walk).unwrap();
        let paper = Settings { gather_first: 100, ..Settings::new(algorithm, Preset::Paper, &environment) };
        let [before, after] =
            [1, 2].map(|updates| quietly(&environment, &Settings { updates, ..paper.clone() }, Start::Scratch));
        assert_ne!(before.unwrap().model, after.unwrap().model);
    }
}

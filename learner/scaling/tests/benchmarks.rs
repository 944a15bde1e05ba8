//! Baselines against figures from independent implementations, and the shipped models against the baselines.
#![allow(clippy::unwrap_used)]

use trimtab_scaling::{
    environment::{Environment, Purpose},
    load::Load,
    model::{self, Algorithm},
    spec::{Member, Spec},
    strategy::{Score, Strategy},
    tune,
};

fn score(environment: &Environment, strategy: Strategy) -> Score {
    strategy.score(environment, Purpose::Scoring, 1, 20).unwrap()
}

fn named(name: &str) -> Environment {
    Environment::named(name, Load::Walk).unwrap()
}

fn shipped(algorithm: Algorithm, name: &str) -> Strategy {
    Strategy::Model(model::shipped(algorithm, name).unwrap())
}

#[test]
fn baselines_are_within_five_percent_of_the_reference() {
    for (name, references) in [
        ("chain", [13.9, 16.0, 18.2]),
        ("two-chains", [30.1, 33.6, 36.3]),
        ("graph-1", [1815.0, 1957.0, 1961.0]),
        ("graph-2", [1806.0, 1926.0, 1946.0]),
        ("graph-3", [1807.0, 1881.0, 1940.0]),
    ] {
        let environment = named(name);
        let strategies = [Strategy::Hpa(environment.hpa), Strategy::Hpa(tune::hpa(&environment)), Strategy::Oracle];
        for (strategy, reference) in strategies.into_iter().zip(references) {
            let found = score(&environment, strategy.clone()).score;
            assert!((found / reference - 1.0).abs() < 0.05, "{name}, {strategy:?}: {found}");
        }
    }
    for (name, reference) in [("chain", 16.0), ("two-chains", 33.1)] {
        assert!((score(&named(name), Strategy::Reactive).score / reference - 1.0).abs() < 0.05);
    }
}

#[test]
fn shipped_sac_is_within_three_percent_of_the_oracle() {
    for name in ["chain", "two-chains"] {
        let [sac, oracle] = [shipped(Algorithm::Sac, name), Strategy::Oracle].map(|it| score(&named(name), it).score);
        assert!(sac >= 0.97 * oracle, "{name}: {sac} of {oracle}");
    }
}

#[test]
fn shipped_actors_reach_their_scores() {
    for (name, least) in [("graph-1", 1955.0), ("graph-2", 1935.0), ("graph-3", 1925.0)] {
        let found = |algorithm| shipped(algorithm, name).score(&named(name), Purpose::Scoring, 1, 100).unwrap().score;
        let (maddpg, semaddpg) = (found(Algorithm::Maddpg), found(Algorithm::Semaddpg));
        assert!(maddpg >= least && semaddpg >= 0.98 * maddpg, "{name}: {maddpg}, {semaddpg}");
    }
}

#[test]
fn with_boot_delay_the_shipped_actors_overload_less_than_hpa_for_no_more_replicas() {
    let environment = Environment::named("graph-2", Load::Varied).unwrap();
    let hpa = score(&environment, Strategy::Hpa(environment.hpa));
    for algorithm in [Algorithm::Maddpg, Algorithm::Semaddpg] {
        let model = score(&environment, shipped(algorithm, "varied"));
        assert!(
            model.violations < 0.8 * hpa.violations && model.replica_seconds < 1.05 * hpa.replica_seconds,
            "{model:?} {hpa:?}"
        );
    }
}

#[test]
fn the_bound_holds_a_model_near_hpas_cost_on_load_that_frightens_it() {
    let spikes: Vec<_> = (0..4000).map(|step| if step % 70 == 0 { 1000.0 } else { 30.0 }).collect();
    let environment = Environment::named("graph-2", Load::trace(&spikes).unwrap()).unwrap();
    let layer = trimtab_common::model::Layer { weights: vec![0.0; 14], biases: vec![9.0] };
    let greedy = trimtab_common::model::Network::new(Algorithm::Maddpg.kind(), vec![layer]).unwrap();
    let cost = |strategy: Strategy| strategy.score(&environment, Purpose::Scoring, 1, 1).unwrap().replica_seconds;
    let hpa = cost(Strategy::Hpa(environment.hpa));
    assert!(cost(Strategy::Unbounded(greedy.clone())) > 1.2 * hpa && cost(Strategy::Model(greedy)) < 1.05 * hpa);
}

#[test]
fn each_mistake_in_a_graph_is_named() {
    let member = |name: &str, callee: &str| {
        let calls = [(callee.to_owned(), 1.0)].into_iter().filter(|_| !callee.is_empty()).collect();
        Member { name: name.into(), least: 1, most: 5, calls, ..Member::default() }
    };
    for (members, fault) in [
        (vec![member("a", "b"), member("b", "a")], "cycle: a → b → a"),
        (vec![member("a", "c")], "calls c, which is not among"),
        (vec![member("a", ""), member("a", "")], "listed twice"),
        (vec![Member { least: 6, ..member("a", "") }], "maxReplicas"),
        (vec![], "from 1 to 64"),
    ] {
        let found = Spec { members, ..Spec::default() }.checked().unwrap_err();
        assert!(found.contains(fault), "{found}");
    }
}

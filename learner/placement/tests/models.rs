//! The shipped models and the rules, on worlds that training never saw.
#![allow(clippy::unwrap_used)]

use proptest::{prelude::*, test_runner::RngSeed};
use rand::seq::SliceRandom;
use std::time::Duration;
use trimtab_common::model::Layer;
use trimtab_placement::{
    catalogue::Catalogue,
    experiment::{Estimate, Experiment, Figures},
    features::OF_NODE,
    model::Model,
    options::Strategy,
    rule::Rule,
    sets::Sets,
    world::{Purpose, World},
};

fn means(experiment: &Experiment, strategy: &dyn Strategy) -> Figures<Estimate> {
    Figures::estimate(&(1..=35).map(|seed| experiment.run(strategy, Purpose::Scoring, seed).0).collect::<Vec<_>>())
}

#[test]
fn the_rules_land_on_the_reference_figures() {
    for (rule, latency, price) in
        [(Rule::LeastAllocated, 15.0, 0.151), (Rule::MostAllocated, 15.0, 0.056), (Rule::Greedy, 9.2, 0.066)]
    {
        let figures = means(&Experiment::paper(250, 850), &rule);
        for (ours, reference) in [(figures.latency_ms, latency), (figures.price_per_pod, price)] {
            assert!((ours.mean / reference - 1.0).abs() < 0.1, "{rule:?}: {ours:?} against {reference}");
        }
    }
}

#[test]
fn the_models_match_greedy_on_every_figure_and_beat_it_on_one_at_each_size() {
    for (nodes, pods) in [(50, 100), (100, 250), (250, 850), (500, 1500)] {
        let experiment = Experiment::paper(nodes, pods);
        let (ours, greedy) = (means(&experiment, &Model::shipped().unwrap()), means(&experiment, &Rule::Greedy));
        let of = |it: Figures<Estimate>| [it.latency_ms, it.price_per_pod, it.other_tenants];
        let ratios: Vec<_> = of(ours).iter().zip(of(greedy)).map(|(ours, greedy)| ours.mean / greedy.mean).collect();
        assert!(ratios.iter().all(|it| *it <= 1.05) && ratios.iter().any(|it| *it <= 0.97), "{nodes}: {ratios:?}");
        assert!(ours.rejected.mean <= greedy.rejected.mean + 0.002 && ours.hard_limits_broken.mean == 0.0, "{ours:?}");
    }
}

#[test]
fn the_pods_of_a_user_who_moves_away_are_rescheduled_at_the_next_measurement() {
    let experiment =
        Experiment { moving_users: Some(10), lifetime: Some(Duration::from_secs(600)), ..Experiment::paper(100, 150) };
    let runs: Vec<_> =
        (1..=10).map(|seed| experiment.run(&Model::shipped().unwrap(), Purpose::Scoring, seed)).collect();
    assert!(runs.iter().map(|(figures, _)| figures.moves).sum::<f64>() > 20.0);
    let settled = runs.iter().filter(|(_, moments)| moments.iter().any(|it| it.second == 45 && it.past_hard == 0));
    assert!(settled.count() >= 8);
}

#[test]
fn the_pods_of_a_site_that_leaves_go_elsewhere_and_lifetimes_free_nodes() {
    let (model, base) = (Model::shipped().unwrap(), Experiment::paper(100, 250));
    let churned = means(&Experiment { churn: Some(Duration::from_secs(20)), hidden: 2, ..base.clone() }, &model);
    assert!(
        churned.moves.mean > 50.0 && churned.rejected.mean < 0.15 && churned.hard_limits_broken.mean == 0.0,
        "{churned:?}"
    );
    let (_, moments) = Experiment { lifetime: Some(Duration::from_secs(10)), ..base }.run(&model, Purpose::Scoring, 1);
    assert!(moments.len() > 20 && moments.iter().all(|moment| (5..50).contains(&moment.pods)));
}

#[test]
fn a_model_whose_values_are_not_finite_gives_way_to_the_rule_and_loses_to_the_shipped_one() {
    let shipped = Model::shipped().unwrap();
    let huge = Layer { weights: vec![f32::MAX; 2 * OF_NODE], biases: vec![0.0] };
    let broken = Model { inner: Sets::new(OF_NODE, vec![huge]).unwrap(), ..shipped.clone() };
    let experiment = Experiment::like_training(Catalogue::paper());
    assert_eq!(experiment.validate(&broken), experiment.validate(&Rule::Greedy));
    assert!(
        experiment.objection(&Rule::LeastAllocated, &shipped).is_some()
            && experiment.objection(&shipped, &shipped).is_none()
    );
}

#[test]
fn a_version_1_file_is_read_and_any_damage_is_noticed() {
    let sample = include_bytes!("samples/placement-v1.ttm");
    assert_eq!(Model::from_bytes(sample).unwrap().to_bytes(), sample);
    for at in (0..sample.len()).step_by(97) {
        let mut bytes = *sample;
        bytes[at] ^= 0x10;
        assert!(Model::from_bytes(&bytes).is_err() && Model::from_bytes(&sample[..at]).is_err(), "{at}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

    #[test]
    fn shuffling_the_nodes_never_changes_the_kind_of_node_chosen(seed: u64, nodes in 1..300usize) {
        let (model, random) = (Model::shipped().unwrap(), &mut Purpose::Scoring.random(seed));
        let catalogue = if seed.is_multiple_of(3) { Catalogue::paper() } else { Catalogue::generated(random) };
        let mut world = World::new(catalogue, 3, nodes, random);
        for _ in 0..60 {
            let (pod, user, mut shuffled) = (world.pod(random), world.user(random), world.clone());
            shuffled.places.iter_mut().for_each(|place| place.nodes.shuffle(random));
            let [first, second] = [&world, &shuffled].map(|world| model.place(&pod, &world.sites(&user)).map(|(at, _)| at));
            prop_assert_eq!(first.map(|at| (at.site, *world.node(at))), second.map(|at| (at.site, *shuffled.node(at))));
            first.into_iter().for_each(|at| world.node(at).add(pod.demand));
        }
    }
}

//! Absences, ceilings, canaries and holds on single nodes.

use crate::bench::*;
use trimtab_common::{
    forecast::Forecaster,
    model::{Kind, Network},
    topic::Channel,
    wire::{Ceiling, Message},
};
use trimtab_engine::{effect::Record, event::Candidate, report::Health};

fn wavy() -> Load {
    Rc::new(|moment: Moment| using(0.3 + 0.2 * (moment.now.0 as f64 / 40.0).sin(), 50))
}

fn hog(name: &str) -> Pod {
    pod(name, size(100, 64, 0), steady(2.0, 20))
}

/// The time of each stored sample of `cart`, with its memory in MiB.
fn history(bench: &Bench) -> Vec<(Time, u64)> {
    let steps =
        bench.records.iter().filter_map(|record| if let Record::Samples(step) = record { Some(step) } else { None });
    let of_cart = steps.flatten().filter(|(key, _)| key.workload.name == "cart");
    of_cart.map(|(_, sample)| (sample.at, sample.amounts.memory.unwrap() as u64 >> 20)).collect()
}

#[test]
fn ten_minutes_away_keep_the_quota_and_are_filled_in_once_whoever_was_away() {
    for learner_restarts in [false, true] {
        let peak =
            Rc::new(|moment: Moment| using(0.1, if (900..920).contains(&(moment.now.0 - START.0)) { 200 } else { 50 }));
        let pods = vec![pod("cart", size(100, 256, 512), peak), hog("a"), hog("b")];
        let mut bench = Bench::new(pods, vec![quota(Some(Quota::Limit(1000)), None)]);
        bench.run(10 * MINUTE);
        bench.set_broker(false);
        let cores = bench.cores_over(10 * MINUTE, &["cart", "a", "b"]);
        assert!((0.95..1.05).contains(&cores), "{cores}");
        if learner_restarts {
            bench.restart_learner();
            assert_eq!(bench.status().nodes[0].health, Health::Silent);
        }
        bench.set_broker(true);
        bench.run(5 * MINUTE);

        let mut samples = history(&bench);
        assert_eq!(samples.iter().filter(|(_, mib)| *mib >= 200).count(), 1, "{samples:?}");
        // The step in which the gap began is stored again, whole, and the database makes one of the two.
        let stored = samples.len();
        samples.dedup_by_key(|(at, _)| *at);
        assert!(samples.len() >= 24 && stored <= samples.len() + 1, "{samples:?}");
        assert!(samples.windows(2).skip(1).all(|pair| pair[1].0.since(pair[0].0) == MINUTE), "{samples:?}");
        let advice = bench.engine.report().advice().into_iter().find(|it| it.name.contains("cart")).unwrap();
        assert!(advice.history_seconds >= 23 * 60, "{advice:?}");
    }
}

#[test]
fn a_backfill_that_nobody_asked_for_is_ignored() {
    let mut bench = Bench::new(vec![pod("cart", size(100, 256, 512), wavy())], vec![]);
    bench.run(10 * MINUTE);
    bench.node().deliver(Channel::Requests, &Message::Recall { seconds: 600 }.encode());
    bench.run(MINUTE);
    assert!(history(&bench).is_sorted_by(|a, b| a.0 < b.0));
}

fn under(ceiling: Ceiling) -> Bench {
    let mut bench = Bench::new(vec![hog("a"), hog("b")], vec![node_policy(|policy| policy.ceiling = ceiling)]);
    bench.run(10 * MINUTE);
    bench
}

#[test]
fn a_temperature_ceiling_is_held_offline_and_let_go_when_the_load_ends() {
    let mut bench = under(Ceiling { celsius: Some(65.0), watts: None });
    assert!(bench.status().nodes[0].ceiling_quota.is_some());
    bench.set_broker(false);
    for _ in 0..60 {
        bench.run(5 * SECOND);
        assert!((64.0..66.0).contains(&bench.node().board.celsius()), "{:?}", bench.node().board);
    }
    bench.set_broker(true);
    bench.deployment("b").object.replicas = Some(0);
    bench.put(node_policy(|policy| policy.ceiling.celsius = Some(75.0)));
    bench.run(10 * MINUTE);
    assert_eq!(bench.status().nodes[0].ceiling_quota, None);
    assert!(bench.cores_over(MINUTE, &["a"]) > 1.99 && bench.applied().is_empty());
}

#[test]
fn a_restart_or_an_idle_second_on_a_hot_board_does_not_drop_the_quota_to_the_floor() {
    let bursts = Rc::new(|moment: Moment| using(if moment.now.0 % 10 == 0 { 0.0 } else { 4.0 }, 20));
    let policy = node_policy(|policy| policy.ceiling.celsius = Some(65.0));
    let mut bench = Bench::new(vec![pod("a", size(100, 64, 0), bursts)], vec![policy]);
    bench.run(10 * MINUTE);
    bench.node().start_agent(10 * SECOND);
    for _ in 0..20 {
        let cores = bench.cores_over(10 * SECOND, &["a"]);
        assert!(cores > 1.4, "{cores}");
    }
    assert!(bench.node().board.celsius() < 66.0);
}

#[test]
fn a_power_ceiling_is_held_and_one_below_the_floors_is_reported() {
    let mut bench = under(Ceiling { celsius: Some(90.0), watts: Some(4.5) });
    let cores = bench.cores_over(MINUTE, &["a", "b"]);
    assert!((1.4..1.6).contains(&cores), "{cores}");

    let mut bench = under(Ceiling { celsius: None, watts: Some(2.0) });
    assert!(bench.cores_over(MINUTE, &["a"]) > 0.099);
    bench.assert_at_risk("over its ceiling");
}

fn shifted(by: f32) -> Forecaster {
    let mut layers = trimtab_sizing::shipped_forecaster().unwrap().network().layers().to_vec();
    layers.last_mut().unwrap().biases.iter_mut().for_each(|bias| *bias += by);
    Forecaster::new(Network::new(Kind::Forecaster, layers).unwrap()).unwrap()
}

#[test]
fn a_retrained_model_must_win_on_history_and_then_on_its_canary_before_the_fleet_gets_it() {
    let nodes = ["a", "b", "c", "d"].map(|name| node(name, 4, 4096, vec![pod(name, size(500, 64, 0), wavy())]));
    let mut bench = Bench::of(nodes.into(), vec![]);
    bench.run(MINUTE);
    let (shipped, bad, good) = (bench.status().model.id, shifted(5.0), shifted(-0.001));
    let in_use = |bench: &Bench| bench.status().nodes.iter().map(|node| node.model.unwrap()).collect::<Vec<_>>();
    for (model, loss, canaries, rolled_back, winner) in [
        (&good, 1.1, None, None, shipped),
        (&good, f64::NAN, None, None, shipped),
        (&bad, 0.9, Some(1), Some(bad.id()), shipped),
        (&good, 0.9, Some(1), None, good.id()),
    ] {
        bench.settle([Event::Retrained(Some(Candidate { model: model.clone(), loss, current_loss: 1.0 }))].into());
        bench.run(5 * MINUTE);
        assert_eq!(
            (bench.status().model.canary.map(|it| it.nodes.len()), in_use(&bench)),
            (canaries, vec![shipped; 4])
        );
        bench.run(12 * MINUTE);
        assert_eq!((bench.status().model.rolled_back, in_use(&bench)), (rolled_back, vec![winner; 4]));
    }
    bench.restart_learner();
    assert_eq!(bench.status().model.id, good.id());
}

fn two_nodes() -> Bench {
    let nodes = ["a", "b"].map(|name| node(name, 4, 4096, vec![hog(name)]));
    let mut bench = Bench::of(nodes.into(), vec![quota(Some(Quota::Limit(500)), None)]);
    bench.run(MINUTE);
    bench
}

#[test]
fn one_node_is_paused_alone() {
    let mut bench = two_nodes();
    bench.put(Object::Pause(Pause { name: "a".into(), node: Some("a".into()), ..Pause::default() }));
    bench.run(5 * SECOND);
    assert!(bench.cores_over(MINUTE, &["a"]) > 1.99 && bench.cores_over(MINUTE, &["b"]) < 0.55);
    let status = bench.status();
    assert_eq!(
        (status.paused, status.nodes[0].health, status.nodes[1].health),
        (false, Health::Paused, Health::Healthy)
    );
}

#[test]
fn a_revoked_node_is_not_heard_and_its_last_contact_outlasts_a_restart() {
    let mut bench = two_nodes();
    let last = bench.status().nodes[0].last_report;
    for _ in 0..2 {
        bench.settle([Event::Revoked(["a".into()].into())].into());
        bench.run(MINUTE);
        let nodes = bench.status().nodes;
        assert_eq!((nodes[0].health, nodes[0].last_report, nodes[1].reporting), (Health::Revoked, last, true));
        bench.restart_learner();
    }
}

#[test]
fn a_cluster_too_large_for_one_tick_still_gets_a_new_policy_to_every_node_in_one() {
    let nodes = (0..30)
        .map(|n| node(&format!("n{n}"), 64, 1 << 20, replicas(&format!("w{n}"), 100, size(10, 8, 0), steady(0.01, 4))));
    let mut bench = Bench::of(nodes.collect(), vec![]);
    bench.run(SECOND);
    bench.put(quota(Some(Quota::Limit(9000)), None));
    bench.settle([Event::Tick].into());
    assert!(bench.world.nodes.values().all(|node| node.stored.orders.cpu_quota == Some(Millicores(9000))));
}

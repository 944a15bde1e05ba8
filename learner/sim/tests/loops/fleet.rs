//! Absences, ceilings, canaries and pauses of single nodes.

use crate::helpers::*;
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
fn history(sim: &Simulation) -> Vec<(Time, u64)> {
    let steps =
        sim.records.iter().filter_map(|record| if let Record::Samples(step) = record { Some(step) } else { None });
    let of_cart = steps.flatten().filter(|(key, _)| key.workload.name == "cart");
    of_cart.map(|(_, sample)| (sample.at, sample.amounts.memory.unwrap() as u64 >> 20)).collect()
}

#[test]
fn ten_minutes_away_keep_the_quota_and_are_filled_in_once_whoever_was_away() {
    for learner_restarts in [false, true] {
        let peak =
            Rc::new(|moment: Moment| using(0.1, if (900..920).contains(&(moment.now.0 - START.0)) { 200 } else { 50 }));
        let pods = vec![pod("cart", size(100, 256, 512), peak), hog("a"), hog("b")];
        let mut sim = Simulation::new(pods, vec![quota(Some(Quota::Limit(1000)), None)]);
        sim.run(10 * MINUTE);
        sim.set_broker(false);
        let cores = sim.cores_over(10 * MINUTE, &["cart", "a", "b"]);
        assert!((0.95..1.05).contains(&cores), "{cores}");
        if learner_restarts {
            sim.restart_learner();
            assert_eq!(sim.status().nodes[0].health, Health::Silent);
        }
        sim.set_broker(true);
        sim.run(5 * MINUTE);

        let mut samples = history(&sim);
        assert_eq!(samples.iter().filter(|(_, mib)| *mib >= 200).count(), 1, "{samples:?}");
        // The step in which the gap began is stored again, whole, and the database makes one of the two.
        let stored = samples.len();
        samples.dedup_by_key(|(at, _)| *at);
        assert!(samples.len() >= 24 && stored <= samples.len() + 1, "{samples:?}");
        assert!(samples.windows(2).skip(1).all(|pair| pair[1].0.since(pair[0].0) == MINUTE), "{samples:?}");
        let advice = sim.engine.report().advice().into_iter().find(|it| it.name.contains("cart")).unwrap();
        assert!(advice.history_seconds >= 23 * 60, "{advice:?}");
    }
}

#[test]
fn a_backfill_that_nobody_asked_for_is_ignored() {
    let mut sim = Simulation::new(vec![pod("cart", size(100, 256, 512), wavy())], vec![]);
    sim.run(10 * MINUTE);
    sim.node().deliver(Channel::Requests, &Message::Recall { seconds: 600 }.encode());
    sim.run(MINUTE);
    assert!(history(&sim).is_sorted_by(|a, b| a.0 < b.0));
}

fn under(ceiling: Ceiling) -> Simulation {
    let mut sim = Simulation::new(vec![hog("a"), hog("b")], vec![node_policy(|policy| policy.ceiling = ceiling)]);
    sim.run(10 * MINUTE);
    sim
}

#[test]
fn a_temperature_ceiling_is_enforced_offline_and_let_go_when_the_load_ends() {
    let mut sim = under(Ceiling { celsius: Some(65.0), watts: None });
    assert!(sim.status().nodes[0].ceiling_quota.is_some());
    sim.set_broker(false);
    for _ in 0..60 {
        sim.run(5 * SECOND);
        assert!((64.0..66.0).contains(&sim.node().board.celsius()), "{:?}", sim.node().board);
    }
    sim.set_broker(true);
    sim.deployment("b").object.replicas = Some(0);
    sim.put(node_policy(|policy| policy.ceiling.celsius = Some(75.0)));
    sim.run(10 * MINUTE);
    assert_eq!(sim.status().nodes[0].ceiling_quota, None);
    assert!(sim.cores_over(MINUTE, &["a"]) > 1.99 && sim.applied().is_empty());
}

#[test]
fn a_restart_or_an_idle_second_on_a_hot_board_does_not_drop_the_quota_to_the_floor() {
    let bursts = Rc::new(|moment: Moment| using(if moment.now.0 % 10 == 0 { 0.0 } else { 4.0 }, 20));
    let policy = node_policy(|policy| policy.ceiling.celsius = Some(65.0));
    let mut sim = Simulation::new(vec![pod("a", size(100, 64, 0), bursts)], vec![policy]);
    sim.run(10 * MINUTE);
    sim.node().start_agent(10 * SECOND);
    for _ in 0..20 {
        let cores = sim.cores_over(10 * SECOND, &["a"]);
        assert!(cores > 1.4, "{cores}");
    }
    assert!(sim.node().board.celsius() < 66.0);
}

#[test]
fn a_power_ceiling_is_enforced_and_one_below_the_floors_is_reported() {
    let mut sim = under(Ceiling { celsius: Some(90.0), watts: Some(4.5) });
    let cores = sim.cores_over(MINUTE, &["a", "b"]);
    assert!((1.4..1.6).contains(&cores), "{cores}");

    let mut sim = under(Ceiling { celsius: None, watts: Some(2.0) });
    assert!(sim.cores_over(MINUTE, &["a"]) > 0.099);
    sim.assert_at_risk("over its ceiling");
}

fn shifted(by: f32) -> Forecaster {
    let mut layers = trimtab_sizing::shipped_forecaster().unwrap().network().layers().to_vec();
    layers.last_mut().unwrap().biases.iter_mut().for_each(|bias| *bias += by);
    Forecaster::new(Network::new(Kind::Forecaster, layers).unwrap()).unwrap()
}

#[test]
fn a_retrained_model_must_win_on_history_and_then_on_its_canary_before_the_fleet_gets_it() {
    let nodes = ["a", "b", "c", "d"].map(|name| node(name, 4, 4096, vec![pod(name, size(500, 64, 0), wavy())]));
    let mut sim = Simulation::of(nodes.into(), vec![]);
    sim.run(MINUTE);
    let (shipped, bad, good) = (sim.status().model.id, shifted(5.0), shifted(-0.001));
    let in_use = |sim: &Simulation| sim.status().nodes.iter().map(|node| node.model.unwrap()).collect::<Vec<_>>();
    for (model, loss, canaries, rolled_back, winner) in [
        (&good, 1.1, None, None, shipped),
        (&good, f64::NAN, None, None, shipped),
        (&bad, 0.9, Some(1), Some(bad.id()), shipped),
        (&good, 0.9, Some(1), None, good.id()),
    ] {
        sim.settle([Event::Retrained(Some(Candidate { model: model.clone(), loss, current_loss: 1.0 }))].into());
        sim.run(5 * MINUTE);
        assert_eq!((sim.status().model.canary.map(|it| it.nodes.len()), in_use(&sim)), (canaries, vec![shipped; 4]));
        sim.run(12 * MINUTE);
        assert_eq!((sim.status().model.rolled_back, in_use(&sim)), (rolled_back, vec![winner; 4]));
    }
    sim.restart_learner();
    assert_eq!(sim.status().model.id, good.id());
}

fn two_nodes() -> Simulation {
    let nodes = ["a", "b"].map(|name| node(name, 4, 4096, vec![hog(name)]));
    let mut sim = Simulation::of(nodes.into(), vec![quota(Some(Quota::Limit(500)), None)]);
    sim.run(MINUTE);
    sim
}

#[test]
fn one_node_is_paused_alone() {
    let mut sim = two_nodes();
    sim.put(Object::Pause(Pause { name: "a".into(), node: Some("a".into()), ..Pause::default() }));
    sim.run(5 * SECOND);
    assert!(sim.cores_over(MINUTE, &["a"]) > 1.99 && sim.cores_over(MINUTE, &["b"]) < 0.55);
    let status = sim.status();
    assert_eq!(
        (status.paused, status.nodes[0].health, status.nodes[1].health),
        (false, Health::Paused, Health::Healthy)
    );
}

#[test]
fn a_revoked_node_is_not_heard_and_its_last_contact_outlasts_a_restart() {
    let mut sim = two_nodes();
    let last = sim.status().nodes[0].last_report;
    for _ in 0..2 {
        sim.settle([Event::Revoked(["a".into()].into())].into());
        sim.run(MINUTE);
        let nodes = sim.status().nodes;
        assert_eq!((nodes[0].health, nodes[0].last_report, nodes[1].reporting), (Health::Revoked, last, true));
        sim.restart_learner();
    }
}

#[test]
fn a_cluster_too_large_for_one_tick_still_gets_a_new_policy_to_every_node_in_one() {
    let nodes = (0..30)
        .map(|n| node(&format!("n{n}"), 64, 1 << 20, replicas(&format!("w{n}"), 100, size(10, 8, 0), steady(0.01, 4))));
    let mut sim = Simulation::of(nodes.collect(), vec![]);
    sim.run(SECOND);
    sim.put(quota(Some(Quota::Limit(9000)), None));
    sim.settle([Event::Tick].into());
    assert!(sim.world.nodes.values().all(|node| node.stored.orders.cpu_quota == Some(Millicores(9000))));
}

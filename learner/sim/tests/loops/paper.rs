//! The experiments of DRL-RMS, by its table numbers. Beside each outcome of ours stands the paper's.

use crate::helpers::*;
use trimtab_common::remedy::{Action, Squeeze};

/// It trains a model over and over, and its latency is the time of one round.
fn consumer(name: &str, count: usize, cores: f64, held: u64, seconds: f64, sensitivity: f64) -> Vec<Pod> {
    let load = Demand { latency: Some(Response { seconds, sensitivity }), ..using(cores, held) };
    replicas(name, count, size(1000, 1512, 3000), Rc::new(move |_| load))
}

/// Four workers with 4 cores and 8,000 MiB. The last three run two consumers each.
fn testbed(first: Vec<Pod>, shares: [f64; 2]) -> Simulation {
    testbed_that_allows(ALL, first, shares)
}

fn testbed_that_allows(allow: Allow, first: Vec<Pod>, shares: [f64; 2]) -> Simulation {
    let other = |index| {
        let pods = ["x", "y"].map(|name| consumer(&format!("other-{index}{name}"), 1, 1.0, 220, 12.5, 1.0));
        node(&format!("worker-{index}"), 4, 8000, pods.into_iter().flatten().collect())
    };
    let mut sim =
        Simulation::of([node("worker-1", 4, 8000, first)].into_iter().chain((2..=4).map(other)).collect(), vec![]);
    sim.fast_forward(20 * MINUTE);
    sim.put(node_policy(|policy| {
        let [cpu, memory] = shares.map(|share| (share != 1.0).then_some(Quota::OfUsage(share)));
        policy.node = Some("worker-1".into());
        policy.head = Head { quota: PerResource { cpu, memory }, allow, latency: probe(), ..head("quota") };
    }));
    sim
}

fn three(sensitivity_of_b: f64) -> Vec<Pod> {
    let pods = [
        consumer("a", 1, 0.94, 230, 12.6, 1.0),
        consumer("b", 1, 0.92, 230, 12.2, sensitivity_of_b),
        consumer("c", 1, 1.0, 230, 12.1, 1.0),
    ];
    pods.into_iter().flatten().collect()
}

fn left_on_worker_1(sim: &Simulation) -> Vec<&str> {
    sim.world.nodes["worker-1"].pods.iter().map(|pod| &*pod.object.workload.name).collect()
}

#[track_caller]
fn assert_met_unharmed(sim: &Simulation) {
    let slowest = sim.world.pods().filter_map(|pod| pod.latency).max().unwrap();
    assert!(slowest.as_secs_f64() < 12.6 * 1.2, "{slowest:?}");
    assert_eq!((sim.policy("quota").unmet, sim.world.tally.oom_kills), (None, 0));
}

/// The paper: A and B overwrite each other for 15 s, then B is disabled with no reason given.
#[test]
fn tables_5_1_to_5_3_the_newer_policy_is_disabled_before_any_write_and_returns_when_the_older_goes() {
    let limit = |name: &str, namespace: &str, age, gibibytes: u64, target: Option<&str>| {
        policy(|policy| {
            let quota = PerResource { cpu: None, memory: Some(Quota::Limit(gibibytes << 30)) };
            policy.head = Head { namespace: Some(namespace.into()), created: Time(age), quota, ..head(name) };
            policy.target.name = target.map(Into::into);
        })
    };
    let app = pod("consumer-app", size(100, 256, 1024), steady(0.1, 200));
    let mut sim = Simulation::of(vec![node("worker", 4, 16_384, vec![app])], vec![limit("a", "shop", 1, 6, None)]);
    sim.run(MINUTE);
    let writes = sim.operations;
    sim.put(limit("b", "shop", 2, 8, Some("consumer-app")));
    sim.put(limit("c", "other", 3, 12, None));
    assert_eq!(["a", "b", "c"].map(|name| sim.policy(name).phase), [Phase::Applied, Phase::Disabled, Phase::Applied]);
    assert_eq!(
        sim.policy("b").reason,
        "policy a sets another memory quota for shop/deployment/consumer-app, and is older"
    );
    sim.run(10 * MINUTE);
    assert_eq!((sim.spec("consumer-app").memory_limit, sim.operations), (mib(6 << 10), writes));

    sim.remove(limit("a", "shop", 1, 6, None));
    sim.run(MINUTE);
    assert_eq!((sim.policy("b").phase, sim.spec("consumer-app").memory_limit), (Phase::Applied, mib(8 << 10)));
}

/// The paper's model first answers "resize" to all six. Ours does not, so every other answer is taught as well.
#[test]
fn table_5_4_one_feedback_corrects_one_workload_for_good() {
    use Action::{Migrate, ScaleDown};
    let table = [
        (1, 215.0, 0.4, Migrate),
        (2, 426.0, 0.75, ScaleDown),
        (1, 531.0, 0.8, Migrate),
        (4, 990.0, 0.7, ScaleDown),
        (1, 478.0, 0.65, Migrate),
        (1, 410.0, 0.9, Migrate),
    ];
    let rows = table.map(|(replicas, used, share, right)| {
        (
            Squeeze {
                replicas,
                cpu: [f64::from(replicas); 2],
                memory: [used, used * share],
                latency: [12.5; 2],
                held: None,
            },
            right,
        )
    });
    let mut sim = Simulation::new(vec![], vec![]);
    let of_others = |sim: &mut Simulation| rows.map(|(squeeze, _)| sim.engine.predict("bystander", squeeze));
    let before = of_others(&mut sim);
    for (index, (squeeze, right)) in rows.into_iter().enumerate() {
        let name = format!("consumer-{index}");
        for label in Action::ALL
            .into_iter()
            .filter(|action| *action != right && squeeze.replicas_after(*action).is_some())
            .chain([right])
        {
            sim.engine.predict(&name, squeeze);
            let (_, effects) = sim.engine.feedback(&name, label, -0.3).unwrap();
            sim.carry_out(effects);
            assert_eq!(sim.engine.predict(&name, squeeze).action, label, "row {index}");
        }
    }
    sim.restart_learner();
    for (index, (squeeze, right)) in rows.into_iter().enumerate() {
        assert_eq!(sim.engine.predict(&format!("consumer-{index}"), squeeze).action, right, "row {index}");
    }
    assert_eq!(of_others(&mut sim), before);
}

/// The paper resizes all three, and leaves b 24% slower, past its own threshold.
#[test]
fn table_5_8_a_mild_cut_is_a_resize_until_one_workload_slows_by_over_a_fifth() {
    let mut sim = testbed(three(1.0), [0.87, 1.0]);
    sim.run(10 * MINUTE);
    assert_eq!(left_on_worker_1(&sim), ["a", "b", "c"]);
    assert!(sim.node().cpu_usage < 0.87 * 2.86 * 1.02);

    let mut sim = testbed(three(1.7), [0.85, 1.0]);
    sim.run(10 * MINUTE);
    assert_eq!(left_on_worker_1(&sim), ["a", "c"]);
    assert_met_unharmed(&sim);

    // Where b may not move, the guard gives it its CPU back.
    let mut sim = testbed_that_allows(Allow::default(), three(1.7), [0.85, 1.0]);
    sim.run(10 * MINUTE);
    assert!(sim.has_event("Harmed"));
    assert!(sim.pods_of("b").len() == 1 && left_on_worker_1(&sim).len() == 3);
    let slowest = sim.world.pods().filter_map(|pod| pod.latency).max().unwrap();
    assert!(slowest.as_secs_f64() < 12.6 * 1.2, "{slowest:?}");
}

/// The paper: the first two are resized, slow to 62% and to a halt, and are then migrated. The third is resized,
/// which memory that cannot be reclaimed would not survive. The fourth is migrated.
#[test]
fn table_5_10_deep_cuts_are_met_by_migrating_with_no_kill() {
    for (shares, staying) in [([0.6, 1.0], 2), ([1.0, 0.6], 1), ([0.9, 0.8], 2), ([1.0, 0.5], 1)] {
        let mut sim = testbed(three(1.0), shares);
        sim.run(12 * MINUTE);
        assert_eq!(left_on_worker_1(&sim).len(), staying, "{shares:?}");
        assert_met_unharmed(&sim);
    }
}

/// The paper frees 74% by limits below use, migrates c, and has an OOM kill in 3 runs of 20.
#[test]
fn table_5_12_over_twenty_seeds_most_reserved_memory_is_freed_with_one_migration_and_no_kill() {
    for seed in 0..20 {
        let consumers = [("a", 2840, 1261.0), ("b", 2840, 1245.5), ("c", 800, 197.5)].into_iter().zip(0..);
        let pods = consumers.map(|((name, reserved, used), index)| {
            let load = move |moment: Moment| {
                use rand::{RngExt, SeedableRng};
                let mut luck =
                    rand_chacha::ChaCha8Rng::seed_from_u64((moment.now.0 / 20) as u64 * 1000 + seed * 3 + index);
                using(1.0, (used * luck.random_range(0.98..1.02)) as u64)
            };
            pod(name, size(1000, reserved, reserved), Rc::new(load))
        });
        let mut sim = testbed(pods.collect(), [1.0, 0.7]);
        sim.fast_forward(2 * HOUR);
        let reserved = |names: &[&str]| {
            names
                .iter()
                .map(|name| sim.pods_of(name)[0].containers[0].spec.memory_request.unwrap().mebibytes())
                .sum::<f64>()
        };
        let [on_the_node, of_all_three] =
            [&left_on_worker_1(&sim)[..], &["a", "b", "c"]].map(|names| 1.0 - reserved(names) / 6480.0);
        println!("seed {seed}: freed {on_the_node:.3} on the node, {of_all_three:.3} of the three workloads");
        assert!(on_the_node >= 0.55 && left_on_worker_1(&sim).len() == 2, "seed {seed}");
        assert_eq!((sim.policy("quota").unmet, sim.world.tally.oom_kills), (None, 0));
    }
}

/// The paper scales a down, and cuts the memory of b by 30%.
#[test]
fn table_5_14_replicas_are_given_up_for_a_memory_quota() {
    let pods = [consumer("a", 3, 0.9, 271, 12.5, 1.0), consumer("b", 1, 0.9, 253, 12.5, 1.0)];
    let mut sim = testbed(pods.into_iter().flatten().collect(), [1.0, 0.7]);
    sim.run(10 * MINUTE);
    assert_eq!(sim.steps("a").first().map(String::as_str), Some("replicas 3 → 2"));
    assert_met_unharmed(&sim);
}

/// The paper scales down in all but the second, where it resizes. The last two lose no replica here, since the other
/// workers have room.
#[test]
fn table_5_15_a_lone_workload_is_scaled_down_or_moved() {
    for (count, cores, held, shares, steps) in [
        (4, 0.99, 162, [0.75, 1.0], &["replicas 4 → 3"][..]),
        (4, 0.99, 162, [0.82, 1.0], &["replicas 4 → 3"]),
        (2, 0.5, 197, [1.0, 0.55], &["node worker-1 → worker-2"]),
        (2, 0.925, 410, [1.0, 0.4], &["node worker-1 → worker-2", "node worker-1 → worker-3"]),
    ] {
        let mut sim = testbed(consumer("a", count, cores, held, 12.5, 1.0), shares);
        sim.run(10 * MINUTE);
        assert_eq!(sim.steps("a"), steps, "{shares:?}");
        assert_met_unharmed(&sim);
    }
}

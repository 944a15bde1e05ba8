use crate::helpers::*;
use trimtab_engine::{
    cluster::{Autoscaler, Limits},
    resources::Sizes,
};

pub fn cpu_quota(quota: Quota, change: impl FnOnce(&mut Head)) -> Object {
    policy(|policy| {
        policy.head.quota.cpu = Some(quota);
        change(&mut policy.head);
    })
}

fn workers() -> Simulation {
    let load = Demand { latency: Some(Response { seconds: 10.0, sensitivity: 1.0 }), ..using(0.5, 50) };
    let fewer = cpu_quota(Quota::OfUsage(0.75), |head| (head.allow, head.latency) = (ALL, probe()));
    let mut sim = Simulation::new(replicas("batch", 4, size(500, 64, 0), Rc::new(move |_| load)), vec![fewer]);
    sim.run(17 * MINUTE);
    sim
}

#[test]
fn the_agent_enforces_a_cpu_quota_where_there_is_no_limit_and_deleting_the_policy_lifts_it() {
    let quota = || cpu_quota(Quota::OfUsage(0.9), |_| {});
    let mut sim = Simulation::new(vec![pod("cart", size(2000, 64, 0), steady(1.0, 50))], vec![quota()]);
    sim.run(10 * MINUTE);
    assert_eq!(sim.policy("shop").phase, Phase::Pending);
    sim.run(HOUR);
    sim.restart_learner();
    sim.run(HOUR);
    assert_eq!((sim.spec("cart").cpu_request, sim.spec("cart").cpu_limit), (Some(Millicores(900)), None));
    assert!((sim.cores_over(MINUTE, &["cart"]) - 0.9).abs() < 0.01);
    sim.remove(quota());
    sim.run(MINUTE);
    assert_eq!((sim.spec("cart"), sim.cores_over(MINUTE, &["cart"])), (size(2000, 64, 0), 1.0));
}

#[test]
fn a_quota_above_use_raises_a_limit() {
    let declared = Resources { cpu_limit: Some(Millicores(500)), ..size(200, 64, 0) };
    let mut sim =
        Simulation::new(vec![pod("cart", declared, steady(2.0, 50))], vec![cpu_quota(Quota::OfUsage(1.5), |_| {})]);
    sim.run(20 * MINUTE);
    assert_eq!((sim.spec("cart").cpu_limit, sim.cores_over(MINUTE, &["cart"])), (Some(Millicores(750)), 0.75));
}

#[test]
fn a_memory_quota_below_what_is_held_is_reported_as_unmet_and_kills_nothing() {
    let quota = policy(|policy| policy.head.quota.memory = Some(Quota::OfUsage(0.7)));
    let mut sim = Simulation::new(vec![pod("cart", size(100, 512, 1024), steady(0.1, 200))], vec![quota]);
    sim.run(30 * MINUTE);
    assert_eq!((sim.spec("cart").memory_limit, sim.restarts("cart")), (mib(300), 0));
    assert!(
        sim.policy("shop")
            .unmet
            .unwrap()
            .contains("holds 200.0 MiB that cannot be reclaimed, over its quota of 140.0 MiB")
    );
}

#[test]
fn a_quota_for_each_pod_that_is_below_demand_is_met_with_more_replicas() {
    let shared = Rc::new(|moment: Moment| using(1.0 / f64::from(moment.replicas), 50));
    let quota = || cpu_quota(Quota::Limit(500), |head| head.allow = ALL);
    let mut sim = Simulation::new(vec![pod("api", size(100, 64, 0), shared)], vec![quota()]);
    sim.run(5 * MINUTE);
    assert_eq!(sim.steps("api"), ["replicas 1 → 3", "quota of app: cpu limit 500m"]);
    assert_eq!((sim.world.tally.throttled, sim.policy("shop").unmet), (0, None));
    sim.remove(quota());
    sim.run(MINUTE);
    assert_eq!((sim.pods_of("api").len(), sim.deployment("api").object.scaled), (1, None));
}

#[test]
fn when_git_keeps_resetting_the_replicas_trimtab_backs_off_and_names_the_writer() {
    let mut sim = workers();
    for _ in 0..10 {
        let deployment = &mut sim.deployment("batch").object;
        (deployment.replicas, deployment.scaled_by) = (Some(4), Some("argocd-controller".into()));
        sim.run(MINUTE);
    }
    let scalings = sim.steps("batch").iter().filter(|step| step.starts_with("replicas")).count();
    let status = sim.policy("shop");
    assert_eq!((scalings, status.phase, status.reapplied, sim.pods_of("batch").len()), (4, Phase::Conflicting, 3, 4));
    assert!(status.reason.contains("argocd-controller keeps undoing") && status.reason.contains("ignoreDifferences"));
}

#[test]
fn a_size_that_drifts_is_reapplied_three_times() {
    let mut sim = Simulation::new(vec![pod("cart", size(1000, 64, 0), steady(0.1, 50))], vec![enforce()]);
    sim.run(20 * MINUTE);
    for round in 1..=5 {
        let back = Resources { cpu_request: Some(Millicores(1000)), ..Resources::default() };
        sim.world.resize("cart", &Sizes::from([("app".into(), back)])).unwrap();
        sim.pod("cart").object.resized_by = Some("vpa-updater".into());
        sim.run(MINUTE);
        assert_eq!(sim.spec("cart").cpu_request < back.cpu_request, round <= 3, "round {round}");
    }
    assert_eq!(sim.policy("shop").phase, Phase::Conflicting);
    sim.assert_at_risk("updateMode to Off");
}

#[test]
fn an_autoscaler_that_arrives_gets_its_replicas_and_cpu_back() {
    let mut sim = workers();
    assert_eq!(sim.pods_of("batch").len(), 3);
    let target = sim.deployment("batch").object.id.clone();
    sim.put(Object::Autoscaler(Autoscaler {
        name: "hpa".into(),
        target,
        thresholds: vec![cluster::Threshold::percent(Resource::Cpu, 80)],
        ..Autoscaler::default()
    }));
    sim.run(MINUTE);
    assert_eq!(sim.pods_of("batch").len(), 4);
    assert!(sim.policy("shop").unmet.unwrap().contains("left to the autoscaler hpa"));
}

#[test]
fn a_revert_puts_the_replicas_back_and_a_pause_leaves_them() {
    let mut sim = workers();
    sim.put(pause(None));
    sim.run(MINUTE);
    assert_eq!(sim.pods_of("batch").len(), 3);
    sim.put(pause(Some(Revert::All)));
    sim.run(MINUTE);
    assert_eq!(sim.pods_of("batch").len(), 4);
}

#[test]
fn a_limit_range_or_a_resource_quota_gives_one_admissible_change_and_then_none() {
    let mut limits = Limits::default();
    (limits.bounds.cpu.min, limits.left.memory_request) = (Some(250), mib(0));
    let objects = vec![enforce(), Object::Limits(("shop".into(), "both".into()), limits)];
    let mut sim = Simulation::new(vec![pod("cart", size(1000, 64, 0), steady(0.01, 100))], objects);
    sim.fast_forward(DAY);
    assert_eq!((sim.spec("cart"), sim.applied().len()), (size(250, 64, 0), 1));
    sim.assert_at_risk("a LimitRange keeps its cpu request at 250m");
    sim.assert_at_risk("a ResourceQuota has no room");
}

#[test]
fn the_only_writer_of_a_volume_gets_no_second_replica() {
    let db = with(pod("db", size(100, 64, 0), steady(1.0, 50)), |pod| pod.placement.pinned = Some("a volume".into()));
    let mut sim = Simulation::new(vec![db], vec![cpu_quota(Quota::Limit(500), |head| head.allow = ALL)]);
    sim.run(5 * MINUTE);
    assert!(sim.pods_of("db").len() == 1 && sim.policy("shop").unmet.is_some());
}

#[test]
fn replicas_on_a_silent_node_do_not_count_as_idle() {
    let mut pods = replicas("api", 4, size(2000, 64, 0), steady(0.5, 50));
    let nodes = vec![node("a", 8, 4096, pods.split_off(2)), node("b", 8, 4096, pods)];
    let mut sim = Simulation::of(nodes, vec![cpu_quota(Quota::OfUsage(0.9), |_| {})]);
    sim.node().stop_agent();
    sim.run(17 * MINUTE);
    assert_eq!(sim.spec("api-0x").cpu_request, Some(Millicores(450)));
}

#[test]
fn the_count_that_comes_back_is_the_last_that_its_owner_set_even_if_the_note_was_erased() {
    let mut sim = workers();
    sim.deployment("batch").object.replicas = Some(6);
    sim.run(MINUTE);
    sim.deployment("batch").object.scaled = None;
    sim.run(MINUTE);
    assert_eq!(sim.pods_of("batch").len(), 3);
    sim.put(pause(Some(Revert::All)));
    sim.run(MINUTE);
    assert_eq!(sim.pods_of("batch").len(), 6);
}

#[test]
fn replicas_that_were_given_up_for_a_node_come_back_when_it_has_room() {
    let mut pods = replicas("batch", 3, size(100, 200, 0), steady(0.1, 200));
    pods.push(pod("neighbour", size(100, 100, 0), growing(400, 100, 30 * MINUTE)));
    let quota =
        node_policy(|policy| (policy.head.quota.memory, policy.head.allow) = (Some(Quota::Limit(850 << 20)), ALL));
    let mut sim = Simulation::new(pods, vec![quota]);
    sim.run(29 * MINUTE);
    assert_eq!(sim.pods_of("batch").len(), 2);
    sim.run(HOUR);
    assert_eq!(sim.steps("batch"), ["replicas 3 → 2", "replicas 2 → 3"]);
}

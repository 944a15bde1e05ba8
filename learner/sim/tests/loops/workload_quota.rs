use crate::bench::*;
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

fn workers() -> Bench {
    let load = Demand { latency: Some(Answers { seconds: 10.0, sensitivity: 1.0 }), ..using(0.5, 50) };
    let fewer = cpu_quota(Quota::OfUsage(0.75), |head| (head.allow, head.latency) = (ALL, probe()));
    let mut bench = Bench::new(replicas("batch", 4, size(500, 64, 0), Rc::new(move |_| load)), vec![fewer]);
    bench.run(17 * MINUTE);
    bench
}

#[test]
fn the_agent_holds_a_cpu_quota_where_there_is_no_limit_and_deleting_the_policy_lifts_it() {
    let quota = || cpu_quota(Quota::OfUsage(0.9), |_| {});
    let mut bench = Bench::new(vec![pod("cart", size(2000, 64, 0), steady(1.0, 50))], vec![quota()]);
    bench.run(10 * MINUTE);
    assert_eq!(bench.policy("shop").phase, Phase::Pending);
    bench.run(HOUR);
    bench.restart_learner();
    bench.run(HOUR);
    assert_eq!((bench.spec("cart").cpu_request, bench.spec("cart").cpu_limit), (Some(Millicores(900)), None));
    assert!((bench.cores_over(MINUTE, &["cart"]) - 0.9).abs() < 0.01);
    bench.remove(quota());
    bench.run(MINUTE);
    assert_eq!((bench.spec("cart"), bench.cores_over(MINUTE, &["cart"])), (size(2000, 64, 0), 1.0));
}

#[test]
fn a_quota_above_use_raises_a_limit() {
    let declared = Resources { cpu_limit: Some(Millicores(500)), ..size(200, 64, 0) };
    let mut bench =
        Bench::new(vec![pod("cart", declared, steady(2.0, 50))], vec![cpu_quota(Quota::OfUsage(1.5), |_| {})]);
    bench.run(20 * MINUTE);
    assert_eq!((bench.spec("cart").cpu_limit, bench.cores_over(MINUTE, &["cart"])), (Some(Millicores(750)), 0.75));
}

#[test]
fn a_memory_quota_below_what_is_held_is_reported_as_unmet_and_kills_nothing() {
    let quota = policy(|policy| policy.head.quota.memory = Some(Quota::OfUsage(0.7)));
    let mut bench = Bench::new(vec![pod("cart", size(100, 512, 1024), steady(0.1, 200))], vec![quota]);
    bench.run(30 * MINUTE);
    assert_eq!((bench.spec("cart").memory_limit, bench.restarts("cart")), (mib(300), 0));
    assert!(
        bench
            .policy("shop")
            .unmet
            .unwrap()
            .contains("holds 200.0 MiB that cannot be reclaimed, over its quota of 140.0 MiB")
    );
}

#[test]
fn a_quota_for_each_pod_that_is_below_demand_is_met_with_more_replicas() {
    let shared = Rc::new(|moment: Moment| using(1.0 / f64::from(moment.replicas), 50));
    let quota = || cpu_quota(Quota::Limit(500), |head| head.allow = ALL);
    let mut bench = Bench::new(vec![pod("api", size(100, 64, 0), shared)], vec![quota()]);
    bench.run(5 * MINUTE);
    assert_eq!(bench.steps("api"), ["replicas 1 → 3", "quota of app: cpu limit 500m"]);
    assert_eq!((bench.world.tally.throttled, bench.policy("shop").unmet), (0, None));
    bench.remove(quota());
    bench.run(MINUTE);
    assert_eq!((bench.pods_of("api").len(), bench.deployment("api").object.scaled), (1, None));
}

#[test]
fn when_git_keeps_resetting_the_replicas_trimtab_backs_off_and_names_the_writer() {
    let mut bench = workers();
    for _ in 0..10 {
        let deployment = &mut bench.deployment("batch").object;
        (deployment.replicas, deployment.scaled_by) = (Some(4), Some("argocd-controller".into()));
        bench.run(MINUTE);
    }
    let scalings = bench.steps("batch").iter().filter(|step| step.starts_with("replicas")).count();
    let status = bench.policy("shop");
    assert_eq!((scalings, status.phase, status.reapplied, bench.pods_of("batch").len()), (4, Phase::Conflicting, 3, 4));
    assert!(status.reason.contains("argocd-controller keeps undoing") && status.reason.contains("ignoreDifferences"));
}

#[test]
fn a_size_that_drifts_is_reapplied_three_times() {
    let mut bench = Bench::new(vec![pod("cart", size(1000, 64, 0), steady(0.1, 50))], vec![enforce()]);
    bench.run(20 * MINUTE);
    for round in 1..=5 {
        let back = Resources { cpu_request: Some(Millicores(1000)), ..Resources::default() };
        bench.world.resize("cart", &Sizes::from([("app".into(), back)])).unwrap();
        bench.pod("cart").object.resized_by = Some("vpa-updater".into());
        bench.run(MINUTE);
        assert_eq!(bench.spec("cart").cpu_request < back.cpu_request, round <= 3, "round {round}");
    }
    assert_eq!(bench.policy("shop").phase, Phase::Conflicting);
    bench.assert_at_risk("updateMode to Off");
}

#[test]
fn an_autoscaler_that_arrives_gets_its_replicas_and_cpu_back() {
    let mut bench = workers();
    assert_eq!(bench.pods_of("batch").len(), 3);
    let target = bench.deployment("batch").object.id.clone();
    bench.put(Object::Autoscaler(Autoscaler {
        name: "hpa".into(),
        target,
        on: PerResource { cpu: true, memory: false },
    }));
    bench.run(MINUTE);
    assert_eq!(bench.pods_of("batch").len(), 4);
    assert!(bench.policy("shop").unmet.unwrap().contains("left to the autoscaler hpa"));
}

#[test]
fn a_revert_puts_the_replicas_back_and_a_pause_leaves_them() {
    let mut bench = workers();
    bench.put(hold(None));
    bench.run(MINUTE);
    assert_eq!(bench.pods_of("batch").len(), 3);
    bench.put(hold(Some(Revert::All)));
    bench.run(MINUTE);
    assert_eq!(bench.pods_of("batch").len(), 4);
}

#[test]
fn a_limit_range_or_a_resource_quota_gives_one_admissible_change_and_then_none() {
    let mut limits = Limits::default();
    (limits.bounds.cpu.min, limits.left.memory_request) = (Some(250), mib(0));
    let objects = vec![enforce(), Object::Limits(("shop".into(), "both".into()), limits)];
    let mut bench = Bench::new(vec![pod("cart", size(1000, 64, 0), steady(0.01, 100))], objects);
    bench.skim(DAY);
    assert_eq!((bench.spec("cart"), bench.applied().len()), (size(250, 64, 0), 1));
    bench.assert_at_risk("a LimitRange keeps its cpu request at 250m");
    bench.assert_at_risk("a ResourceQuota has no room");
}

#[test]
fn the_only_writer_of_a_volume_gets_no_second_replica() {
    let db = with(pod("db", size(100, 64, 0), steady(1.0, 50)), |pod| pod.placement.pinned = Some("a volume".into()));
    let mut bench = Bench::new(vec![db], vec![cpu_quota(Quota::Limit(500), |head| head.allow = ALL)]);
    bench.run(5 * MINUTE);
    assert!(bench.pods_of("db").len() == 1 && bench.policy("shop").unmet.is_some());
}

#[test]
fn replicas_on_a_silent_node_do_not_count_as_idle() {
    let mut pods = replicas("api", 4, size(2000, 64, 0), steady(0.5, 50));
    let nodes = vec![node("a", 8, 4096, pods.split_off(2)), node("b", 8, 4096, pods)];
    let mut bench = Bench::of(nodes, vec![cpu_quota(Quota::OfUsage(0.9), |_| {})]);
    bench.node().stop_agent();
    bench.run(17 * MINUTE);
    assert_eq!(bench.spec("api-0x").cpu_request, Some(Millicores(450)));
}

#[test]
fn the_count_that_comes_back_is_the_last_that_its_owner_set_even_if_the_note_was_erased() {
    let mut bench = workers();
    bench.deployment("batch").object.replicas = Some(6);
    bench.run(MINUTE);
    bench.deployment("batch").object.scaled = None;
    bench.run(MINUTE);
    assert_eq!(bench.pods_of("batch").len(), 3);
    bench.put(hold(Some(Revert::All)));
    bench.run(MINUTE);
    assert_eq!(bench.pods_of("batch").len(), 6);
}

#[test]
fn replicas_that_were_given_up_for_a_node_come_back_when_it_has_room() {
    let mut pods = replicas("batch", 3, size(100, 200, 0), steady(0.1, 200));
    pods.push(pod("neighbour", size(100, 100, 0), growing(400, 100, 30 * MINUTE)));
    let quota =
        node_policy(|policy| (policy.head.quota.memory, policy.head.allow) = (Some(Quota::Limit(850 << 20)), ALL));
    let mut bench = Bench::new(pods, vec![quota]);
    bench.run(29 * MINUTE);
    assert_eq!(bench.pods_of("batch").len(), 2);
    bench.run(HOUR);
    assert_eq!(bench.steps("batch"), ["replicas 3 → 2", "replicas 2 → 3"]);
}

use crate::helpers::*;

#[test]
fn by_default_requests_shrink_without_a_restart_and_limits_stay() {
    let declared = Resources { cpu_limit: Some(Millicores(2000)), ..size(1000, 512, 1024) };
    let mut sim = Simulation::new(vec![pod("cart", declared, steady(0.1, 100))], vec![enforce()]);
    sim.run(14 * MINUTE);
    assert_eq!(sim.spec("cart"), declared, "too little history");
    sim.fast_forward(8 * DAY);
    let spec = sim.spec("cart");
    assert!((100..130).contains(&spec.request(Resource::Cpu)), "{spec:?}");
    assert!((mib(100)..mib(115)).contains(&spec.memory_request), "{spec:?}");
    assert_eq!((spec.cpu_limit, spec.memory_limit), (declared.cpu_limit, declared.memory_limit));
    assert_eq!(sim.restarts("cart"), 0);
    assert!(sim.has_event("Resized"));
}

#[test]
fn a_container_that_dies_before_any_sample_gets_its_limit_from_the_kills_alone() {
    let mut sim = Simulation::new(vec![pod("cart", size(100, 32, 50), steady(0.1, 200))], vec![enforce()]);
    sim.run(5 * MINUTE);
    assert!(sim.spec("cart").memory_limit >= mib(200) && sim.pod("cart").object.ready);
    assert_eq!(sim.applied()[0].cause, Cause::Kill);
    let kills = sim.world.tally.oom_kills;
    sim.run(10 * MINUTE);
    assert_eq!(sim.world.tally.oom_kills, kills);
}

#[test]
fn demand_that_doubles_after_a_quiet_week_is_rescued() {
    let load = growing(200, 400, 8 * DAY);
    let mut sim = Simulation::new(vec![pod("cart", size(100, 256, 1024), load)], vec![enforce_limits_too()]);
    sim.fast_forward(6 * DAY);
    assert_eq!(sim.spec("cart").memory_limit, mib(1024), "a limit needs seven days");
    sim.fast_forward(2 * DAY - MINUTE);
    assert!(sim.spec("cart").memory_limit < mib(400));
    sim.run(30 * MINUTE);
    assert_eq!(sim.world.tally.oom_kills, 0);
    assert!(sim.spec("cart").memory_limit > mib(400));
}

#[test]
fn a_cut_that_ends_in_a_kill_is_rolled_back_at_the_first_and_not_tried_again() {
    let load = Rc::new(|moment: Moment| {
        using(0.05, if (START + 8 * DAY..START + 8 * DAY + MINUTE).contains(&moment.now) { 400 } else { 200 })
    });
    let mut sim = Simulation::new(vec![pod("cart", size(100, 512, 1024), load)], vec![enforce_limits_too()]);
    sim.fast_forward(8 * DAY - MINUTE);
    sim.run(59 * SECOND);
    sim.node().stop_agent();
    sim.run(SECOND);
    sim.node().start_agent(10 * SECOND);
    sim.set_broker(true);
    sim.run(5 * MINUTE);
    assert_eq!(sim.world.tally.oom_kills, 1);
    assert_eq!((sim.spec("cart").memory_request, sim.spec("cart").memory_limit), (mib(512), mib(1024)));
    assert_eq!(sim.applied().last().unwrap().cause, Cause::Rollback);
    sim.restart_learner();
    sim.fast_forward(9 * DAY);
    assert_eq!(sim.spec("cart").memory_limit, mib(1024));
}

#[test]
fn fifty_kills_under_a_bound_leave_the_advice_finite_and_the_bound_named() {
    let bounded = policy(|policy| policy.rules.bounds.memory.max = Some(Bytes::mib(256).0));
    let mut sim = Simulation::new(vec![pod("cart", size(100, 64, 128), steady(0.1, 300))], vec![bounded]);
    sim.run(15 * MINUTE);
    assert!(sim.world.tally.oom_kills >= 50);
    assert_eq!(sim.spec("cart").memory_limit, mib(256));
    let advice = sim.engine.report().advice();
    assert!(
        advice[0].memory_limit == mib(256) && advice[0].notes.concat().contains("limit of 512.0 MiB"),
        "{advice:?}"
    );
    sim.assert_at_risk("the bound of 256.0 MiB on its memory limit is too low");
}

#[test]
fn a_cache_that_fills_any_limit_ratchets_nothing_and_gets_no_brake() {
    let load = Rc::new(|_| Demand { cache: Bytes::mib(100_000), ..using(0.05, 80) });
    let mut sim = Simulation::new(vec![pod("files", size(50, 128, 256), load)], vec![enforce_limits_too()]);
    sim.fast_forward(9 * DAY);
    let spec = sim.spec("files");
    assert!(spec.memory_limit <= mib(256) && spec.memory_request <= mib(128), "{spec:?}");
    assert_eq!(sim.cgroup("files").high, Limit::Max);
    assert!(!sim.has_event("MemoryRescued") && !sim.has_event("MemoryBrakeSet"));
}

#[test]
fn throttling_keeps_up_the_cpu_limit_of_a_container_that_works_in_short_bursts() {
    let declared = Resources { cpu_limit: Some(Millicores(1000)), ..size(100, 64, 0) };
    let bursts = Rc::new(|_| Demand { burst: Duration::from_millis(50), ..using(0.0, 32) });
    let pods = vec![pod("bursty", declared, bursts), pod("even", declared, steady(0.05, 32))];
    let mut sim = Simulation::new(pods, vec![enforce_limits_too()]);
    sim.fast_forward(9 * DAY);
    assert!(sim.spec("even").cpu_limit < Some(Millicores(200)), "{:?}", sim.spec("even"));
    assert!(sim.spec("bursty").cpu_limit >= Some(Millicores(500)), "{:?}", sim.spec("bursty"));
}

#[test]
fn a_daemon_set_gets_a_size_for_each_kind_of_node() {
    let member = |name, held| {
        with(pod(name, size(100, 256, 0), steady(0.05, held)), |pod| {
            pod.workload = WorkloadId { kind: "DaemonSet".into(), name: "logs".into(), ..pod.workload.clone() }
        })
    };
    let mut labelled = node("pi-2", 4, 4096, vec![member("on-labelled", 120)]);
    labelled.object.labels.insert("board".into(), "pi5".into());
    let pi = node("pi", 4, 4096, vec![member("on-pi", 30)]);
    let mut sim =
        Simulation::of(vec![pi, labelled, node("jetson", 6, 16_384, vec![member("on-jetson", 400)])], vec![enforce()]);
    sim.fast_forward(6 * HOUR);
    for (name, held) in [("on-pi", 30), ("on-labelled", 120), ("on-jetson", 400)] {
        assert!((mib(held)..mib(held * 5 / 4)).contains(&sim.spec(name).memory_request), "{:?}", sim.spec(name));
    }
}

#[test]
fn the_limit_of_a_jvm_does_not_ratchet_down_whether_or_not_its_manifest_shows_it() {
    let heap = || Rc::new(|moment: Moment| Demand { held: moment.limit_at_start.unwrap().times(0.3), ..using(0.1, 0) });
    let known = with(pod("known", size(100, 512, 1024), heap()), |pod| pod.containers[0].follows_limit = true);
    let mut sim = Simulation::new(vec![known, pod("hidden", size(100, 512, 1024), heap())], vec![enforce_limits_too()]);
    sim.fast_forward(8 * DAY);
    let first_cut = sim.spec("hidden").memory_limit;
    for _ in 0..4 {
        let now = sim.world.now;
        for name in ["known", "hidden"] {
            sim.pod(name).stop(0, now);
        }
        sim.fast_forward(8 * DAY);
    }
    assert_eq!((sim.spec("known").memory_limit, sim.spec("hidden").memory_limit), (mib(1024), first_cut));
}

#[test]
fn a_new_image_suspends_cuts_until_it_is_relearned() {
    let load = Rc::new(|moment: Moment| using(if moment.now < START + 3 * HOUR { 0.8 } else { 0.1 }, 50));
    let mut sim = Simulation::new(vec![pod("cart", size(1000, 64, 0), load)], vec![enforce()]);
    sim.fast_forward(3 * HOUR);
    let before = sim.spec("cart").cpu_request;
    sim.pod("cart").object.containers[0].image = "app:2".into();
    sim.fast_forward(55 * MINUTE);
    assert_eq!(sim.spec("cart").cpu_request, before);
    sim.fast_forward(3 * HOUR);
    assert!(sim.spec("cart").cpu_request < Some(Millicores(400)));
}

#[test]
fn a_request_grows_only_into_the_room_that_the_node_has() {
    let pods =
        vec![pod("big", size(100, 1024, 0), steady(0.05, 1500)), pod("other", size(100, 800, 0), steady(0.05, 100))];
    let only_big = policy(|policy| policy.target.name = Some("big".into()));
    let mut sim = Simulation::of(vec![node("pi", 4, 2048, pods)], vec![only_big]);
    sim.run(HOUR);
    assert_eq!(sim.spec("big").memory_request, mib(1248));
    sim.assert_at_risk("the node has no room");
}

#[test]
fn no_day_has_more_than_24_changes_of_a_resource() {
    let load = Rc::new(|moment: Moment| using(if moment.now.0 / 1500 % 2 == 0 { 0.1 } else { 1.5 }, 50));
    let mut sim = Simulation::new(vec![pod("cart", size(3000, 64, 0), load)], vec![enforce()]);
    sim.fast_forward(3 * DAY);
    let times: Vec<_> = sim.applied().into_iter().filter(|e| e.to["app"].cpu_request.is_some()).map(|e| e.at).collect();
    assert!(!times.is_empty() && times.windows(25).all(|run| run[24].since(run[0]) >= DAY), "{times:?}");
}

#[test]
fn a_cut_that_kills_is_rolled_back_even_with_the_agent_gone() {
    let mut sim = Simulation::new(
        vec![pod("cart", size(100, 512, 1024), growing(200, 600, 8 * DAY))],
        vec![enforce_limits_too()],
    );
    sim.fast_forward(8 * DAY - MINUTE);
    sim.node().stop_agent();
    sim.run(5 * MINUTE);
    assert_eq!((sim.world.tally.oom_kills, sim.spec("cart").memory_limit), (1, mib(1024)));
}

#[test]
fn a_lower_limit_that_cache_keeps_the_kubelet_from_applying_is_withdrawn() {
    let run = |cache_from: Time| {
        let load = move |moment: Moment| Demand {
            cache: Bytes::mib(700 * u64::from(moment.now > cache_from)),
            deactivations: Bytes::mib(100),
            ..using(0.05, 200)
        };
        let soon = policy(|policy| {
            policy.rules.manage.memory = Manage::RequestsAndLimits;
            policy.rules.lower_limits_after = Duration::ZERO;
        });
        let mut sim = Simulation::new(vec![pod("files", size(100, 512, 1024), Rc::new(load))], vec![soon]);
        sim.run(20 * MINUTE);
        sim
    };
    let cut_at = run(START + DAY).applied()[0].at;
    let mut sim = run(cut_at);
    assert_eq!((sim.applied().last().unwrap().cause, sim.spec("files").memory_limit), (Cause::Withdrawal, mib(1024)));
    assert_eq!(sim.pod("files").object.containers[0].in_force(), sim.spec("files"));
    let mut sim = run(START);
    assert_eq!(sim.spec("files").memory_limit, mib(1024));
    sim.assert_at_risk("with its cache it uses");
}

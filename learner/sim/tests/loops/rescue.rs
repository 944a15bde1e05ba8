use crate::bench::*;
use trimtab_engine::resources::Sizes;

fn grower() -> Pod {
    pod("cart", size(100, 32, 64), growing(30, 100, MINUTE))
}

#[test]
fn a_pod_that_outgrows_its_limit_survives_with_its_pod_limit_raised_while_its_twin_is_killed() {
    let twin = with(pod("twin", size(100, 32, 64), growing(30, 100, MINUTE)), |pod| pod.ignored = true);
    let mut bench = Bench::new(vec![grower(), twin], vec![enforce()]);
    bench.run(MINUTE);
    assert_eq!(
        (bench.cgroup("cart").max, bench.pod("cart").pod_max),
        (Limit::At(Bytes::mib(128)), Limit::At(Bytes::mib(128)))
    );
    bench.run(MINUTE);
    assert!(bench.restarts("cart") == 0 && bench.restarts("twin") > 0);
    assert_eq!((bench.spec("cart").memory_limit, bench.applied()[0].cause), (mib(128), Cause::Rescue));
    assert!(bench.has_event("MemoryRescued") && bench.node().stored.ledger.rescues.is_empty());
}

#[test]
fn a_rescued_pod_survives_another_writers_cpu_resize_and_an_agent_restart() {
    let mut bench = Bench::new(vec![grower()], vec![enforce()]);
    bench.run(2 * MINUTE);
    let cpu = Resources { cpu_request: Some(Millicores(200)), ..Resources::default() };
    bench.world.resize("cart", &Sizes::from([("app".into(), cpu)])).unwrap();
    bench.run(10 * SECOND);
    bench.node().stop_agent();
    bench.run(10 * SECOND);
    bench.node().start_agent(10 * SECOND);
    bench.run(MINUTE);
    assert_eq!((bench.restarts("cart"), bench.cgroup("cart").held), (0, Bytes::mib(100)));
}

#[test]
fn growth_at_any_moment_of_our_own_resize_kills_nothing() {
    let run = |grows_at: Duration| {
        let mut bench = Bench::new(vec![pod("cart", size(1000, 60, 64), growing(30, 100, grows_at))], vec![enforce()]);
        bench.run(22 * MINUTE);
        bench
    };
    let resized_at = run(DAY).applied()[0].at.since(START);
    for offset in 0..16 {
        let mut bench = run(resized_at + offset * SECOND - 8 * SECOND);
        assert_eq!((bench.restarts("cart"), bench.spec("cart").memory_limit), (0, mib(128)), "offset {offset}");
    }
}

#[test]
fn a_rescue_made_offline_is_written_into_the_spec_on_reconnecting() {
    let mut bench = Bench::new(vec![grower()], vec![enforce()]);
    bench.run(30 * SECOND);
    bench.set_broker(false);
    bench.run(HOUR);
    assert_eq!((bench.restarts("cart"), bench.spec("cart")), (0, size(100, 32, 64)));
    bench.set_broker(true);
    bench.run(MINUTE);
    assert_eq!((bench.restarts("cart"), bench.spec("cart").memory_limit), (0, mib(128)));
}

#[test]
fn a_steady_leak_is_rescued_up_to_its_bound_and_reported() {
    let leak = Rc::new(|moment: Moment| using(0.05, 20 + moment.age.as_secs() / 30));
    let mut bench = Bench::new(vec![pod("nvr", size(100, 32, 64), leak)], vec![enforce()]);
    bench.run(50 * MINUTE);
    assert_eq!((bench.restarts("nvr"), bench.cgroup("nvr").high), (0, Limit::Max));
    bench.assert_at_risk("a leak");
    assert!(bench.has_event("MemoryRescueStopped"));
    bench.run(3 * HOUR);
    assert_eq!(bench.spec("nvr").memory_limit, mib(128));
}

#[test]
fn with_no_memory_to_spare_the_brake_is_let_go_at_once() {
    let full = with(pod("full", size(100, 32, 0), steady(0.05, 1900)), |pod| pod.ignored = true);
    let pods = vec![pod("cart", size(100, 32, 64), growing(30, 60, MINUTE)), full];
    let mut bench = Bench::of(vec![node("pi", 4, 2048, pods)], vec![enforce()]);
    bench.run(2 * MINUTE);
    let cgroup = bench.cgroup("cart").clone();
    assert_eq!((cgroup.max, cgroup.high, cgroup.stalled), (Limit::At(Bytes::mib(64)), Limit::Max, Duration::ZERO));
    bench.assert_at_risk("no memory to spare");
}

#[test]
fn a_stopped_agent_restores_what_it_wrote_except_a_limit_that_is_needed() {
    let spike = Rc::new(|moment: Moment| using(0.05, if moment.now.since(START).as_secs() == 60 { 100 } else { 30 }));
    let busy = pod("busy", Resources { cpu_limit: Some(Millicores(3000)), ..size(100, 32, 64) }, steady(2.0, 20));
    let pods = vec![grower(), pod("spike", size(100, 32, 64), spike), busy];
    let mut bench = Bench::new(pods, vec![quota(Some(Quota::Limit(1000)), None)]);
    bench.run(30 * SECOND);
    bench.set_broker(false);
    bench.run(MINUTE);
    assert_eq!(bench.cgroup("spike").max, Limit::At(Bytes::mib(128)));
    assert!(bench.cgroup("busy").high != Limit::Max && bench.cgroup("busy").bandwidth.cores() < Some(1.0));

    bench.node().stop_agent();
    bench.run(10 * SECOND);
    for (name, limit, cores) in [("cart", 128, None), ("spike", 64, None), ("busy", 64, Some(3.0))] {
        let (pod_max, cgroup) = (bench.pod(name).pod_max, bench.cgroup(name).clone());
        let limit = Limit::At(Bytes::mib(limit));
        assert_eq!(
            (cgroup.max, pod_max, cgroup.high, cgroup.bandwidth.cores()),
            (limit, limit, Limit::Max, cores),
            "{name}"
        );
    }
    assert_eq!(bench.world.tally.oom_kills, 0);
}

#[test]
fn a_revert_never_takes_a_limit_below_what_is_held() {
    let load = Rc::new(|moment: Moment| {
        using(0.05, if (1..60).contains(&(moment.now.since(START).as_secs() / 60)) { 100 } else { 30 })
    });
    let mut bench = Bench::new(vec![pod("cart", size(1000, 32, 64), load)], vec![enforce()]);
    bench.run(30 * MINUTE);
    bench.put(hold(Some(Revert::All)));
    bench.run(5 * MINUTE);
    assert_eq!(bench.spec("cart"), size(1000, 32, 128));
    bench.assert_at_risk("its memory limit stays at 128.0 MiB, because it holds 100.0 MiB");
    bench.run(30 * MINUTE);
    assert_eq!((bench.spec("cart"), bench.restarts("cart")), (size(1000, 32, 64), 0));
}

#[test]
fn a_guaranteed_pod_is_rescued_and_stays_guaranteed() {
    let declared = Resources { cpu_limit: Some(Millicores(500)), ..size(500, 64, 64) };
    let mut bench = Bench::new(vec![pod("db", declared, growing(30, 100, MINUTE))], vec![enforce()]);
    bench.run(HOUR);
    let expected = Resources { memory_request: mib(128), memory_limit: mib(128), ..declared };
    assert_eq!((bench.spec("db"), bench.restarts("db")), (expected, 0));
}

#[test]
fn a_container_that_fits_its_limit_with_its_files_is_not_left_braked() {
    let load = Rc::new(|_| Demand { cache: Bytes::mib(40), ..using(0.05, 205) });
    let mut bench = Bench::new(vec![pod("db", size(100, 32, 256), load)], vec![enforce()]);
    bench.run(MINUTE);
    let writes = bench.node().writes;
    bench.run(MINUTE);
    assert_eq!(
        (bench.cgroup("db").high, bench.cgroup("db").cache, bench.node().writes),
        (Limit::Max, Bytes::mib(40), writes)
    );
}

#[test]
fn a_resize_does_not_brake_a_container_that_can_get_no_rescue() {
    let full = with(pod("full", size(100, 32, 0), steady(0.05, 1900)), |pod| pod.ignored = true);
    let pods = vec![pod("cart", size(1000, 32, 64), steady(0.05, 60)), full];
    let mut bench = Bench::of(vec![node("pi", 4, 2048, pods)], vec![enforce()]);
    bench.run(20 * MINUTE);
    assert_eq!((bench.applied().is_empty(), bench.node().writes), (false, 0));
}

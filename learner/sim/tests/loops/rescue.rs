use crate::helpers::*;
use trimtab_engine::resources::Sizes;

fn grower() -> Pod {
    pod("cart", size(100, 32, 64), growing(30, 100, MINUTE))
}

#[test]
fn a_pod_that_outgrows_its_limit_survives_with_its_pod_limit_raised_while_its_twin_is_killed() {
    let twin = with(pod("twin", size(100, 32, 64), growing(30, 100, MINUTE)), |pod| pod.ignored = true);
    let mut sim = Simulation::new(vec![grower(), twin], vec![enforce()]);
    sim.run(MINUTE);
    assert_eq!(
        (sim.cgroup("cart").max, sim.pod("cart").pod_max),
        (Limit::At(Bytes::mib(128)), Limit::At(Bytes::mib(128)))
    );
    sim.run(MINUTE);
    assert!(sim.restarts("cart") == 0 && sim.restarts("twin") > 0);
    assert_eq!((sim.spec("cart").memory_limit, sim.applied()[0].cause), (mib(128), Cause::Rescue));
    assert!(sim.has_event("MemoryRescued") && sim.node().stored.ledger.rescues.is_empty());
}

#[test]
fn a_rescued_pod_survives_another_writers_cpu_resize_and_an_agent_restart() {
    let mut sim = Simulation::new(vec![grower()], vec![enforce()]);
    sim.run(2 * MINUTE);
    let cpu = Resources { cpu_request: Some(Millicores(200)), ..Resources::default() };
    sim.world.resize("cart", &Sizes::from([("app".into(), cpu)])).unwrap();
    sim.run(10 * SECOND);
    sim.node().stop_agent();
    sim.run(10 * SECOND);
    sim.node().start_agent(10 * SECOND);
    sim.run(MINUTE);
    assert_eq!((sim.restarts("cart"), sim.cgroup("cart").held), (0, Bytes::mib(100)));
}

#[test]
fn growth_at_any_moment_of_our_own_resize_kills_nothing() {
    let run = |grows_at: Duration| {
        let mut sim =
            Simulation::new(vec![pod("cart", size(1000, 60, 64), growing(30, 100, grows_at))], vec![enforce()]);
        sim.run(22 * MINUTE);
        sim
    };
    let resized_at = run(DAY).applied()[0].at.since(START);
    for offset in 0..16 {
        let mut sim = run(resized_at + offset * SECOND - 8 * SECOND);
        assert_eq!((sim.restarts("cart"), sim.spec("cart").memory_limit), (0, mib(128)), "offset {offset}");
    }
}

#[test]
fn a_rescue_made_offline_is_written_into_the_spec_on_reconnecting() {
    let mut sim = Simulation::new(vec![grower()], vec![enforce()]);
    sim.run(30 * SECOND);
    sim.set_broker(false);
    sim.run(HOUR);
    assert_eq!((sim.restarts("cart"), sim.spec("cart")), (0, size(100, 32, 64)));
    sim.set_broker(true);
    sim.run(MINUTE);
    assert_eq!((sim.restarts("cart"), sim.spec("cart").memory_limit), (0, mib(128)));
}

#[test]
fn a_steady_leak_is_rescued_up_to_its_bound_and_reported() {
    let leak = Rc::new(|moment: Moment| using(0.05, 20 + moment.age.as_secs() / 30));
    let mut sim = Simulation::new(vec![pod("nvr", size(100, 32, 64), leak)], vec![enforce()]);
    sim.run(50 * MINUTE);
    assert_eq!((sim.restarts("nvr"), sim.cgroup("nvr").high), (0, Limit::Max));
    sim.assert_at_risk("a leak");
    assert!(sim.has_event("MemoryRescueStopped"));
    sim.run(3 * HOUR);
    assert_eq!(sim.spec("nvr").memory_limit, mib(128));
}

#[test]
fn with_no_memory_to_spare_the_brake_is_let_go_at_once() {
    let full = with(pod("full", size(100, 32, 0), steady(0.05, 1900)), |pod| pod.ignored = true);
    let pods = vec![pod("cart", size(100, 32, 64), growing(30, 60, MINUTE)), full];
    let mut sim = Simulation::of(vec![node("pi", 4, 2048, pods)], vec![enforce()]);
    sim.run(2 * MINUTE);
    let cgroup = sim.cgroup("cart").clone();
    assert_eq!((cgroup.max, cgroup.high, cgroup.stalled), (Limit::At(Bytes::mib(64)), Limit::Max, Duration::ZERO));
    sim.assert_at_risk("no memory to spare");
}

#[test]
fn a_stopped_agent_restores_what_it_wrote_except_a_limit_that_is_needed() {
    let spike = Rc::new(|moment: Moment| using(0.05, if moment.now.since(START).as_secs() == 60 { 100 } else { 30 }));
    let busy = pod("busy", Resources { cpu_limit: Some(Millicores(3000)), ..size(100, 32, 64) }, steady(2.0, 20));
    let pods = vec![grower(), pod("spike", size(100, 32, 64), spike), busy];
    let mut sim = Simulation::new(pods, vec![quota(Some(Quota::Limit(1000)), None)]);
    sim.run(30 * SECOND);
    sim.set_broker(false);
    sim.run(MINUTE);
    assert_eq!(sim.cgroup("spike").max, Limit::At(Bytes::mib(128)));
    assert!(sim.cgroup("busy").high != Limit::Max && sim.cgroup("busy").bandwidth.cores() < Some(1.0));

    sim.node().stop_agent();
    sim.run(10 * SECOND);
    for (name, limit, cores) in [("cart", 128, None), ("spike", 64, None), ("busy", 64, Some(3.0))] {
        let (pod_max, cgroup) = (sim.pod(name).pod_max, sim.cgroup(name).clone());
        let limit = Limit::At(Bytes::mib(limit));
        assert_eq!(
            (cgroup.max, pod_max, cgroup.high, cgroup.bandwidth.cores()),
            (limit, limit, Limit::Max, cores),
            "{name}"
        );
    }
    assert_eq!(sim.world.tally.oom_kills, 0);
}

#[test]
fn a_revert_never_takes_a_limit_below_what_is_held() {
    let load = Rc::new(|moment: Moment| {
        using(0.05, if (1..60).contains(&(moment.now.since(START).as_secs() / 60)) { 100 } else { 30 })
    });
    let mut sim = Simulation::new(vec![pod("cart", size(1000, 32, 64), load)], vec![enforce()]);
    sim.run(30 * MINUTE);
    sim.put(pause(Some(Revert::All)));
    sim.run(5 * MINUTE);
    assert_eq!(sim.spec("cart"), size(1000, 32, 128));
    sim.assert_at_risk("its memory limit stays at 128.0 MiB, because it holds 100.0 MiB");
    sim.run(30 * MINUTE);
    assert_eq!((sim.spec("cart"), sim.restarts("cart")), (size(1000, 32, 64), 0));
}

#[test]
fn a_guaranteed_pod_is_rescued_and_stays_guaranteed() {
    let declared = Resources { cpu_limit: Some(Millicores(500)), ..size(500, 64, 64) };
    let mut sim = Simulation::new(vec![pod("db", declared, growing(30, 100, MINUTE))], vec![enforce()]);
    sim.run(HOUR);
    let expected = Resources { memory_request: mib(128), memory_limit: mib(128), ..declared };
    assert_eq!((sim.spec("db"), sim.restarts("db")), (expected, 0));
}

#[test]
fn a_container_that_fits_its_limit_with_its_files_is_not_left_braked() {
    let load = Rc::new(|_| Demand { cache: Bytes::mib(40), ..using(0.05, 205) });
    let mut sim = Simulation::new(vec![pod("db", size(100, 32, 256), load)], vec![enforce()]);
    sim.run(MINUTE);
    let writes = sim.node().writes;
    sim.run(MINUTE);
    assert_eq!(
        (sim.cgroup("db").high, sim.cgroup("db").cache, sim.node().writes),
        (Limit::Max, Bytes::mib(40), writes)
    );
}

#[test]
fn a_resize_does_not_brake_a_container_that_can_get_no_rescue() {
    let full = with(pod("full", size(100, 32, 0), steady(0.05, 1900)), |pod| pod.ignored = true);
    let pods = vec![pod("cart", size(1000, 32, 64), steady(0.05, 60)), full];
    let mut sim = Simulation::of(vec![node("pi", 4, 2048, pods)], vec![enforce()]);
    sim.run(20 * MINUTE);
    assert_eq!((sim.applied().is_empty(), sim.node().writes), (false, 0));
}

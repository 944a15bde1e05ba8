//! Cuts to workloads that behave as real applications do.

use crate::helpers::*;
use jiff::{civil::Weekday, tz::TimeZone};
use trimtab_engine::{Shipped, adviser::Advice};

fn advice(sim: &Simulation) -> Advice {
    sim.engine.report().advice().remove(0)
}

/// It takes `work` on up to a core, and then idles. With no readiness probe it is ready at once.
fn jvm(work: Duration, has_probe: bool) -> Load {
    Rc::new(move |moment: Moment| {
        let is_starting = moment.worked < work;
        Demand { starting: is_starting && has_probe, jvm: true, ..using(if is_starting { 1.0 } else { 0.01 }, 200) }
    })
}

fn database(change: impl FnOnce(&mut Demand)) -> Load {
    let mut demand = Demand { cache: Bytes::mib(800), ..using(0.05, 150) };
    change(&mut demand);
    Rc::new(move |_| demand)
}

#[test]
fn a_start_is_not_taken_for_demand_with_or_without_a_readiness_probe() {
    for has_probe in [true, false] {
        let mut sim = Simulation::new(vec![pod("java", size(250, 256, 512), jvm(4 * MINUTE, has_probe))], vec![]);
        sim.run(21 * MINUTE);
        assert!(advice(&sim).cpu_request.unwrap() < 0.03, "{:?}", advice(&sim));

        sim.restart_learner();
        let now = sim.world.now;
        sim.pod("java").stop(0, now);
        sim.run(6 * MINUTE);
        assert!(advice(&sim).cpu_request.unwrap() < 0.03, "{:?}", advice(&sim));
    }
}

#[test]
fn a_start_that_the_learner_hears_of_only_afterwards_is_not_taken_for_demand() {
    let mut sim = Simulation::new(vec![pod("java", size(250, 256, 512), jvm(4 * MINUTE, true))], vec![]);
    sim.run(30 * MINUTE);
    sim.set_broker(false);
    let now = sim.world.now;
    sim.pod("java").stop(0, now);
    sim.run(6 * MINUTE);
    sim.set_broker(true);
    sim.run(2 * MINUTE);
    assert!(advice(&sim).cpu_request.unwrap() < 0.03, "{:?}", advice(&sim));
}

#[test]
fn after_a_power_cut_a_right_sized_pod_starts_as_fast_as_an_unmanaged_one_with_no_learner() {
    let seconds_to_start = |policies: Vec<Object>| {
        let pods = vec![
            pod("java", size(1000, 256, 512), jvm(30 * SECOND, true)),
            pod("encoder", size(500, 64, 0), steady(1.0, 50)),
            pod("indexer", size(500, 64, 0), steady(1.0, 50)),
        ];
        let mut sim = Simulation::of(vec![node("pi", 2, 4096, pods)], policies);
        sim.run(5 * MINUTE);
        sim.fast_forward(HOUR);
        let (request, shares) = (sim.spec("java").request(Resource::Cpu), sim.pod("java").cpu_shares());

        // From here on only the node runs.
        let now = sim.world.now;
        sim.pod("java").stop(0, now);
        sim.node().start_agent(10 * SECOND);
        sim.world.step(SECOND);
        let mut seconds = 0;
        while !sim.pod("java").object.ready && seconds < 3600 {
            sim.world.step(SECOND);
            seconds += 1;
        }
        (0..360).for_each(|_| drop(sim.world.step(SECOND)));
        assert_eq!(sim.pod("java").cpu_shares(), shares, "the weight goes back");
        (request, seconds)
    };
    let only_java = policy(|policy| policy.target.name = Some("java".into()));
    let ((declared, unmanaged), (cut, managed)) = (seconds_to_start(vec![]), seconds_to_start(vec![only_java]));
    assert!(declared == 1000 && cut < 30, "{cut}");
    assert!(managed <= unmanaged + 2, "{managed} s against {unmanaged} s");
}

#[test]
fn a_jvm_that_only_its_process_shows_keeps_its_limit() {
    let mut sim =
        Simulation::new(vec![pod("keycloak", size(250, 1024, 2048), jvm(SECOND, true))], vec![enforce_limits_too()]);
    sim.fast_forward(8 * DAY);
    assert!(sim.spec("keycloak").memory_request < mib(256));
    assert_eq!((sim.spec("keycloak").memory_limit, advice(&sim).memory_limit), (mib(2048), mib(2048)));
}

#[test]
fn the_memory_of_a_gpu_pod_is_left_alone_on_a_board_but_not_beside_a_graphics_card() {
    let run = |arch: &str| {
        let detector = with(pod("detector", size(1000, 5120, 6144), steady(0.2, 600)), |pod| pod.uses_gpu = true);
        let mut node = node("jetson", 6, 8192, vec![detector]);
        node.object.labels.insert("kubernetes.io/arch".into(), arch.into());
        let mut sim = Simulation::of(vec![node], vec![enforce_limits_too()]);
        sim.fast_forward(8 * DAY);
        sim
    };
    let mut board = run("arm64");
    let spec = board.spec("detector");
    assert_eq!(
        (spec.memory_request, spec.memory_limit, advice(&board).memory_request),
        (mib(5120), mib(6144), mib(5120))
    );
    assert!(spec.request(Resource::Cpu) < 300);
    board.assert_at_risk("the buffers of its GPU");
    assert!(run("amd64").spec("detector").memory_request < mib(700));
}

#[test]
fn cache_is_need_if_it_refaults_and_is_cut_only_once_it_has_turned_over_unmissed() {
    let request_after_a_day = |declared, load| {
        let mut sim = Simulation::new(vec![pod("postgres", size(100, declared, 2048), load)], vec![enforce()]);
        sim.fast_forward(DAY);
        sim.spec("postgres").memory_request.unwrap().mebibytes()
    };
    let untouched = || database(|_| {});
    let reread = || database(|it| (it.refaults, it.deactivations) = (Bytes::mib(1), Bytes::mib(1)));
    let filling = || database(|it| it.deactivations = Bytes::mib(1));

    assert!((950.0..=1024.0).contains(&request_after_a_day(1024, untouched())));
    assert_eq!(request_after_a_day(256, untouched()), 256.0);
    assert!((950.0..1100.0).contains(&request_after_a_day(256, reread())));
    assert!(request_after_a_day(1024, filling()) < 220.0);
}

#[test]
fn a_database_is_not_cut_while_its_cache_is_cold_after_days_switched_off() {
    let load =
        Rc::new(|moment: Moment| Demand { cache: Bytes::mib(800 * u64::from(moment.age > HOUR)), ..using(0.05, 150) });
    let mut sim = Simulation::new(vec![pod("postgres", size(100, 1024, 2048), load)], vec![]);
    sim.fast_forward(2 * HOUR);
    sim.put(enforce());
    sim.world.now = sim.world.now + 3 * DAY;
    let now = sim.world.now;
    sim.pod("postgres").stop(0, now);
    sim.restart_learner();
    sim.run(20 * MINUTE);
    assert!(sim.spec("postgres").memory_request >= mib(950), "{:?}", sim.spec("postgres"));
}

#[test]
fn cache_that_refaults_at_any_size_raises_no_limit() {
    let scanner = database(|it| (it.cache, it.refaults) = (Bytes::mib(100_000), Bytes::mib(1)));
    let mut sim = Simulation::new(vec![pod("scanner", size(100, 256, 512), scanner)], vec![enforce_limits_too()]);
    sim.fast_forward(9 * DAY);
    assert_eq!((sim.spec("scanner").memory_request, sim.spec("scanner").memory_limit), (mib(512), mib(512)));
}

#[test]
fn a_till_that_is_idle_at_night_is_cut_only_as_its_history_comes_to_cover_a_day() {
    let till = Rc::new(|moment: Moment| using(if moment.now < START + 30 * HOUR { 0.01 } else { 1.5 }, 50));
    let pods = vec![pod("till", size(1000, 512, 0), till), pod("short", size(100, 32, 0), steady(0.5, 100))];
    let world = World::new(START, vec![node("pi", 4, 4096, pods)]);
    let mut sim = Simulation::start(world, vec![enforce()], Settings::default(), Shipped::load().unwrap());
    let requests = |sim: &mut Simulation, name| (sim.spec(name).request(Resource::Cpu), sim.spec(name).memory_request);

    sim.run(20 * MINUTE);
    assert_eq!(requests(&mut sim, "till"), (900, mib(461)));
    assert!(requests(&mut sim, "short") >= (500, mib(100)), "a raise does not wait");
    let new = cluster::Pod { uid: String::new(), ..pod("till", size(1000, 512, 0), steady(0.0, 0)).object };
    assert_eq!(sim.engine.admit(&new).unwrap().sizes["app"].memory_request, mib(461));

    sim.fast_forward(23 * HOUR);
    assert_eq!(requests(&mut sim, "till"), (500, mib(256)));
    sim.fast_forward(2 * HOUR);
    assert!(requests(&mut sim, "till") < (30, mib(60)));
}

#[test]
fn in_busy_hours_requests_rise_but_nothing_is_cut_or_restarted() {
    let opens = START.since(START.floor_to(DAY));
    let days = Weekday::Monday.cycle_forward().take(7).collect();
    let hours = BusyHours { from: opens - MINUTE, to: opens + 4 * HOUR - DAY, days, zone: TimeZone::UTC };
    let mut pods = replicas("bare", 2, Resources::default(), steady(0.2, 100));
    pods.extend([pod("large", size(1000, 512, 0), steady(0.1, 100)), pod("short", size(100, 32, 0), steady(0.5, 100))]);
    let shop = policy(|policy| (policy.head.allow.restart, policy.head.busy_hours) = (true, vec![hours]));
    let mut sim = Simulation::new(pods, vec![shop]);

    sim.fast_forward(3 * HOUR + 55 * MINUTE);
    assert_eq!((sim.spec("large"), sim.steps("bare").len()), (size(1000, 512, 0), 0));
    assert!(sim.spec("short").request(Resource::Cpu) >= 500);
    sim.run(15 * MINUTE);
    assert!(sim.spec("large").request(Resource::Cpu) < 200 && sim.steps("bare").len() == 2);
}

#[test]
fn a_counter_that_leaps_raises_nothing() {
    let mut sim = Simulation::new(vec![pod("cart", size(100, 64, 0), steady(0.08, 50))], vec![enforce()]);
    sim.run(30 * MINUTE);
    let before = sim.spec("cart");
    for leap in [HOUR, MINUTE] {
        sim.cgroup("cart").cpu.usage_usec += leap.as_micros() as u64;
        sim.run(10 * MINUTE);
        assert!(sim.spec("cart").cpu_request <= before.cpu_request);
    }
}

#[test]
fn a_report_of_more_than_the_node_has_raises_nothing() {
    let mut sim = Simulation::new(vec![pod("cart", size(100, 64, 0), steady(0.08, 50))], vec![enforce()]);
    sim.run(30 * MINUTE);
    let before = sim.spec("cart");
    for _ in 0..600 {
        let mut events = sim.world.watch();
        for (node, mut message) in sim.advance(SECOND) {
            if let trimtab_common::wire::Message::Report(report) = &mut message {
                let container = &mut report.containers[0];
                container.cpu.as_mut().unwrap().demand = Millicores(360_000);
                container.memory.as_mut().unwrap().held_peak = Bytes::mib(1 << 20);
            }
            events.push(trimtab_sim::from_node(node, &message));
        }
        sim.settle(events.into_iter().chain([Event::Tick]).collect());
    }
    let after = sim.spec("cart");
    assert!(after.cpu_request <= before.cpu_request && after.memory_request <= before.memory_request, "{after:?}");
}

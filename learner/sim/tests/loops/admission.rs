use crate::helpers::*;
use trimtab_engine::resources::Field;

fn recreate(sim: &mut Simulation, name: &str) -> cluster::Pod {
    let uid = sim.pods_of(name)[0].uid.clone();
    sim.world.delete(&uid);
    sim.run(2 * SECOND);
    sim.pods_of(name)[0].clone()
}

/// Two cores for 40 s, and then 50m.
fn slow_starter() -> Pod {
    let load = |moment: Moment| {
        let starting = moment.worked < 80 * SECOND;
        Demand { starting, ..using(if starting { 2.0 } else { 0.05 }, 100) }
    };
    pod("java", Resources { cpu_limit: Some(Millicores(2000)), ..size(2000, 256, 0) }, Rc::new(load))
}

#[test]
fn a_container_with_a_heavy_start_is_ready_in_time_after_a_restart_and_in_a_new_pod() {
    let mut sim = Simulation::new(vec![slow_starter()], vec![enforce_limits_too()]);
    sim.run(2 * MINUTE);
    sim.fast_forward(17 * DAY);
    assert!(sim.spec("java").cpu_limit < Some(Millicores(300)), "{:?}", sim.spec("java"));
    let now = sim.world.now;
    sim.pod("java").stop(0, now);
    sim.run(MINUTE);
    assert!(sim.pod("java").object.ready);

    sim.fast_forward(HOUR);
    let new = recreate(&mut sim, "java");
    assert!(
        new.containers[0].spec.cpu_request == Some(Millicores(2000))
            && new.containers[0].spec.memory_request < mib(128)
    );
    sim.run(45 * SECOND);
    assert!(sim.pod(&new.name).object.ready);
    sim.run(HOUR);
    assert!(sim.spec(&new.name).cpu_request < Some(Millicores(200)));
}

#[test]
fn a_best_effort_pod_waits_for_a_restart_unless_its_policy_allows_one() {
    let mut sim = Simulation::new(replicas("bare", 2, Resources::default(), steady(0.2, 100)), vec![enforce()]);
    sim.run(20 * MINUTE);
    assert!(sim.policy("shop").waiting_for_restart.unwrap().contains("cannot be added to a running pod"));
    assert_eq!((sim.status().waiting_for_restart.len(), sim.applied().len()), (2, 0));

    sim.put(policy(|policy| policy.head.allow.restart = true));
    for _ in 0..300 {
        sim.run(SECOND);
        assert!(sim.pods_of("bare").iter().filter(|pod| pod.ready).count() >= 2);
    }
    assert_eq!((sim.steps("bare").len(), sim.policy("shop").waiting_for_restart), (2, None));
    assert!(
        sim.pods_of("bare").iter().all(|pod| (mib(100)..mib(120)).contains(&pod.containers[0].spec.memory_request))
    );
}

#[test]
fn a_new_pod_of_a_cron_job_gets_what_earlier_ones_used_and_is_then_left_alone() {
    let job = with(pod("backup", size(1000, 1024, 0), steady(0.3, 100)), |pod| pod.workload.kind = "CronJob".into());
    let template = cluster::Pod { node: String::new(), ..job.object.clone() };
    let mut sim = Simulation::new(vec![job], vec![enforce()]);
    sim.run(30 * MINUTE);
    let size = sim.engine.admit(&template).unwrap().sizes["app"];
    assert!((300..400).contains(&size.request(Resource::Cpu)) && size.memory_request < mib(140), "{size:?}");
    assert_eq!(sim.operations, 0);
}

#[test]
fn a_new_pod_is_left_as_it_is_under_advice_a_pause_or_a_new_image() {
    let admitted = |objects: Vec<Object>, tag: &str| {
        let mut sim = Simulation::new(vec![pod("cart", size(1000, 512, 0), steady(0.1, 100))], objects);
        sim.run(20 * MINUTE);
        let mut new = pod("cart", size(1000, 512, 0), steady(0.1, 100)).object;
        (new.uid, new.containers[0].tag) = (String::new(), tag.into());
        sim.engine.admit(&new).map(|admitted| admitted.sizes["app"].get(Field::Request(Resource::Memory)))
    };
    assert!(admitted(vec![enforce()], "").is_some());
    assert_eq!(
        [admitted(vec![], ""), admitted(vec![enforce(), pause(None)], ""), admitted(vec![enforce()], "app:2")],
        [None; 3]
    );
}

#[test]
fn status_names_the_node_that_is_running_out_of_memory_and_the_pod_that_would_die_first() {
    let leak = Rc::new(|moment: Moment| using(0.05, 200 + moment.age.as_secs() / 6));
    let pods = vec![pod("leaky", Resources::default(), leak), pod("big", size(100, 2048, 0), steady(0.05, 2000))];
    let mut sim = Simulation::new(pods, vec![]);
    sim.run(30 * MINUTE);
    sim.assert_at_risk("runs out of memory in about 15");
    assert_eq!(sim.status().nodes[0].first_to_die.as_deref(), Some("shop/leaky"));

    let mut steady = Simulation::new(vec![pod("step", size(100, 32, 0), growing(100, 3000, 15 * MINUTE))], vec![]);
    steady.run(30 * MINUTE);
    assert_eq!(steady.status().nodes[0].out_of_memory_in, None);
}

#[test]
fn a_pod_with_a_volume_grows_no_further_than_the_fullest_node_that_may_hold_it_allows() {
    let db =
        || with(pod("db", size(100, 64, 0), steady(0.1, 500)), |pod| pod.placement.pinned = Some("a volume".into()));
    let full = node("full", 4, 1024, vec![pod("other", size(100, 896, 0), steady(0.1, 10))]);
    let only_db = policy(|policy| policy.target.name = Some("db".into()));
    let mut sim = Simulation::of(vec![full, node("roomy", 4, 4096, vec![db()])], vec![only_db]);
    sim.run(20 * MINUTE);
    let new = cluster::Pod { uid: String::new(), ..db().object };
    assert_eq!(sim.engine.admit(&new).unwrap().sizes["app"].memory_request, mib(128));
}

#[test]
fn no_pod_is_restarted_that_would_come_back_the_same_or_away_from_its_data() {
    let bare = || pod("bare", Resources::default(), steady(0.2, 100));
    let of_one_node = node_policy(|policy| (policy.node, policy.head.allow.restart) = (Some("a".into()), true));
    let tied = with(bare(), |pod| pod.placement.pinned = Some("a volume".into()));
    for (pod, policy) in [(bare(), of_one_node), (tied, policy(|policy| policy.head.allow.restart = true))] {
        let mut sim = Simulation::of(vec![node("a", 4, 4096, vec![pod]), node("b", 4, 4096, vec![])], vec![policy]);
        sim.run(30 * MINUTE);
        assert_eq!((sim.status().waiting_for_restart.len(), sim.operations), (1, 0));
    }
}

#[test]
fn a_sized_pod_is_journalled_however_long_it_was_pending() {
    let mut sim = Simulation::new(replicas("web", 1, size(1000, 512, 0), steady(0.2, 100)), vec![enforce()]);
    sim.run(20 * MINUTE);
    let bound = cluster::Pod { uid: "late".into(), ..recreate(&mut sim, "web") };
    sim.put(Object::Pod(cluster::Pod { node: String::new(), ..bound.clone() }.into()));
    sim.run(10 * MINUTE);
    sim.put(Object::Pod(bound.into()));
    assert!(sim.entries().iter().any(|entry| entry.pod_uid == "late"));
}

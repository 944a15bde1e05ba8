use crate::helpers::*;
use trimtab_common::{
    topic::Channel,
    wire::{self, ContainerReport, CpuReport, Dropped, Message, Names, Report},
};
use trimtab_engine::adviser::Advice;
use trimtab_engine::effect::{Effect, Record};

fn one_pod() -> Simulation {
    Simulation::new(vec![pod("cart", size(400, 256, 512), steady(0.05, 50))], vec![enforce()])
}

#[test]
fn bad_messages_are_counted_at_both_ends_and_the_rest_goes_on() {
    let mut sim = one_pod();
    for payload in [vec![1, 0xff], vec![1; wire::MAX_BYTES + 1], vec![99, 0]] {
        sim.node().deliver(Channel::Orders, &payload);
        sim.settle([Event::Message { node: "pi".into(), channel: Channel::Reports, payload }].into());
    }
    sim.node().deliver(Channel::Model, &Message::Forecaster(vec![1, 2, 3]).encode());
    sim.fast_forward(HOUR);
    let (status, each) = (sim.status(), Dropped { malformed: 1, oversized: 1, unknown_version: 1 });
    assert_eq!((status.dropped, status.nodes[0].dropped), (each, Dropped { malformed: 2, ..each }));
    assert!(!sim.applied().is_empty());
}

#[test]
fn a_node_speaks_only_for_its_own_pods() {
    let pods = vec![pod("cart", size(400, 256, 0), steady(0.05, 50))];
    let mut sim = Simulation::of(vec![node("a", 4, 4096, pods), node("b", 4, 4096, vec![])], vec![enforce()]);
    let cpu = Some(CpuReport { usage: Millicores(3000), demand: Millicores(3000), ..CpuReport::default() });
    let lie = ContainerReport {
        id: "cart-app-0".into(),
        pod_uid: "cart".into(),
        name: Some("app".into()),
        cpu,
        memory: None,
    };
    let payload = Message::Report(Report { span_ms: 60_000, containers: vec![lie], ..Report::default() }).encode();
    for _ in 0..60 {
        sim.settle([Event::Message { node: "b".into(), channel: Channel::Reports, payload: payload.clone() }].into());
        sim.fast_forward(MINUTE);
    }
    assert!(sim.spec("cart").cpu_request < Some(Millicores(100)));
}

#[test]
fn a_learner_that_lacks_a_name_asks_for_it_and_then_reads_short_reports() {
    let (mut sim, mut names) = (one_pod(), Names::default());
    let report = Report { containers: vec![ContainerReport::default()], ..Report::default() };
    let [named, unnamed] = [(); 2].map(|()| Message::ShortReport(names.shorten(report.clone())).encode());
    let asked = [&unnamed, &named, &unnamed].map(|payload| {
        let event = Event::Message { node: "pi".into(), channel: Channel::Reports, payload: payload.clone() };
        let now = sim.now();
        let effects = sim.engine.handle(event, now);
        effects.iter().any(|effect| matches!(effect, Effect::Publish { message: Message::ResendNames, .. }))
    });
    assert_eq!(asked, [true, false, false]);
}

#[test]
fn a_silent_agent_is_a_gap_in_history_and_never_a_reason_to_cut() {
    let mut sim = one_pod();
    sim.fast_forward(10 * MINUTE);
    sim.node().stop_agent();
    sim.fast_forward(DAY);
    let advice = &sim.engine.report().advice()[0];
    assert!(advice.cpu_request.is_none() && advice.reason.is_some() && sim.applied().is_empty(), "{advice:?}");
    sim.assert_at_risk("no agent is reporting");
}

#[test]
fn a_restarted_learner_gives_the_same_advice() {
    let wavy = Rc::new(|moment: Moment| using(0.3 + 0.2 * (moment.now.0 as f64 / 4000.0).sin(), 50));
    let mut sim = Simulation::new(vec![pod("cart", size(1000, 256, 512), wavy)], vec![enforce()]);
    sim.fast_forward(2 * DAY);
    // What is offloaded is known only from an agent's next details.
    let advice = |sim: &Simulation| Advice { offload: Default::default(), ..sim.engine.report().advice().remove(0) };
    let before = advice(&sim);
    sim.restart_learner();
    assert_eq!(advice(&sim), before);
}

#[test]
fn a_change_whose_answer_was_lost_in_a_crash_is_settled_by_what_the_pod_shows() {
    let mut sim = one_pod();
    sim.fast_forward(HOUR);
    let applied = sim.applied();
    let last = applied.last().unwrap().id;
    sim.records.retain(|record| !matches!(record, Record::Entry(e) if e.id == last && e.outcome == Outcome::Applied));
    sim.restart_learner();
    sim.run(SECOND);
    assert_eq!(sim.applied(), applied);
}

#[test]
fn a_stale_model_gives_way_to_the_rule_and_status_says_so() {
    let mut sim = one_pod();
    sim.fast_forward(HOUR);
    assert!(sim.status().model.forecasts_by_model > 0);
    sim.world.now = START + 31 * DAY;
    sim.fast_forward(HOUR);
    let model = sim.status().model;
    assert_eq!((model.stale, model.forecasts_by_model, model.forecasts_by_rule), (true, 0, 2));
}

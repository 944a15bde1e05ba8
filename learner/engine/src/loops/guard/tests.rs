use super::Guard;
use crate::fixture::*;

fn answer(fixture: &mut Fixture, guard: &mut Guard, seconds: &[f64]) -> Vec<Proposal> {
    for seconds in seconds {
        fixture.event(Event::Latency(deployment("web"), Ok(*seconds)));
    }
    fixture.run(guard)
}

#[test]
fn a_pod_that_loses_readiness_soon_after_a_cut_has_cuts_banned() {
    for (since_the_cut, is_banned) in [(MINUTE, true), (10 * MINUTE, false)] {
        let mut fixture = Fixture::managed();
        fixture.journal(Cause::Sizing, |it| (it.from, it.to) = (sizes(CPU_REQUEST, 500), sizes(CPU_REQUEST, 120)));
        fixture.wait(since_the_cut);
        fixture.edit_pod(|pod| pod.ready = false);
        fixture.run(&mut Guard::default());
        assert_eq!(fixture.pod(WEB).containers[0].is_rolled_back(fixture.view.now), is_banned);
    }
}

#[test]
fn a_quota_is_lifted_when_latency_rises_three_times_in_a_row() {
    let (mut fixture, mut guard) = (Fixture::managed(), Guard::default());
    answer(&mut fixture, &mut guard, &[0.1; 3]);
    let plan = fixture.quota(CPU_LIMIT, 60);
    fixture.set_plan(plan);
    fixture.report("a", |report| {
        let cpu = report.containers[0].cpu.as_mut().unwrap();
        (cpu.cap, cpu.throttled) = (Some(Millicores(60)), 500);
    });
    assert_eq!(answer(&mut fixture, &mut guard, &[0.2, 0.2, 0.11, 0.2, 0.2]), []);

    let change = Change::Quota { workload: deployment("web"), plan: None };
    let reason = Reason::Harm("its latency rose by 100%".into());
    assert_eq!(answer(&mut fixture, &mut guard, &[0.2]), [Proposal { change, reason }]);
    assert!(fixture.pod(WEB).is_high_priority());
}

use super::Power;
use crate::fixture::*;

fn step(node: &str, step: PowerStep, reason: PowerReason) -> Proposal {
    Proposal { change: Change::Power { node: node.into(), step }, reason: Reason::Power(reason) }
}

#[test]
fn an_unneeded_node_is_cordoned_drained_and_stopped() {
    let (mut fixture, mut power) = (Fixture::new(), Power::default());
    fixture.power_plan("a");
    assert_eq!(fixture.run(&mut power), [step("a", PowerStep::Enter(PowerState::Draining), PowerReason::Unneeded)]);
    assert!(matches!(fixture.effects[..], [Effect::PlanPower(_)]));

    fixture.cordon("a", PowerState::Draining);
    assert_eq!(fixture.changes(&mut power), [move_to("b")]);

    fixture.edit_pod(|pod| pod.node = "b".into());
    assert_eq!(fixture.run(&mut power), [step("a", PowerStep::Enter(PowerState::Stopping), PowerReason::Drained)]);
}

#[test]
fn a_drain_is_undone_when_a_pod_has_nowhere_to_go() {
    let mut fixture = Fixture::new();
    fixture.power_plan("a");
    fixture.cordon("a", PowerState::Draining);
    fixture.edit_node("b", |node| node.closed = true);
    let reason = PowerReason::PodCannotLeave { pod: "shop/web-0".into(), refusal: Refusal::NoOpenNode };
    assert_eq!(fixture.run(&mut Power::default()), [step("a", PowerStep::Uncordon, reason)]);
}

#[test]
fn a_pending_pod_wakes_a_node() {
    let (mut fixture, mut power) = (Fixture::new(), Power::default());
    fixture.power_plan("b");
    fixture.cordon("b", PowerState::Off);
    assert_eq!(fixture.run(&mut power), []);

    fixture.put(Object::Pod(Box::new(Pod { unschedulable: true, ..pod("web-1", "") })));
    let reason = PowerReason::PodIsPending { pod: "shop/web-1".into() };
    assert_eq!(fixture.run(&mut power), [step("b", PowerStep::Enter(PowerState::Waking), reason)]);
}

#[test]
fn a_dedicated_node_is_woken_stays_on_and_takes_no_other_tenants_pod_from_a_drain() {
    let mut fixture = Fixture::new();
    fixture.power_plan("b");
    fixture.edit_node("b", |node| drop(node.labels.insert(DEDICATED_TO.into(), "acme".into())));
    assert_eq!(fixture.run(&mut Power::default()), []);

    fixture.cordon("a", PowerState::Draining);
    let reason = PowerReason::PodCannotLeave { pod: "shop/web-0".into(), refusal: Refusal::NoOpenNode };
    assert_eq!(fixture.run(&mut Power::default()), [step("a", PowerStep::Uncordon, reason)]);

    fixture.cordon("b", PowerState::Off);
    let wake = step("b", PowerStep::Enter(PowerState::Waking), PowerReason::Refused(Refusal::Dedicated("acme".into())));
    assert!(fixture.run(&mut Power::default()).contains(&wake));
}

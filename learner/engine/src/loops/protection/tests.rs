use super::Protection;
use crate::{
    fixture::*,
    loops::orders::NodeOrders,
    view::{Sample, SeriesKey},
};
use trimtab_common::{topic::Channel, wire};

fn protect(fixture: &mut Fixture, edit: impl FnOnce(&mut Head)) {
    let mut policy = NodePolicy { head: enforced(None), protect: Some(Protect::default()), ..NodePolicy::default() };
    edit(&mut policy.head);
    fixture.put(Object::NodePolicy(policy.into()));
}

fn send(fixture: &mut Fixture, message: Message) {
    fixture.event(Event::Message { node: "a".into(), channel: Channel::Reports, payload: message.encode() });
}

/// `web` has grown by 40 MiB an hour for six hours, and its node has so many MiB to spare.
fn leaking(spare: u64) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.edit_container(|container| container.spec.memory_limit = None);
    let key = SeriesKey { workload: deployment("web"), container: "app".into(), node_class: None };
    for minute in 0..360 {
        let amounts = PerResource { cpu: None, memory: Some((50 * MIB + 40 * MIB * minute / 60) as f32) };
        fixture.view.replay(&key, Sample { at: START - 6 * HOUR + MINUTE * minute as u32, amounts });
    }
    fixture.report("a", |report| {
        report.node.memory_available = report.node.memory_total.times(0.04) + Bytes::mib(spare);
        report.containers[0].memory.as_mut().unwrap().held = Bytes::mib(290);
    });
    fixture
}

fn notes(fixture: &Fixture) -> Vec<(&str, &str)> {
    let events = fixture.effects.iter().filter_map(|effect| match effect {
        Effect::Cluster(Operation::Event { reason, note, .. }) => Some((*reason, note.as_str())),
        _ => None,
    });
    events.collect()
}

fn briefing(fixture: &mut Fixture) -> wire::Briefing {
    let Change::Orders { briefing, .. } = fixture.changes(&mut NodeOrders).remove(0) else { panic!("no orders") };
    briefing
}

#[test]
fn a_leak_is_warned_of_once_with_its_time_and_remedy() {
    let (mut fixture, mut protection) = (leaking(205), Protection::default());
    assert_eq!(fixture.changes(&mut protection), []);
    let text = "app grows by 40.0 MiB an hour; a runs out at about 13:00 UTC. \
                Restart it before then, or let a policy do that with allow: [Restart]";
    assert_eq!(notes(&fixture), [("MemoryLeak", text)]);

    fixture.wait(10 * MINUTE);
    fixture.run(&mut protection);
    assert_eq!(notes(&fixture), []);
}

#[test]
fn a_leak_is_restarted_while_its_replacement_has_room_and_only_if_that_is_allowed() {
    assert_eq!(leaking(200).changes(&mut Protection::default()), []);

    let mut fixture = leaking(80);
    let Proposal { change, reason } = fixture.run(&mut Protection::default()).remove(0);
    protect(&mut fixture, |_| {});
    assert_eq!(fixture.carry_out(change.clone(), reason.clone()), Err(Refusal::NoPolicyAllowsMove));
    protect(&mut fixture, |head| head.allow.restart = true);
    assert_eq!(fixture.carry_out(change, reason), Ok(()));
    assert!(matches!(fixture.effects.last(), Some(Effect::Cluster(Operation::Replace(_)))));
}

#[test]
fn a_pod_that_the_agent_slows_is_moved_if_that_is_allowed() {
    let mut fixture = Fixture::new();
    let slowed =
        wire::ContainerDetails { id: "web-0-run".into(), slowed: Some(wire::Shortage::Node), ..Default::default() };
    send(&mut fixture, Message::Details(wire::Details { containers: vec![slowed], ..Default::default() }));
    protect(&mut fixture, |_| {});
    assert_eq!(fixture.changes(&mut Protection::default()), []);
    protect(&mut fixture, |head| head.allow.moves = true);
    assert_eq!(fixture.changes(&mut Protection::default()), [move_to("b")]);
}

#[test]
fn protect_resizes_nothing_and_follows_modes_exclusions_and_pauses() {
    let mut fixture = Fixture::new();
    protect(&mut fixture, |_| {});
    assert!(!fixture.pod(WEB).governance.managed);
    let enforced = briefing(&mut fixture);
    assert!(enforced.protection.unwrap().enforce && !enforced.memory[0].is_spared);
    assert_eq!(enforced.memory[0].containers[0].1.floor, Bytes::mib(256));

    protect(&mut fixture, |head| (head.enforce, head.exclude) = (false, vec![Reference::default()]));
    let advised = briefing(&mut fixture);
    assert!(!advised.protection.unwrap().enforce && advised.memory[0].is_spared);

    fixture.pause(None, None, None);
    assert_eq!(briefing(&mut fixture), wire::Briefing::default());
}

#[test]
fn an_ending_is_journalled_once_with_its_figures_even_if_its_pod_is_over() {
    let mut fixture = Fixture::new();
    protect(&mut fixture, |_| {});
    fixture.event(Event::Removed(Object::Pod(pod(WEB, "a").into())));
    let [held, request, usual, spare] = [900, 256, 50, 31].map(Bytes::mib);
    let ended = wire::Intervention {
        number: 7,
        age_seconds: 600,
        pod_uid: WEB.into(),
        container: "app".into(),
        measure: wire::Measure::Ended(wire::Danger::RunningOut),
        is_advice: false,
        figures: wire::MemoryFigures { held, request, usual, spare },
    };
    for _ in 0..2 {
        send(&mut fixture, Message::Interventions(vec![ended.clone()]));
    }

    let text = "had a container ended to save its node: app held 900.0 MiB, against a request of 256.0 MiB and \
                50.0 MiB before, and was still growing with 31.0 MiB to spare on a";
    assert_eq!(notes(&fixture), [("EndedToSaveNode", text)]);
    let times: Vec<_> = fixture.view.journal.steps_of(&deployment("web")).iter().map(|entry| entry.at).collect();
    assert_eq!(times, [START - 10 * MINUTE]);
    assert_eq!(fixture.sent(|message| *message == Message::Journalled(7)), ["a", "a"]);
}

#[test]
fn history_excuses_growth_only_if_it_is_long_and_has_no_ending_in_it() {
    let usual = |history, was_ended| {
        let mut fixture = Fixture::new();
        protect(&mut fixture, |_| {});
        fixture.learn(history);
        if was_ended {
            let measure = wire::Measure::Ended(wire::Danger::Stuck);
            fixture.journal(Cause::Protection, |entry| entry.step = Some(Step::Agent { measure, is_advice: false }));
        }
        briefing(&mut fixture).memory[0].containers[0].1.usual.0 / MIB
    };
    assert!((50..63).contains(&usual(2 * HOUR, false)));
    assert_eq!([usual(10 * MINUTE, false), usual(2 * HOUR, true)], [0, 0]);
}

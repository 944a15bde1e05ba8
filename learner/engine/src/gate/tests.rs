use crate::fixture::*;

fn power(node: &str, step: PowerStep) -> Change {
    Change::Power { node: node.into(), step }
}

#[test]
fn without_the_journal_nothing_is_taken_away_until_it_is_back() {
    let mut fixture = Fixture::new();
    let plan = Some(fixture.quota(CPU_LIMIT, 60).into());
    fixture.power_plan("b");
    let proposals = [
        (resize(CPU_REQUEST, 400), Reason::Plan("a quota".into())),
        (Change::Quota { workload: deployment("web"), plan }, Reason::Plan("a quota".into())),
        (move_to("b"), Reason::Drain { node: "a".into() }),
        (power("b", PowerStep::Enter(PowerState::Draining)), Reason::Power(PowerReason::Unneeded)),
    ];
    for (storage, expected) in [(Err("the disk is full".into()), Err(Refusal::NoJournal)), (Ok(()), Ok(()))] {
        fixture.event(Event::Storage(storage));
        for (change, reason) in proposals.clone() {
            assert_eq!(fixture.carry_out(change.clone(), reason), expected, "{change:?}");
        }
    }
}

#[test]
fn what_protects_or_gives_back_does_not_wait_for_the_journal() {
    let mut fixture = Fixture::managed();
    fixture.cordon("b", PowerState::Off);
    fixture.event(Event::Storage(Err("the disk is full".into())));
    for step in [PowerStep::Enter(PowerState::Waking), PowerStep::Switch { on: true }, PowerStep::Uncordon] {
        assert_eq!(fixture.carry_out(power("b", step), Reason::Power(PowerReason::Forecast)), Ok(()));
    }
    assert_eq!(fixture.carry_out(resize(MEMORY_LIMIT, 640 * MIB), Reason::Rescued { held: Bytes(0) }), Ok(()));
    assert_eq!(
        fixture.carry_out(Change::Quota { workload: deployment("web"), plan: None }, Reason::QuotaEnded),
        Ok(())
    );
}

#[test]
fn a_cap_is_not_in_force_before_its_entry_is_stored() {
    let mut fixture = Fixture::new();
    let plan = Some(fixture.quota(CPU_LIMIT, 60).into());
    fixture.carry_out(Change::Quota { workload: deployment("web"), plan }, Reason::Plan("a quota".into())).unwrap();
    assert!(matches!(
        fixture.effects[..],
        [.., Effect::Persist(Record::Entry(_)), Effect::Cluster(Operation::Confirm(_))]
    ));
    assert_eq!(fixture.pod(WEB).plan(), None);
}

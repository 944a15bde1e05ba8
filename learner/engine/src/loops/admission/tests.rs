use super::{Admission, admit};
use crate::fixture::*;

#[test]
fn the_webhook_is_registered_only_while_a_policy_is_enforced() {
    let (mut fixture, mut admission) = (Fixture::new(), Admission::default());
    for enforce in [true, false] {
        fixture.policy(|policy| policy.head.enforce = enforce);
        fixture.run(&mut admission);
        assert_eq!(fixture.effects, [Effect::Cluster(Operation::Webhook(enforce))]);
    }
}

#[test]
fn a_new_pod_gets_the_requests_that_its_manifest_lacks_once_there_is_history() {
    let (mut fixture, mut new) = (Fixture::managed(), pod("web-1", ""));
    new.containers[0].spec = Resources::default();
    assert_eq!(admit(&fixture.view, &new), None);

    fixture.learn(2 * DAY);
    let added = admit(&fixture.view, &new).unwrap().added["app"];
    assert!((200..300).contains(&added.request(Resource::Cpu)), "twice its use, for its start: {added:?}");
    assert!((50 * MIB..80 * MIB).contains(&added.request(Resource::Memory)), "{added:?}");
    assert_eq!((added.cpu_limit, added.memory_limit), (None, None));
}

#[test]
fn a_pod_without_requests_is_restarted_if_its_policy_allows_that() {
    for restart in [true, false] {
        let mut admission = Admission::default();
        let mut fixture = Fixture::with_policy(|policy| policy.head.allow.restart = restart);
        fixture.learn(HOUR);
        fixture.edit_container(|container| container.spec = Resources::default());
        assert_eq!(fixture.changes(&mut admission), [], "the webhook is not called yet");

        fixture.wait(MINUTE);
        let expected = restart.then(|| Change::Replace { pod_uid: WEB.into(), to: None });
        assert_eq!(fixture.changes(&mut admission).pop(), expected);
    }
}

use super::{to_replace, to_resize, to_scale};
use crate::fixture::*;

#[test]
fn a_resize_needs_an_enforced_policy_and_under_a_pause_only_a_revert_passes() {
    let mut fixture = Fixture::with_policy(|policy| policy.head.enforce = false);
    assert_eq!(to_resize(&fixture.pod(WEB), Cause::Sizing), Err(Refusal::NotManaged));
    fixture.policy(|policy| policy.head.enforce = true);
    assert_eq!(to_resize(&fixture.pod(WEB), Cause::Sizing), Ok(()));

    fixture.pause(Some("web"), None, Some(Revert::All));
    assert_eq!(to_resize(&fixture.pod(WEB), Cause::Rescue), Err(Refusal::Paused));
    assert_eq!(to_resize(&fixture.pod(WEB), Cause::Revert), Ok(()));
}

#[test]
fn a_move_must_be_allowed_but_a_drain_only_not_be_forbidden() {
    let mut fixture = Fixture::managed();
    assert_eq!(to_replace(&fixture.pod(WEB), Cause::Sizing), Err(Refusal::NoPolicyAllowsMove));
    assert_eq!(to_replace(&fixture.pod(WEB), Cause::Power), Ok(()));
    fixture.policy(|policy| policy.head.lists_allowed = true);
    assert_eq!(to_replace(&fixture.pod(WEB), Cause::Power), Err(Refusal::PolicyForbidsMove));
    fixture.edit_pod(|pod| pod.ignored = true);
    assert_eq!(to_replace(&fixture.pod(WEB), Cause::Power), Err(Refusal::Ignored));
}

#[test]
fn a_quota_scales_only_if_its_policy_allows_that() {
    for (scale, expected) in [(true, Ok(())), (false, Err(Refusal::NotAllowed))] {
        let fixture =
            Fixture::with_policy(|it| (it.head.quota.cpu, it.head.allow.scale) = (Some(Quota::Limit(60)), scale));
        assert_eq!(to_scale(&fixture.view, &deployment("web"), Cause::Quota), expected);
    }
}

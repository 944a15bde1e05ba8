use crate::fixture::*;

fn calls(fixture: &Fixture) -> Vec<String> {
    fixture.view.known_calls().map(|(caller, callee, _)| format!("{}>{}", caller.name, callee.name)).collect()
}

#[test]
fn a_call_is_found_by_a_services_address_or_by_a_port_that_a_pod_listens_on() {
    let mut fixture = Fixture::three_tiers();
    fixture.connect("a", &[(1, "10.43.0.2:80"), (1, "10.43.0.1:80"), (1, "10.43.0.99:80")], 0);
    fixture.connect("b", &[(2, "10.42.0.3:8080"), (3, "10.42.0.1:40000"), (99, "10.42.0.3:8080")], 0);
    assert_eq!(calls(&fixture), ["api>db", "web>api"]);
}

#[test]
fn a_node_speaks_only_of_calls_from_or_to_its_own_pods() {
    let mut fixture = Fixture::three_tiers();
    fixture.connect("b", &[(1, "10.43.0.3:80"), (1, "10.42.0.2:8080")], 0);
    fixture.connect("a", &[(2, "10.42.0.3:8080")], 0);
    assert_eq!(calls(&fixture), ["web>api"]);
}

#[test]
fn the_connections_of_an_address_are_not_blamed_on_its_next_owner() {
    let mut fixture = Fixture::three_tiers();
    fixture.connect("b", &[], 0);
    fixture.event(Event::Removed(Object::Pod(pod(WEB, "a").into())));
    fixture.add_connected_pod("mail-0", "a", 1);
    fixture.connect("b", &[(1, "10.42.0.2:8080")], 0);
    assert_eq!(calls(&fixture), [""; 0]);

    for _ in 0..4 {
        fixture.connect("b", &[(1, "10.42.0.2:8080")], 0);
    }
    assert_eq!(calls(&fixture), ["mail>api"]);
}

#[test]
fn a_pod_on_the_hosts_network_is_not_taken_for_whatever_calls_from_that_address() {
    let mut fixture = Fixture::three_tiers();
    fixture.edit_node("a", |node| node.addresses = vec!["10.42.0.1".into()]);
    fixture.connect("b", &[(1, "10.42.0.2:8080")], 0);
    assert_eq!(calls(&fixture), [""; 0]);
}

#[test]
fn a_call_is_stored_once_a_day_and_forgotten_after_eight_without_it() {
    let mut fixture = Fixture::three_tiers();
    let mut writes_after = |span, connections: &[_]| {
        fixture.wait(span);
        fixture.effects.clear();
        fixture.connect("a", connections, 0);
        fixture.effects.iter().filter(|it| matches!(it, Effect::Persist(Record::WorkloadState(..)))).count()
    };
    assert_eq!([MINUTE, HOUR, DAY].map(|span| writes_after(span, &[(1, "10.43.0.2:80")])), [1, 0, 1]);
    assert_eq!([7 * DAY, DAY].map(|span| writes_after(span, &[])), [0, 1]);
    assert_eq!(calls(&fixture), [""; 0]);
}

#[test]
fn a_quiet_callee_gets_little_of_a_busy_callers_traffic() {
    let mut fixture = Fixture::three_tiers();
    fixture.edit_pod(|pod| pod.node = "b".into());
    for step in 0..3 {
        let bytes = |pod: &Pod| step * 50 * if pod.name == "db-0" { 1000 } else { 1_000_000 };
        fixture.connect_with("b", &[(1, "10.43.0.2:80"), (1, "10.43.0.3:80")], bytes);
    }
    let rates = fixture.view.calls.recent().values().map(|activity| activity.bytes_a_second.unwrap().round());
    assert_eq!(rates.collect::<Vec<_>>(), [999_001.0, 999.0]);
}

#[test]
fn a_service_leads_only_to_the_pods_that_are_ready() {
    let mut fixture = Fixture::three_tiers();
    let labels = [("app".into(), "api".into())].into();
    fixture.put(Object::Pod(Box::new(Pod { labels, ready: false, ..pod("worker-0", "b") })));
    fixture.connect("a", &[(1, "10.43.0.2:80")], 0);
    assert_eq!(calls(&fixture), ["web>api"]);
}

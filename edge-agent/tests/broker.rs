//! The daemon on a made-up host, against a real Mosquitto.
#![allow(clippy::unwrap_used)]

use trimtab_common::{
    topic::Channel,
    units::{Bytes, Millicores},
    wire::{ContainerOrder, Message, Orders, Report},
};
use trimtab_e2e::{
    Broker, eventually,
    host::{Driver, Host},
};

const MODEL: &[u8] = include_bytes!("../../models/forecaster.ttm");

fn report(broker: &Broker) -> Report {
    match Message::decode(Channel::Reports, &broker.receive("trimtab/default.pi/reports")) {
        Ok(Message::Report(report)) => report,
        other => panic!("{other:?} is no report"),
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_agent_reports_what_it_reads_and_its_last_will_says_when_it_is_gone() {
    let (broker, host) = (Broker::start(), Host::v2(Driver::Systemd));
    host.add("pod-a", "aaa", Some("app"));
    let mut agent = host.start_agent("pi", &broker.address());
    let report = report(&broker);
    assert_eq!((report.containers[0].memory.unwrap().held, report.model), (Bytes::mib(20), None));
    assert!(report.node.memory_total > report.node.memory_available);

    let presence = || Message::decode(Channel::Presence, &broker.receive("trimtab/default.pi/presence")).unwrap();
    assert!(matches!(presence(), Message::Online { .. }));
    agent.end("KILL");
    eventually(presence, |presence| *presence == Message::Offline);
}

#[test]
#[ignore = "needs Mosquitto"]
fn retained_orders_and_the_model_are_stored_and_outlast_both_the_agent_and_the_broker() {
    let (mut broker, host) = (Broker::start(), Host::v2(Driver::Systemd));
    let app = host.add("pod-a", "aaa", Some("app"));
    let order = ContainerOrder {
        pod_uid: "pod-a".into(),
        name: "app".into(),
        under_quota: true,
        cpu_floor: Some(Millicores(50)),
        ..ContainerOrder::default()
    };
    let orders = Orders { sequence: 5, cpu_quota: Some(Millicores(300)), containers: vec![order], ..Orders::default() };
    broker.publish("trimtab/default.pi/orders", &Message::Orders(orders).encode(), true);
    broker.publish("trimtab/default.pi/model", &Message::Forecaster(MODEL.into()).encode(), true);
    let mut agent = host.start_agent("pi", &broker.address());
    let before = eventually(|| report(&broker), |report| report.orders == 5 && report.model.is_some());

    agent.end("TERM");
    broker.stop();
    let _agent = host.start_agent("pi", &broker.address());
    eventually(|| app.get("cpu.max"), |max| max == "30001 100000");
    broker.restart();
    let after = report(&broker);
    assert_eq!((after.orders, after.model), (5, before.model));
}

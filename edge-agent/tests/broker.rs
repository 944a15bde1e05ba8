//! The daemon on a made-up host, against a real Mosquitto.
#![allow(clippy::unwrap_used)]

use std::fs;
use trimtab_authority::Authority;
use trimtab_common::{
    topic::Channel,
    units::{Bytes, Millicores, Time},
    wire::{ContainerOrder, Message, Orders, Report},
};
use trimtab_e2e::{
    Broker, Process, eventually,
    host::{Driver, Host},
};

const MODEL: &[u8] = include_bytes!("../../models/forecaster.ttm");

fn order_a_quota(broker: &Broker) {
    let order = ContainerOrder {
        pod_uid: "pod-a".into(),
        name: "app".into(),
        under_quota: true,
        cpu_floor: Some(Millicores(50)),
        ..ContainerOrder::default()
    };
    let orders = Orders { sequence: 5, cpu_quota: Some(Millicores(300)), containers: vec![order], ..Orders::default() };
    broker.publish("trimtab/default.pi/orders", &Message::Orders(orders).encode(), true);
}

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
    order_a_quota(&broker);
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

#[test]
#[ignore = "needs Mosquitto"]
fn an_agent_with_a_stored_certificate_and_a_corrupt_state_holds_its_quota_over_tls() {
    let (mut broker, host) = (Broker::secured(), Host::v2(Driver::Systemd));
    let mut authority =
        Authority::from_json(include_str!("../../learner/authority/tests/samples/authority-v1.json")).unwrap();
    authority.set_cluster(&"default".parse().unwrap());
    broker.restart_with(authority.broker_files().unwrap());
    let learner = authority.learner().unwrap();
    fs::write(broker.files().join("learner.pem"), learner.certificate + &learner.key).unwrap();
    order_a_quota(&broker);

    let app = host.add("pod-a", "aaa", Some("app"));
    host.put("var/lib/trimtab-agent/identity.json", include_str!("samples/identity-v1.json"));
    host.store_state("{\"version\": 1, \"ord\0\0\0");
    let mut command = host.command();
    command.args(["--node", "pi", "--broker", &broker.address(), "--report-every", "1s"]);
    command.args(["--enrol", &format!("127.0.0.1:{}", broker.port), "--token-file", "/dev/null", "--ca-file"]);
    let _agent = Process::start(command.arg(broker.files().join("ca.crt")));
    eventually(|| app.get("cpu.max"), |max| max == "30001 100000");
    assert_eq!(report(&broker).orders, 5);
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_agent_does_not_talk_to_a_broker_of_another_authority() {
    let [ours, theirs] = [(); 2].map(|()| Authority::create(&"default".parse().unwrap()).unwrap());
    let (mut broker, host) = (Broker::secured(), Host::v2(Driver::Systemd));
    broker.restart_with(theirs.broker_files().unwrap());
    let pi = theirs.node("pi", Time(4_000_000_000)).unwrap();
    host.put(
        "bundle.toml",
        format!("ca = {:?}\ncertificate = {:?}\nkey = {:?}", ours.certificate(), pi.certificate, pi.key),
    );
    let mut command = host.command();
    command.args([
        "--node",
        "pi",
        "--broker",
        &broker.address(),
        "--enrol",
        &format!("127.0.0.1:{}", broker.port),
        "--config",
    ]);
    let agent = Process::start(command.arg(host.root().join("bundle.toml")));
    eventually(
        || agent.log(),
        |log| log.lines().any(|line| line.contains("no connection") && line.contains("invalid peer certificate")),
    );
}

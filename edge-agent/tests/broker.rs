//! The daemon on a made-up host, against a real Mosquitto.
#![allow(clippy::unwrap_used)]

use std::{fmt::Debug, fs, process::Command, thread, time::Duration};
use trimtab_authority::Authority;
use trimtab_common::{
    topic::Channel,
    units::{Bytes, Millicores, Time},
    wire::{CacheUse, ContainerOrder, Details, Message, Names, Orders, Report, Services},
};
use trimtab_e2e::{
    Broker, Process, eventually,
    host::{Driver, Host},
    stdout,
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

/// Sends `request` until `find` takes one of the agent's messages.
fn ask<T: Debug>(broker: &Broker, request: Message, find: fn(Message) -> Option<T>) -> T {
    let listener = listen(broker);
    let answer = || {
        broker.publish("trimtab/default.pi/requests", &request.encode(), false);
        messages(&listener.log()).into_iter().find_map(find)
    };
    eventually(answer, Option::is_some).unwrap()
}

fn listen(broker: &Broker) -> Process {
    Process::start(broker.client("mosquitto_sub", "learner", "trimtab/default.pi/reports").args(["-F", "%x"]))
}

/// As a learner that has just started gets one.
fn report(broker: &Broker) -> Report {
    ask(broker, Message::ResendNames, |message| match message {
        Message::ShortReport(short) => Names::default().expand(short),
        _ => None,
    })
}

/// From hexadecimal, one on a line.
fn messages(log: &str) -> Vec<Message> {
    let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
    let payloads = log.lines().filter_map(|line| line.as_bytes().chunks(2).map(byte).collect::<Option<Vec<_>>>());
    payloads.flat_map(|payload| Message::decode(Channel::Reports, &payload)).collect()
}

fn last_details(log: &str) -> Details {
    for message in messages(log).into_iter().rev() {
        if let Message::Details(details) = message {
            return details;
        }
    }
    Details::default()
}

#[test]
#[ignore = "needs Mosquitto"]
fn an_agent_tells_of_a_jvm_by_its_threads_of_cache_that_refaults_and_of_the_hosts_services() {
    let (broker, host) = (Broker::start(), Host::v2(Driver::Systemd));
    // As an agent in a container sees them, and as one on the host does.
    host.add("pod-a", "aaa", Some("app")).set("cgroup.procs", "0\n0");
    host.put("proc/41/cgroup", "0::/../../cri-containerd-aaa.scope");
    host.put("proc/41/comm", "rmiregistry");
    host.put("proc/41/task/44/comm", "VM Thread");
    let database = host.add("pod-b", "bbb", Some("app"));
    database.set("cgroup.procs", 42);
    host.put("proc/42/comm", "postgres");
    host.put("sys/fs/cgroup/system.slice/memory.current", 900);
    host.put("sys/fs/cgroup/system.slice/memory.stat", "anon 300\nfile_mapped 100\ninactive_file 400");

    let listener = listen(&broker);
    let _agent = host.start_agent("pi", &broker.address());
    report(&broker);
    database.set("memory.stat", "anon 1\ninactive_file 0\nworkingset_refault_file 100000");
    let details = eventually(|| last_details(&listener.log()), |details| details.containers.len() == 2);
    let seen: Vec<_> = details.containers.iter().map(|it| (it.id.as_str(), it.jvm, it.cache)).collect();
    assert_eq!(seen, [("aaa", true, CacheUse::Unknown), ("bbb", false, CacheUse::Reread)]);
    assert_eq!(details.services, Some(Services { held: Bytes(300), code: Bytes(100) }));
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
fn use_from_before_a_restart_of_the_agent_can_be_recalled() {
    let (broker, host) = (Broker::start(), Host::v2(Driver::Systemd));
    let app = host.add("pod-a", "aaa", Some("app"));
    let mut agent = host.start_agent("pi", &broker.address());
    report(&broker);
    assert!(!host.state_file().with_file_name("backlog").exists());
    agent.end("TERM");

    app.hold(30 << 20);
    let _agent = host.start_agent("pi", &broker.address());
    let oldest = ask(&broker, Message::Recall { seconds: 3600 }, |message| match message {
        Message::Backfill(summaries) => summaries.into_iter().next(),
        _ => None,
    });
    assert_eq!(oldest.usage[0].kibibytes, Some(21 << 10));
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
    // Only one client at a time can have the learner's certificate, so this one cannot both ask and listen.
    let next = || Message::decode(Channel::Reports, &broker.receive("trimtab/default.pi/reports")).unwrap();
    eventually(next, |message| matches!(message, Message::ShortReport(_)));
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

#[test]
#[ignore = "needs Mosquitto and faketime"]
fn an_agent_that_hangs_exits_so_that_it_is_started_again() {
    let (broker, host) = (Broker::start(), Host::v2(Driver::Systemd));
    let app = host.add("pod-a", "aaa", Some("app"));
    let mut command = Command::new("faketime");
    command.args(["-m", "-f", "+0 x40"]).arg(host.command().get_program()).arg("--root").arg(host.root());
    let mut agent = Process::start(command.args(["--node", "pi", "--broker", &broker.address()]));
    // Four minutes on its clock.
    thread::sleep(Duration::from_secs(6));
    assert!(!agent.has_ended());

    // Opening a pipe that nobody writes to blocks for ever.
    fs::remove_file(app.path("cpu.pressure")).unwrap();
    stdout(Command::new("mkfifo").arg(app.path("cpu.pressure")));
    eventually(|| agent.has_ended(), |has_ended| *has_ended);
    assert!(agent.log().contains("has hung"));
}

//! The daemon on a made-up host, acting on stored orders with no broker to talk to.
#![allow(clippy::unwrap_used)]

use std::{fs, net::TcpListener};
use trimtab_e2e::{
    Process, eventually,
    host::{Container, Driver, Host, MIB},
    refusal, stdout,
};

/// Orders for container `aaa` under a quota of 200m, and a ledger of writes to `bbb`.
const STATE_V1: &str = include_str!("samples/state-v1.json");

struct Node {
    host: Host,
    app: Container,
    /// Never answers.
    broker: TcpListener,
}

impl Node {
    fn new(host: Host) -> Self {
        host.store_state(STATE_V1);
        Self { app: host.add("pod-a", "aaa", Some("app")), host, broker: TcpListener::bind("127.0.0.1:0").unwrap() }
    }

    fn start(&self) -> Process {
        self.host.start_agent("pi", &self.broker.local_addr().unwrap().to_string())
    }

    fn braked() -> (Self, Process) {
        let node = Self::new(Host::v2(Driver::Systemd));
        let agent = node.start();
        eventually(|| node.app.get("memory.high"), |high| high == "60358656");
        (node, agent)
    }

    #[track_caller]
    fn wait_for(&self, file: &str, text: &str) {
        eventually(|| self.app.get(file), |found| found == text);
    }
}

#[test]
fn a_version_1_state_gives_both_the_orders_to_hold_and_the_writes_to_undo() {
    let node = Node::new(Host::v2(Driver::Cgroupfs));
    let earlier = node.host.add("pod-b", "bbb", Some("app"));
    earlier.set("cpu.max", "10001 100000");
    earlier.set("memory.high", 50 * MIB);
    let _agent = node.start();
    node.wait_for("cpu.max", "20001 100000");
    let undone = ["70000 100000", "max", "33554432", "33554432"];
    eventually(
        || ["cpu.max", "memory.high", "memory.max", "../memory.max"].map(|file| earlier.get(file)),
        |now| *now == undone,
    );
}

#[test]
fn a_state_from_a_newer_agent_is_left_alone_and_a_damaged_one_is_set_aside() {
    let node = Node::new(Host::v2(Driver::Cgroupfs));
    node.host.store_state(r#"{"version": 2}"#);
    assert!(refusal(node.host.command().arg("release")).contains("format version 2"));
    node.host.store_state(&STATE_V1[..100]);
    stdout(node.host.command().arg("release"));
    assert_eq!(
        fs::read_to_string(node.host.state_file().with_extension("damaged")).unwrap().trim(),
        STATE_V1[..100].trim()
    );
}

#[test]
fn on_cgroup_v1_the_quota_is_held_and_a_rescue_raises_the_pod_too() {
    let node = Node::new(Host::v1(Driver::Cgroupfs));
    let _agent = node.start();
    node.wait_for("cpu.cfs_quota_us", "20001");
    node.app.hold(60 * MIB);
    node.wait_for("memory.limit_in_bytes", "134217728");
    assert_eq!(node.app.get("../memory.limit_in_bytes"), "134217728");
}

#[test]
fn a_rescue_is_read_back_and_a_stop_undoes_all_but_the_limit_that_is_needed() {
    let (node, mut agent) = Node::braked();
    node.app.hold(60 * MIB);
    node.wait_for("memory.max", "134217728");
    assert_eq!(node.app.get("../memory.max"), "134217728");
    node.app.set("../memory.max", 64 * MIB);
    node.wait_for("../memory.max", "134217728");

    assert!(agent.end("TERM").success());
    assert_eq!(
        ["cpu.max", "memory.high", "memory.max"].map(|file| node.app.get(file)),
        ["50000 100000", "max", "134217728"]
    );
}

#[test]
fn the_watchdog_clears_the_brake_of_an_agent_that_hangs_or_is_killed_even_with_no_ledger() {
    let (node, mut agent) = Node::braked();
    agent.signal("STOP");
    node.wait_for("memory.high", "max");
    agent.signal("CONT");
    node.wait_for("memory.high", "60358656");

    let of_the_kubelet = node.host.add("pod-c", "ccc", Some("app"));
    of_the_kubelet.set("memory.high", 62 * MIB);
    fs::remove_file(node.host.state_file()).unwrap();
    agent.end("KILL");
    node.wait_for("memory.high", "max");
    assert_eq!(of_the_kubelet.get("memory.high"), (62 * MIB).to_string());
}

#[test]
fn release_lifts_everything_whether_the_daemon_runs_or_has_died() {
    for dies in [false, true] {
        let (node, mut agent) = Node::braked();
        assert!(refusal(node.host.command().args(["--node", "pi"])).contains("another agent"));
        if dies {
            agent.end("KILL");
        }
        stdout(node.host.command().arg("release"));
        eventually(|| ["cpu.max", "memory.high"].map(|file| node.app.get(file)), |now| *now == ["50000 100000", "max"]);
        assert!(!fs::read_to_string(node.host.state_file()).unwrap().contains("pod-a"));
    }
}

#[test]
fn a_watchdog_that_runs_apart_clears_the_brake_and_answers_the_probe() {
    let node = Node::new(Host::v2(Driver::Systemd));
    let _watchdog = Process::start(node.host.command().arg("watchdog"));
    eventually(|| node.host.state_file().with_file_name("watchdog").exists(), |listens| *listens);
    let agent = node.start();
    let is_alive = || node.host.command().arg("alive").output().unwrap().status.success();
    node.wait_for("memory.high", "60358656");
    eventually(is_alive, |alive| *alive);
    agent.signal("STOP");
    node.wait_for("memory.high", "max");
    assert!(!is_alive());
}

#[test]
fn a_file_of_the_users_in_the_state_folder_is_left_alone() {
    let node = Node::new(Host::v2(Driver::Cgroupfs));
    node.host.put("var/lib/trimtab-agent/release", "notes");
    assert!(refusal(node.host.command().arg("release")).contains("a folder of its own"));
    assert_eq!(fs::read_to_string(node.host.state_file().with_file_name("release")).unwrap(), "notes\n");
}

#[test]
fn a_starting_pod_has_the_weight_of_its_declared_request_until_the_agent_stops() {
    let node = Node::new(Host::v2(Driver::Cgroupfs));
    let declared = r#"{"briefing": {"declared_cpu": [{"pod_uid": "pod-a", "name": "app", "request": 1000}], "memory": [], "guarded": []},"#;
    node.host.store_state(&STATE_V1.replacen('{', declared, 1));
    node.app.set("../cpu.weight", 1);
    let mut agent = node.start();
    node.wait_for("../cpu.weight", "40");

    // As the kubelet writes it for a resize.
    node.app.set("../cpu.weight", 4);
    node.wait_for("../cpu.weight", "40");
    assert!(agent.end("TERM").success());
    assert_eq!(node.app.get("../cpu.weight"), "4");
}

#[test]
fn floors_are_kept_against_systemd_and_released_even_after_a_crash() {
    let node = Node::new(Host::v2(Driver::Systemd));
    let briefing = r#"{"briefing": {"declared_cpu": [], "guarded": [], "protection": {"enforce": true, "reserve": 314572800},
        "memory": [{"pod_uid": "pod-a", "priority": 0, "is_system": false, "is_spared": false, "is_leaving": false,
            "containers": [["app", {"floor": 50331648, "request": 50331648, "usual": 0}]]}]},"#;
    node.host.store_state(&STATE_V1.replacen('{', briefing, 1));
    let files = [
        "memory.low",
        "../memory.low",
        "../../memory.low",
        "../../../memory.low",
        "../../../../system.slice/memory.min",
    ];
    files.iter().for_each(|file| node.app.set(file, 0));
    let mebibytes = || files.map(|file| node.app.get(file).parse::<u64>().unwrap_or(0) / MIB);

    let mut agent = node.start();
    eventually(mebibytes, |floors| *floors == [48, 48, 28, 28, 300]);
    fs::write(node.app.path(files[2]), "0").unwrap();
    eventually(mebibytes, |floors| floors[2] == 28);

    agent.end("KILL");
    stdout(node.host.command().arg("release"));
    assert_eq!(mebibytes(), [0; 5]);
}

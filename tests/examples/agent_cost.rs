//! The agent's memory and CPU with 30 containers under a CPU quota and brakes, beside peers. Run it by `bench/agent`.
#![allow(clippy::unwrap_used)]

use serde_json::json;
use std::{
    io::{self, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    thread,
    time::Duration,
};
use trimtab_common::{
    units::{Bytes, Millicores},
    wire::{ContainerOrder, Message, Orders},
};
use trimtab_e2e::{
    Broker, Process, eventually,
    host::{Driver, Host},
    lab::workload,
    stdout,
    vm::{NODE, Vm},
};

const CONTAINERS: u64 = 30;
const SECONDS: u64 = 120;

/// Prints the cost of some processes over the time that `work` takes, as `shell` sees them.
fn measure(processes: &[(&str, String)], shell: impl Fn(&str) -> String, work: impl FnOnce()) {
    let number = |script: String| shell(&script).trim().parse::<f64>().unwrap();
    // In hundredths of a second, which makes it a percentage of the time.
    let ticks = |(_, pid): &(&str, String)| number(format!("awk '{{ print $14 + $15 }}' /proc/{pid}/stat"));
    let before: Vec<_> = processes.iter().map(ticks).collect();
    work();
    for (process @ (name, pid), before) in processes.iter().zip(before) {
        let mib = |key: &str, file: &str| number(format!("awk '/^{key}:/ {{ print $2 }}' /proc/{pid}/{file}")) / 1024.0;
        let (peak, shared_out) = (mib("VmHWM", "status"), mib("Pss", "smaps_rollup"));
        let cpu = (ticks(process) - before) / SECONDS as f64;
        println!("{name:<14} {peak:>5.1} MiB peak resident, {shared_out:>5.1} MiB proportional, {cpu:.2}% of a core");
    }
}

fn on_a_made_up_host() {
    let (broker, host) = (Broker::start(), Host::v2(Driver::Systemd));
    let containers: Vec<_> =
        (0..CONTAINERS).map(|n| host.add(&format!("p{n}"), &format!("c{n}"), Some("app"))).collect();
    let orders = (0..CONTAINERS).map(|n| ContainerOrder {
        pod_uid: format!("p{n}"),
        name: "app".into(),
        under_quota: true,
        cpu_floor: Some(Millicores(50)),
        rescue_ceiling: Some(Bytes::mib(128)),
        ..ContainerOrder::default()
    });
    let orders =
        Orders { sequence: 1, cpu_quota: Some(Millicores(2000)), containers: orders.collect(), ..Orders::default() };
    let model = Message::Forecaster(include_bytes!("../../models/forecaster.ttm").into());
    broker.publish("trimtab/default.pi/orders", &Message::Orders(orders).encode(), true);
    broker.publish("trimtab/default.pi/model", &model.encode(), true);
    let agent = Process::start(host.command().args(["--node", "pi", "--broker", &broker.address()]));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let peer = Process::start(Command::new("prometheus-node-exporter").arg(format!("--web.listen-address={address}")));
    eventually(|| containers[0].get("memory.high"), |high| high != "max");

    let shell = |script: &str| stdout(Command::new("sh").args(["-c", script]));
    let watchdog = shell(&format!("cat /proc/{0}/task/{0}/children", agent.id())).trim().to_owned();
    let processes =
        [("agent", agent.id().to_string()), ("watchdog", watchdog), ("node-exporter", peer.id().to_string())];
    measure(&processes, shell, || {
        for second in 1..=SECONDS {
            for (container, n) in containers.iter().zip(0..) {
                let usec = 2_000_000 + second * 80_000 + (second * 7 + n) % 11 * 5000;
                container.set("cpu.stat", format!("usage_usec {usec}\nnr_periods {second}\nnr_throttled {second}"));
            }
            if second % 10 == 0 {
                let mut scrape = TcpStream::connect(address).unwrap();
                scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
                io::copy(&mut scrape, &mut io::sink()).unwrap();
            }
            thread::sleep(Duration::from_secs(1));
        }
    });
}

fn on_the_node() {
    let vm = Vm::new("cost");
    let resources = json!({"requests": {"cpu": "10m", "memory": "8Mi"}, "limits": {"memory": "32Mi"}});
    let mut deployment = workload("Deployment", "idle", NODE, resources, "sleep 1000000");
    deployment["spec"]["replicas"] = CONTAINERS.into();
    vm.lab.apply(deployment);
    vm.lab.apply_policy("NodePolicy", "{mode: Enforce, quota: {cpu: {limit: 1}}}");
    vm.lab.kubectl(&["rollout", "status", "deployment/idle", "--timeout", "10m"]);
    let braked = || vm.node.shell("cat /sys/fs/cgroup/kubepods/*/pod*/*/memory.high | grep -vc max");
    eventually(braked, |count| *count == CONTAINERS.to_string());
    let pid = |name: &str| vm.node.shell(&format!("pidof -s {name}"));
    let agent = vm.node.shell("cat /run/agent.pid");
    let watchdog = vm.node.shell(&format!("cat /proc/{agent}/task/{agent}/children"));
    let processes =
        [("agent", agent), ("watchdog", watchdog), ("kubelet", pid("kubelet")), ("containerd", pid("containerd"))];
    measure(&processes, |script| vm.node.shell(script), || thread::sleep(Duration::from_secs(SECONDS)));
}

fn main() {
    if std::env::args().any(|argument| argument == "vm") { on_the_node() } else { on_a_made_up_host() }
}

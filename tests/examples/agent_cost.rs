//! The agent's memory and CPU with its containers under a CPU quota and brakes, beside peers. Run it by `bench/agent`.
#![allow(clippy::unwrap_used)]

use serde_json::json;
use std::{
    process::Command,
    thread,
    time::{Duration, Instant},
};
use trimtab_authority::Authority;
use trimtab_common::{
    units::{Bytes, Millicores, Time},
    wire::{Briefing, ContainerMemory, ContainerOrder, Message, Orders, PodMemory, Protection},
};
use trimtab_e2e::{
    Broker, Process, eventually, free_port,
    host::{Driver, Host},
    http::Api,
    lab::workload,
    stdout,
    vm::{NODE, Vm},
};

const CONTAINERS: u64 = 30;
const SECONDS: u64 = 120;
const SCRAPE_EVERY: u64 = 10;

/// Prints the cost of some processes as `shell` sees them. `work` is called every second.
fn measure(processes: &[(&str, String)], shell: impl Fn(&str) -> String, work: impl Fn(u64)) {
    let number = |script: String| shell(&script).trim().parse::<f64>().unwrap();
    // In hundredths of a second, which makes it a percentage of the time.
    let ticks = |(_, pid): &(&str, String)| {
        number(format!("cat /proc/{pid}/task/*/schedstat | awk '{{ sum += $1 }} END {{ print sum / 1e7 }}'"))
    };
    let before: Vec<_> = processes.iter().map(ticks).collect();
    let started = Instant::now();
    for second in 1..=SECONDS {
        work(second);
        thread::sleep(Duration::from_secs(second).saturating_sub(started.elapsed()));
    }
    for (process @ (name, pid), before) in processes.iter().zip(before) {
        let mib = |key: &str, file: &str| number(format!("awk '/^{key}:/ {{ print $2 }}' /proc/{pid}/{file}")) / 1024.0;
        let (peak, shared_out) = (mib("VmHWM", "status"), mib("Pss", "smaps_rollup"));
        let cpu = (ticks(process) - before) / SECONDS as f64;
        println!("{name:<14} {peak:>5.1} MiB peak resident, {shared_out:>5.1} MiB proportional, {cpu:.3}% of a core");
    }
}

fn on_a_made_up_host(count: u64, has_quota: bool, protects: bool) {
    let (mut broker, host) = (Broker::secured(), Host::v2(Driver::Systemd));
    let authority = Authority::create(&"default".parse().unwrap()).unwrap();
    let (learner, pi) = (authority.learner().unwrap(), authority.node("pi", Time(4_000_000_000)).unwrap());
    broker.restart_with(
        authority.broker_files().unwrap().into_iter().chain([("learner.pem", learner.certificate + &learner.key)]),
    );
    host.put(
        "bundle",
        format!("ca = {:?}\ncertificate = {:?}\nkey = {:?}", authority.certificate(), pi.certificate, pi.key),
    );

    // As long as real ones, since they make up most of a report.
    let names = |n: u64| (format!("{n:036}"), format!("{n:064}"));
    let containers: Vec<_> = (0..count).map(names).map(|(pod, id)| host.add(&pod, &id, Some("application"))).collect();
    let orders = (0..count).map(names).map(|(pod_uid, id)| ContainerOrder {
        pod_uid,
        name: "application".into(),
        id: Some(id),
        under_quota: true,
        cpu_floor: Some(Millicores(50)),
        rescue_ceiling: Some(Bytes::mib(128)),
        ..ContainerOrder::default()
    });
    let orders = Orders {
        sequence: 1,
        cpu_quota: Some(Millicores(67 * count)),
        containers: orders.collect(),
        ..Orders::default()
    };
    let model = Message::Forecaster(include_bytes!("../../models/forecaster.ttm").into());
    let orders = if has_quota { orders } else { Orders { sequence: 1, ..Orders::default() } };
    broker.publish("trimtab/default.pi/orders", &Message::Orders(orders).encode(), true);
    broker.publish("trimtab/default.pi/model", &model.encode(), true);
    let flags =
        ["--node", "pi", "--broker", &broker.address(), "--enrol", &format!("127.0.0.1:{}", free_port()), "--config"];
    let agent = Process::start(host.command().args(flags).arg(host.root().join("bundle")));
    let address = format!("127.0.0.1:{}", free_port());
    let peer = Process::start(Command::new("prometheus-node-exporter").arg(format!("--web.listen-address={address}")));
    eventually(|| containers[0].get("memory.high"), |high| high != "max" || !has_quota);
    if protects {
        host.put("proc/meminfo", "MemAvailable: 1048576 kB");
        containers.iter().for_each(|container| container.set("memory.low", 0));
        let amounts = ContainerMemory { floor: Bytes::mib(32), request: Bytes::mib(32), usual: Bytes::mib(20) };
        let containers_of_a_pod = vec![("application".to_owned(), amounts)];
        let pods = (0..count).map(names).map(|(pod_uid, _)| PodMemory {
            pod_uid,
            containers: containers_of_a_pod.clone(),
            ..PodMemory::default()
        });
        let protection = Some(Protection { enforce: true, reserve: None });
        let briefing = Message::Briefing(Briefing { protection, memory: pods.collect(), ..Briefing::default() });
        let floor = || {
            broker.publish("trimtab/default.pi/requests", &briefing.encode(), false);
            containers[0].get("memory.low")
        };
        eventually(floor, |floor| floor != "0");
    }

    let shell = |script: &str| stdout(Command::new("sh").args(["-c", script]));
    let sent = || {
        let script = format!("ss -tiH dport = :{} | grep -o 'bytes_sent:[0-9]*' | cut -d: -f2", broker.port);
        shell(&script).trim().parse::<u64>().unwrap()
    };
    let (watchdog, sent_before) =
        (shell(&format!("cat /proc/{0}/task/{0}/children", agent.id())).trim().to_owned(), sent());
    let processes =
        [("agent", agent.id().to_string()), ("watchdog", watchdog), ("node-exporter", peer.id().to_string())];
    measure(&processes, shell, |second| {
        for (container, n) in containers.iter().zip(0..) {
            let usec = 2_000_000 + second * 80_000 + (second * 7 + n) % 11 * 5000;
            let stat = format!("usage_usec {usec}\nnr_periods {second}\nnr_throttled {second}\nthrottled_usec 0\n");
            container.overwrite("cpu.stat", &stat);
        }
        if second % SCRAPE_EVERY == 0 {
            assert_eq!(Api::at(&format!("http://{address}")).get("/metrics").status, 200);
        }
    });
    println!("upstream: {} B/s with TLS", (sent() - sent_before) / SECONDS);
}

fn on_the_node() {
    let vm = Vm::new("cost");
    let resources = json!({"requests": {"cpu": "10m", "memory": "8Mi"}, "limits": {"memory": "32Mi"}});
    let mut deployment = workload("Deployment", "idle", NODE, resources, "sleep 1000000");
    deployment["spec"]["replicas"] = CONTAINERS.into();
    vm.lab.apply(deployment);
    vm.lab.apply_policy("NodePolicy", "{mode: Enforce, quota: {cpu: {limit: 1}}}");
    vm.lab.kubectl(&["rollout", "status", "deployment/idle", "--timeout", "10m"]);
    let braked = || vm.node.shell("cat /sys/fs/cgroup/kubepods.slice/*/*/*/memory.high | grep -vc max");
    eventually(braked, |count| *count == CONTAINERS.to_string());
    let pid = |name: &str| vm.node.shell(&format!("pgrep --exact {name}"));
    let agent = vm.node.agent_pid();
    let watchdog = vm.node.shell(&format!("cat /proc/{agent}/task/{agent}/children"));
    vm.node.upload("/usr/bin/prometheus-node-exporter".into(), "/usr/bin/peer");
    vm.node
        .shell("chmod +x /usr/bin/peer; setsid peer --web.listen-address 127.0.0.1:9100 </dev/null >/dev/null 2>&1 &");
    let scrape = || vm.node.shell("busybox wget -qO /dev/null http://127.0.0.1:9100/metrics");
    eventually(scrape, String::is_empty);
    let processes =
        [("agent", agent), ("watchdog", watchdog), ("node-exporter", pid("peer")), ("kubelet", pid("kubelet"))];
    measure(&processes, |script| vm.node.shell(script), |second| drop((second % SCRAPE_EVERY == 0).then(scrape)));
}

fn main() {
    match std::env::args().nth(1).as_deref() {
        Some("vm") => on_the_node(),
        Some("protect") => on_a_made_up_host(CONTAINERS, false, true),
        Some("both") => on_a_made_up_host(CONTAINERS, true, true),
        count => on_a_made_up_host(count.map_or(CONTAINERS, |count| count.parse().unwrap()), true, false),
    }
}

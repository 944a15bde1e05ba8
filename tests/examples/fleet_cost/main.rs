//! What the learner and Mosquitto cost on one core, with a real API server and simulated agents. Run it by `bench/fleet`.
#![allow(clippy::unwrap_used)]

mod agents;
mod cluster;
mod pages;

use agents::Tally;
use std::{
    process::Command,
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};
use trimtab_authority::Authority;
use trimtab_common::units::Millicores;
use trimtab_e2e::{Broker, Process, eventually, free_port, http::Api, lab::Lab, stdout};

const ORDERS: u64 = 10;
/// Not a divisor of a minute, so that orders meet every part of a step.
const BETWEEN_ORDERS: Duration = Duration::from_secs(33);

fn shell(script: &str) -> String {
    stdout(Command::new("sh").args(["-c", script])).trim().to_owned()
}

/// CPU seconds, peak resident MiB, and MB written to disk.
fn cost(process: &Process) -> [f64; 3] {
    let programs = [
        ("{ print ($14 + $15) / 100 }", "stat"),
        ("/^VmHWM/ { print $2 / 1024 }", "status"),
        ("/^write_bytes/ { print $2 / 1e6 }", "io"),
    ];
    programs.map(|(program, file)| shell(&format!("awk '{program}' /proc/{}/{file}", process.id())).parse().unwrap())
}

fn processes(lab: &Lab) -> [&Process; 2] {
    [&lab.learner, &lab.broker.process].map(|process| process.as_ref().unwrap())
}

fn pin(lab: &Lab) {
    processes(lab).iter().for_each(|process| drop(shell(&format!("taskset --all-tasks -p 1 {}", process.id()))));
}

/// Gives every container a history like what its agent reports, and starts the learner on it.
fn restart_with_history(lab: &mut Lab, days: usize) {
    lab.learner.take().unwrap().end("TERM");
    let query = format!(
        "INSERT OR IGNORE INTO samples SELECT (unixepoch() / 60 - {0} + value) * 60, id, 0.035 + abs(random() % 20) / 1e3, 52e6 + abs(random() % 1e6) \
         FROM generate_series(0, {0} - 1) CROSS JOIN series",
        days * 1440
    );
    stdout(Command::new("sqlite3").arg(lab.data.path().join("trimtab.db")).arg(query));
    let started = Instant::now();
    lab.start_learner(&[]);
    println!("start with {days} days of history: {:.0} s", started.elapsed().as_secs_f64());
}

fn main() {
    let numbers: Vec<usize> = std::env::args().skip(1).take(3).map(|text| text.parse().unwrap()).collect();
    let [nodes, replicas, days] = numbers.try_into().expect("NODES REPLICAS DAYS");
    let times_pages = std::env::args().nth(4).is_some_and(|word| word == "pages");
    let (mut lab, port) = (Lab::bare("fleet", Broker::secured()), free_port());
    let proxy = Process::start(Command::new("kubectl").args(["proxy", "--port", &port.to_string()]));
    eventually(|| proxy.log(), |log| log.contains("serve"));
    let api = Api::at(&format!("http://127.0.0.1:{port}"));
    let agents = cluster::fill(
        &api,
        &lab.namespace,
        nodes,
        replicas,
        if times_pages { &["app"] } else { &["application", "proxy"] },
    );
    let (step, retrain) = if times_pages { ("5m", "1d") } else { ("1m", "8m") };
    let env = [
        ("TRIMTAB_STEP", step),
        ("TRIMTAB_WARM_UP", "15m"),
        ("TRIMTAB_RETRAIN_EVERY", retrain),
        ("TRIMTAB_RETENTION", "30d"),
    ];
    lab.env = env.map(|(name, value)| (name, value.into())).into();
    lab.start_secured();
    thread::sleep(Duration::from_secs(20));
    restart_with_history(&mut lab, if times_pages { 1 } else { days });
    pin(&lab);

    let secret =
        "kubectl get secret trimtab-authority -n trimtab-system -o 'jsonpath={.data.authority\\.json}' | base64 -d";
    let (authority, tally) = (Arc::new(Authority::from_json(&shell(secret)).unwrap()), Arc::<Mutex<Tally>>::default());
    let (broker, shared) = (lab.broker.address(), tally.clone());
    thread::spawn(move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for (agent, n) in agents.into_iter().zip(0..) {
            runtime.spawn(agent.run(authority.clone(), broker.clone(), f64::from(n) / nodes as f64, shared.clone()));
        }
        runtime.block_on(std::future::pending::<()>());
    });
    eventually(|| tally.lock().unwrap().connected, |connected| *connected >= nodes);
    tally.lock().unwrap().reporting = true;
    // With no resizes, the pages are timed on a cluster at rest.
    let allow = if times_pages { "allow: [], " } else { "" };
    lab.apply_policy("NodePolicy", &format!("{{mode: Enforce, {allow}quota: {{cpu: {{limit: 7}}}}}}"));
    if times_pages {
        pages::measure(&lab, &api, days);
    } else {
        measure(&lab, &api, &tally, nodes);
    }
    lab.learner = None;
    lab.broker.stop();
    // The cluster is thrown away whole, which is much quicker than emptying it.
    std::fs::remove_dir_all(lab.data.path()).unwrap();
    std::mem::forget(lab);
}

fn measure(lab: &Lab, api: &Api, tally: &Mutex<Tally>, nodes: usize) {
    thread::sleep(Duration::from_secs(60));
    let (before, started, mut delays) = (processes(lab).map(cost), Instant::now(), Vec::new());
    for quota in 6000..6000 + ORDERS {
        let route = "/apis/trimtab.dev/v1alpha1/nodepolicies/test";
        let mut policy = api.get(route).json();
        policy["spec"]["quota"]["cpu"]["limit"] = format!("{quota}m").into();
        let sent = Instant::now();
        api.send("PUT", route, policy).json();
        thread::sleep(BETWEEN_ORDERS);
        let arrivals = std::mem::take(&mut tally.lock().unwrap().arrivals);
        delays
            .extend(arrivals.into_iter().filter(|(seen, _)| *seen == Some(Millicores(quota))).map(|(_, at)| at - sent));
    }
    let (after, seconds) = (processes(lab).map(cost), started.elapsed().as_secs_f64());
    tally.lock().unwrap().reporting = false;
    thread::sleep(Duration::from_secs(5));

    for ((name, before), after) in ["learner", "mosquitto"].iter().zip(before).zip(after) {
        let (cpu, peak, written) = (100.0 * (after[0] - before[0]) / seconds, after[1], after[2] - before[2]);
        println!(
            "{name:<10} {cpu:.1}% of a core, {peak:.0} MiB peak resident, {written:.2} MB written in {seconds:.0} s"
        );
    }
    // It saves every hour, and this signal makes it save now.
    processes(lab)[1].signal("USR1");
    thread::sleep(Duration::from_secs(2));
    println!("mosquitto saves {:.2} MB each hour", cost(processes(lab)[1])[2] - after[1][2]);
    let status = lab.trimtab(&["status"]);
    let heard: u64 = status["nodes"].as_array().unwrap().iter().map(|node| node["reports"].as_u64().unwrap()).sum();
    println!(
        "reports: {} sent, {heard} taken; {} fields resized",
        tally.lock().unwrap().sent,
        status["changed"].as_array().unwrap().len()
    );
    delays.sort();
    let at = |share: f64| delays[((delays.len() - 1) as f64 * share) as usize].as_secs_f64();
    println!(
        "orders: {} of {} arrived; p50 {:.2} s, p99 {:.2} s, most {:.2} s",
        delays.len(),
        ORDERS as usize * nodes,
        at(0.5),
        at(0.99),
        at(1.0)
    );
    println!("retrainings: {}", processes(lab)[0].log().matches("retrained the forecaster").count());
}

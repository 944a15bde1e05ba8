//! What each way of running out of memory does to seven applications, under each defence. `bench/protect` starts it.
#![allow(clippy::unwrap_used)]

mod defences;

use defences::DEFENCES;
use std::{
    collections::BTreeSet,
    process::Command,
    thread,
    time::{Duration, Instant},
};
use trimtab_e2e::{
    Process,
    apps::{Apps, wait_until},
    hog::hog,
    traffic::{APPS, Traffic},
    vm::{NODE, Vm, container_status},
};

/// Each has the script of an innocent pod that starts first, if any, and those of its culprits.
/// A culprit that nothing ends lives for 20 to 30 s after the node is full.
const CASES: [(&str, Option<&str>, &[&str]); 6] = [
    ("slow", None, &["take_all_but(450); signal.alarm(65); leak(10)"]),
    ("sudden", None, &["take_all_but(450); signal.alarm(30); take_all_but(-1)"]),
    ("small", Some("take_all_but(450); rest()"), &["signal.alarm(65); leak(10)"]),
    ("cache", None, &["signal.alarm(45); flood_the_cache(1200)"]),
    ("two", None, &["take_all_but(450); signal.alarm(50); leak(10)"; 2]),
    ("full", Some("take_all_but(450); rest()"), &[]),
];
/// How long an innocent pod rests before culprits come, and if none do.
const REST: Duration = Duration::from_secs(5);
const LONG_REST: Duration = Duration::from_secs(20);
const AFTERMATH: Duration = Duration::from_secs(2);
const HEARTBEAT: f64 = 10.0;

/// Restarts, and pods that have ended for good.
fn harm_to_innocents(vm: &Vm) -> u64 {
    let pods = vm.lab.get(&["pods"])["items"].take();
    let innocents =
        pods.as_array().unwrap().iter().filter(|pod| !pod["metadata"]["name"].as_str().unwrap().starts_with("culprit"));
    innocents.map(|pod| container_status(pod)["restartCount"].as_u64().unwrap_or(0) + u64::from(has_ended(pod))).sum()
}

fn has_ended(pod: &serde_json::Value) -> bool {
    pod["status"]["phase"] == "Failed" || pod["status"]["phase"] == "Succeeded"
}

fn phases_of_culprits(vm: &Vm) -> Vec<String> {
    let template = "jsonpath={range .items[*]}{.metadata.name} {.status.phase}{'\\n'}{end}";
    let pods = vm.lab.kubectl(&["get", "pods", "-o", template]);
    pods.lines().filter_map(|line| Some(line.strip_prefix("culprit")?.split_once(' ')?.1.to_owned())).collect()
}

/// By the times at which the node has renewed its Lease, one on each line.
fn missed_heartbeats(renewals: &str) -> u64 {
    let second_of = |line: &str| {
        let time = line.split_once('T')?.1.trim_end_matches('Z');
        time.split(':').try_fold(0.0, |sum, part| Some(60.0 * sum + part.parse::<f64>().ok()?))
    };
    let times: Vec<_> = renewals.lines().filter_map(second_of).collect();
    assert!(!times.is_empty(), "{renewals}");
    times.windows(2).map(|pair| ((pair[1] - pair[0]).rem_euclid(86_400.0) / HEARTBEAT - 1.0) as u64).sum()
}

struct Outcome {
    longest_wait: Duration,
    slowest_app: &'static str,
    missed_heartbeats: u64,
    innocents_restarted: u64,
    /// By the defence, or by the kernel's OOM killer.
    culprits_ended: u64,
}

fn run(apps: &Apps, innocent: Option<&str>, culprits: &[&str]) -> Outcome {
    let (vm, traffic) = (&apps.vm, Traffic::start());
    let watch =
        ["get", "lease", NODE, "--namespace=kube-node-lease", "--watch", "-o", "jsonpath={.spec.renewTime}{'\\n'}"];
    let (renewals, harm_before) = (Process::start(Command::new("kubectl").args(watch)), harm_to_innocents(vm));
    thread::sleep(Duration::from_secs(1));
    traffic.take_times();

    if let Some(script) = innocent {
        vm.lab.apply(hog("innocent", script));
        wait_until(|| {
            vm.node.shell("cat /var/log/containers/innocent*").contains("resting")
                || harm_to_innocents(vm) > harm_before
        });
        thread::sleep(if culprits.is_empty() { LONG_REST } else { REST });
    }
    for (number, script) in culprits.iter().enumerate() {
        vm.lab.apply(hog(&format!("culprit-{number}"), &format!("go_on_in_a_child(); {script}")));
    }
    wait_until(|| phases_of_culprits(vm).iter().all(|phase| phase == "Failed" || phase == "Succeeded"));
    let culprits_ended = phases_of_culprits(vm).iter().filter(|phase| *phase == "Failed").count() as u64;
    thread::sleep(AFTERMATH);

    let innocents_restarted = harm_to_innocents(vm) - harm_before;
    vm.lab.kubectl(&["delete", "pods", "--selector=role=hog", "--timeout=15m"]);
    apps.wait_for_answers();
    let waits = traffic.take_times().map(|times| times.into_iter().max().unwrap_or_default());
    let (longest_wait, (slowest_app, _)) = waits.into_iter().zip(APPS).max_by_key(|(wait, _)| *wait).unwrap();
    vm.lab.kubectl(&["delete", "pods", "--field-selector=status.phase!=Running,status.phase!=Pending"]);
    let missed_heartbeats = missed_heartbeats(&renewals.log());
    Outcome { longest_wait, slowest_app, missed_heartbeats, innocents_restarted, culprits_ended }
}

/// The mean and the worst of the longest waits, and the sums of the rest.
fn cells(outcomes: &[Outcome]) -> String {
    let waits = || outcomes.iter().map(|outcome| outcome.longest_wait.as_secs_f64());
    let sum = |part: fn(&Outcome) -> u64| outcomes.iter().map(part).sum::<u64>();
    format!(
        "{:.2} ({:.2}) s | {} | {} | {}",
        waits().sum::<f64>() / outcomes.len() as f64,
        waits().fold(0.0, f64::max),
        sum(|outcome| outcome.missed_heartbeats),
        sum(|outcome| outcome.innocents_restarted),
        sum(|outcome| outcome.culprits_ended),
    )
}

/// The arguments are the archive with the peers' programs, the number of runs, and the names of defences and cases.
fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (runs, names): (u32, BTreeSet<_>) =
        (arguments[1].parse().unwrap(), arguments[2..].iter().map(String::as_str).collect());
    let is_chosen = |name: &str, of: &[&str]| names.contains(name) || !of.iter().any(|other| names.contains(other));

    let apps = Apps::deploy(Vm::new("protect"));
    let vm = &apps.vm;
    vm.node.stop_agent();
    vm.lab.apply(include_str!("../../../deploy/examples/protect.yaml"));
    vm.node.upload(arguments[0].clone().into(), "/tmp/peers.tar");
    assert_eq!(vm.node.shell("tar -C / -xf /tmp/peers.tar"), "");
    apps.wait_for_answers();

    println!("| Defence | Case | Longest wait | Missed heartbeats | Innocents restarted | Culprits ended |");
    for defence in DEFENCES.iter().filter(|defence| is_chosen(defence.name, &DEFENCES.map(|it| it.name))) {
        defence.start(vm);
        for (case, innocent, culprits) in CASES.into_iter().filter(|case| is_chosen(case.0, &CASES.map(|it| it.0))) {
            let mut outcomes = Vec::new();
            for _ in 0..runs {
                let (began, outcome) = (Instant::now(), run(&apps, innocent, culprits));
                eprintln!("{} waited {:.2?}, in {:.0?}", outcome.slowest_app, outcome.longest_wait, began.elapsed());
                outcomes.push(outcome);
            }
            println!("| {} | {case} | {} |", defence.name, cells(&outcomes));
        }
        defence.stop(vm);
    }
}

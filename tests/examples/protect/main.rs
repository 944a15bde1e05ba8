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
const CASES: [(&str, Option<&str>, &[&str]); 6] = [
    ("slow", None, &["take_all_but(500); leak(5)"]),
    ("sudden", None, &["take_all_but(-1)"]),
    ("small", Some("take_all_but(550); rest()"), &["leak(8)"]),
    ("cache", None, &["flood_the_cache(1500)"]),
    ("two", None, &["take_all_but(500); leak(5)"; 2]),
    ("full", Some("take_all_but(450); rest()"), &[]),
];
/// A run ends then, or this long after its last culprit.
const LONGEST_RUN: Duration = Duration::from_secs(150);
const AFTERMATH: Duration = Duration::from_secs(5);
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

fn culprits_running(vm: &Vm, count: usize) -> usize {
    (0..count).filter(|number| !has_ended(&vm.lab.get(&["pod", &format!("culprit-{number}")]))).count()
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

/// Returns the cells of its row.
fn run(apps: &Apps, innocent: Option<&str>, culprits: &[&str]) -> String {
    let (vm, traffic) = (&apps.vm, Traffic::start());
    let watch =
        ["get", "lease", NODE, "--namespace=kube-node-lease", "--watch", "-o", "jsonpath={.spec.renewTime}{'\\n'}"];
    let (renewals, harm_before) = (Process::start(Command::new("kubectl").args(watch)), harm_to_innocents(vm));
    thread::sleep(AFTERMATH);
    traffic.take_times();

    if let Some(script) = innocent {
        vm.lab.apply(hog("innocent", script));
        wait_until(|| {
            vm.node.shell("cat /var/log/containers/innocent*").contains("resting")
                || harm_to_innocents(vm) > harm_before
        });
        thread::sleep(Duration::from_secs(if culprits.is_empty() { 30 } else { 10 }));
    }
    for (number, script) in culprits.iter().enumerate() {
        vm.lab.apply(hog(&format!("culprit-{number}"), script));
    }
    let began = Instant::now();
    wait_until(|| culprits_running(vm, culprits.len()) == 0 || began.elapsed() > LONGEST_RUN);
    let (ended, took) = (culprits.len() - culprits_running(vm, culprits.len()), began.elapsed().as_secs());
    thread::sleep(AFTERMATH);

    let harm = harm_to_innocents(vm) - harm_before;
    vm.lab.kubectl(&["delete", "pods", "--selector=role=hog", "--timeout=15m"]);
    apps.wait_for_answers();
    let waits = traffic.take_times().map(|times| times.into_iter().max().unwrap_or_default());
    let (wait, (app, _)) = waits.into_iter().zip(APPS).max_by_key(|(wait, _)| *wait).unwrap();
    vm.lab.kubectl(&["delete", "pods", "--field-selector=status.phase!=Running,status.phase!=Pending"]);
    format!(
        "{wait:.1?}, {app} | {} | {harm} | {ended} of {} | {took} s",
        missed_heartbeats(&renewals.log()),
        culprits.len()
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

    println!("| Defence | Case | Longest wait | Missed heartbeats | Innocents restarted | Culprits ended | After |");
    for defence in DEFENCES.iter().filter(|defence| is_chosen(defence.name, &DEFENCES.map(|it| it.name))) {
        defence.start(vm);
        for (case, innocent, culprits) in CASES.into_iter().filter(|case| is_chosen(case.0, &CASES.map(|it| it.0))) {
            for _ in 0..runs {
                println!("| {} | {case} | {} |", defence.name, run(&apps, innocent, culprits));
            }
        }
        defence.stop(vm);
    }
}

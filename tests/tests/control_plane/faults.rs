//! Partitions, restarts, full disks and clocks that jump.

use crate::stage::*;
use std::{env, fs, path::Path, thread};
use trimtab_e2e::host::Container;

const CAPPED: &str = "30001 100000";

fn under_a_quota(stage: &Stage) -> Container {
    let web = stage.run(&stage.workload("Deployment", "web", json!({"requests": {"cpu": "50m"}})));
    stage.lab.apply_policy("NodePolicy", "{mode: Enforce, quota: {cpu: {limit: 300m}}}");
    assert_held(&web);
    web
}

/// Only an agent that is at work puts back a cap that was overwritten.
#[track_caller]
fn assert_held(web: &Container) {
    web.set("cpu.max", "50000 100000");
    eventually(|| web.get("cpu.max"), |max| max == CAPPED);
}

fn times(stage: &Stage) -> Vec<i64> {
    serde_json::from_value(stage.lab.api().get("/api/v1/history").json()["memory"]["times"].take()).unwrap()
}

#[test]
#[ignore = "needs the lab's control plane"]
fn through_a_partition_and_restarts_of_broker_and_learner_the_quota_holds_and_history_is_whole() {
    let mut stage = Stage::secured("partition", &[("TRIMTAB_STEP", "5s".into())]);
    stage.nodes[0].agent = Some(Process::start(&mut stage.bundled_agent()));
    let web = under_a_quota(&stage);
    stage.watch("web", 10);

    // A stopped broker closes nothing, just like a cut cable.
    let seconds = env::var("TRIMTAB_TEST_PARTITION_SECONDS").map_or(30, |text| text.parse().unwrap());
    stage.lab.broker.process.as_ref().unwrap().signal("STOP");
    for _ in 0..seconds / 10 {
        thread::sleep(Duration::from_secs(10));
        assert_held(&web);
    }
    stage.lab.broker.restart();
    stage.watch("web", 30);
    stage.lab.learner = None;
    thread::sleep(Duration::from_secs(15));
    assert_held(&web);
    stage.lab.start_learner(&[]);
    stage.watch("web", 10);

    let steps: Vec<_> = times(&stage).into_iter().map(|time| time / 5).collect();
    assert!(
        steps.len() as u64 > (seconds + 25) / 5 && steps.windows(2).all(|pair| pair[1] == pair[0] + 1),
        "{steps:?}"
    );
}

/// Mounted where only this run of tests sees it.
struct SmallDisk<'a>(&'a Path);

impl<'a> SmallDisk<'a> {
    fn at(folder: &'a Path) -> Self {
        stdout(Command::new("mount").args(["--mkdir", "-t", "tmpfs", "-o", "size=4m", "small"]).arg(folder));
        Self(folder)
    }

    fn fill(&self) {
        assert!(fs::write(self.0.join("ballast"), vec![1; 5 << 20]).is_err());
    }

    fn free(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        drop(Command::new("umount").arg("--lazy").arg(self.0).output());
    }
}

#[test]
#[ignore = "needs the lab's control plane"]
fn on_a_full_disk_the_learner_begins_nothing_the_agent_holds_its_quota_and_both_recover() {
    let mut stage = Stage::new("full");
    let folders = [stage.nodes[0].host.state_file().with_file_name(""), stage.lab.data.path().to_owned()];
    stage.nodes[0].agent = None;
    stage.lab.learner.take().unwrap().end("TERM");
    stage.lab.env.clear();
    let disks = folders.each_ref().map(|folder| SmallDisk::at(folder));
    stage.lab.start_learner(&[]);
    disks.iter().for_each(SmallDisk::fill);
    stage.nodes[0].agent = Some(Process::start(&mut stage.agent()));

    let web = stage.deploy("Deployment", "web");
    stage.lab.wait_for_risk("cannot write its database");
    stage.lab.apply_policy("NodePolicy", "{mode: Enforce, quota: {cpu: {limit: 450m}}}");
    stage.lab.wait_for_risk("the journal cannot be written");
    assert_eq!((stage.size("web"), web.get("cpu.max")), (declared(), "50000 100000".into()));

    let [of_agent, of_learner] = &disks;
    of_learner.free();
    eventually(|| web.get("cpu.max"), |max| max == "45001 100000");
    stage.lab.wait_for_risk("cannot write to its disk");
    assert_eq!(web.get("memory.high"), "max");

    of_agent.free();
    stage.wait_until_resized("web");
    eventually(|| web.get("memory.high"), |high| high != "max");
    assert!(stage.nodes[0].host.state_file().exists() && !times(&stage).is_empty());
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_learner_on_a_full_disk_says_so_restarts_backs_up_and_reverts() {
    let mut stage = Stage::new("undo");
    let (data, backups) = (stage.lab.data.path().to_owned(), tempfile::tempdir().unwrap());
    let backup = |name: &str| backups.path().join(name).display().to_string();
    stage.lab.learner.take().unwrap().end("TERM");
    stage.lab.env.clear();
    let disk = SmallDisk::at(&data);
    stage.lab.start_learner(&[]);
    stage.deploy("Deployment", "web");
    stage.lab.apply_policy("WorkloadPolicy", "{mode: Enforce}");
    stage.wait_until_resized("web");

    // A clean stop frees SQLite's log and its index, and something else takes that room.
    stage.lab.learner.take().unwrap().end("TERM");
    disk.fill();
    stage.lab.trimtab(&["backup", &backup("offline"), "--data-dir", &data.display().to_string()]);
    stage.lab.start_learner(&[]);
    stage.lab.wait_for_risk("cannot write its database");
    stage.lab.trimtab(&["backup", &backup("online")]);
    assert_eq!(stage.lab.trimtab(&["revert", "--all"])["confirmed"], true);
    assert_eq!(stage.size("web"), declared());

    disk.free();
    let is_applied_revert = |entry: &Value| entry["cause"] == "revert" && entry["outcome"]["state"] == "applied";
    eventually(|| stage.lab.journal("web"), |entries| is_applied_revert(&entries[0]));
    eventually(|| stage.status()["risks"].to_string(), |risks| !risks.contains("database"));

    stage.lab.learner.take().unwrap().end("TERM");
    disk.fill();
    stage.lab.env.push(("TMPDIR", data.display().to_string()));
    stage.lab.start_learner(&[]);
    let message = refusal(Command::new(program("trimtab")).args(["backup", &backup("nowhere")]));
    assert!(message.contains("disk is full"), "{message}");
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_revert_that_the_api_server_refuses_is_not_confirmed() {
    let stage = Stage::new("refused");
    stage.deploy("Deployment", "web");
    stage.lab.apply_policy("WorkloadPolicy", "{mode: Enforce}");
    stage.wait_until_resized("web");
    let mut role = stage.lab.get(&["clusterrole", "trimtab-learner"]);
    role["metadata"] = json!({"name": "trimtab-learner"});
    stage.lab.apply(role.to_string().replace("pods/resize", "pods/nothing"));

    let revert = Command::new(program("trimtab")).args(["revert", "--all", "--wait=10s", "-o=json"]).output().unwrap();
    let answer: Value = serde_json::from_slice(&revert.stdout).unwrap();
    assert_eq!((revert.status.success(), &answer["confirmed"]), (false, &json!(false)));

    stage.lab.apply(role);
    assert_eq!(stage.lab.trimtab(&["revert", "--all"])["confirmed"], true);
    assert_eq!(stage.size("web"), declared());
}

#[test]
#[ignore = "needs the lab's control plane"]
fn when_clocks_jump_28_days_either_way_rates_history_and_tls_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let clocks = ["agent", "learner"].map(|name| folder.path().join(name));
    let set = |clock: &Path, offset: &str| {
        fs::write(clock.with_extension("new"), offset)
            .and_then(|()| fs::rename(clock.with_extension("new"), clock))
            .unwrap();
    };
    let faked = |clock: &Path| {
        set(clock, "+0");
        let library =
            stdout(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])).trim().to_owned();
        let flags =
            ["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|name| (name, "1".into()));
        [&[("LD_PRELOAD", library), ("FAKETIME_TIMESTAMP_FILE", clock.display().to_string())][..], &flags].concat()
    };
    let mut stage = Stage::secured("clock", &faked(&clocks[1]));
    stage.nodes[0].agent = Some(Process::start(stage.bundled_agent().envs(faked(&clocks[0]))));
    let web = under_a_quota(&stage);
    stage.watch("web", 5);
    let first = times(&stage);

    for (jump, offsets) in [(1, ["-28d", "+28d"]), (2, ["+28d", "+0"])] {
        clocks.iter().zip(offsets).for_each(|(clock, offset)| set(clock, offset));
        eventually(|| stage.lab.learner.as_ref().unwrap().log(), |log| log.matches("learner started").count() > jump);
        stage.lab.broker.restart();
        stage.lab.wait_for_learner();
        stage.wait_for_health("healthy");
        thread::scope(|scope| {
            let load = scope.spawn(|| web.use_cpu(0.2, Duration::from_secs(6)));
            let cores = || stage.status()["nodes"][0]["under_quota"]["cpu"].as_f64().unwrap();
            eventually(cores, |cores| (0.15..0.25).contains(cores));
            load.join().unwrap();
        });
        stage.watch("web", 2);
        assert!(times(&stage).starts_with(&first));
    }
}

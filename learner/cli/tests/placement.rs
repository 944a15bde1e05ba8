//! `place`, `simulate placement` and `train placement`.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;
use trimtab_e2e::{program, refusal, stdout};

const SCENARIO: &str = "
sites:
  - {name: plant, tenant: acme, latency: 6ms}
  - {name: town, tenant: other, latency: 5ms}
  - {name: cloud, tenant: other, latency: 40ms, hidden: true}
nodes:
  - {name: dear, cpu: 4, memory: 8Gi, price: 0.9, site: plant}
  - {name: cheap, cpu: 4, memory: 8Gi, price: 0.02, site: plant}
  - {name: theirs, cpu: 4, memory: 8Gi, price: 0.02, site: town, dedicatedTo: other}
  - {name: vast, cpu: 64, memory: 256Gi, price: 1, site: cloud}
pods:
  - {name: web-0, cpu: 500m, memory: 512Mi, tenant: acme, latency: {soft: 10ms, hard: 30ms}}
  - {name: web-1, cpu: 500m, memory: 512Mi, tenant: acme, latency: {soft: 10ms, hard: 30ms}}
  - {name: guest, cpu: 500m, memory: 512Mi, tenant: other, latency: {soft: 10ms}}
  - {name: batch, cpu: 16, memory: 32Gi, tenant: acme}
  - {name: robot, cpu: 100m, memory: 64Mi, latency: {hard: 2ms}}
";

fn trimtab(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(program("trimtab"));
    command.current_dir(folder).args(arguments.split(' '));
    command
}

fn answer(folder: &Path, arguments: &str) -> Value {
    serde_json::from_str(&stdout(trimtab(folder, arguments).args(["-o", "json"]))).unwrap()
}

fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("s.yaml"), SCENARIO).unwrap();
    folder
}

#[test]
fn pods_go_to_their_own_near_site_and_its_cheap_node_or_are_rejected_with_the_reason() {
    let placed = answer(folder().path(), "place -f s.yaml");
    assert_eq!(placed["placement"], json!({"web-0": "cheap", "web-1": "cheap", "guest": "theirs", "batch": "vast"}));
    assert_eq!(placed["rejected"], json!(["robot"]));
    assert!(
        placed["reasons"]["robot"].as_str().unwrap().contains("hard latency limit of 2.0ms; the nearest is at 5.0ms")
    );
}

#[test]
fn every_strategy_is_simulated_with_intervals_and_a_chart() {
    let (folder, all) = (folder(), "trimtab,least-allocated,most-allocated,greedy,pi-o,pi-u,drl-forch");
    let flags = "--nodes 20 --pods 40 --seeds 5 --steps 300 --moving-users 4 --chart c.svg";
    let results = answer(folder.path(), &format!("simulate placement --strategy {all} {flags}"));
    let chart = fs::read_to_string(folder.path().join("c.svg")).unwrap();
    for (name, results) in all.split(',').zip(results["strategies"].as_array().unwrap()) {
        assert_eq!((&results["strategy"], &results["hard_limits_broken"]), (&json!(name), &json!(0.0)));
        assert!(results["ci95"]["price_per_pod"].as_f64().unwrap() > 0.0 && chart.contains(name), "{results}");
    }
    assert!(results["nodes_per_pod"].as_f64() < results["strategies"][1]["nodes_per_pod"].as_f64());
}

#[test]
fn a_seed_gives_one_model_and_training_improves_on_chance() {
    let folder = folder();
    let train = |flags: &str| answer(folder.path(), &format!("train placement -f s.yaml {flags}"))["id"].take();
    assert_eq!(train("--steps 100 --preset paper"), train("--steps 100 --preset paper"));
    let latency = || {
        answer(folder.path(), "simulate placement --strategy trimtab --model placement.ttm")["latency_ms"]
            .as_f64()
            .unwrap()
    };
    train("--steps 2000");
    let blind = answer(folder.path(), "simulate placement --strategy most-allocated")["latency_ms"].as_f64().unwrap();
    assert!(latency() < 0.8 * blind, "{} against {blind}", latency());
    assert!(refusal(&mut trimtab(folder.path(), "place -f s.yaml --model placement.svg")).contains("placement.svg: "));
}

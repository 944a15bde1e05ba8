//! `trimtab plan`, run as a user runs it.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::{fs, process::Command};
use tempfile::{NamedTempFile, TempDir};
use trimtab_e2e::{program, refusal, stdout};

const EXAMPLE: &str = include_str!("../../../deploy/examples/scenarios/day.yaml");
/// The large node is needed early and late, and at noon the small one is enough.
const LULL: &str = "
periods: [{name: early, hours: 4}, {name: noon, hours: 2}, {name: late, hours: 4}]
nodes: [{name: small, cpu: 2, memory: 4Gi, watts: 5}, {name: large, cpu: 8, memory: 16Gi, watts: 20}]
pods: [{name: web, cpu: 1, memory: 1Gi, movable: true}, {name: shift, cpu: 6, memory: 1Gi, periods: [early, late]}]";

fn plan<T>(scenario: &str, flags: &[&str], run: fn(&mut Command) -> T) -> T {
    let file = NamedTempFile::with_suffix(".yaml").unwrap();
    fs::write(&file, scenario).unwrap();
    run(Command::new(program("trimtab")).args(["plan", "-f"]).arg(file.path()).args(flags))
}

fn answer(scenario: &str, flags: &[&str]) -> Value {
    serde_json::from_str(&plan(scenario, &[flags, &["-o", "json"]].concat(), stdout)).unwrap()
}

#[test]
fn the_example_is_solved_to_the_optimum_and_shown_with_what_it_saves() {
    let answer = answer(EXAMPLE, &["--time-limit", "5m"]);
    let energy = 6.0 * 24.0 + (6.0 + 15.0) * 12.0 + 5.5 * 4.0;
    assert_eq!(
        [&answer["status"], &answer["gap"], &answer["watt_hours"]],
        [&json!("optimal"), &json!(0.0), &json!(energy)]
    );
    let (morning, night) = (&answer["periods"][0], &answer["periods"][3]);
    assert_eq!([&morning["placement"]["vision"], &morning["placement"]["ledger"]], ["jetson", "pi-2"]);
    assert_eq!(
        [&night["name"], &night["on"], &night["placement"]["vision"]],
        [&json!("night"), &json!(["pi-1"]), &json!(null)]
    );
    let table = plan(EXAMPLE, &[], stdout);
    assert!(
        table.contains("418 Wh, against 1452 Wh with all nodes on") && table.contains("backup starts in"),
        "{table}"
    );
}

#[test]
fn objectives_can_be_reordered_or_weighted() {
    for (flags, watt_hours, switches) in [
        (&[][..], 170.0, 4.0),
        (&["--order", "switches,energy"], 200.0, 0.0),
        (&["--weights", "energy=1,switches=7"], 170.0, 4.0),
        (&["--weights", "energy=1,switches=8"], 200.0, 0.0),
    ] {
        let answer = answer(LULL, flags);
        assert_eq!([&answer["watt_hours"], &answer["objectives"]["switches"]], [watt_hours, switches], "{flags:?}");
    }
    assert!(plan(LULL, &["--order", "speed"], refusal).contains("none of energy"));
    assert!(plan(LULL, &["--weights", "energy=-1"], refusal).contains("--weights"));
}

#[test]
fn hidden_and_distant_sites_take_no_pods_and_assumptions_are_noted() {
    let scenario = "
sites: [{name: gone, hidden: true}, {name: far, latency: 50ms}]
nodes:
  - {name: a, cpu: 4, memory: 8Gi, watts: 1, site: gone}
  - {name: b, cpu: 4, memory: 8Gi, watts: 2, site: far}
  - {name: c, cpu: 4, memory: 8Gi}
pods: [{name: web, cpu: 1, memory: 1Gi, latency: {hard: 30ms}}]";
    let answer = answer(scenario, &[]);
    assert_eq!([&answer["periods"][0]["on"], &answer["watt_hours"]], [&json!(["c"]), &json!(6.0 * 24.0)]);
    assert_eq!(answer["notes"].as_array().unwrap().len(), 2);
}

#[test]
fn an_infeasible_scenario_fails_and_names_the_pod_the_period_and_the_resource() {
    let scenario = LULL.replace("memory: 1Gi, periods: [early, late]", "memory: 20Gi, periods: [late]");
    let output = plan(&scenario, &["-o", "json"], |command| command.output().unwrap());
    assert!(!output.status.success());
    assert!(
        String::from_utf8_lossy(&output.stderr).contains(".yaml: infeasible: pod shift lacks memory in period late")
    );
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["status"], "infeasible");
}

#[test]
fn bad_input_is_refused_with_the_file_the_place_and_the_cause() {
    let message = plan(&LULL.replace("16Gi", "16"), &[], refusal);
    assert!(message.contains(".yaml: line 3: node `large`: memory: `16` needs a unit"), "{message}");
}

#[test]
fn names_stay_text_in_the_chart() {
    let folder = TempDir::new().unwrap();
    let chart = folder.path().join("plan.svg");
    plan(&LULL.replace("name: small", r#"name: "<b>&\e""#), &["--chart", chart.to_str().unwrap()], stdout);
    let svg = fs::read_to_string(chart).unwrap();
    assert!(svg.contains("&lt;b&gt;&amp;\u{fffd}") && svg.contains("noon") && svg.contains("170 Wh"), "{svg}");
}

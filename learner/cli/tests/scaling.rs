//! `simulate scaling` and `train`, as a user runs them.
#![allow(clippy::unwrap_used)]

use serde_json::Value;
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;
use trimtab_e2e::{program, refusal, stdout};

fn trimtab(folder: impl AsRef<Path>, line: &str, run: fn(&mut Command) -> String) -> String {
    run(Command::new(program("trimtab")).current_dir(folder).args(line.split(' ')).args(["-o", "json"]))
}

fn simulate(folder: impl AsRef<Path>, flags: &str) -> Value {
    serde_json::from_str(&trimtab(folder, &format!("simulate scaling {flags}"), stdout)).unwrap()
}

#[test]
fn on_the_example_graphs_the_shipped_actor_overloads_less_than_hpa() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/examples");
    for file in ["graph-boutique.yaml", "graph-hotel.yaml"] {
        let violations =
            |it| simulate(examples, &format!("--env {file} --strategy {it} --episodes 10"))["violations"].as_f64();
        assert!(violations("maddpg").unwrap() < violations("hpa").unwrap(), "{file}");
    }
}

#[test]
fn a_trace_gives_the_same_result_however_it_was_saved_and_a_bad_one_says_why() {
    let folder = TempDir::new().unwrap();
    let rows =
        |separator: &str| (0..300).map(|at| format!("{at}{separator}{}\n", 50 + at * 37 % 90)).collect::<String>();
    let run = |text: String, run| {
        fs::write(folder.path().join("rate.csv"), text).unwrap();
        trimtab(&folder, "simulate scaling --env graph-2 --strategy maddpg --rate rate.csv", run)
    };
    let clean = run(format!("time,requests\n{}", rows(",")), stdout);
    assert!(clean.contains(r#""steps": 299"#), "{clean}");
    assert_eq!(
        run(format!("\u{feff}Our traffic\r\n\r\nTime;Requests\r\n{}", rows(";").replace('\n', "\r\n")), stdout),
        clean
    );
    for (text, cause) in
        [("time,requests\n0,0\n1,0\n", "no requests at all"), ("time,a,b\n0,1,2\n1,1,2\n", "none is named requests")]
    {
        let message = run(text.into(), refusal);
        assert!(message.contains("rate.csv") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_trained_model_runs_where_it_fits_and_is_refused_elsewhere() {
    let folder = TempDir::new().unwrap();
    let trained: Value = serde_json::from_str(&trimtab(&folder, "train sac --steps 2", stdout)).unwrap();
    assert!(fs::read_to_string(folder.path().join("sac.svg")).unwrap().contains("hpa"));
    assert_eq!(simulate(&folder, "--env chain --strategy sac --model sac.ttm --episodes 1")["model"], trained["id"]);
    for (line, cause) in [
        ("simulate scaling --env two-chains --strategy sac --model sac.ttm", "sac.ttm: the model has the wrong shape"),
        ("simulate scaling --env graph-1 --strategy maddpg --model sac.ttm", "sac.ttm: the model is of kind"),
        ("simulate scaling --env graph-4 --strategy hpa", "none of chain, two-chains"),
        ("train sac --resume", "sac.checkpoint"),
        ("train meta --env chain", "for maddpg, semaddpg and sac"),
    ] {
        let message = trimtab(&folder, line, refusal);
        assert!(message.contains(cause), "{line}: {message}");
    }
}

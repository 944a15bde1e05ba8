//! The files that commands write, and completions.
#![allow(clippy::unwrap_used)]

use serde_json::Value;
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;
use trimtab_e2e::{program, refusal, stdout};

fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(program("trimtab"));
    command.current_dir(folder).args(arguments.split(' '));
    command
}

fn trimtab(folder: &Path, arguments: &str) -> String {
    stdout(&mut command(folder, arguments))
}

/// Nine days of CPU, in hours.
fn folder(names: [&str; 2]) -> TempDir {
    let (folder, rows) =
        (TempDir::new().unwrap(), (0..216).map(|hour| format!("{},0.1,0.{}\n", hour * 3600, 2 + hour % 3)));
    fs::write(folder.path().join("in.csv"), format!("time,{}\n{}", names.join(","), rows.collect::<String>())).unwrap();
    folder
}

#[test]
fn the_report_replays_the_advice_loads_nothing_and_keeps_markup_as_text() {
    let folder = folder(["<script>alert(1)</script>", "shop/cart/app"]);
    trimtab(folder.path(), "advise --cpu in.csv --report r.html");
    let report = fs::read_to_string(folder.path().join("r.html")).unwrap();
    assert!(
        report.contains("Taken halfway and left in force") && report.contains("<td class=\"number\">476m</td>"),
        "{report}"
    );
    assert!(report.contains("<svg") && report.matches("&lt;script&gt;").count() >= 3);
    assert!(!["<script", "src=", "href="].iter().any(|part| report.contains(part)));
}

#[test]
fn helm_values_and_a_kustomize_component_carry_the_advice() {
    let folder = folder(["shop/cart/app", "shop/cart/proxy"]);
    let advice: Value =
        serde_json::from_str(&trimtab(folder.path(), "advise --cpu in.csv --helm v.yaml --kustomize k -o json"))
            .unwrap();
    let cpu = format!("{}m", (advice["workloads"][1]["cpu_request"].as_f64().unwrap() * 1000.0).round());
    let read =
        |path: &str| serde_saphyr::from_str::<Value>(&fs::read_to_string(folder.path().join(path)).unwrap()).unwrap();
    assert_eq!(read("v.yaml")["cart"]["proxy"]["resources"]["requests"]["cpu"], *cpu);
    assert!(read("k/kustomization.yaml")["patches"][0]["patch"].as_str().unwrap().contains(&cpu));
}

#[test]
fn exported_history_gives_the_same_advice_and_a_formula_stays_text() {
    let folder = folder(["=SUM(A1)", "shop/cart/app"]);
    trimtab(folder.path(), "export out --cpu in.csv");
    assert!(
        fs::read_to_string(folder.path().join("out/cpu.csv"))
            .unwrap()
            .starts_with("time,'=SUM(A1),shop/cart/app\n0,0.1,0.2\n")
    );
    let [given, exported] =
        ["in.csv", "out/cpu.csv"].map(|file| trimtab(folder.path(), &format!("advise --cpu {file} -o csv")));
    assert!(given == exported && given.contains("\n'=SUM(A1),"), "{given}");
}

/// Each command that writes, with one of its files.
const WRITERS: [(&str, &str); 11] = [
    ("advise --cpu in.csv --chart first.svg --helm values.yaml", "values.yaml"),
    ("advise --cpu in.csv --kustomize .", "kustomization.yaml"),
    ("advise --cpu in.csv --report index.html", "index.html"),
    ("advise --cpu in.csv --chart logo.svg", "logo.svg"),
    ("export . --cpu in.csv", "cpu.csv"),
    ("backtest --cpu in.csv --decisions .", "cpu-request.csv"),
    ("backtest --cpu in.csv --decisions . --chart logo.svg", "logo.svg"),
    ("plan -f day.yaml --time-limit 1s --chart logo.svg", "logo.svg"),
    ("simulate placement --nodes 8 --pods 8 --seeds 2 --chart logo.svg", "logo.svg"),
    ("train forecaster --steps 1 --workloads 4 --out logo.ttm", "logo.svg"),
    ("train forecaster --steps 1 --workloads 4 --out notes.txt", "notes.txt"),
];

fn inputs() -> TempDir {
    let folder = folder(["shop/cart/app", "shop/cart/proxy"]);
    fs::write(folder.path().join("day.yaml"), include_str!("../../../deploy/examples/scenarios/day.yaml")).unwrap();
    folder
}

#[test]
fn a_file_of_the_users_own_stops_a_command_before_it_writes_anything() {
    let others = [
        ("train forecaster --steps 1 --out run.ttm", "run.checkpoint"),
        ("backup notes.txt --data-dir .", "notes.txt"),
    ];
    for (line, name) in WRITERS.into_iter().chain(others) {
        let folder = inputs();
        fs::write(folder.path().join(name), "mine: true\n").unwrap();

        let message = refusal(&mut command(folder.path(), line));
        assert!(message.contains(&format!("{name} exists")), "{line}: {message}");
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), "mine: true\n", "{line}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3, "{line}");
    }
}

#[test]
fn a_command_replaces_its_own_output_until_somebody_edits_it() {
    for (line, name) in WRITERS {
        let folder = inputs();
        trimtab(folder.path(), line);
        trimtab(folder.path(), line);

        let path = folder.path().join(name);
        let edited = [b"# Mine\n".to_vec(), fs::read(&path).unwrap()].concat();
        fs::write(&path, &edited).unwrap();
        assert!(refusal(&mut command(folder.path(), line)).contains("edited"), "{line}");
        assert_eq!(fs::read(&path).unwrap(), edited, "{line}");
    }
}

#[test]
fn a_report_can_go_to_a_pipe_or_through_a_link_to_an_empty_file() {
    let folder = inputs();
    assert!(trimtab(folder.path(), "advise --cpu in.csv --helm /dev/stdout").starts_with("cart:"));

    fs::write(folder.path().join("empty"), "").unwrap();
    std::os::unix::fs::symlink("empty", folder.path().join("link")).unwrap();
    trimtab(folder.path(), "advise --cpu in.csv --helm link");
    assert!(fs::read_to_string(folder.path().join("empty")).unwrap().starts_with("cart:"));
}

#[test]
fn the_curves_of_the_shipped_models_can_be_drawn_again() {
    let folder = inputs();
    fs::write(folder.path().join("forecaster.svg"), include_str!("../../../models/forecaster.svg")).unwrap();
    trimtab(folder.path(), "train forecaster --steps 1 --workloads 4");
}

#[test]
fn bash_completes_a_command() {
    let script = "source <(\"$0\" completions bash); COMP_WORDS=(trimtab expl); COMP_CWORD=1; _trimtab trimtab expl trimtab; echo $COMPREPLY";
    assert_eq!(stdout(Command::new("bash").args(["-c", script]).arg(program("trimtab"))).trim(), "explain");
}

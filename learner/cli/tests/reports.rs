//! What `advise` and `export` write, and completions.
#![allow(clippy::unwrap_used)]

use serde_json::Value;
use std::{fs, path::Path, process::Command};
use tempfile::TempDir;
use trimtab_e2e::{program, stdout};

fn trimtab(folder: &Path, arguments: &str) -> String {
    stdout(Command::new(program("trimtab")).current_dir(folder).args(arguments.split(' ')))
}

/// Nine days of CPU, in hours.
fn folder(names: [&str; 2]) -> TempDir {
    let (folder, rows) =
        (TempDir::new().unwrap(), (0..216).map(|hour| format!("{},0.1,0.{}\n", hour * 3600, 2 + hour % 3)));
    fs::write(folder.path().join("in.csv"), format!("time,{}\n{}", names.join(","), rows.collect::<String>())).unwrap();
    folder
}

#[test]
fn the_report_replays_the_last_week_loads_nothing_and_keeps_markup_as_text() {
    let folder = folder(["<script>alert(1)</script>", "shop/cart/app"]);
    trimtab(folder.path(), "advise --cpu in.csv --report r.html");
    let report = fs::read_to_string(folder.path().join("r.html")).unwrap();
    assert!(
        report.contains("replayed from 1970-01-02T23:00:00Z") && report.contains("<td class=\"number\">301m</td>"),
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

#[test]
fn bash_completes_a_command() {
    let script = "source <(\"$0\" completions bash); COMP_WORDS=(trimtab expl); COMP_CWORD=1; _trimtab trimtab expl trimtab; echo $COMPREPLY";
    assert_eq!(stdout(Command::new("bash").args(["-c", script]).arg(program("trimtab"))).trim(), "explain");
}

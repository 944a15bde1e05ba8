//! `trimtab check`, run as a user runs it.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::{fs, process::Command};
use tempfile::NamedTempFile;
use trimtab_e2e::{lab::policy, program, refusal, stdout};

fn check(content: impl AsRef<[u8]>, run: fn(&mut Command) -> String) -> String {
    let file = NamedTempFile::with_suffix(".yaml").unwrap();
    fs::write(&file, content).unwrap();
    run(Command::new(program("trimtab")).args(["check", "-o", "json", "-f"]).arg(file.path()))
}

fn phases(answer: &str) -> Value {
    let answer: Value = serde_json::from_str(answer).unwrap();
    answer["policies"].as_array().unwrap().iter().map(|policy| policy["phase"].clone()).collect()
}

fn policies(kind: &str, specs: &[&str]) -> String {
    let each = specs
        .iter()
        .zip('a'..)
        .map(|(spec, name)| policy(kind, &name.to_string(), &format!("{{mode: Enforce, {spec}}}")));
    each.collect::<Vec<_>>().join("\n---\n")
}

#[test]
fn the_conflict_of_the_paper_is_a_result_that_names_the_winner_the_workload_and_the_resource() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/conflicts");
    let answer = stdout(Command::new(program("trimtab")).args(["check", "-o", "json", "-f", folder]));
    assert_eq!(phases(&answer), json!(["Applied", "Disabled", "Applied"]));
    assert!(answer.contains("policy a sets another memory quota for conflicts-1/deployment/consumer-app"));
}

#[test]
fn the_higher_priority_wins_and_a_loser_yields_only_what_is_contested() {
    let (cpu, other_cpu) = ("quota: {cpu: {limit: 1}}", "quota: {cpu: {limit: 2}}");
    for kind in ["WorkloadPolicy", "NodePolicy"] {
        for (specs, expected) in [
            ([cpu, "priority: 1, quota: {cpu: {limit: 2}}"], ["Disabled", "Applied"]),
            ([cpu, other_cpu], ["Applied", "Disabled"]),
            ([cpu, "quota: {cpu: {limit: 1000m}}"], ["Applied", "Applied"]),
            ([cpu, "quota: {cpu: {limit: 2}, memory: {limit: 1Gi}}"], ["Applied", "Applied"]),
            (["priority: 0", cpu], ["Applied", "Applied"]),
        ] {
            assert_eq!(phases(&check(policies(kind, &specs), stdout)), json!(expected), "{kind} {specs:?}");
        }
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = policies("WorkloadPolicy", &["quota: {cpu: {limit: 1}}", "quota: {cpu: {limit: 2}}"]);
    let items: Vec<Value> = serde_saphyr::from_multiple(&clean).unwrap();
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("# A title\n---\n\n---\n{clean}\n---\n{{apiVersion: v1, kind: Service}}\n---\n").into_bytes(),
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string().into_bytes(),
    ] {
        assert_eq!(check(saved, stdout), check(&clean, stdout));
    }
}

#[test]
fn a_mistake_is_refused_with_the_file_the_field_and_the_cause() {
    for (spec, parts) in [
        ("quota: {memory: {limit: 512m}}", ["spec.quota.memory.limit", "such as 512Mi"]),
        ("quota: {cpu: {ofCapacity: 80}}", ["spec.quota.cpu", "up to 1"]),
        ("qouta: {}", ["spec.qouta", "not a field"]),
        ("allow: [Migrate]", ["spec", "Migrate"]),
        ("priority: [", ["line 4", "column"]),
    ] {
        let message = check(policies("WorkloadPolicy", &[spec]), refusal);
        assert!(parts.iter().chain(&[".yaml"]).all(|part| message.contains(part)), "{spec}: {message}");
    }
}

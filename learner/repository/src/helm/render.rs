//! Runs `helm template`.

use crate::yaml::{self, Node};
use serde_json::Value;
use std::{io::Write, path::Path, process::Command};
use trimtab_engine::cluster::WorkloadId;

/// The workloads that a chart makes. An error reads on from "is passed over:".
pub fn render(chart: &Path, release: &str, namespace: &str, values: &Value) -> Result<Vec<Value>, String> {
    let mut file = tempfile::NamedTempFile::new().map_err(|error| error.to_string())?;
    let values = if values.is_object() { values.to_string() } else { "{}".into() };
    file.write_all(values.as_bytes()).map_err(|error| error.to_string())?;

    let mut helm = Command::new("helm");
    helm.args(["template", &format!("--namespace={namespace}"), "--values"]).arg(file.path());
    let output = helm.args(["--", release]).arg(chart).output();
    let output = output.map_err(|error| format!("its keys are tried with `helm`, which cannot be run: {error}"))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let error = said.lines().find(|line| line.starts_with("Error")).unwrap_or(said.trim());
        return Err(format!("`helm template` fails: {}", &error[..error.floor_char_boundary(300)]));
    }

    let documents = yaml::parse(&String::from_utf8_lossy(&output.stdout))?;
    let is_workload = |document: &Value| WorkloadId::KINDS.iter().any(|kind| document["kind"] == *kind);
    Ok(documents.iter().map(Node::value).filter(is_workload).collect())
}

//! A folder of manifests for `trimtab advise --write`, and usage files beside it.

use crate::{program, stdout};
use std::{fs, path::PathBuf, process::Command};
use tempfile::TempDir;

pub struct Repository(TempDir);

impl Repository {
    /// Each container has used so many cores, and 200Mi, for two days.
    pub fn new(containers: &[(&str, f64)]) -> Self {
        Self::with_hours(containers, 48)
    }

    pub fn with_hours(containers: &[(&str, f64)], hours: u32) -> Self {
        let folder = TempDir::new().unwrap();
        let names: String = containers.iter().map(|(name, _)| format!(",{name}")).collect();
        let cores: String = containers.iter().map(|(_, cores)| format!(",{cores}")).collect();
        for (file, cells) in [("cpu.csv", cores), ("memory.csv", ",200Mi".repeat(containers.len()))] {
            let rows: String = (0..12 * hours).map(|row| format!("{}{cells}\n", row * 300)).collect();
            fs::write(folder.path().join(file), format!("time{names}\n{rows}")).unwrap();
        }
        Self(folder)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join("repository").join(file)
    }

    pub fn put(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    pub fn get(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    #[track_caller]
    pub fn write(&self, flags: &[&str]) -> String {
        self.write_within("", flags)
    }

    #[track_caller]
    pub fn write_within(&self, folder: &str, flags: &[&str]) -> String {
        let mut command = Command::new(program("trimtab"));
        command.current_dir(&self.0).args(["advise", "--cpu", "cpu.csv", "--memory", "memory.csv", "--write"]);
        stdout(command.arg(self.path(folder)).args(flags))
    }
}

/// With no namespace. `more` goes on from the last line of its container `app`.
pub fn deployment(name: &str, more: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  selector:
    matchLabels: {{app: {name}}}
  template:
    metadata:
      labels: {{app: {name}}}
    spec:
      containers:
        - name: app
          image: example.test/app:1{more}
"
    )
}

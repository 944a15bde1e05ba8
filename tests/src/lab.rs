//! The lab's control plane, and a learner in front of it.

use crate::{Broker, Process, eventually, program, stdout};
use serde_json::{Value, json};
use std::{fs, process::Command};
use tempfile::{NamedTempFile, TempDir};

/// A namespace, a broker and a learner of one test's own. Policies and pauses are shared, so tests take turns.
pub struct Lab {
    pub namespace: String,
    pub broker: Broker,
    pub learner: Option<Process>,
    pub data: TempDir,
}

impl Lab {
    pub fn new(namespace: &str) -> Self {
        // Otherwise kubectl would reach whatever cluster its user works with.
        assert!(std::env::var_os("TRIMTAB_IN_LAB").is_some(), "this test runs only through tests/run");
        let (broker, data) = (Broker::start(), TempDir::new().unwrap());
        let mut lab = Self { namespace: format!("{namespace}-{}", std::process::id()), broker, learner: None, data };
        lab.kubectl(&["create", "namespace", &lab.namespace]);
        lab.start_learner(&[]);
        lab
    }

    /// With seconds in place of minutes. One that was running is killed first.
    pub fn start_learner(&mut self, flags: &[&str]) {
        self.learner = None;
        let mut command = Command::new(program("trimtab"));
        command.args(["run", "--step", "1s", "--warm-up", "10s", "--broker", &self.broker.address(), "--data-dir"]);
        self.learner = Some(Process::start(command.arg(self.data.path()).args(flags)));
        let status = || Command::new(program("trimtab")).args(["status", "-o", "json"]).output().unwrap();
        eventually(status, |output| {
            let status: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
            status["synced"] == true && status["broker_connected"] == true
        });
    }

    /// Its JSON output.
    #[track_caller]
    pub fn trimtab(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&stdout(Command::new(program("trimtab")).args(arguments).args(["-o", "json"]))).unwrap()
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> String {
        stdout(Command::new("kubectl").args(["--namespace", &self.namespace]).args(arguments))
    }

    #[track_caller]
    pub fn apply(&self, manifest: impl ToString) {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, manifest.to_string()).unwrap();
        self.kubectl(&["apply", "--filename", file.path().to_str().unwrap()]);
    }

    pub fn apply_policy(&self, kind: &str, spec: &str) {
        self.apply(format!("apiVersion: trimtab.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: test}}\nspec: {spec}"));
    }

    pub fn get(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.kubectl(&[&["get", "-o", "json"], arguments].concat())).unwrap()
    }

    /// The first pod of a workload from [`workload`], or null.
    pub fn pod(&self, workload: &str) -> Value {
        self.get(&["pods", "--selector", &format!("app={workload}")])["items"][0].take()
    }

    /// The reasons of the events that Trimtab has left here.
    pub fn events(&self) -> Vec<String> {
        let events = self.get(&["events", "--field-selector", "reportingComponent=trimtab"]);
        events["items"].as_array().unwrap().iter().map(|event| event["reason"].as_str().unwrap().into()).collect()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let kinds = "trimtab,deployments,statefulsets,daemonsets,pods";
        let arguments = ["delete", kinds, "--all", "--force", "--grace-period=0", "--namespace", &self.namespace];
        drop(Command::new("kubectl").args(arguments).output());
    }
}

/// One replica with one container, `app`, that runs a shell script. It sees the node's /run/flags as /flags.
pub fn workload(kind: &str, name: &str, node: &str, resources: Value, script: &str) -> Value {
    let container = json!({
        "name": "app", "image": "lab.test/app:v1", "imagePullPolicy": "Never", "command": ["sh", "-c", script],
        "resources": resources, "volumeMounts": [{"name": "flags", "mountPath": "/flags"}],
    });
    let pod = json!({
        "nodeSelector": {"kubernetes.io/hostname": node}, "tolerations": [{"operator": "Exists"}],
        "terminationGracePeriodSeconds": 1, "containers": [container],
        "volumes": [{"name": "flags", "hostPath": {"path": "/run/flags", "type": "DirectoryOrCreate"}}],
    });
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

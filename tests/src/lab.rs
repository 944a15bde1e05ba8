//! The lab's control plane, and a learner in front of it.

use crate::{Broker, Process, eventually, http::Api, program, refusal, stdout};
use serde_json::{Value, json};
use std::{fs, path::Path, process::Command};
use tempfile::{NamedTempFile, TempDir};

/// A namespace, a broker and a learner of one test's own. Policies and pauses are shared, so tests take turns.
pub struct Lab {
    pub namespace: String,
    pub broker: Broker,
    pub learner: Option<Process>,
    pub data: TempDir,
    /// For the learner.
    pub env: Vec<(&'static str, String)>,
}

impl Lab {
    pub fn new(namespace: &str) -> Self {
        let mut lab = Self::bare(namespace, Broker::start());
        lab.confine();
        lab.start_learner(&[]);
        lab
    }

    /// Gives the learner only the chart's rights, so that every test shows them to be enough.
    fn confine(&mut self) {
        let (chart, config) =
            (concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/helm/trimtab"), self.data.path().join("kubeconfig"));
        let script = r#"kubectl create namespace trimtab-system
            helm template "$0" -n trimtab-system -s templates/rbac.yaml -s templates/state.yaml | kubectl apply -f - &&
            sed 's/token: /as: "system:serviceaccount:trimtab-system:trimtab-learner", &/' "$KUBECONFIG" >"$1""#;
        stdout(Command::new("sh").args(["-c", script, chart]).arg(&config));
        self.env.push(("KUBECONFIG", config.display().to_string()));
    }

    /// With no learner yet.
    pub fn bare(namespace: &str, broker: Broker) -> Self {
        // Otherwise kubectl would reach whatever cluster its user works with.
        assert!(std::env::var_os("TRIMTAB_IN_LAB").is_some(), "this test runs only through tests/run");
        let (namespace, data) = (format!("{namespace}-{}", std::process::id()), TempDir::new().unwrap());
        let lab = Self { namespace, broker, learner: None, data, env: Vec::new() };
        lab.kubectl(&["create", "namespace", &lab.namespace]);
        lab
    }

    /// With seconds in place of minutes.
    pub fn learner_command(&self, data: &Path) -> Command {
        let mut command = Command::new(program("trimtab"));
        command.args(["run", "--broker", &self.broker.address(), "--data-dir"]).arg(data);
        command
            .envs([("TRIMTAB_STEP", "1s"), ("TRIMTAB_WARM_UP", "10s"), ("TRIMTAB_FULL_CUTS_AFTER", "10s")])
            .envs(self.env.clone());
        command
    }

    /// Starts a learner that keeps the files of a [`Broker::secured`], and then that broker. Agents enrol at port 8884.
    pub fn start_secured(&mut self) {
        let files = self.broker.files().to_owned();
        self.env.extend([
            ("TRIMTAB_BROKER_FILES", files.display().to_string()),
            ("TRIMTAB_ENROL_LISTEN", "127.0.0.1:8884".into()),
        ]);
        self.learner = Some(Process::start(&mut self.learner_command(self.data.path())));
        eventually(|| files.join("stamp").exists(), |written| *written);
        self.broker.restart();
        self.wait_for_learner();
    }

    /// One that was running is killed first.
    pub fn start_learner(&mut self, flags: &[&str]) {
        self.learner = None;
        self.learner = Some(Process::start(self.learner_command(self.data.path()).args(flags)));
        self.wait_for_learner();
    }

    pub fn wait_for_learner(&mut self) {
        let status = || {
            assert!(!self.learner.as_mut().is_some_and(Process::has_ended), "the learner does not start");
            Command::new(program("trimtab")).args(["status", "-o", "json"]).output().unwrap()
        };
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

    fn applying(&self, manifest: impl ToString, run: fn(&mut Command) -> String) -> String {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, manifest.to_string()).unwrap();
        run(Command::new("kubectl").args(["--namespace", &self.namespace, "apply", "--filename"]).arg(file.path()))
    }

    pub fn apply(&self, manifest: impl ToString) {
        self.applying(manifest, stdout);
    }

    /// What the API server says to a manifest that it must refuse.
    pub fn refusal(&self, manifest: impl ToString) -> String {
        self.applying(manifest, refusal)
    }

    /// Has the API server serve another project's kind, with any fields.
    pub fn define(&self, group: &str, version: &str, kind: &str, plural: &str) {
        let (name, schema) =
            (format!("{plural}.{group}"), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
        self.apply(json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        }));
        let conditions = || self.get(&["crd", &name])["status"]["conditions"].as_array().cloned().unwrap_or_default();
        eventually(conditions, |all| all.iter().any(|it| it["type"] == "Established" && it["status"] == "True"));
    }

    pub fn apply_policy(&self, kind: &str, spec: &str) {
        self.apply(policy(kind, "test", spec));
    }

    /// The learner's `address` or `token`.
    pub fn announced(&self, key: &str) -> String {
        let template = format!("go-template={{{{.data.{key} | base64decode}}}}");
        self.kubectl(&["get", "secret", "trimtab-learner", "--namespace", "trimtab-system", "-o", &template])
    }

    pub fn api(&self) -> Api {
        Api::at(&self.announced("address")).with("x-trimtab-token", &self.announced("token"))
    }

    /// Of a Deployment, newest first.
    pub fn journal(&self, workload: &str) -> Vec<Value> {
        let route = format!("/api/v1/journal?namespace={}&name={workload}", self.namespace);
        self.api().get(&route).json()["entries"].as_array().unwrap().clone()
    }

    /// Waits until `trimtab status` lists a risk with this text.
    pub fn wait_for_risk(&self, text: &str) {
        eventually(|| self.trimtab(&["status"])["risks"].to_string(), |risks| risks.contains(text));
    }

    /// Waits until the status of a policy, named as `KIND/NAME`, is as wanted.
    pub fn wait_for_policy(&self, policy: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(|| self.get(&[policy])["status"].take(), wanted)
    }

    pub fn replicas(&self, deployment: &str) -> u64 {
        self.get(&["deployment", deployment])["spec"]["replicas"].as_u64().unwrap()
    }

    pub fn get(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.kubectl(&[&["get", "-o", "json"], arguments].concat())).unwrap()
    }

    /// Of a workload from [`workload`], oldest first. Those that are ending are left out.
    pub fn pods(&self, workload: &str) -> Vec<Value> {
        let list =
            self.get(&["pods", "--selector", &format!("app={workload}"), "--sort-by", ".metadata.creationTimestamp"]);
        let pods = list["items"].as_array().unwrap().iter();
        pods.filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).cloned().collect()
    }

    /// The first of those, or null.
    pub fn pod(&self, workload: &str) -> Value {
        self.pods(workload).into_iter().next().unwrap_or_default()
    }

    /// The reasons of the events that Trimtab has left here.
    pub fn events(&self) -> Vec<String> {
        let events = self.get(&["events", "--field-selector", "reportingComponent=trimtab"]);
        events["items"].as_array().unwrap().iter().map(|event| event["reason"].as_str().unwrap().into()).collect()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        let kinds = "trimtab,deployments,statefulsets,daemonsets,jobs,hpa,services,pods,mutatingwebhookconfigurations,validatingwebhookconfigurations";
        let arguments = ["delete", kinds, "--all", "--force", "--grace-period=0", "--namespace", &self.namespace];
        self.learner = None;
        drop(Command::new("kubectl").args(arguments).output());
        drop(
            Command::new("kubectl")
                .args(["delete", "leases,secrets", "--all", "--namespace", "trimtab-system"])
                .output(),
        );
    }
}

pub fn policy(kind: &str, name: &str, spec: &str) -> String {
    format!("apiVersion: trimtab.dev/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {spec}")
}

/// A workload from [`workload`] that only prefers its node, and has no volume to tie it there.
pub fn movable(mut workload: Value) -> Value {
    let pod = &mut workload["spec"]["template"]["spec"];
    let node = pod["nodeSelector"].take()["kubernetes.io/hostname"].take();
    let there = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]});
    let preferred = json!([{"weight": 100, "preference": there}]);
    pod["affinity"] = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}});
    (pod["volumes"], pod["containers"][0]["volumeMounts"]) = (json!([]), json!([]));
    workload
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

//! Made-up nodes, and the kubelet's part on them.

pub use serde_json::{Value, json};
pub use std::{process::Command, time::Duration};
use trimtab_e2e::host::{Container, Driver, Host};
pub use trimtab_e2e::{
    Broker, Process, eventually,
    lab::{Lab, movable, policy},
    program, refusal, stdout,
};

pub struct Node {
    pub name: String,
    pub host: Host,
    pub agent: Option<Process>,
}

pub struct Stage {
    pub nodes: Vec<Node>,
    pub lab: Lab,
}

pub fn declared() -> Value {
    json!({"requests": {"cpu": "400m", "memory": "60Mi"}, "limits": {"memory": "64Mi"}})
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

impl Stage {
    pub fn new(test: &str) -> Self {
        let mut stage = Self { nodes: Vec::new(), lab: Lab::new(test) };
        stage.add_node();
        stage
    }

    /// With mutual TLS, and no agent yet.
    pub fn secured(test: &str, env: &[(&'static str, String)]) -> Self {
        let mut stage = Self { nodes: Vec::new(), lab: Lab::bare(test, Broker::secured()) };
        stage.lab.env = env.into();
        stage.lab.start_secured();
        stage.add_bare_node();
        stage
    }

    /// The first node's agent, ready for more flags.
    pub fn agent(&self) -> Command {
        let mut command = self.nodes[0].host.command();
        command.args(["--node", self.node(), "--broker", &self.lab.broker.address(), "--report-every", "1s"]);
        command
    }

    /// The same, with a new bundle.
    pub fn bundled_agent(&self) -> Command {
        let (host, mut command) = (&self.nodes[0].host, self.agent());
        let arguments = ["fleet", "bundle", self.node(), "--broker", "127.0.0.1"];
        host.put("agent.toml", stdout(Command::new(program("trimtab")).args(arguments)));
        command.arg("--config").arg(host.root().join("agent.toml"));
        command
    }

    pub fn wait_for_health(&self, health: &str) -> Value {
        eventually(|| self.status()["nodes"][0].take(), |node| node["health"] == health)
    }

    pub fn add_node(&mut self) -> String {
        let (name, broker) = (self.add_bare_node(), self.lab.broker.address());
        self.nodes.last_mut().into_iter().for_each(|node| node.agent = Some(node.host.start_agent(&name, &broker)));
        name
    }

    /// With 4 cores and 2 GiB.
    fn add_bare_node(&mut self) -> String {
        let (name, host) = (format!("{}-{}", self.lab.namespace, self.nodes.len()), Host::v2(Driver::Systemd));
        host.put("sys/fs/cgroup/cpu.pressure", "");
        let metadata = json!({"name": name, "labels": {"kubernetes.io/hostname": name}});
        let capacity = json!({"cpu": "4", "memory": "2Gi", "pods": "110"});
        let status = json!({"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]});
        self.lab.apply(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}));
        self.nodes.push(Node { agent: None, name: name.clone(), host });
        name
    }

    /// A new node is tainted for a moment, and a pod that comes then lands on another.
    pub fn wait_for_new_nodes(&self) {
        let taints = || self.lab.kubectl(&["get", "nodes", "-o", "jsonpath={..taints[*].key}"]);
        eventually(taints, |keys| !keys.contains("not-ready"));
    }

    /// The first one.
    pub fn node(&self) -> &str {
        &self.nodes[0].name
    }

    /// No kubelet would end its pods, so they go at once.
    pub fn workload(&self, kind: &str, name: &str, resources: Value) -> Value {
        let mut workload = trimtab_e2e::lab::workload(kind, name, self.node(), resources, "");
        workload["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(0);
        workload
    }

    pub fn deploy(&self, kind: &str, name: &str) -> Container {
        self.run(&self.workload(kind, name, declared()))
    }

    /// Applies a workload and starts its pods. Returns one of their containers.
    pub fn run(&self, workload: &Value) -> Container {
        self.lab.apply(workload);
        let pods = self.scheduled(name_of(workload), workload["spec"]["replicas"].as_u64().unwrap_or(1) as usize);
        pods.iter().map(|pod| self.start(pod, 0, true)).reduce(|first, _| first).unwrap()
    }

    pub fn scheduled(&self, workload: &str, count: usize) -> Vec<Value> {
        let done =
            |pods: &Vec<Value>| pods.len() == count && pods.iter().all(|pod| pod["spec"]["nodeName"].is_string());
        eventually(|| self.lab.pods(workload), done)
    }

    /// The applied sizes are empty, so that every resize counts as landed. Without them the API server takes none.
    pub fn start(&self, pod: &Value, restarts: u32, ready: bool) -> Container {
        let host = &self.nodes.iter().find(|node| pod["spec"]["nodeName"] == *node.name).unwrap().host;
        let (now, mut containers) = (stdout(Command::new("date").args(["-u", "+%FT%TZ"])), Vec::new());
        let mut statuses = |list: &str| {
            let statuses = pod["spec"][list].as_array().into_iter().flatten().map(|container| {
                let name = container["name"].as_str().unwrap();
                let id = format!("{}{name}{restarts}", name_of(pod).replace('-', ""));
                containers.push(host.add(pod["metadata"]["uid"].as_str().unwrap(), &id, Some(name)));
                json!({
                    "name": name, "image": "i", "imageID": "i", "ready": ready, "restartCount": restarts, "resources": {},
                    "containerID": format!("containerd://{id}"), "state": {"running": {"startedAt": now.trim()}},
                })
            });
            statuses.collect::<Value>()
        };
        let status = json!({
            "phase": "Running", "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}],
            "containerStatuses": statuses("containers"), "initContainerStatuses": statuses("initContainers"),
        });
        self.set_status(pod, status);
        containers.remove(0)
    }

    pub fn set_status(&self, pod: &Value, status: Value) {
        let patch = json!({"status": status}).to_string();
        self.lab.kubectl(&["patch", "pod", name_of(pod), "--subresource", "status", "--patch", &patch]);
    }

    pub fn size(&self, workload: &str) -> Value {
        self.lab.pod(workload)["spec"]["containers"][0]["resources"].take()
    }

    pub fn wait_until_resized(&self, workload: &str) -> Value {
        eventually(|| self.size(workload), |size| size["requests"]["cpu"] != declared()["requests"]["cpu"])
    }

    /// Waits until a workload has this many more seconds of history.
    pub fn watch(&self, workload: &str, seconds: u64) {
        let wanted = format!("{}/{workload}/", self.lab.namespace);
        let advice = || self.lab.trimtab(&["advise", "--workload", &wanted])["workloads"][0].take();
        let history = || advice()["history_seconds"].as_u64().unwrap();
        let before = history();
        eventually(history, |now| *now >= before + seconds);
    }

    pub fn status(&self) -> Value {
        let mut status = self.lab.trimtab(&["status"]);
        status["nodes"].as_array_mut().unwrap().retain(|node| node["name"] == self.node());
        status
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        drop(Command::new("kubectl").args(["delete", "node"]).args(self.nodes.iter().map(|node| &node.name)).output());
    }
}

//! The lab's nodes, and the agents on them.

use crate::{eventually, lab::Lab, process::agent, stdout};
use serde_json::Value;
use std::{
    fs::File,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    thread,
};

pub const NODE: &str = "vm1";
/// This side's loopback, as a node sees it.
const OUTSIDE: &str = "10.0.2.2";

/// A node with an agent on it. The agent is stopped when this is dropped.
pub struct Node {
    number: u16,
    broker: Option<u16>,
}

impl Node {
    pub fn new(number: u16, lab: &Lab) -> Self {
        let node = Self { number, broker: Some(lab.broker.port) };
        node.shell("rm -rf /usr/bin/trimtab-agent /var/lib/trimtab-agent /var/log/agent.log /run/flags/*");
        node.upload(agent(), "/usr/bin/trimtab-agent");
        node.start_agent();
        node
    }

    /// With no agent of the test's.
    pub fn bare(number: u16) -> Self {
        Self { number, broker: None }
    }

    pub fn upload(&self, file: PathBuf, to: &str) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || io::copy(&mut File::open(file)?, &mut listener.accept()?.0));
        self.shell(&format!("nc {OUTSIDE} {port} -e sh -c 'cat >{to}'; chmod +x {to}"));
    }

    /// Lets the API server reach this port of the node's pods and Services, as a cluster's network would.
    pub fn relay(&self, port: u16) {
        for network in ["10.244.0.0/24", "10.96.0.0/24"] {
            stdout(Command::new("ip").args(["route", "replace", "local", network, "dev", "lo"]));
        }
        let (listener, shell_port) = (TcpListener::bind(("0.0.0.0", port)).unwrap(), 2320 + self.number);
        let pass = |mut from: TcpStream, mut to: TcpStream| {
            thread::spawn(move || io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write)));
        };
        let join = move |caller: TcpStream| -> io::Result<()> {
            let mut shell = TcpStream::connect(("127.0.0.1", shell_port))?;
            writeln!(shell, "echo; exec nc {} {port}", caller.local_addr()?.ip())?;
            shell.read_exact(&mut [0])?;
            pass(caller.try_clone()?, shell.try_clone()?);
            pass(shell, caller);
            Ok(())
        };
        thread::spawn(move || listener.incoming().flatten().for_each(|caller| drop(join(caller))));
    }

    /// Both outputs of a script that runs as root on the node.
    pub fn shell(&self, script: &str) -> String {
        let (mut shell, mut output) = (TcpStream::connect(("127.0.0.1", 2320 + self.number)).unwrap(), String::new());
        write!(shell, "exec 2>&1\n{script}\nexit\n").and_then(|()| shell.read_to_string(&mut output)).unwrap();
        output.trim().to_owned()
    }

    pub fn read(&self, cgroup: &str, file: &str) -> String {
        self.shell(&format!("cat {cgroup}/{file}"))
    }

    pub fn start_agent(&self) {
        let agent = format!("trimtab-agent --broker mqtt://{OUTSIDE}:{} --report-every 2s", self.broker.unwrap());
        self.shell(&format!("setsid {agent} </dev/null >>/var/log/agent.log 2>&1 &\necho $! >/run/agent.pid"));
    }

    /// Returns once the agent is gone.
    pub fn end_agent(&self, signal: &str) {
        self.shell(&format!(
            "read -r pid </run/agent.pid; kill -s {signal} $pid; while kill -0 $pid; do sleep 0.1; done"
        ));
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.broker.inspect(|_| self.end_agent("TERM"));
        if thread::panicking() {
            let logs = self.shell("tail -n 40 /var/log/agent.log /var/log/containers/trimtab*");
            eprintln!("--- logs on vm{}\n{logs}", self.number);
        }
    }
}

/// A [`Lab`] with an agent on the first node.
pub struct Vm {
    pub node: Node,
    pub lab: Lab,
}

impl Vm {
    pub fn new(namespace: &str) -> Self {
        let lab = Lab::new(namespace);
        Self { node: Node::new(1, &lab), lab }
    }

    /// Waits until the workload's pod runs, and returns its container's cgroup.
    pub fn cgroup(&self, workload: &str) -> String {
        let pod = eventually(|| self.lab.pod(workload), |pod| container_status(pod)["ready"] == true);
        let id = container_status(&pod)["containerID"].as_str().unwrap().trim_start_matches("containerd://");
        format!("/sys/fs/cgroup/kubepods/burstable/pod{}/{id}", pod["metadata"]["uid"].as_str().unwrap())
    }
}

pub fn container_status(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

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
    time::Duration,
};

pub const NODE: &str = "vm1";
/// This side's loopback, as a node sees it.
const OUTSIDE: &str = "10.0.2.2";
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// How long to wait for a node that may not be there.
const GLANCE: Duration = Duration::from_secs(5);

/// A node with an agent on it, under the shipped systemd unit. The agent is stopped when this is dropped.
pub struct Node {
    number: u16,
    has_agent: bool,
}

impl Node {
    pub fn new(number: u16, lab: &Lab) -> Self {
        let node = Self { number, has_agent: true };
        if node.shell("ls /usr/local/bin").is_empty() {
            node.upload(agent(), "/usr/local/bin/trimtab-agent");
            for unit in ["trimtab-agent.service", "trimtab-shutdown.path", "trimtab-shutdown.service"] {
                node.upload(format!("{ROOT}/deploy/systemd/{unit}").into(), &format!("/etc/systemd/system/{unit}"));
            }
            node.shell("chmod +x /usr/local/bin/trimtab-agent; mkdir /etc/trimtab");
        }
        let config = format!("broker = 'mqtt://{OUTSIDE}:{}'\nreport-every = '2s'", lab.broker.port);
        node.shell(&format!(
            "rm -rf /var/lib/trimtab-agent/* /run/flags/*; echo \"{config}\" >/etc/trimtab/agent.toml"
        ));
        node.start_agent();
        node
    }

    /// With no agent of the test's.
    pub fn bare(number: u16) -> Self {
        Self { number, has_agent: false }
    }

    pub fn upload(&self, file: PathBuf, to: &str) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || io::copy(&mut File::open(file)?, &mut listener.accept()?.0));
        self.shell(&format!("nc {OUTSIDE} {port} -e sh -c 'cat >{to}'"));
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
        self.try_shell(script, None).unwrap()
    }

    fn try_shell(&self, script: &str, patience: Option<Duration>) -> io::Result<String> {
        let (mut shell, mut output) = (TcpStream::connect(("127.0.0.1", 2320 + self.number))?, String::new());
        shell.set_read_timeout(patience)?;
        shell.write_all(format!("exec 2>&1\n{script}\nexit\n").as_bytes())?;
        shell.read_to_string(&mut output)?;
        Ok(output.trim().to_owned())
    }

    pub fn read(&self, cgroup: &str, file: &str) -> String {
        self.shell(&format!("cat {cgroup}/{file}"))
    }

    pub fn start_agent(&self) {
        self.shell("systemctl start trimtab-agent");
    }

    pub fn agent_pid(&self) -> String {
        self.shell("systemctl show --value --property MainPID trimtab-agent")
    }

    /// Returns once the agent and its watchdog are gone.
    pub fn stop_agent(&self) {
        self.shell("systemctl stop trimtab-agent");
    }

    /// Resets the node as a power cut would, and returns when it answers again.
    pub fn cut_power(&self) {
        const BOOT: &str = "cat /proc/sys/kernel/random/boot_id";
        let before = self.shell(BOOT);
        self.shell("(sleep 1; echo b >/proc/sysrq-trigger) </dev/null >/dev/null 2>&1 &");
        eventually(|| self.try_shell(BOOT, Some(GLANCE)).unwrap_or_default(), |now| !now.is_empty() && *now != before);
    }

    /// Has systemd write its whole record of this cgroup again, as it does for any change, and some versions at a reload.
    pub fn make_systemd_rewrite(&self, cgroup: &str) {
        assert_eq!(self.shell(&systemd_rewrite(cgroup)), "");
    }

    pub fn is_off(&self) -> bool {
        TcpStream::connect(("127.0.0.1", 2320 + self.number)).is_err()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if self.is_off() {
            return;
        }
        if self.has_agent {
            self.stop_agent();
        }
        if thread::panicking() {
            let script = "journalctl --unit trimtab-agent --lines 20 --output cat; tail -n 40 /var/log/containers/trimtab*; dmesg | grep oom-killer
                journalctl --unit containerd --unit kubelet --output cat | grep -iE 'StopContainer|killing|unknown state' | tail";
            eprintln!("--- logs on vm{}\n{}", self.number, self.shell(script));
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

    /// On a new node of this kind, as `tests/lab/cluster` names them. Later tests get that node too.
    pub fn of_kind(kind: &str) -> Self {
        stdout(Command::new(format!("{ROOT}/tests/lab/cluster")).args(["replace-node", "1", kind]));
        Self::new(kind)
    }

    /// Waits until the workload's pod runs, and returns its container's cgroup; on cgroup v1, that of memory.
    pub fn cgroup(&self, workload: &str) -> String {
        let pod = eventually(|| self.lab.pod(workload), |pod| container_status(pod)["ready"] == true);
        let id = container_status(&pod)["containerID"].as_str().unwrap().trim_start_matches("containerd://");
        self.node.shell(&format!("ls -d /sys/fs/cgroup/{{,memory/}}kubepods*/*/*/*{id}* 2>/dev/null"))
    }
}

/// The command for [`Node::make_systemd_rewrite`].
pub fn systemd_rewrite(cgroup: &str) -> String {
    format!("systemctl set-property --runtime $(basename $(realpath {cgroup})) TasksMax=$((10000 + RANDOM))")
}

pub fn container_status(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

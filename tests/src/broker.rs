//! A Mosquitto of the test's own, on loopback.

use crate::{Process, eventually, stdout};
use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::Command,
};
use tempfile::NamedTempFile;

pub struct Broker {
    pub port: u16,
    process: Option<Process>,
}

impl Broker {
    pub fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut broker = Self { port, process: None };
        broker.restart();
        broker
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// It has no persistence, so what it retained is gone.
    pub fn restart(&mut self) {
        self.stop();
        self.process = Some(Process::start(Command::new("mosquitto").args(["-p", &self.port.to_string()])));
        eventually(|| TcpStream::connect(self.address()).is_ok(), |up| *up);
    }

    fn client(&self, name: &str, topic: &str) -> Command {
        let mut command = Command::new(name);
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-t", topic]);
        command
    }

    pub fn publish(&self, topic: &str, payload: &[u8], retain: bool) {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, payload).unwrap();
        stdout(
            self.client("mosquitto_pub", topic).args(["-q", "1", "-f"]).arg(file.path()).args(retain.then_some("-r")),
        );
    }

    /// The retained message of a topic, or else its next one.
    pub fn receive(&self, topic: &str) -> Vec<u8> {
        let output = self.client("mosquitto_sub", topic).args(["-C", "1", "-N", "-W", "60"]).output().unwrap();
        assert!(output.status.success(), "nothing came on {topic}");
        output.stdout
    }
}

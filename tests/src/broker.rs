//! A Mosquitto of the test's own, on loopback.

use crate::{Process, eventually, stdout};
use std::{
    fs,
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
};
use tempfile::{NamedTempFile, TempDir};

const CONFIGURATION: &str = include_str!("../../deploy/helm/trimtab/files/mosquitto.conf");

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Broker {
    pub port: u16,
    pub process: Option<Process>,
    /// The folder of the learner's files, for a broker that is set up as the chart's.
    files: Option<TempDir>,
}

impl Broker {
    pub fn start() -> Self {
        let mut broker = Self { port: free_port(), process: None, files: None };
        broker.restart();
        broker
    }

    /// With mutual TLS. It is to be started once its files are there.
    pub fn secured() -> Self {
        let (port, files) = (free_port(), TempDir::new().unwrap());
        let text = CONFIGURATION.replace("/etc/mosquitto/trimtab", files.path().to_str().unwrap());
        let more = format!(
            "user root\npersistence true\npersistence_location {}/\nautosave_interval 3600\n",
            files.path().display()
        );
        fs::write(files.path().join("conf"), text.replace("8883", &format!("{port} 127.0.0.1")) + &more).unwrap();
        Self { port, process: None, files: Some(files) }
    }

    pub fn files(&self) -> &Path {
        self.files.as_ref().unwrap().path()
    }

    pub fn restart_with<'a>(&mut self, files: impl IntoIterator<Item = (&'a str, String)>) {
        files.into_iter().for_each(|(name, text)| fs::write(self.files().join(name), text).unwrap());
        self.restart();
    }

    pub fn address(&self) -> String {
        format!("{}127.0.0.1:{}", if self.files.is_some() { "mqtts://" } else { "" }, self.port)
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// It is killed, so what it retained is gone.
    pub fn restart(&mut self) {
        self.stop();
        let mut command = Command::new("mosquitto");
        match &self.files {
            Some(files) => command.arg("-c").arg(files.path().join("conf")),
            None => command.args(["-p", &self.port.to_string()]),
        };
        self.process = Some(Process::start(&mut command));
        eventually(|| TcpStream::connect(("127.0.0.1", self.port)).is_ok(), |up| *up);
    }

    /// It shows the certificate and key in `WHO.pem` among the broker's files, if there is such a file.
    pub fn client(&self, name: &str, who: &str, topic: &str) -> Command {
        let mut command = Command::new(name);
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-t", topic]);
        if let Some(files) = self.files.as_ref().map(TempDir::path) {
            // The broker's name is not its address.
            command.args(["-V", "5", "--insecure", "--cafile"]).arg(files.join("ca.crt"));
            let own = files.join(format!("{who}.pem"));
            if own.exists() {
                command.arg("--cert").arg(&own).arg("--key").arg(&own);
            }
        }
        command
    }

    pub fn publish(&self, topic: &str, payload: &[u8], retain: bool) {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, payload).unwrap();
        stdout(
            self.client("mosquitto_pub", "learner", topic)
                .args(["-q", "1", "-f"])
                .arg(file.path())
                .args(retain.then_some("-r")),
        );
    }

    /// The retained message of a topic, or else its next one.
    pub fn receive(&self, topic: &str) -> Vec<u8> {
        let output =
            self.client("mosquitto_sub", "learner", topic).args(["-C", "1", "-N", "-W", "60"]).output().unwrap();
        assert!(output.status.success(), "nothing came on {topic}");
        output.stdout
    }
}

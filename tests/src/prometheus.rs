//! A real Prometheus, backfilled with made-up samples.

use crate::{free_port, stdout};
use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    thread,
};
use tempfile::TempDir;

pub struct Prometheus {
    process: Child,
    pub address: String,
    _folder: TempDir,
}

impl Prometheus {
    /// `samples` are lines of OpenMetrics, in which those of one metric stand together.
    pub fn start(samples: String, flags: &[&str], web_config: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("metrics"), samples + "# EOF\n").unwrap();
        fs::write(folder.path().join("prometheus.yml"), "").unwrap();
        fs::write(folder.path().join("web.yml"), web_config).unwrap();
        let backfill = ["tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=2000h", "metrics", "data"];
        stdout(Command::new("promtool").args(backfill).current_dir(&folder));

        let address = format!("127.0.0.1:{}", free_port());
        let mut process = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--web.config.file=web.yml", "--storage.tsdb.path=data"])
            .args(["--storage.tsdb.retention.time=100y", &format!("--web.listen-address={address}")])
            .args(flags)
            .current_dir(&folder)
            .stderr(Stdio::piped())
            .spawn()
            .expect("prometheus must be installed");
        let mut log = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let server = Self { process, address, _folder: folder };
        let mut said = String::new();
        let ready = log.by_ref().inspect(|line| said += line).any(|line| line.contains("Server is ready"));
        assert!(ready, "prometheus stopped: {said}");
        // It dies if its log is closed.
        thread::spawn(|| log.count());
        server
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = (self.process.kill(), self.process.wait());
    }
}

//! Starting programs, and waiting for what they do.

use std::{
    fmt::Debug,
    fs,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};
use tempfile::NamedTempFile;

/// One of the workspace's programs, as built beside the running test.
pub fn program(name: &str) -> PathBuf {
    std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join(name)
}

/// The agent under test, which `TRIMTAB_TEST_AGENT` can name.
pub fn agent() -> PathBuf {
    std::env::var_os("TRIMTAB_TEST_AGENT").map_or_else(|| program("trimtab-agent"), Into::into)
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What a command that must fail says.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success() && output.stdout.is_empty(), "{command:?}: {output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Looks until what it sees is `wanted`, and returns that. The patience only ends a test that has failed.
#[track_caller]
pub fn eventually<T: Debug>(mut look: impl FnMut() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let (started, mut pause) = (Instant::now(), Duration::from_millis(50));
    loop {
        let seen = look();
        if wanted(&seen) {
            return seen;
        }
        assert!(started.elapsed() < Duration::from_secs(180), "gave up waiting; last saw {seen:#?}");
        thread::sleep(pause);
        pause = Duration::from_secs(1).min(pause * 2);
    }
}

/// Killed when dropped. If the test is failing, its log is shown.
pub struct Process {
    child: Child,
    log: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let file = log.reopen().unwrap();
        let child = command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")), log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    /// By its name, such as `TERM`.
    pub fn signal(&self, signal: &str) {
        stdout(Command::new("sh").args(["-c", "kill -s $0 $1", signal, &self.child.id().to_string()]));
    }

    pub fn end(&mut self, signal: &str) -> ExitStatus {
        self.signal(signal);
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
        if thread::panicking() {
            eprintln!("--- log of process {}\n{}", self.child.id(), self.log());
        }
    }
}

//! Cheap reads of a cgroup's small files: a hundred or more happen every second.

use rustix::{
    fd::OwnedFd,
    fs::{Mode, OFlags},
};
use std::{
    cell::OnceCell,
    path::{Path, PathBuf},
};

/// Above the longest file that we read, `memory.stat`.
const LONGEST: usize = 4096;

pub struct Dir {
    path: PathBuf,
    /// Saves the kernel walking a deep path for every file.
    handle: OnceCell<Option<OwnedFd>>,
}

impl Dir {
    pub fn new(path: PathBuf) -> Self {
        Self { path, handle: OnceCell::new() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let open = || rustix::fs::open(&self.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
        let handle = self.handle.get_or_init(open).as_ref()?;
        let file = rustix::fs::openat(handle, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let mut buffer = [0; LONGEST];
        let length = rustix::io::read(&file, &mut buffer).ok()?;
        parse(str::from_utf8(&buffer[..length]).ok()?)
    }
}

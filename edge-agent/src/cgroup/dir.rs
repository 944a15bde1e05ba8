//! Cheap reads of a cgroup's small files: a hundred or more happen every second.

use rustix::{
    fd::OwnedFd,
    fs::{Mode, OFlags},
};
use std::{
    cell::{Cell, OnceCell},
    path::{Path, PathBuf},
};

/// Above the longest file that we read, `memory.stat`.
const LONGEST: usize = 4096;
/// Read in every tick, so they stay open: opening a file costs twice what reading it does.
const KEPT_OPEN: [&str; 3] = ["cpu.stat", "cpu.max", "memory.current"];

pub struct Dir {
    path: PathBuf,
    /// Saves the kernel walking a deep path for every file.
    handle: OnceCell<Option<OwnedFd>>,
    files: [Cell<Option<OwnedFd>>; KEPT_OPEN.len()],
}

impl Dir {
    pub fn new(path: PathBuf) -> Self {
        Self { path, handle: OnceCell::new(), files: Default::default() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let open = || rustix::fs::open(&self.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
        let handle = self.handle.get_or_init(open).as_ref()?;
        let place = KEPT_OPEN.iter().position(|kept| *kept == name).map(|place| &self.files[place]);
        // Under `--root` it may be a plain file that has been replaced.
        let kept = place.and_then(Cell::take).filter(|file| rustix::fs::fstat(file).is_ok_and(|it| it.st_nlink > 0));
        let file =
            kept.or_else(|| rustix::fs::openat(handle, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok())?;
        let mut buffer = [0; LONGEST];
        let length = rustix::io::pread(&file, &mut buffer, 0).ok()?;
        place.inspect(|place| place.set(Some(file)));
        parse(str::from_utf8(&buffer[..length]).ok()?)
    }
}

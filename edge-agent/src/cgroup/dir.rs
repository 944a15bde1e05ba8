//! Cheap reads and writes of a cgroup's small files: a hundred or more happen every second.

use rustix::{
    fd::OwnedFd,
    fs::{Mode, OFlags},
    io::Errno,
};
use std::{
    cell::{Cell, OnceCell},
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

/// Above the longest file that we read, `memory.stat`.
const LONGEST: usize = 4096;
/// Used in every tick, so they stay open: opening a file costs twice what reading it does.
const KEPT_OPEN: [(&str, OFlags); 4] = [
    ("cpu.stat", OFlags::RDONLY),
    ("cpu.max", OFlags::RDONLY),
    ("cpu.max", OFlags::WRONLY),
    ("memory.current", OFlags::RDONLY),
];

pub struct Dir {
    path: PathBuf,
    /// Saves the kernel walking a deep path for every file.
    handle: OnceCell<Option<OwnedFd>>,
    kept: [Cell<Option<Arc<File>>>; KEPT_OPEN.len()],
}

/// A write that is ready to be made, on any thread.
pub struct FileWrite {
    pub name: String,
    pub value: String,
    file: rustix::io::Result<Arc<File>>,
}

impl Dir {
    pub fn new(path: PathBuf) -> Self {
        Self { path, handle: OnceCell::new(), kept: Default::default() }
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        read_file(&*self.open(name, OFlags::RDONLY).ok()?, parse)
    }

    pub fn prepare_write(&self, name: &str, value: impl ToString) -> FileWrite {
        FileWrite { name: name.into(), value: value.to_string(), file: self.open(name, OFlags::WRONLY) }
    }

    fn open(&self, name: &str, access: OFlags) -> rustix::io::Result<Arc<File>> {
        let open_dir = || rustix::fs::open(&self.path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok();
        let handle = self.handle.get_or_init(open_dir).as_ref().ok_or(Errno::NOENT)?;
        let open = || rustix::fs::openat(handle, name, access | OFlags::CLOEXEC, Mode::empty()).map(File::from);
        let Some(place) = KEPT_OPEN.iter().position(|kept| *kept == (name, access)) else {
            return open().map(Arc::new);
        };

        // Under `--root` it may be a plain file that has been replaced.
        let kept = self.kept[place].take().filter(|file| rustix::fs::fstat(file).is_ok_and(|it| it.st_nlink > 0));
        let file = match kept {
            Some(file) => file,
            None => Arc::new(open()?),
        };
        self.kept[place].set(Some(file.clone()));
        Ok(file)
    }
}

/// With no allocation.
pub fn read_file<T>(file: &File, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
    let mut buffer = [0; LONGEST];
    let length = file.read_at(&mut buffer, 0).ok()?;
    parse(str::from_utf8(&buffer[..length]).ok()?)
}

impl FileWrite {
    pub fn apply(&self) -> io::Result<()> {
        let file = self.file.clone()?;
        file.write_all_at(self.value.as_bytes(), 0)?;
        // The kernel's files have no length. A plain one may have had a longer value.
        if file.metadata()?.len() > self.value.len() as u64 {
            file.set_len(self.value.len() as u64)?;
        }
        Ok(())
    }
}

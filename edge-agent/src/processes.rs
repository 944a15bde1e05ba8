//! Finds a container's processes in `/proc`.

use crate::cgroup::{Cgroup, Found};
use std::{
    fs,
    path::{Path, PathBuf},
};

/// A container, with the IDs that its cgroup lists.
pub struct Listed {
    pub container: Found,
    ids: Vec<u32>,
}

impl Listed {
    pub fn new((found, cgroup): &(Found, Cgroup)) -> Self {
        Self { container: found.clone(), ids: cgroup.processes() }
    }

    /// From within a container, the kernel lists the processes of others as 0, or with cgroup v1 not at all.
    fn is_hidden(&self) -> bool {
        self.ids.is_empty() || self.ids.contains(&0)
    }
}

/// For each container, the folders of its processes.
pub fn folders(root: &Path, containers: &[Listed]) -> Vec<Vec<PathBuf>> {
    let proc = root.join("proc");
    let known =
        |listed: &Listed| listed.ids.iter().filter(|id| **id != 0).map(|id| proc.join(id.to_string())).collect();
    let mut folders: Vec<Vec<_>> = containers.iter().map(known).collect();

    if containers.iter().any(Listed::is_hidden) {
        for process in numbered_entries(&proc) {
            let cgroups = fs::read_to_string(process.join("cgroup")).unwrap_or_default();
            if let Some(place) = containers.iter().position(|it| it.is_hidden() && cgroups.contains(&it.container.id)) {
                folders[place].push(process);
            }
        }
    }
    folders
}

pub fn numbered_entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_name().to_string_lossy().parse::<u32>().is_ok()).map(|entry| entry.path())
}

//! Finds the containers that run a Java virtual machine, which sizes its heap by its memory limit.

use crate::processes::{self, Listed, numbered_entries};
use std::{fs, path::Path};

/// Of HotSpot and OpenJ9, as the kernel shortens them. A launcher can have any name.
const THREADS: [&str; 2] = ["VM Thread", "JIT Compilation"];
/// A virtual machine starts those threads before any of its program's.
const FIRST_THREADS: usize = 64;

/// The IDs of those among these containers.
pub fn among(root: &Path, containers: &[Listed]) -> Vec<String> {
    let all = containers.iter().zip(processes::folders(root, containers));
    let jvms = all.filter(|(_, folders)| folders.iter().any(|process| is_jvm(process)));
    jvms.map(|(listed, _)| listed.container.id.clone()).collect()
}

fn is_jvm(process: &Path) -> bool {
    if name_of(process) == "java" {
        return true;
    }
    let mut threads = numbered_entries(&process.join("task")).take(FIRST_THREADS);
    threads.any(|thread| THREADS.contains(&name_of(&thread).as_str()))
}

fn name_of(task: &Path) -> String {
    fs::read_to_string(task.join("comm")).unwrap_or_default().trim_end().to_owned()
}

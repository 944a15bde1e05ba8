//! Finds the containers of pods in the cgroup tree, under either driver, however deep it is nested.
//!
//! ```text
//! cgroupfs  kubepods/burstable/pod<uid>/<id>
//! systemd   kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod<uid>.slice/cri-containerd-<id>.scope
//! ```

use super::{Cgroup, Dir, v1, v2};
use anyhow::{Result, ensure};
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};
use trimtab_agent_core::Reading;

const DEEPEST: usize = 10;
pub const SERVICES: &str = "system.slice";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub id: String,
    pub pod_uid: String,
    /// Unknown for a pod's sandbox, and wherever the kubelet's log links are out of sight.
    pub name: Option<String>,
    /// Relative to the top of a hierarchy.
    path: PathBuf,
}

impl Found {
    /// A reading with nothing else in it.
    pub fn names(&self) -> Reading {
        Reading { id: self.id.clone(), pod_uid: self.pod_uid.clone(), name: self.name.clone(), ..Reading::default() }
    }

    /// The systemd unit of the container, or of its pod. `None` under the cgroupfs driver.
    pub fn unit(&self, of_pod: bool) -> Option<&str> {
        let (folder, suffix) = if of_pod { (self.path.parent()?, ".slice") } else { (&*self.path, ".scope") };
        folder.file_name()?.to_str().filter(|name| name.ends_with(suffix))
    }

    /// Its own folder, its pod's, and those above as far as they are the kubelet's.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.path.ancestors().take_while(|path| path.to_string_lossy().contains("kubepods"))
    }

    /// As in k3d, whose nodes are containers.
    pub fn is_inside_a_service(&self) -> bool {
        self.path.starts_with(SERVICES)
    }
}

#[derive(Default)]
pub struct Scan {
    pub containers: Vec<Found>,
    /// The folders in which pods and containers appear.
    pub parents: Vec<PathBuf>,
}

pub struct Tree {
    links: PathBuf,
    /// The top of the hierarchy that is walked.
    top: PathBuf,
    /// The tops of `cpu`, `cpuacct` and `memory`, on cgroup v1.
    v1: Option<[PathBuf; 3]>,
}

impl Tree {
    pub fn under(root: &Path) -> Result<Self> {
        let mount = root.join("sys/fs/cgroup");
        ensure!(mount.is_dir(), "{} is not a folder; --root must be the top of a host's file system", mount.display());
        let hierarchy = |name: &str| {
            let mounted_with = |folder: &String| folder.split(',').any(|controller| controller == name);
            subfolders(&mount).find(mounted_with).map(|folder| mount.join(folder))
        };
        let tops = ["cpu", "cpuacct", "memory"].map(hierarchy);
        let walked = tops.iter().flatten().next().filter(|_| !mount.join("cgroup.controllers").exists()).cloned();
        let v1 = walked.as_ref().map(|walked| tops.map(|top| top.unwrap_or_else(|| walked.clone())));
        Ok(Self { links: root.join("var/log/containers"), top: walked.unwrap_or(mount), v1 })
    }

    pub fn is_v2(&self) -> bool {
        self.v1.is_none()
    }

    /// A file of the cgroup in this folder, on cgroup v2.
    pub fn file(&self, folder: impl AsRef<Path>, name: &str) -> PathBuf {
        self.top.join(folder).join(name)
    }

    pub fn open(&self, found: &Found) -> Cgroup {
        self.open_path(&found.path)
    }

    /// The cgroup of the host's own services.
    pub fn open_services(&self) -> Cgroup {
        self.open_path(Path::new(SERVICES))
    }

    fn open_path(&self, path: &Path) -> Cgroup {
        let dir = |top: &PathBuf| Dir::new(top.join(path));
        match self.v1.as_ref().map(|tops| tops.each_ref().map(dir)) {
            Some([cpu, cpuacct, memory]) => Cgroup::V1(v1::Cgroup { cpu, cpuacct, memory }),
            None => Cgroup::V2(v2::Cgroup { dir: dir(&self.top) }),
        }
    }

    pub fn scan(&self) -> Scan {
        let mut scan = Scan::default();
        self.walk(Path::new(""), false, &mut scan);
        let links = fs::read_dir(&self.links).into_iter().flatten().flatten();
        let mut names: BTreeMap<_, _> = links.filter_map(|link| id_and_name(link.file_name().to_str()?)).collect();
        for found in &mut scan.containers {
            found.name = names.remove(&found.id);
        }
        scan.containers.sort_by(|a, b| a.path.cmp(&b.path));
        scan
    }

    fn walk(&self, path: &Path, in_kubepods: bool, scan: &mut Scan) {
        let folder = self.top.join(path);
        let pod = path.file_name().and_then(|name| pod_uid(name.to_str()?)).filter(|_| in_kubepods);
        for name in subfolders(&folder) {
            let path = path.join(&name);
            match &pod {
                Some(pod_uid) => scan.containers.extend(container_id(&name).map(|id| Found {
                    id: id.to_owned(),
                    pod_uid: pod_uid.clone(),
                    name: None,
                    path,
                })),
                None if path.iter().count() < DEEPEST => {
                    self.walk(&path, in_kubepods || name.contains("kubepods"), scan)
                }
                None => {}
            }
        }
        if in_kubepods {
            scan.parents.push(folder);
        }
    }
}

fn subfolders(folder: &Path) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).flat_map(|e| e.file_name().into_string())
}

fn pod_uid(folder: &str) -> Option<String> {
    match folder.strip_suffix(".slice") {
        Some(unit) => Some(unit.rsplit_once("-pod")?.1.replace('_', "-")),
        None => folder.strip_prefix("pod").map(str::to_owned),
    }
}

fn container_id(folder: &str) -> Option<&str> {
    let unit = folder.strip_suffix(".scope").unwrap_or(folder);
    // CRI-O keeps its monitor process beside each container.
    unit.rsplit('-').next().filter(|_| !unit.starts_with("crio-conmon-"))
}

/// A log link is named `<pod>_<namespace>_<container>-<id>.log`.
fn id_and_name(link: &str) -> Option<(String, String)> {
    let (name, id) = link.strip_suffix(".log")?.rsplit_once('_')?.1.rsplit_once('-')?;
    Some((id.to_owned(), name.to_owned()))
}

//! The YAML and JSON files of a folder: finding, reading and replacing them.

use crate::{
    Error,
    yaml::{self, Node, Step},
};
use serde_json::Value;
use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;
use walkdir::WalkDir;

pub const MOST_FILES: usize = 100_000;
const MOST_BYTES: u64 = 64 << 20;
pub const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub type FileId = usize;

/// A place in a file, whether or not it has anything yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub file: FileId,
    pub document: usize,
    pub path: Vec<Step>,
}

impl Address {
    pub fn at(&self, more: impl IntoIterator<Item = impl Into<Step>>) -> Self {
        Self { path: self.path.iter().cloned().chain(more.into_iter().map(Into::into)).collect(), ..*self }
    }
}

struct File {
    path: PathBuf,
    text: String,
    documents: Vec<Value>,
}

pub struct Files {
    root: PathBuf,
    /// Without those of a chart's `templates` and `charts`.
    pub found: Vec<PathBuf>,
    pub charts: Vec<PathBuf>,
    read: Vec<File>,
    /// `None` for a file that cannot be read.
    ids: BTreeMap<PathBuf, Option<FileId>>,
    /// What may hide a workload, in words.
    pub troubles: Vec<String>,
}

fn is_data(path: &Path) -> bool {
    let is = |known: &&str| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(known));
    ["yaml", "yml", "json"].iter().any(is) || path.ends_with("Kustomization")
}

fn is_passed_over(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_of_chart = matches!(&*name, "templates" | "charts") && path.with_file_name("Chart.yaml").exists();
    name.starts_with('.') || name == "node_modules" || is_of_chart
}

impl Files {
    /// A link to a folder is not followed.
    pub fn find(folder: &Path) -> Result<Self, Error> {
        let root = fs::read_dir(folder).and_then(|_| fs::canonicalize(folder));
        let root = root.map_err(|error| Error::Read(folder.into(), error))?;
        let entries = WalkDir::new(&root).min_depth(1).sort_by_file_name().into_iter();

        let mut found = Vec::new();
        for entry in entries.filter_entry(|entry| !is_passed_over(entry.path())) {
            let entry = entry.map_err(|error| Error::Read(error.path().unwrap_or(folder).into(), error.into()))?;
            if is_data(entry.path()) && entry.path().is_file() {
                found.push(entry.into_path());
            }
            if found.len() > MOST_FILES {
                return Err(Error::TooMany(folder.into()));
            }
        }
        let charts =
            found.iter().filter(|path| path.ends_with("Chart.yaml")).filter_map(|path| Some(path.parent()?.into()));
        Ok(Self { root, charts: charts.collect(), found, read: Vec::new(), ids: BTreeMap::new(), troubles: Vec::new() })
    }

    /// It may be outside the folder, as the base of an overlay is.
    pub fn load(&mut self, path: &Path) -> Option<FileId> {
        let path = fs::canonicalize(path).ok().filter(|path| path.is_file())?;
        if let Some(known) = self.ids.get(&path) {
            return *known;
        }

        let id = match read(&path) {
            Ok(file) => {
                self.read.push(file);
                Some(self.read.len() - 1)
            }
            Err(cause) => {
                self.troubles.push(format!("{} cannot be read: {cause}", self.shown_path(&path)));
                None
            }
        };
        self.ids.insert(path, id);
        id
    }

    pub fn path(&self, file: FileId) -> &Path {
        &self.read[file].path
    }

    pub fn is_inside(&self, file: FileId) -> bool {
        self.path(file).starts_with(&self.root)
    }

    pub fn shown(&self, file: FileId) -> String {
        self.shown_path(self.path(file))
    }

    pub fn shown_path(&self, path: &Path) -> String {
        let within = path.strip_prefix(&self.root).unwrap_or(path);
        if within == "" { ".".into() } else { within.display().to_string() }
    }

    pub fn documents(&self, file: FileId) -> impl Iterator<Item = Address> + use<> {
        (0..self.read[file].documents.len()).map(move |document| Address { file, document, path: Vec::new() })
    }

    /// `Some(Null)` where the file says null, and `None` where it says nothing.
    pub fn lookup(&self, address: &Address) -> Option<&Value> {
        yaml::lookup(self.read[address.file].documents.get(address.document)?, &address.path)
    }

    pub fn get(&self, address: &Address) -> &Value {
        self.lookup(address).unwrap_or(&Value::Null)
    }

    /// A file with these values set, or which of its documents cannot be edited so.
    pub fn edit(&self, file: FileId, values: &[(&Address, &Value)]) -> Result<Edit, usize> {
        let File { path, text, documents } = &self.read[file];
        let mut wanted = documents.clone();
        for (address, value) in values {
            let document = wanted.get_mut(address.document).ok_or(address.document)?;
            *yaml::entry(document, &address.path).ok_or(address.document)? = (*value).clone();
        }
        let after = yaml::edit(text, &wanted)?;
        Ok(Edit { path: path.clone(), name: self.shown(file), before: text.clone(), after })
    }
}

fn read(path: &Path) -> Result<File, String> {
    if fs::metadata(path).is_ok_and(|found| found.len() > MOST_BYTES) {
        return Err(format!("it is over the limit of {} MiB", MOST_BYTES >> 20));
    }
    let text = fs::read_to_string(path).map_err(|error| error.to_string())?;
    let documents = match yaml::parse(&text) {
        Ok(nodes) => nodes.iter().map(Node::value).collect(),
        Err(cause) if text.contains("apiVersion") || text.contains("resources") => return Err(cause),
        // Such as JSON with comments, which is none of our business.
        Err(_) => Vec::new(),
    };
    Ok(File { path: path.into(), text, documents })
}

pub struct Edit {
    path: PathBuf,
    /// Within the folder.
    pub name: String,
    before: String,
    after: String,
}

impl Edit {
    pub fn diff(&self) -> String {
        let diff = similar::TextDiff::from_lines(&self.before, &self.after);
        diff.unified_diff().header(&format!("a/{}", self.name), &format!("b/{}", self.name)).to_string()
    }

    /// Every file is written beside its place before the first takes it, so a full disk changes none.
    pub fn save_all(edits: &[Self]) -> Result<(), Error> {
        let mut written = Vec::new();
        for edit in edits {
            if fs::read_to_string(&edit.path).ok().as_ref() != Some(&edit.before) {
                return Err(Error::Edited(edit.path.clone()));
            }
            written.push(edit.write_beside().map_err(|error| Error::Write(edit.path.clone(), error))?);
        }
        for (edit, file) in edits.iter().zip(written) {
            file.persist(&edit.path).map_err(|failed| Error::Write(edit.path.clone(), failed.error))?;
        }
        Ok(())
    }

    fn write_beside(&self) -> io::Result<tempfile::TempPath> {
        let mut file = NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))?;
        file.write_all(self.after.as_bytes())?;
        file.as_file().set_permissions(fs::metadata(&self.path)?.permissions())?;
        file.as_file().sync_all()?;
        Ok(file.into_temp_path())
    }
}

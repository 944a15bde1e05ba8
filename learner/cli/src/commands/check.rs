//! `trimtab check`: resolves policies against manifests, with no cluster.

use crate::output::{self, or_dash, plain, print, table};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};
use trimtab_cluster::manifests::Manifests;

const MAX_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// YAML or JSON files, folders of them, or - for standard input. Of two policies, the earlier counts as older
    #[arg(long = "filename", short, required = true, num_args = 1.., value_name = "FILE")]
    files: Vec<PathBuf>,
    /// For objects that name none
    #[arg(long, short, default_value = "default")]
    namespace: String,
}

/// With every subfolder, and with each file in the namespaces that Kustomize would give it.
fn read_folder(folder: &Path, namespace: &str, manifests: &mut Manifests) -> Result<()> {
    let survey = trimtab_repository::survey(folder)?;
    for what in survey.passed_over {
        eprintln!("Passed over {}; to check what they make, pipe that to `check -f -`.", plain(&what));
    }
    for (path, mut namespaces) in survey.manifests {
        let text = text_of(&path).with_context(|| path.display().to_string())?;
        // Whatever else a repository holds need not even be well-formed.
        if !text.contains("apiVersion") && !text.contains("Policy") && !text.contains("metadata") {
            continue;
        }
        namespaces.extend(namespaces.is_empty().then(|| namespace.into()));
        for namespace in &namespaces {
            manifests.read(&text, namespace).with_context(|| path.display().to_string())?;
        }
    }
    Ok(())
}

pub fn text_of(path: &Path) -> Result<String> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(source);
    let text = io::read_to_string(decoded.take(MAX_BYTES + 1))?;
    ensure!(text.len() as u64 <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
    Ok(text)
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let mut manifests = Manifests::default();
    for given in &args.files {
        if given.is_dir() {
            read_folder(given, &args.namespace, &mut manifests)?;
        } else {
            let read = text_of(given).and_then(|text| Ok(manifests.read(&text, &args.namespace)?));
            read.with_context(|| given.display().to_string())?;
        }
    }
    let (workloads, policies) = (manifests.workloads(), manifests.resolve());
    if json {
        let each = policies.iter().map(|it| json!({"name": it.name, "namespace": it.namespace, "phase": it.phase, "reason": it.reason, "matched": it.matched}));
        return output::json(&json!({"workloads": workloads, "policies": each.collect::<Vec<_>>()}));
    }
    print(format!("{} policies over {workloads} workloads.", policies.len()))?;
    let rows = policies.iter().map(|it| {
        [
            or_dash(it.namespace.as_ref()),
            it.name.clone(),
            format!("{:?}", it.phase),
            it.matched.to_string(),
            it.reason.clone(),
        ]
    });
    if policies.is_empty() {
        Ok(())
    } else {
        print(format!("\n{}", table(["NAMESPACE", "POLICY", "PHASE", "MATCHED", "REASON"], rows)))
    }
}

//! `trimtab check`: resolves policies against manifests, with no cluster.

use crate::output::{self, or_dash, print, table};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::{
    fs::{self, File},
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

fn files_of(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|it| ["yaml", "yml", "json"].iter().any(|known| it.eq_ignore_ascii_case(known)))
    });
    files.sort();
    Ok(files)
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
        for path in files_of(given).with_context(|| given.display().to_string())? {
            let read = text_of(&path).and_then(|text| Ok(manifests.read(&text, &args.namespace)?));
            read.with_context(|| path.display().to_string())?;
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

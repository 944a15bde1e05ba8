//! `trimtab crds`: for clusters where the learner may not install its own resources.

use crate::output;
use anyhow::Result;

pub fn run(json: bool) -> Result<()> {
    let definitions = trimtab_cluster::crd::definitions();
    if json {
        return output::json(&serde_json::json!({"apiVersion": "v1", "kind": "List", "items": definitions}));
    }
    output::print(serde_saphyr::to_string_multiple(&definitions)?.trim_end())
}

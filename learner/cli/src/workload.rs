//! A workload as people name it on the command line.

use anyhow::{Result, bail, ensure};
use trimtab_engine::{cluster::WorkloadId, policy::Reference};

pub const HELP: &str = "NAME, KIND/NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME";

/// The spellings that kubectl takes.
fn kind(word: &str) -> Option<&'static str> {
    Some(match word.to_lowercase().trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => "Deployment",
        "statefulset" | "statefulsets" | "sts" => "StatefulSet",
        "daemonset" | "daemonsets" | "ds" => "DaemonSet",
        "replicaset" | "replicasets" | "rs" => "ReplicaSet",
        "cronjob" | "cronjobs" | "cj" => "CronJob",
        "rollout" | "rollouts" | "ro" => "Rollout",
        "job" | "jobs" => "Job",
        "pod" | "pods" | "po" => "Pod",
        _ => return None,
    })
}

pub fn parse(text: &str, namespace: Option<&str>) -> Result<Reference> {
    let parts: Vec<_> = text.split('/').collect();
    let (own_namespace, kind, name) = match parts[..] {
        _ if parts.contains(&"") => bail!("{text:?} is not {HELP}"),
        [name] => (None, None, name),
        [first, name] => (kind(first).is_none().then_some(first), kind(first), name),
        [namespace, second, name] => (Some(namespace), Some(kind(second).unwrap_or(second)), name),
        _ => bail!("{text:?} is not {HELP}"),
    };
    ensure!(own_namespace.zip(namespace).is_none_or(|(a, b)| a == b), "{text:?} is not in the --namespace given");
    let namespace = own_namespace.or(namespace).map(str::to_owned);
    Ok(Reference { namespace, kind: kind.map(str::to_owned), name: Some(name.to_owned()) })
}

/// The one workload that is meant. A slip of the finger must not pass for an emergency stop.
pub fn choose(text: &str, wanted: &Reference, known: impl IntoIterator<Item = WorkloadId>) -> Result<WorkloadId> {
    let matching: std::collections::BTreeSet<_> = known.into_iter().filter(|id| wanted.matches(id)).collect();
    let names: Vec<_> = matching.iter().map(ToString::to_string).collect();
    ensure!(names.len() < 2, "{text:?} could be any of {}", names.join(", "));
    matching.into_iter().next().ok_or_else(|| anyhow::anyhow!("found no workload {text:?}; name it as {HELP}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(text: &str, namespace: Option<&str>) -> String {
        let known = [("shop", "Deployment", "cart"), ("test", "Deployment", "cart"), ("shop", "StatefulSet", "db")]
            .map(|(namespace, kind, name)| WorkloadId {
                namespace: namespace.into(),
                kind: kind.into(),
                name: name.into(),
            });
        let found = parse(text, namespace).and_then(|wanted| choose(text, &wanted, known));
        found.map_or_else(|error| error.to_string(), |id| id.to_string())
    }

    #[test]
    fn a_workload_is_found_by_any_usual_spelling() {
        for text in ["db", "sts/db", "StatefulSet/db", "statefulset.apps/db", "shop/db", "shop/statefulset/db"] {
            assert_eq!(find(text, None), "shop/statefulset/db", "{text}");
        }
        assert_eq!(find("deploy/cart", Some("test")), "test/deployment/cart");
    }

    #[test]
    fn a_name_that_fits_none_or_several_is_refused() {
        assert!(find("cart", None).contains("shop/deployment/cart, test/deployment/cart"));
        assert!(find("carts", None).starts_with("found no workload"));
        assert!(find("shop/db", Some("test")).contains("--namespace"));
        assert!(find("shop/", None).contains("is not NAME"));
    }
}

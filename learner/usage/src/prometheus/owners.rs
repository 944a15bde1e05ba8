//! Which workload a pod belongs to.

use super::client::Series;
use std::collections::HashMap;

/// The kinds whose owners kube-state-metrics lists, each with the label that names the object.
pub const OWNED: [(&str, &str); 3] = [("Pod", "pod"), ("ReplicaSet", "replicaset"), ("Job", "job_name")];

/// Kubernetes generates names from these, so that they never spell a word.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";

#[derive(Debug, PartialEq)]
pub struct Workload<'a> {
    pub name: &'a str,
    pub kind: Option<&'a str>,
}

/// Kind, namespace and name, to the owner's kind and name.
#[derive(Default)]
pub struct Owners(HashMap<[String; 3], [String; 2]>);

impl Owners {
    pub fn learn(&mut self, kind: &str, label: &str, series: &[Series]) {
        for series in series {
            let object = [kind, series.exported("namespace"), series.exported(label)].map(str::to_owned);
            self.0.entry(object).or_insert_with(|| ["owner_kind", "owner_name"].map(|l| series.exported(l).to_owned()));
        }
    }

    pub fn workload<'a>(&'a self, namespace: &str, pod: &'a str) -> Workload<'a> {
        let owner = |kind: &str, name: &'a str| {
            let [owner_kind, owner] = self.0.get(&[kind, namespace, name].map(str::to_owned))?;
            // A static pod's owner is its node, and the pods of a node are not one workload.
            let stands_alone = matches!(owner_kind.as_str(), "" | "<none>" | "Node");
            Some(if stands_alone { (None, name) } else { (Some(owner_kind.as_str()), owner.as_str()) })
        };
        let (kind, name) = match owner("Pod", pod) {
            None => return from_pod_name(pod),
            Some((Some(kind @ ("ReplicaSet" | "Job")), name)) => match owner(kind, name) {
                None => return from_owner_name(name),
                Some(top) => top,
            },
            Some(direct) => direct,
        };
        Workload { name, kind }
    }
}

fn from_pod_name(pod: &str) -> Workload<'_> {
    match pod.rsplit_once('-') {
        Some((owner, suffix)) if suffix.len() == 5 && is_generated(suffix) => from_owner_name(owner),
        // A name is cut to 63 characters, which runs the ReplicaSet's hash into the pod's suffix.
        Some((name, suffix)) if pod.len() == 63 && suffix.len() > 5 && is_generated(suffix) => {
            Workload { name, kind: None }
        }
        // Probably a StatefulSet's ordinal, but a static pod on "node-1" looks the same.
        Some((name, suffix)) if is_number(suffix) => Workload { name, kind: None },
        _ => Workload { name: pod, kind: None },
    }
}

fn from_owner_name(owner: &str) -> Workload<'_> {
    match owner.rsplit_once('-') {
        // Minutes since 1970. A template's hash may be all digits too, but has none below 4.
        Some((name, minute)) if minute.len() == 8 && is_number(minute) && minute < "4" => {
            Workload { name, kind: Some("CronJob") }
        }
        Some((name, hash)) if (6..=10).contains(&hash.len()) && is_generated(hash) => {
            Workload { name, kind: Some("Deployment") }
        }
        _ => Workload { name: owner, kind: None },
    }
}

fn is_generated(text: &str) -> bool {
    text.chars().all(|c| GENERATED.contains(c))
}

fn is_number(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_owners_a_pod_loses_only_what_kubernetes_generated() {
        let long = "a".repeat(52);
        let cut = format!("{long}-7d9f8x2kqp");
        for (pod, name, kind) in [
            ("cart-api-7d9f8b6c5d-x2kqp", "cart-api", Some("Deployment")),
            ("cart-57659448-x2kqp", "cart", Some("Deployment")),
            ("node-exporter-x2kqp", "node-exporter", None),
            ("db-12", "db", None),
            ("backup-28504440-x2kqp", "backup", Some("CronJob")),
            ("redis-cache", "redis-cache", None),
            ("etcd", "etcd", None),
            (&cut, &long, None),
        ] {
            assert_eq!(Owners::default().workload("shop", pod), Workload { name, kind }, "{pod}");
        }
    }

    #[test]
    fn owners_outrank_names_and_keep_to_their_namespace() {
        let mut owners = Owners::default();
        for (kind, name, owner_kind, owner) in [
            ("Pod", "proxy-pi-1", "Node", "pi-1"),
            ("Pod", "debug-1", "<none>", "<none>"),
            ("Pod", "a", "Job", "nightly-1"),
            ("Job", "nightly-1", "CronJob", "nightly"),
            ("Pod", "b", "ReplicaSet", "web-7d9f8b6c5d"),
        ] {
            owners.0.insert([kind, "shop", name].map(str::to_owned), [owner_kind, owner].map(str::to_owned));
        }
        let names = ["proxy-pi-1", "debug-1", "a", "b"].map(|pod| owners.workload("shop", pod).name);
        assert_eq!(names, ["proxy-pi-1", "debug-1", "nightly", "web"]);
        assert_eq!(owners.workload("other", "a").name, "a");
    }
}

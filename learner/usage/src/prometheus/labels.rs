//! Which labels say whose a series is. Scrape configurations rename them, and add some of their own.

use super::client::Series;
use std::collections::{BTreeMap, BTreeSet};

/// A target's own label wins over the one that it reports, which then gets `exported_` in front.
pub const SPELLINGS: [[&str; 4]; 3] = [
    ["exported_namespace", "namespace", "kubernetes_namespace", "k8s_namespace_name"],
    ["exported_pod", "pod", "pod_name", "k8s_pod_name"],
    ["exported_container", "container", "container_name", "k8s_container_name"],
];

/// What stores of several clusters, or of several tenants, tell them apart by.
pub const CLUSTER: [&str; 9] = [
    "cluster",
    "cluster_name",
    "cluster_id",
    "clusterName",
    "k8s_cluster",
    "k8s_cluster_name",
    "kubernetes_cluster",
    "tenant_id",
    "__tenant_id__",
];

/// The namespace, the pod and the container.
pub type PodContainer = [String; 3];

/// How cAdvisor's series spell those three.
#[derive(Clone, Copy, Debug)]
pub struct Labels(pub [&'static str; 3]);

impl Default for Labels {
    fn default() -> Self {
        Self(["namespace", "pod", "container"])
    }
}

impl Labels {
    /// The first spelling that is common among `series`. Not all have each label, since some are of a whole pod or node.
    pub fn of(series: &[Series]) -> Self {
        let count = |label: &str| series.iter().filter(|series| !series.label(label).is_empty()).count();
        Self(SPELLINGS.map(|spellings| {
            let most = spellings.map(count).into_iter().max().unwrap_or(0);
            spellings.into_iter().find(|label| most > 0 && 4 * count(label) >= most).unwrap_or(spellings[1])
        }))
    }

    pub fn read(self, series: &Series) -> PodContainer {
        self.0.map(|label| series.label(label).to_owned())
    }
}

/// Of a series of kube-state-metrics, of which each metric may have other labels renamed.
pub fn of_state(series: &Series) -> PodContainer {
    Labels::default().0.map(|label| series.exported(label).to_owned())
}

/// The values that each label of [`CLUSTER`] has had.
#[derive(Default)]
pub struct Clusters(BTreeMap<&'static str, BTreeSet<String>>);

impl Clusters {
    pub fn note(&mut self, series: &Series) {
        for label in CLUSTER.into_iter().filter(|label| !series.label(label).is_empty()) {
            self.0.entry(label).or_default().insert(series.label(label).into());
        }
    }

    /// A label with several values that the user has not asked for, and the first few of them.
    pub fn several(&self, is_chosen: impl Fn(&str) -> bool) -> Option<(&'static str, Vec<String>)> {
        let (label, values) = self.0.iter().find(|(label, values)| values.len() > 1 && !is_chosen(label))?;
        Some((label, values.iter().take(10).cloned().collect()))
    }
}

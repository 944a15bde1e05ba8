//! The containers of pods, as their specs have them.

use crate::prometheus::{
    PrometheusError, Role, Source,
    client::{Client, Series},
    labels::{self, PodContainer},
    query::{LATELY, Queries},
};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};
use trimtab_common::units::{Resource, Time};
use trimtab_engine::resources::{Field, Resources};

/// Their names must fit into a URL, up to four times.
const PODS_AT_ONCE: usize = 20;

#[derive(Default)]
pub struct Spec {
    pub role: Role,
    pub sizes: Resources,
    pub image: String,
    pub uses_gpu: bool,
}

#[derive(Default)]
pub struct Pods {
    /// By namespace and pod, and then by container.
    specs: HashMap<(String, String), BTreeMap<String, Spec>>,
    jvms: HashSet<PodContainer>,
    /// An allow-list may have dropped the metrics of sizes. Then their absence says nothing.
    pub has_sizes: bool,
    pub lacks_policies: bool,
}

impl Pods {
    /// All that exist, and those of `wanted` that no longer do, such as the last run of a CronJob.
    pub async fn fetch(
        client: &Client,
        queries: &Queries,
        source: &Source,
        wanted: &BTreeSet<(&str, &str)>,
    ) -> Result<Self, PrometheusError> {
        let jvms = client.instant(&queries.jvms(), source.until).await?.iter().map(labels::of_state).collect();
        let mut pods = Self { jvms, lacks_policies: true, ..Self::default() };
        pods.add(client, queries, source.until, LATELY, &[]).await?;
        if pods.specs.is_empty()
            && client.instant(&queries.largest("kube_pod_owner", ""), source.until).await?.is_empty()
        {
            return Ok(pods);
        }

        let ended = wanted.iter().filter(|(namespace, pod)| pods.get(namespace, pod).is_none());
        let ended: Vec<_> = ended.map(|(_, pod)| *pod).collect();
        for some in ended.chunks(PODS_AT_ONCE) {
            pods.add(client, queries, source.until, source.span, some).await?;
        }
        Ok(pods)
    }

    async fn add(
        &mut self,
        client: &Client,
        queries: &Queries,
        until: Time,
        span: Duration,
        only: &[&str],
    ) -> Result<(), PrometheusError> {
        let ask = async |metric: String, by: &[&str]| {
            let by = [&["pod", "container"], by].concat();
            client.instant(&queries.latest(&[&metric], &by, span, only), until).await
        };
        for (prefix, role) in [("kube_pod_container", Role::Main), ("kube_pod_init_container", Role::Init)] {
            for series in ask(format!("{prefix}_info"), &["image", "restart_policy"]).await? {
                let policy = series.exported("restart_policy");
                self.lacks_policies &= policy.is_empty();
                let spec = self.spec(&series, role);
                spec.image = series.exported("image").into();
                if role == Role::Init && policy == "Always" {
                    spec.role = Role::Sidecar;
                }
            }

            for (which, field) in [("requests", Field::Request as fn(Resource) -> Field), ("limits", Field::Limit)] {
                for series in ask(format!("{prefix}_resource_{which}"), &["resource"]).await? {
                    self.has_sizes = true;
                    let spec = self.spec(&series, role);
                    spec.uses_gpu |= series.exported("resource").starts_with("nvidia");
                    if let Some((resource, amount)) = series.size("resource") {
                        spec.sizes.set(field(resource), Some(amount).filter(|amount| *amount > 0));
                    }
                }
            }
        }
        Ok(())
    }

    fn spec(&mut self, series: &Series, role: Role) -> &mut Spec {
        let [namespace, pod, container] = labels::of_state(series);
        self.specs
            .entry((namespace, pod))
            .or_default()
            .entry(container)
            .or_insert_with(|| Spec { role, ..Spec::default() })
    }

    pub fn get(&self, namespace: &str, pod: &str) -> Option<&BTreeMap<String, Spec>> {
        self.specs.get(&(namespace.into(), pod.into()))
    }

    /// Such a series may name only its pod.
    pub fn is_jvm(&self, namespace: &str, pod: &str, container: &str) -> bool {
        [container, ""].iter().any(|container| self.jvms.contains(&[namespace, pod, container].map(String::from)))
    }
}

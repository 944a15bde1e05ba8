//! Workloads, autoscalers, LimitRanges, ResourceQuotas and nodes, as they are at the end of the history.

use crate::prometheus::{
    PrometheusError,
    client::{Client, Series},
    query::{LATELY, Queries},
};
use std::collections::{BTreeMap, HashMap, HashSet};
use trimtab_common::units::{Resource, Time};
use trimtab_engine::{
    cluster::{Autoscaler, Limits, Scope, Threshold, WorkloadId},
    resources::{Field, PerResource},
};

const HPA: &str = "horizontalpodautoscaler";

#[derive(Default)]
pub struct Objects {
    workloads: HashSet<WorkloadId>,
    /// Those of which any is listed. Of another kind, the metric may have been dropped.
    kinds: HashSet<&'static str>,
    pub replicas: HashMap<WorkloadId, u32>,
    pub autoscalers: Vec<Autoscaler>,
    pub limits: BTreeMap<String, Limits>,
    pub largest_node: Option<PerResource<u64>>,
}

fn id(series: &Series, kind: &str, name: &str) -> WorkloadId {
    WorkloadId { namespace: series.exported("namespace").into(), kind: kind.into(), name: name.into() }
}

impl Objects {
    pub async fn fetch(client: &Client, queries: &Queries, at: Time) -> Result<Self, PrometheusError> {
        let ask =
            async |metric: &str, by: &[&str]| client.instant(&queries.latest(&[metric], by, LATELY, &[]), at).await;
        let mut objects = Self::default();
        for (kind, replicas) in [
            ("Deployment", Some("kube_deployment_spec_replicas")),
            ("StatefulSet", Some("kube_statefulset_replicas")),
            ("DaemonSet", Some("kube_daemonset_status_desired_number_scheduled")),
            ("CronJob", None),
        ] {
            let label = kind.to_lowercase();
            for series in ask(&format!("kube_{label}_created"), &[&label]).await? {
                objects.kinds.insert(kind);
                objects.workloads.insert(id(&series, kind, series.exported(&label)));
            }
            let Some(metric) = replicas else { continue };
            for series in ask(metric, &[&label]).await? {
                objects
                    .replicas
                    .insert(id(&series, kind, series.exported(&label)), series.amount().unwrap_or(0.0) as u32);
            }
        }

        let targets = ask(&format!("kube_{HPA}_info"), &[HPA, "scaletargetref_kind", "scaletargetref_name"]).await?;
        let metrics =
            ask(&format!("kube_{HPA}_spec_target_metric"), &[HPA, "metric_name", "metric_target_type"]).await?;
        objects.autoscalers = autoscalers(&targets, &metrics);
        objects.add_ranges(&ask("kube_limitrange", &["limitrange", "type", "constraint", "resource"]).await?);
        objects.add_quotas(&ask("kube_resourcequota", &["resourcequota", "type", "resource"]).await?);

        let nodes = client.instant(&queries.largest("kube_node_status_allocatable", "resource"), at).await?;
        let largest = |resource| nodes.iter().filter_map(|it| it.size("resource")).find(|it| it.0 == resource);
        let largest = largest(Resource::Cpu).zip(largest(Resource::Memory));
        objects.largest_node = largest.map(|((_, cpu), (_, memory))| PerResource { cpu, memory });
        Ok(objects)
    }

    /// `None` if that is not known.
    pub fn exists(&self, id: &WorkloadId) -> Option<bool> {
        self.kinds.contains(id.kind.as_str()).then(|| self.workloads.contains(id))
    }

    fn add(&mut self, series: &Series, more: &Limits) {
        let limits = self.limits.entry(series.exported("namespace").into()).or_default();
        *limits = limits.clone().and(more);
    }

    fn add_ranges(&mut self, series: &[Series]) {
        for series in series.iter().filter(|it| matches!(it.exported("type"), "Container" | "Pod")) {
            let Some((resource, amount)) = series.size("resource") else { continue };
            let mut limits = Limits::default();
            match series.exported("constraint") {
                "min" => limits.bounds[resource].min = Some(amount),
                "max" if series.exported("type") == "Pod" => limits.pod_max[resource] = Some(amount),
                "max" => limits.bounds[resource].max = Some(amount),
                "maxLimitRequestRatio" => limits.ratio[resource] = series.amount(),
                _ => {}
            }
            self.add(series, &limits);
        }
    }

    fn add_quotas(&mut self, series: &[Series]) {
        let key = |it: &Series| ["namespace", "resourcequota", "resource"].map(|label| it.exported(label).to_owned());
        let used = series.iter().filter(|it| it.exported("type") == "used");
        let used: HashMap<_, _> = used.filter_map(|it| Some((key(it), it.amount()?))).collect();
        for hard in series.iter().filter(|it| it.exported("type") == "hard") {
            let (field, unit) = match hard.exported("resource") {
                "cpu" | "requests.cpu" => (Field::Request(Resource::Cpu), 1000.0),
                "limits.cpu" => (Field::Limit(Resource::Cpu), 1000.0),
                "memory" | "requests.memory" => (Field::Request(Resource::Memory), 1.0),
                "limits.memory" => (Field::Limit(Resource::Memory), 1.0),
                _ => continue,
            };
            let left = hard.amount().unwrap_or(0.0) - used.get(&key(hard)).unwrap_or(&0.0);
            let mut limits = Limits::default();
            limits.left.set(field, Some((left * unit) as u64));
            self.add(hard, &limits);
        }
    }
}

fn autoscalers(targets: &[Series], metrics: &[Series]) -> Vec<Autoscaler> {
    let key = |it: &Series| ["namespace", HPA].map(|label| it.exported(label).to_owned());
    let targets: HashMap<_, _> = targets.iter().map(|it| (key(it), it)).collect();
    let mut all = Vec::new();
    for metric in metrics {
        let name = metric.exported(HPA);
        // Older versions do not say what it scales, which most often has its name.
        let target = match targets.get(&key(metric)) {
            Some(it) => id(it, it.exported("scaletargetref_kind"), it.exported("scaletargetref_name")),
            None => id(metric, "Deployment", name),
        };
        let Some((resource, _)) = metric.size("metric_name") else { continue };
        // An amount is left unknown: it may be Trimtab's, while the manifest still has a percentage.
        let percent = metric.amount().filter(|_| metric.exported("metric_target_type") == "utilization");
        let utilization = percent.map(|percent| percent as u32);
        let thresholds = vec![Threshold { resource, scope: Scope::Unknown, utilization, average_value: None }];
        all.push(Autoscaler { name: name.into(), target, thresholds, ..Autoscaler::default() });
    }
    all
}

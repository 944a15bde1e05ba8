//! A cluster as some manifests describe it, for resolving policies offline.

use crate::{convert, crd};
use k8s_openapi::{api::core::v1::PodTemplateSpec, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use trimtab_common::units::Time;
use trimtab_engine::{
    cluster::{Labels, Node, Selector, Workload, WorkloadId},
    event::Object,
    policy::{Head, Policies, PolicyStatus, ServiceGraph},
    report::declared_statuses,
    view::Cluster,
};

const API_VERSION: &str = "trimtab.dev/v1alpha1";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ManifestError(String);

#[derive(Default)]
pub struct Manifests {
    cluster: Cluster,
    policies: Policies,
    /// By UID: a policy that does not say when it was created is as old as its place.
    places: BTreeMap<String, i64>,
}

fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// The first field of `given` that did not survive being read.
fn unknown_field(given: &Value, known: &Value) -> Option<String> {
    match (given, known) {
        (Value::Object(given), Value::Object(known)) => {
            given.iter().filter(|(_, value)| !value.is_null()).find_map(|(key, value)| {
                known
                    .get(key)
                    .map_or(Some(String::new()), |known| unknown_field(value, known))
                    .map(|rest| format!(".{key}{rest}"))
            })
        }
        (Value::Array(given), Value::Array(known)) => {
            given.iter().zip(known).find_map(|(given, known)| unknown_field(given, known))
        }
        _ => None,
    }
}

fn strict<T: DeserializeOwned + Serialize>(
    document: &Value,
    convert: fn(T) -> Option<Object>,
) -> Result<Option<Object>, String> {
    let policy: T = typed(document)?;
    let known = json!(policy);
    unknown_field(&document["spec"], &known["spec"])
        .map_or_else(|| Ok(convert(policy)), |field| Err(format!("spec{field} is not a field")))
}

/// Labels that the selector matches.
fn labels_for(selector: &Selector) -> Labels {
    let wanted = selector.0.iter().filter(|term| !term.negated);
    wanted.map(|term| (term.key.clone(), term.values.iter().flatten().next().cloned().unwrap_or_default())).collect()
}

/// Helm values, a kustomization and the like are not. A policy that has lost its kind still is.
fn may_be_object(document: &Value) -> bool {
    let is_ours = document["apiVersion"].as_str().is_some_and(|version| version.starts_with("trimtab.dev"));
    is_ours || document["kind"].is_string() || (document["metadata"].is_object() && document["spec"].is_object())
}

fn template_of(workload: &Value) -> &Value {
    let spec = &workload["spec"];
    if workload["kind"] == "CronJob" { &spec["jobTemplate"]["spec"]["template"] } else { &spec["template"] }
}

/// What the adviser heeds of an object: a workload's template, an autoscaler, or a LimitRange.
pub fn for_advice(mut document: Value, namespace: &str) -> Option<Object> {
    document["metadata"] = json!({"name": document["metadata"]["name"], "namespace": namespace});
    let (meta, kind) = (typed(&document["metadata"]).ok()?, document["kind"].as_str()?.to_owned());
    match kind.as_str() {
        "LimitRange" => convert::limits::range(typed(&document).ok()?),
        "HorizontalPodAutoscaler" => {
            // Version 1 has no metrics, and with none it scales on CPU.
            let spec = document["spec"].as_object_mut()?;
            let percent = spec.get("targetCPUUtilizationPercentage").cloned().unwrap_or(json!(80));
            let target = json!({"type": "Utilization", "averageUtilization": percent});
            let on_cpu = json!([{"type": "Resource", "resource": {"name": "cpu", "target": target}}]);
            spec.entry("metrics").or_insert(on_cpu);
            document["apiVersion"] = json!("autoscaling/v2");
            convert::autoscaler(typed(&document).ok()?)
        }
        _ => Some(Object::Workload(convert::workload(&kind, meta, typed(template_of(&document)).ok()?)?.into())),
    }
}

/// One policy, graph or plan, if nothing is wrong with it.
pub fn policy(document: &Value) -> Result<Object, String> {
    Manifests::default().object(document.clone(), "default")?.ok_or("it is no policy".into())
}

impl Manifests {
    /// Adds the documents of one YAML or JSON file. Objects with no namespace are in `namespace`.
    pub fn read(&mut self, text: &str, namespace: &str) -> Result<(), ManifestError> {
        let budget = serde_saphyr::budget! { max_documents: 100_000, max_nodes: 10_000_000, max_events: 30_000_000 };
        let options = serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
        let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)
            .map_err(|error| ManifestError(error.to_string()))?;
        for (document, number) in documents.into_iter().zip(1..) {
            let items = document["items"]
                .as_array()
                .filter(|_| document["kind"].as_str().is_some_and(|kind| kind.ends_with("List")));
            for item in items.cloned().unwrap_or_else(|| vec![document.clone()]) {
                let what = [&item["kind"], &item["metadata"]["name"]]
                    .map(|part| part.as_str().map(|text| format!(" {text}")).unwrap_or_default())
                    .concat();
                self.add(item, namespace)
                    .map_err(|cause| ManifestError(format!("document {number}{what}: {cause}")))?;
            }
        }
        Ok(())
    }

    fn add(&mut self, document: Value, namespace: &str) -> Result<(), String> {
        if !may_be_object(&document) {
            return Ok(());
        }
        // Of a workload that is there twice, one is a patch.
        let is_whole = !document["spec"]["selector"].is_null() || !document["spec"]["schedule"].is_null();
        match self.object(document, namespace)? {
            Some(Object::Workload(workload)) if !is_whole && self.cluster.has_workload(&workload.id) => {}
            Some(object) => self.put(object),
            None => {}
        }
        Ok(())
    }

    fn object(&mut self, mut document: Value, namespace: &str) -> Result<Option<Object>, String> {
        let kind = document["kind"].as_str().ok_or("it has no kind, so it is not a Kubernetes object")?.to_owned();
        let is_ours = document["apiVersion"].as_str().is_some_and(|version| version.starts_with("trimtab.dev"));
        let is_policy = matches!(kind.as_str(), "WorkloadPolicy" | "NodePolicy" | "ServiceGraph" | "PowerPlan")
            && (is_ours || document["apiVersion"].is_null());
        if is_ours && !is_policy && kind != "Pause" {
            return Err("Trimtab's kinds are WorkloadPolicy, NodePolicy, ServiceGraph, PowerPlan and Pause".into());
        } else if !(is_policy || kind == "Node" || WorkloadId::KINDS.contains(&kind.as_str())) {
            return Ok(None);
        } else if is_policy && document["apiVersion"] != API_VERSION {
            return Err(format!("apiVersion must be {API_VERSION}"));
        }
        let mut meta: ObjectMeta = typed(&document["metadata"]).map_err(|cause| format!("metadata: {cause}"))?;
        let name = meta.name.clone().ok_or("metadata.name is missing")?;
        meta.namespace = (!matches!(kind.as_str(), "Node" | "NodePolicy" | "PowerPlan"))
            .then(|| meta.namespace.unwrap_or(namespace.into()));
        meta.uid = Some(format!("{kind}/{}/{name}", meta.namespace.as_deref().unwrap_or_default()));
        document["metadata"] = json!(meta);
        if document["spec"].is_null() {
            document["spec"] = json!({});
        }
        let mut object = match kind.as_str() {
            "WorkloadPolicy" => strict::<crd::WorkloadPolicy>(&document, convert::workload_policy)?,
            "NodePolicy" => strict::<crd::NodePolicy>(&document, convert::node_policy)?,
            "ServiceGraph" => strict::<crd::graph::ServiceGraph>(&document, convert::service_graph)?,
            "PowerPlan" => strict::<crd::power::PowerPlan>(&document, convert::power_plan)?,
            "Node" => Some(Object::Node(Node { name, labels: meta.labels.unwrap_or_default(), ..Node::default() })),
            _ => {
                let template = PodTemplateSpec { metadata: typed(&template_of(&document)["metadata"])?, spec: None };
                convert::workload(&kind, meta, template).map(|it| Object::Workload(it.into()))
            }
        };
        match &mut object {
            Some(Object::WorkloadPolicy(policy)) => self.file(&mut policy.head)?,
            Some(Object::NodePolicy(policy)) => self.file(&mut policy.head)?,
            Some(Object::Graph(graph)) => graph.head.fault.clone().map_or(Ok(()), Err)?,
            Some(Object::PowerPlan(plan)) => plan.head.fault.clone().map_or(Ok(()), Err)?,
            _ => {}
        }
        Ok(object)
    }

    fn file(&mut self, head: &mut Head) -> Result<(), String> {
        let next = self.places.len() as i64;
        let place = *self.places.entry(head.uid.clone()).or_insert(next);
        if head.created == Time::default() {
            head.created = Time(i64::MAX / 2 + place);
        }
        head.fault.clone().map_or(Ok(()), |fault| Err(format!("spec.{fault}")))
    }

    fn put(&mut self, object: Object) {
        match object {
            Object::Node(_) | Object::Workload(_) => self.cluster.put(object),
            _ => drop(self.policies.put(object)),
        }
    }

    /// With no workloads at all, or no nodes, each policy is taken to match one that fits it.
    fn imagine(&mut self) {
        let any_of = |head: &Head| format!("(any of policy {})", head.name);
        if self.workloads() == 0 {
            for policy in self.policies.workload_policies() {
                let id = WorkloadId {
                    namespace: policy.head.namespace.clone().unwrap_or_default(),
                    kind: policy.target.kind.clone().unwrap_or("Deployment".into()),
                    name: policy.target.name.clone().unwrap_or_else(|| any_of(&policy.head)),
                };
                let workload = Workload { id, labels: labels_for(&policy.selector), ..Workload::default() };
                self.cluster.put(Object::Workload(workload.into()));
            }
        }
        if self.cluster.nodes().len() == 0 {
            for policy in self.policies.node_policies() {
                let name = policy.node.clone().unwrap_or_else(|| any_of(&policy.head));
                self.cluster.put(Object::Node(Node { name, labels: labels_for(&policy.selector), ..Node::default() }));
            }
        }
    }

    pub fn graphs(&self) -> impl Iterator<Item = &ServiceGraph> {
        self.policies.graphs().values()
    }

    pub fn workloads(&self) -> usize {
        self.cluster.workloads().count()
    }

    /// In the order of the files.
    pub fn resolve(mut self) -> Vec<PolicyStatus> {
        self.imagine();
        self.policies.reindex();
        let mut statuses = declared_statuses(&self.policies, &self.cluster);
        statuses.sort_by_key(|status| self.places.get(&status.uid).copied());
        statuses
    }
}

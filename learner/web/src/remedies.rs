//! The three routes of DRL-RMS: setting a quota, asking how to meet one, and correcting the answer.

use crate::{Learner, Question, Refusal, ask};
use axum::Json;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use trimtab_common::{
    remedy::{Action, Squeeze},
    topic::check_node_name,
};
use trimtab_engine::Prediction;
use trimtab_engine::view::Predictor;
use utoipa::ToSchema;

/// Of a name: a namespace, a kind and a workload.
const LONGEST: usize = 400;

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Node,
    Namespace,
    Deployment,
}

#[derive(Deserialize, ToSchema)]
pub struct Limits {
    scope: Scope,
    /// Left out or empty, `default` for a deployment.
    namespace: Option<String>,
    node_name: Option<String>,
    deployment_name: Option<String>,
    resources: Resources,
}

#[derive(Deserialize, ToSchema)]
struct Resources {
    #[serde(rename = "resourceQuota")]
    quota: Shares,
}

/// Shares of use, above 0 and up to 10. One that is left out gets no quota.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Shares {
    cpu: Option<f64>,
    memory: Option<f64>,
}

/// A `WorkloadPolicy`, or with no namespace a `NodePolicy`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Policy {
    pub namespace: Option<String>,
    pub name: String,
    #[schema(value_type = Object)]
    pub spec: Value,
}

fn name(field: &str, given: Option<String>) -> Result<String, Refusal> {
    let valid = given.filter(|name| check_node_name(name).is_ok() && name.len() <= 230);
    valid.ok_or_else(|| {
        Refusal::Invalid(format!(
            "{field}: this scope needs a Kubernetes name of lower-case letters, digits, dashes and dots"
        ))
    })
}

impl Limits {
    fn policy(self) -> Result<Policy, Refusal> {
        let mut quota = BTreeMap::new();
        for (resource, share) in [("cpu", self.resources.quota.cpu), ("memory", self.resources.quota.memory)] {
            match share {
                Some(share) if share > 0.0 && share <= 10.0 => quota.insert(resource, json!({"ofUsage": share})),
                Some(share) => {
                    return Err(Refusal::Invalid(format!(
                        "resourceQuota.{resource}: {share} is not a share of use above 0 and up to 10, such as 0.85"
                    )));
                }
                None => None,
            };
        }
        let mut spec = json!({"mode": "Enforce", "allow": ["Resize", "Move", "Scale"], "quota": quota});
        let (namespace, suffix) = match self.scope {
            Scope::Node => {
                let node = name("node_name", self.node_name)?;
                spec["nodeName"] = json!(node);
                (None, format!("node-{node}"))
            }
            Scope::Namespace => (Some(name("namespace", self.namespace)?), "namespace".into()),
            Scope::Deployment => {
                let deployment = name("deployment_name", self.deployment_name)?;
                spec["target"] = json!({"kind": "Deployment", "name": deployment});
                let namespace = self.namespace.filter(|name| !name.is_empty()).or(Some("default".into()));
                (Some(name("namespace", namespace)?), format!("deployment-{deployment}"))
            }
        };
        Ok(Policy { namespace, name: format!("limits-{suffix}"), spec })
    }
}

/// Create or update a policy that enforces a quota, and allows all four actions
#[utoipa::path(put, path = "/set-limits", request_body = Limits, responses(
    (status = OK, body = Policy, description = "The policy"), (status = UNPROCESSABLE_ENTITY, body = String, description = "The field and the cause")))]
pub async fn set_limits(learner: Learner, Json(limits): Json<Limits>) -> Result<Json<Policy>, Refusal> {
    let policy = limits.policy()?;
    ask(learner, |reply| Question::SetLimits(policy.clone(), reply)).await.map(|()| Json(policy))
}

/// A workload as `NAMESPACE/NAME`, or any other name or number, which then stands for itself.
#[derive(Clone, Deserialize, Serialize, ToSchema)]
#[serde(untagged, expecting = "a name or a whole number")]
enum Id {
    Number(i64),
    Name(String),
}

impl Id {
    fn text(&self) -> Result<String, Refusal> {
        match self {
            Self::Number(number) => Ok(number.to_string()),
            Self::Name(name) if (1..=LONGEST).contains(&name.len()) => Ok(name.clone()),
            Self::Name(_) => Err(Refusal::Invalid(format!("an id has 1 to {LONGEST} characters"))),
        }
    }
}

/// Sums over the replicas, in cores and MiB. Latencies are in seconds: 0 is unknown, and a latest of -1 is no answer.
#[derive(Deserialize, ToSchema)]
pub struct Case {
    deployment_id: Id,
    replicas: u32,
    initial_cpu_usage: f64,
    applied_cpu_usage: f64,
    initial_memory_usage: f64,
    applied_memory_usage: f64,
    initial_avg_latency: f64,
    latest_avg_latency: f64,
}

impl Case {
    fn squeeze(&self) -> Result<Squeeze, Refusal> {
        let latest =
            if self.latest_avg_latency == -1.0 { 8.0 * self.initial_avg_latency } else { self.latest_avg_latency };
        let squeeze = Squeeze {
            replicas: self.replicas,
            cpu: [self.initial_cpu_usage, self.applied_cpu_usage],
            memory: [self.initial_memory_usage, self.applied_memory_usage],
            latency: [self.initial_avg_latency, latest],
            held: None,
        };
        let pairs = [("cpu_usage", squeeze.cpu), ("memory_usage", squeeze.memory), ("avg_latency", squeeze.latency)];
        match pairs.into_iter().find(|(_, pair)| !pair.iter().all(|value| (0.0..=1e9).contains(value))) {
            _ if !(1..=10_000).contains(&self.replicas) => Err(Refusal::Invalid("replicas: give 1 to 10,000".into())),
            Some((name, _)) => Err(Refusal::Invalid(format!("both values of {name} must be from 0 to a billion"))),
            None => Ok(squeeze),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Answer {
    /// For `/feedback`.
    id: Id,
    /// 0 resize, 1 migrate, 2 scale up, 3 scale down.
    predicted_class: u8,
    action: String,
    /// For each class. 0.2 is about a fifth more latency, and 2 is down.
    harms: [f32; 4],
    /// `meta`, `specialist` or `rule`.
    #[schema(value_type = String)]
    basis: Predictor,
}

fn answer(id: Id, Prediction { action, harms, basis }: Prediction) -> Json<Answer> {
    Json(Answer { id, predicted_class: action as u8, action: action.to_string(), harms: harms.0, basis })
}

/// The least harmful way to meet a quota
#[utoipa::path(post, path = "/predict", request_body = Case, responses(
    (status = OK, body = Answer, description = "The prediction"), (status = UNPROCESSABLE_ENTITY, body = String, description = "The field and the cause")))]
pub async fn predict(learner: Learner, Json(case): Json<Case>) -> Result<Json<Answer>, Refusal> {
    let (name, squeeze) = (case.deployment_id.text()?, case.squeeze()?);
    Ok(answer(case.deployment_id, ask(learner, |reply| Question::Predict(name, squeeze, reply)).await?))
}

#[derive(Deserialize, ToSchema)]
pub struct Feedback {
    /// The `deployment_id` of a prediction.
    id: Id,
    correct_label: usize,
    /// Its size, up to 1, says how firm the correction is. Its sign does not count.
    reward: f64,
}

/// Correct the last prediction for a workload. Only its specialist learns
#[utoipa::path(post, path = "/feedback", request_body = Feedback, responses(
    (status = OK, body = Answer, description = "The prediction as it is now"),
    (status = NOT_FOUND, body = String, description = "Nothing was predicted for that id"),
    (status = UNPROCESSABLE_ENTITY, body = String, description = "The field and the cause")))]
pub async fn feedback(
    learner: Learner,
    Json(Feedback { id, correct_label, reward }): Json<Feedback>,
) -> Result<Json<Answer>, Refusal> {
    let unknown =
        || Refusal::Invalid("correct_label: give 0 to resize, 1 to migrate, 2 to scale up or 3 to scale down".into());
    let (name, action) = (id.text()?, *Action::ALL.get(correct_label).ok_or_else(unknown)?);
    Ok(answer(id, ask(learner, |reply| Question::Feedback(name, action, reward, reply)).await?))
}

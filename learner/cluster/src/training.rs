//! Starts a Job that trains a graph's model, from a PodTemplate that the chart provides.

use crate::{Client, Error, failed};
use k8s_openapi::api::{
    batch::v1::{Job, JobSpec},
    core::v1::PodTemplate,
};
use kube::{
    Api, Resource,
    api::{ObjectMeta, PostParams},
};

const NAME: &str = "trimtab-training";
/// The learner gives up on it after as long, and it is deleted as long after its end.
const SECONDS: i32 = 3600;

/// `arguments` are for `trimtab`.
pub async fn start(client: &Client, namespace: &str, arguments: Vec<String>) -> Result<(), Error> {
    let found = Api::<PodTemplate>::namespaced(client.clone(), namespace).get(NAME).await;
    let found = found.map_err(failed("read the PodTemplate that the chart's training.jobs adds"))?;
    let mut template = found.template.clone().unwrap_or_default();
    for container in template.spec.iter_mut().flat_map(|pod| pod.containers.first_mut()) {
        container.args = Some(arguments.clone());
    }
    let metadata = ObjectMeta {
        generate_name: Some(format!("{NAME}-")),
        labels: found.metadata.labels.clone(),
        owner_references: found.owner_ref(&()).map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    let spec = JobSpec {
        template,
        backoff_limit: Some(1),
        active_deadline_seconds: Some(SECONDS.into()),
        ttl_seconds_after_finished: Some(SECONDS),
        ..JobSpec::default()
    };
    let (jobs, job) = (Api::namespaced(client.clone(), namespace), Job { metadata, spec: Some(spec), status: None });
    jobs.create(&PostParams::default(), &job).await.map(drop).map_err(failed("create the Job"))
}

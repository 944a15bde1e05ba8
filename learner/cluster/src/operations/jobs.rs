//! Starts Jobs that have waited.

use super::{params, record};
use crate::{
    Client, Error, MANAGER,
    convert::{self, STARTED},
    failed,
};
use k8s_openapi::api::batch::v1::Job;
use kube::{
    Api, Resource,
    api::{ListParams, Patch},
    runtime::events::Recorder,
};
use serde_json::json;
use std::collections::BTreeSet;
use trimtab_engine::{
    cluster::{JobState, WorkloadId},
    event::Object,
};

pub async fn start(client: &Client, namespace: &str, name: &str, version: Option<&str>, why: &str) -> kube::Result<()> {
    let metadata = json!({"resourceVersion": version, "annotations": {STARTED: "true"}});
    let patch = Patch::Merge(json!({"metadata": metadata, "spec": {"suspend": false}}));
    let job = Api::<Job>::namespaced(client.clone(), namespace).patch(name, &params(), &patch).await?;
    drop(record(&Recorder::new(client.clone(), MANAGER.into()), &job.object_ref(&()), "Started", why, false).await);
    Ok(())
}

/// Starts all that wait, without a learner. Returns the CronJobs that have made such Jobs, and will make more.
pub async fn release_jobs(client: &Client) -> Result<BTreeSet<WorkloadId>, Error> {
    let jobs = Api::<Job>::all(client.clone()).list(&ListParams::default()).await.map_err(failed("list the Jobs"))?;
    let mut cron_jobs = BTreeSet::new();
    for object in jobs.into_iter().filter_map(convert::job) {
        let Object::Job(job) = object else { continue };
        if job.state == JobState::Waiting {
            let started = start(client, &job.family.namespace, &job.name, None, "Trimtab is being removed").await;
            started.map_err(failed("start a Job that waits"))?;
        }
        if job.family.kind == "CronJob" {
            cron_jobs.insert(job.family);
        }
    }
    Ok(cron_jobs)
}

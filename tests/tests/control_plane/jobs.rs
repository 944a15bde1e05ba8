//! Jobs that can wait, against the real Job controller.

use crate::stage::*;

/// Returns its name. All are of one family.
fn create(stage: &Stage, finish_by: &str, cpu: &str) -> String {
    let container = json!({"name": "app", "image": "i", "resources": {"requests": {"cpu": cpu}}});
    let pod = json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "containers": [container]});
    let job = json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"generateName": "backup-", "annotations": {"trimtab.dev/finish-by": finish_by}},
        "spec": {"suspend": true, "template": {"metadata": {"labels": {"app": "backup"}}, "spec": pod}},
    });
    let file = stage.lab.data.path().join("job.json");
    std::fs::write(&file, job.to_string()).unwrap();
    stage.lab.kubectl(&["create", "--filename", file.to_str().unwrap(), "-o", "jsonpath={.metadata.name}"])
}

fn is_suspended(stage: &Stage, job: &str) -> bool {
    stage.lab.get(&["job", job])["spec"]["suspend"] == true
}

/// Returns the reason that its event gives.
fn wait_for_start(stage: &Stage, job: &str) -> String {
    let selector = format!("reportingComponent=trimtab,involvedObject.name={job}");
    let event = || stage.lab.get(&["events", "--field-selector", &selector])["items"][0]["message"].clone();
    let why = eventually(event, Value::is_string).to_string();
    assert!(!is_suspended(stage, job));
    why
}

fn wait_until_listed(stage: &Stage, job: &str) {
    eventually(
        || stage.status()["waiting_jobs"].to_string(),
        |jobs| jobs.contains(job) && jobs.contains("waits for room"),
    );
    assert!(is_suspended(stage, job));
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_job_waits_for_room_and_is_started_by_its_deadline_a_pause_or_an_uninstall() {
    const FAR: &str = "2100-01-01T00:00:00Z";
    let mut stage = Stage::new("jobs");
    stage.wait_for_new_nodes();
    let first = create(&stage, FAR, "1");
    assert!(wait_for_start(&stage, &first).contains("no past run"));
    stage.set_status(&stage.scheduled("backup", 1)[0], json!({"phase": "Succeeded"}));
    stage.lab.kubectl(&["wait", "--for=condition=Complete", &format!("job/{first}")]);

    // The node has 4 cores.
    let large = create(&stage, FAR, "5");
    assert!(wait_for_start(&stage, &create(&stage, FAR, "1")).contains("have room"));
    assert!(wait_for_start(&stage, &create(&stage, "2020-01-01T06:00:00Z", "5")).contains("must finish by 06:00 UTC"));
    assert!(wait_for_start(&stage, &create(&stage, "by six", "5")).contains("is not a time such as 06:00"));
    wait_until_listed(&stage, &large);
    stage.lab.trimtab(&["pause"]);
    assert!(wait_for_start(&stage, &large).contains("paused"));
    stage.lab.trimtab(&["resume"]);

    let last = create(&stage, FAR, "5");
    stage.lab.kubectl(&["patch", "job", &large, "--patch", r#"{"spec": {"suspend": true}}"#]);
    wait_until_listed(&stage, &last);
    stage.lab.learner = None;
    stage.lab.trimtab(&["uninstall", "--force", "--wait", "1s"]);
    assert!(wait_for_start(&stage, &last).contains("being removed"));
    assert!(is_suspended(&stage, &large), "its user has suspended it");
}

//! Moves, with the real scheduler, ReplicaSet controller and disruption budgets.

use crate::stage::*;

#[test]
#[ignore = "needs the lab's control plane"]
fn the_only_replica_leaves_once_its_replacement_is_ready_and_its_budget_agrees() {
    let mut stage = Stage::new("only");
    let spare = stage.add_node();
    stage.run(&movable(stage.workload("Deployment", "web", declared())));
    let old = stage.lab.pod("web");
    stage.lab.kubectl(&["create", "pdb", "web", "--selector", "app=web", "--min-available", "2"]);
    let quota = "mode: Enforce, allow: [Move], quota: {memory: {limit: 10Mi}}";
    stage.lab.apply_policy("NodePolicy", &format!("{{nodeName: {}, {quota}}}", stage.node()));

    let is_new = |pod: &Value| name_of(pod) != name_of(&old);
    let new = stage.scheduled("web", 2).into_iter().find(is_new).unwrap();
    assert_eq!((&new["spec"]["nodeName"], stage.lab.replicas("web")), (&json!(spare), 1));
    stage.lab.start_learner(&[]);
    stage.start(&new, 0, true);
    stage.lab.wait_for_risk("disruption budget");
    assert_eq!(stage.lab.pods("web").len(), 2);

    stage.lab.kubectl(&["patch", "pdb", "web", "--patch", r#"{"spec": {"minAvailable": 1}}"#]);
    let adopted =
        |pod: &Value| pod["metadata"]["ownerReferences"][0]["controller"] == true && name_of(pod) == name_of(&new);
    eventually(|| stage.lab.pods("web"), |pods| pods.len() == 1 && adopted(&pods[0]));
    eventually(
        || stage.lab.journal("web"),
        |journal| journal.len() == 1 && journal[0]["outcome"]["state"] == "applied",
    );

    // Set aside by its user, it is no replacement again.
    stage.lab.kubectl(&["label", "pod", name_of(&new), "pod-template-hash-"]);
    std::thread::sleep(std::time::Duration::from_secs(3));
    let aside = stage.lab.pods("web").into_iter().find(|pod| name_of(pod) == name_of(&new)).unwrap();
    assert!(aside["metadata"]["labels"]["pod-template-hash"].is_null(), "{aside}");
}

#[test]
#[ignore = "needs the lab's control plane"]
fn the_only_replica_stays_with_the_reason_if_it_has_a_local_volume() {
    let mut stage = Stage::new("stays");
    stage.add_node();
    stage.deploy("Deployment", "web");
    let quota = "mode: Enforce, allow: [Move], quota: {memory: {limit: 10Mi}}";
    stage.lab.apply_policy("NodePolicy", &format!("{{nodeName: {}, {quota}}}", stage.node()));
    let status = stage.lab.wait_for_policy("nodepolicy/test", |status| status["conditions"][1]["status"] == "True");
    assert!(status["conditions"][1]["message"].to_string().contains("volume flags may be local"), "{status}");
    assert_eq!(stage.lab.pods("web").len(), 1);
}

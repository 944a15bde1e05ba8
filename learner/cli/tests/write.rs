//! `trimtab advise --write`, run as a user runs it. What needs Helm or Kustomize is in the tier `control-plane`.
#![allow(clippy::unwrap_used)]

use std::{fs, os::unix::fs::PermissionsExt};
use trimtab_e2e::repository::{Repository, deployment};

const DECLARED: &str = "
          resources:
            requests:
              cpu: '1'  # a guess
              memory: 400Mi
            limits: {memory: 512Mi}";

fn resized(text: &str) -> String {
    text.replace("'1'", "'254m'").replace("400Mi", "248Mi")
}

#[test]
fn only_sizes_change_and_a_second_run_changes_nothing() {
    let repository = Repository::new(&[("shop/cart/app", 0.2), ("shop/bare/app", 0.2), ("shop/lost/app", 0.2)]);
    let (cart, bare) = (format!("# Mine\n{}", deployment("cart", DECLARED)), deployment("bare", ""));
    repository.put("apps/all.yaml", &format!("{cart}---\n{bare}"));
    fs::set_permissions(repository.path("apps/all.yaml"), fs::Permissions::from_mode(0o664)).unwrap();

    let diff = repository.write(&["--dry-run"]);
    assert!(
        diff.starts_with("--- a/apps/all.yaml\n") && diff.contains("\n+              cpu: '254m'  # a guess\n"),
        "{diff}"
    );
    assert!(repository.get("apps/all.yaml").starts_with(&cart));

    let summary = repository.write(&[]);
    let added = "          resources:\n            requests:\n              cpu: 254m\n              memory: 248Mi\n";
    assert_eq!(repository.get("apps/all.yaml"), format!("{}---\n{bare}{added}", resized(&cart)));
    assert!(
        summary.contains("| shop/cart/app | 1000m → **254m** |") && summary.contains("used at most 200m"),
        "{summary}"
    );
    assert!(summary.contains("shop/lost/app: nothing here declares its workload"), "{summary}");
    assert_eq!(fs::metadata(repository.path("apps/all.yaml")).unwrap().permissions().mode() & 0o777, 0o664);
    assert_eq!(repository.write(&["--dry-run"]), "");
}

#[test]
fn what_is_close_young_or_no_quantity_is_left_and_listed() {
    let repository = Repository::new(&[("shop/close/app", 0.2), ("shop/templated/app", 0.2)]);
    repository.put("close.yaml", &deployment("close", "\n          resources: {requests: {cpu: 250m, memory: 256Mi}}"));
    repository.put("templated.yaml", &deployment("templated", &DECLARED.replace("'1'", "${CPU}")));
    repository.put("broken.yaml", "apiVersion: [");
    let summary = repository.write(&[]);
    for part in
        ["No size changes", "close to the advice", "${CPU}\", which is no quantity", "broken.yaml cannot be read"]
    {
        assert!(summary.contains(part), "{summary}");
    }

    let young = Repository::with_hours(&[("shop/cart/app", 0.2)], 12);
    young.put("cart.yaml", &deployment("cart", DECLARED));
    assert!(young.write(&[]).contains("less than a day"));
    assert_eq!(young.get("cart.yaml"), deployment("cart", DECLARED));
}

#[test]
fn a_file_shows_no_kills_so_it_raises_a_limit_but_never_lowers_one() {
    let repository = Repository::with_hours(&[("shop/roomy/app", 0.2), ("shop/tight/app", 0.2)], 8 * 24);
    repository.put("roomy.yaml", &deployment("roomy", DECLARED));
    repository.put("tight.yaml", &deployment("tight", "\n          resources: {limits: {memory: 210Mi}}"));
    repository.write(&[]);
    assert_eq!(repository.get("roomy.yaml"), resized(&deployment("roomy", DECLARED)));
    assert!(repository.get("tight.yaml").contains("{limits: {memory: 280Mi}, requests: {cpu: 254m, memory: 248Mi}}"));
}

#[test]
fn the_manifests_supply_the_limits_autoscalers_and_ranges_that_a_file_lacks() {
    let repository = Repository::new(&[("shop/capped/app", 0.2), ("shop/scaled/app", 0.2), ("shop/tiny/app", 0.01)]);
    let others = "apiVersion: autoscaling/v1\nkind: HorizontalPodAutoscaler\nmetadata: {name: a}\n\
        spec: {maxReplicas: 3, scaleTargetRef: {kind: Deployment, name: scaled}}\n---\n\
        apiVersion: v1\nkind: LimitRange\nmetadata: {name: b}\nspec: {limits: [{type: Container, min: {cpu: 0.1}}]}\n";
    repository.put("others.yaml", others);
    repository.put(
        "capped.yaml",
        &deployment("capped", "\n          resources: {requests: {cpu: 50m}, limits: {cpu: 150m}}"),
    );
    repository.put("scaled.yaml", &deployment("scaled", DECLARED));
    repository.put("tiny.yaml", &deployment("tiny", DECLARED));
    repository.write(&[]);
    assert!(repository.get("capped.yaml").contains("{requests: {cpu: 150m, memory: 248Mi}, limits: {cpu: 150m}}"));
    assert_eq!(repository.get("scaled.yaml"), deployment("scaled", &DECLARED.replace("400Mi", "248Mi")));
    assert!(repository.get("tiny.yaml").contains("'100m'"));
}

#[test]
fn a_manifest_for_two_namespaces_does_for_the_larger_and_one_of_two_clusters_is_not_guessed() {
    let repository = Repository::new(&[("test/cart/app", 0.01), ("shop/cart/app", 0.2), ("shop/web/app", 0.2)]);
    repository.put("cart.yaml", &deployment("cart", DECLARED));
    repository.put("east/web.yaml", &deployment("web", DECLARED));
    repository.put("west/web.yaml", &deployment("web", DECLARED));
    assert!(repository.write(&[]).contains("both east/web.yaml and west/web.yaml declare it"));
    assert_eq!(repository.get("cart.yaml"), resized(&deployment("cart", DECLARED)));
    assert_eq!(repository.get("east/web.yaml"), deployment("web", DECLARED));
}

#[test]
fn a_rollout_is_sized_in_its_own_template_or_in_the_one_that_it_refers_to() {
    let repository = Repository::new(&[("shop/canary/app", 0.2), ("shop/green/app", 0.2)]);
    let rollout = deployment("canary", DECLARED).replace("kind: Deployment", "kind: Rollout");
    let referring = "kind: Rollout\nmetadata: {name: green}\nspec: {selector: {}, workloadRef: {name: web}}\n";
    let all = [rollout, referring.into(), deployment("web", DECLARED)].join("---\n");
    repository.put("all.yaml", &all);
    repository.write(&[]);
    assert_eq!(repository.get("all.yaml"), resized(&all));
}

#[test]
fn the_values_of_a_release_are_edited_only_under_a_key_that_is_there() {
    let names = ["shop/podinfo/podinfo", "shop/db-redis-master/redis", "shop/db-redis-replica/redis"];
    let repository = Repository::new(&names.map(|name| (name, 0.2)));
    let flux = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: podinfo, namespace: shop}\nspec:\n  \
        chart: {spec: {chart: podinfo}}\n  values:\n    resources:\n      requests: {cpu: '1', memory: 400Mi}\n";
    let k3s = "apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: db, namespace: kube-system}\nspec:\n  \
        chart: oci://example.test/redis\n  targetNamespace: shop\n  valuesContent: |-\n    master:  # one\n      \
        resources:\n        requests: {cpu: '1', memory: 400Mi}\n";
    repository.put("flux.yaml", flux);
    repository.put("k3s.yaml", k3s);

    let summary = repository.write(&[]);
    assert_eq!([repository.get("flux.yaml"), repository.get("k3s.yaml")], [flux, k3s].map(resized));
    assert!(
        summary.contains("chosen by name") && summary.contains("db-redis-replica/redis: k3s.yaml has no key"),
        "{summary}"
    );
}

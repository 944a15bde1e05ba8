//! `trimtab advise --write`, judged by what Kustomize and Helm then make.

use serde_json::Value;
use std::process::Command;
use trimtab_e2e::{
    repository::{Repository, deployment},
    stdout,
};

const DECLARED: &str = "\n          resources:\n            requests: {cpu: 1, memory: 248Mi}";

/// The CPU request of each Deployment that a command prints.
fn requests(command: &mut Command) -> Vec<String> {
    let made: Vec<Value> = serde_saphyr::from_multiple(&stdout(command)).unwrap();
    let request =
        |it: &Value| it["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"].to_string();
    made.iter().filter(|it| it["kind"] == "Deployment").map(|it| request(it).replace('"', "")).collect()
}

fn built(repository: &Repository, folder: &str) -> Vec<String> {
    requests(Command::new("kubectl").arg("kustomize").arg(repository.path(folder)))
}

fn with_base(containers: &[(&str, f64)]) -> Repository {
    let repository = Repository::new(containers);
    repository.put("base/web.yaml", &deployment("web", DECLARED));
    repository.put("base/kustomization.yaml", "resources: [web.yaml]\n");
    repository
}

#[test]
#[ignore = "needs the lab's control plane"]
fn each_overlay_gets_its_own_size_where_it_declares_one_or_else_in_a_new_patch() {
    let repository = with_base(&[("merged/web/app", 0.2), ("listed/new-web/app", 0.04), ("plain/web/app", 0.09)]);
    let overlay = |name: &str, more: &str| {
        repository
            .put(&format!("{name}/kustomization.yaml"), &format!("namespace: {name}\nresources:\n- ../base\n{more}"));
    };
    overlay("merged", "patches:\n- path: size.yaml\n");
    repository.put("merged/size.yaml", &deployment("web", &DECLARED.replace("cpu: 1", "cpu: 2")));
    let operation =
        "    - op: replace\n      path: /spec/template/spec/containers/0/resources/requests/cpu\n      value: 3\n";
    overlay("listed", &format!("namePrefix: new-\npatches:\n- target: {{kind: Deployment}}\n  patch: |-\n{operation}"));
    overlay("plain", "");
    overlay("other", "");

    repository.write(&[]);
    let all = ["merged", "listed", "plain", "other"].map(|overlay| built(&repository, overlay).remove(0));
    assert_eq!(all, ["254m", "64m", "126m", "1"]);
    assert!(
        repository.get("merged/size.yaml").contains("254m")
            && repository.get("listed/kustomization.yaml").contains("value: 64m")
    );
    assert_eq!(repository.write(&["--dry-run"]), "");
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_base_is_edited_for_its_only_overlay_but_never_outside_the_folder() {
    for (folder, in_base) in [("", "254m"), ("shop", "1")] {
        let repository = with_base(&[("shop/web/app", 0.2)]);
        repository.put("shop/kustomization.yaml", "namespace: shop\nresources: [../base]\n");
        repository.write_within(folder, &[]);
        assert_eq!([built(&repository, "shop"), built(&repository, "base")], [["254m"], [in_base]]);
    }
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_stock_chart_is_edited_at_the_key_that_it_reads() {
    let repository = Repository::new(&[("shop/front-web/web", 0.2)]);
    repository.put("README", "");
    stdout(Command::new("helm").arg("create").arg(repository.path("web")));
    let values = repository.get("web/values.yaml") + "web:\n  resources: {}\n";
    repository.put("web/values.yaml", &values);

    repository.write(&[]);
    let set = "\nresources:\n  requests:\n    cpu: 254m\n    memory: 248Mi\n";
    assert_eq!(repository.get("web/values.yaml"), values.replace("\nresources: {}\n", set));
    assert_eq!(requests(Command::new("helm").args(["template", "front"]).arg(repository.path("web"))), ["254m"]);
    assert_eq!(repository.write(&["--dry-run"]), "");
}

#[test]
#[ignore = "needs the lab's control plane"]
fn a_release_of_a_chart_at_hand_gets_values_of_its_own_and_a_size_that_no_key_sets_is_listed() {
    let repository = Repository::new(&[("shop/api/app", 0.2), ("shop/fixed/app", 0.2)]);
    repository.put("chart/Chart.yaml", "apiVersion: v2\nname: shop\nversion: 1.0.0\n");
    repository.put("chart/values.yaml", "backend:\n  sizes: {requests: {cpu: 1}}\n");
    repository.put(
        "chart/templates/api.yaml",
        &deployment("api", "\n          resources: {{ toJson .Values.backend.sizes }}"),
    );
    repository.put("chart/templates/fixed.yaml", &deployment("fixed", DECLARED));
    let release = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: shop, namespace: shop}\n\
        spec:\n  chart: {spec: {chart: ./chart}}\n";
    repository.put("release.yaml", release);

    assert!(repository.write(&[]).contains("shop/fixed/app: in the chart chart, no key of the values has an effect"));
    let values =
        "  values:\n    backend:\n      sizes:\n        requests:\n          cpu: 254m\n          memory: 248Mi\n";
    assert_eq!(repository.get("release.yaml"), format!("{release}{values}"));
}

//! The extender, behind a real scheduler that has the shipped configuration.

use crate::stage::*;
use std::{collections::BTreeSet, fs, net::TcpListener, time::Instant};

const FLAGS: [&str; 6] =
    ["--extender-listen", "127.0.0.1:8444", "--extender-secret", "SECRET", "--user-network", "127.0.0.1"];
/// Each site's name, which is also its tenant, and its latency to any user.
const SITES: [(&str, &str); 5] = [("a", "6ms"), ("b", "9ms"), ("c", "22ms"), ("d", "40ms"), ("e", "48ms")];

struct Continuum {
    stage: Stage,
    _scheduler: Process,
}

impl Continuum {
    /// Ten nodes in each site. The first of each is tainted, and the second has another architecture.
    fn new(test: &str) -> Self {
        let mut stage = Stage { nodes: Vec::new(), lab: Lab::new(test) };
        stage.lab.start_learner(&FLAGS);
        let node = |(site, latency): (&str, &str), index| {
            let labels = json!({
                "topology.kubernetes.io/zone": site, "trimtab.dev/tenant": site, "continuum": "yes",
                "kubernetes.io/arch": if index == 1 { "amd64" } else { "arm64" }, "kubernetes.io/hostname": format!("{site}{index}"),
            });
            let annotations =
                json!({"trimtab.dev/latency": latency, "trimtab.dev/price": if index < 5 { "0.02" } else { "0.2" }});
            let taints: Vec<_> =
                (index == 0).then(|| json!({"key": "gpu", "effect": "NoSchedule"})).into_iter().collect();
            let capacity = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
            json!({
                "apiVersion": "v1", "kind": "Node", "spec": {"taints": taints},
                "metadata": {"name": format!("{site}{index}"), "labels": labels, "annotations": annotations},
                "status": {"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]},
            })
        };
        let nodes: Vec<_> = SITES.iter().flat_map(|site| (0..10).map(|index| node(*site, index))).collect();
        stage.lab.apply(json!({"apiVersion": "v1", "kind": "List", "items": nodes}));
        stage.wait_for_new_nodes();

        // It serves only the pods that name it, and leaves the others to the lab's own.
        let (path, kubeconfig) = (stage.lab.data.path().join("scheduler.yaml"), std::env::var("KUBECONFIG").unwrap());
        let config = include_str!("../../../k3s/scheduler.yaml")
            .replace("/var/lib/rancher/k3s/server/cred/scheduler.kubeconfig", &kubeconfig)
            .replace("10.43.0.84", "127.0.0.1");
        fs::write(&path, config + "profiles: [{schedulerName: edge}]\nleaderElection: {leaderElect: false}\n").unwrap();
        let scheduler =
            Process::start(Command::new("kube-scheduler").args(["--secure-port", "0", "--config"]).arg(path));
        Self { stage, _scheduler: scheduler }
    }

    /// `wishes` are annotations without their prefix.
    fn deployment(name: &str, replicas: usize, cpu: &str, wishes: &[(&str, &str)]) -> Value {
        let mut workload = trimtab_e2e::lab::workload(
            "Deployment",
            name,
            "",
            json!({"requests": {"cpu": cpu, "memory": "128Mi"}}),
            "",
        );
        workload["spec"]["replicas"] = json!(replicas);
        let template = &mut workload["spec"]["template"];
        template["metadata"]["annotations"] =
            wishes.iter().map(|(key, value)| (format!("trimtab.dev/{key}"), *value)).collect();
        let pod = &mut template["spec"];
        (pod["schedulerName"], pod["terminationGracePeriodSeconds"]) = (json!("edge"), json!(0));
        (pod["nodeSelector"], pod["tolerations"]) = (json!({"kubernetes.io/arch": "arm64"}), json!([]));
        (pod["volumes"], pod["containers"][0]["volumeMounts"]) = (json!([]), json!([]));
        workload
    }

    /// The nodes that its pods get.
    fn run(&self, workload: &Value) -> BTreeSet<String> {
        self.stage.lab.apply(workload);
        nodes_of(&self.stage.scheduled(name_of(workload), workload["spec"]["replicas"].as_u64().unwrap() as usize))
    }

    fn declare(&self, site: &str, latency: &str) {
        let (selector, annotation) =
            (format!("topology.kubernetes.io/zone={site}"), format!("trimtab.dev/latency={latency}"));
        self.stage.lab.kubectl(&["annotate", "nodes", "--overwrite", "--selector", &selector, &annotation]);
    }
}

impl Drop for Continuum {
    fn drop(&mut self) {
        drop(Command::new("kubectl").args(["delete", "nodes", "--wait=false", "--selector", "continuum"]).output());
    }
}

fn nodes_of(pods: &[Value]) -> BTreeSet<String> {
    pods.iter().map(|pod| pod["spec"]["nodeName"].as_str().unwrap_or_default().into()).collect()
}

const NEAR: [(&str, &str); 3] = [("latency-soft", "10ms"), ("latency-hard", "30ms"), ("tenant", "b")];

#[test]
#[ignore = "needs the lab's control plane"]
fn pods_land_by_intent_and_pack_while_the_schedulers_own_rules_hold() {
    let mut all = Continuum::new("intent");
    // Its own tenant's site, and there the cheap nodes that have neither the taint nor the other architecture.
    let packed = all.run(&Continuum::deployment("web", 16, "500m", &NEAR));
    assert!(packed.len() == 2 && packed.iter().all(|node| ["b2", "b3", "b4"].contains(&node.as_str())), "{packed:?}");
    assert!(all.run(&Continuum::deployment("plain", 10, "100m", &[])).len() >= 8);

    let mut apart = Continuum::deployment("apart", 3, "100m", &NEAR);
    let term =
        json!({"labelSelector": {"matchLabels": {"app": "apart"}}, "topologyKey": "topology.kubernetes.io/zone"});
    apart["spec"]["template"]["spec"]["affinity"] =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    assert_eq!(all.run(&apart).iter().map(|node| &node[..1]).collect::<String>(), "abc");

    all.run(&Continuum::deployment("typo", 1, "100m", &[("latency-hard", "1 fortnight")]));
    eventually(
        || all.stage.lab.events(),
        |reasons| reasons.contains(&"BadIntent".into()) && reasons.contains(&"Placed".into()),
    );

    all.stage.lab.apply(Continuum::deployment("robot", 1, "100m", &[("latency-hard", "2ms")]));
    let why = "no site is within its hard latency limit of 2.0ms; the nearest is at 6.0ms";
    eventually(
        || all.stage.lab.pod("robot")["status"].take(),
        |it| it["phase"] == "Pending" && it["conditions"].to_string().contains(why),
    );
    all.declare("e", "1ms");
    assert!(nodes_of(&all.stage.scheduled("robot", 1)).iter().all(|node| node.starts_with('e')));

    let recorded = eventually(
        || all.stage.lab.api().get("/api/v1/placements").json()["placements"].take(),
        |it| it[0]["site"] == "e",
    );
    assert_eq!(recorded.as_array().unwrap().len(), 20);
    let out = all.stage.lab.data.path().join("own.ttm");
    let train = ["train", "placement", "--cluster", "--steps", "20", "--out", out.to_str().unwrap()];
    let id = all.stage.lab.trimtab(&train)["id"].take();
    all.stage.lab.start_learner(&FLAGS);
    assert_eq!(all.stage.lab.trimtab(&["status"])["placement_model"], id);

    // Only by preemption could these get a far node, and only the second may go there.
    let on_one_node = |name, wishes: &[_]| {
        let mut workload = Continuum::deployment(name, 1, "3", wishes);
        let pod = &mut workload["spec"]["template"]["spec"];
        pod["nodeSelector"]["kubernetes.io/hostname"] = json!("d9");
        pod["priorityClassName"] = json!((name != "meek").then_some("urgent"));
        workload
    };
    all.stage.lab.apply(json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "urgent"}, "value": 1000}));
    all.run(&on_one_node("meek", &[]));
    all.stage.lab.apply(on_one_node("picky", &NEAR));
    eventually(|| all.stage.lab.pod("picky")["status"]["conditions"].to_string(), |it| it.contains("Unschedulable"));
    assert!(all.stage.lab.pod("picky")["status"]["nominatedNodeName"].is_null());
    assert_eq!(all.stage.lab.pod("meek")["spec"]["nodeName"], "d9");
    assert_eq!(all.run(&on_one_node("easy", &[("latency-hard", "45ms")])), ["d9".to_owned()].into());

    all.stage.lab.learner = None;
    assert!(all.run(&Continuum::deployment("alone", 4, "100m", &NEAR)).len() > 1);
}

#[test]
#[ignore = "needs the lab's control plane"]
fn the_pods_of_a_user_who_moves_away_follow_and_no_others_move() {
    let all = Continuum::new("moving");
    let (lab, users) = (&all.stage.lab, (0..10).map(|user| format!("user{user}")).collect::<Vec<_>>());
    let from_a = |first: &str| {
        format!("user0={first}, {}", users[1..].iter().map(|user| format!("{user}=6ms")).collect::<Vec<_>>().join(", "))
    };
    all.declare("a", &from_a("6ms"));
    lab.apply_policy("WorkloadPolicy", "{mode: Enforce, allow: [Move]}");
    let deployments = users
        .iter()
        .map(|user| Continuum::deployment(user, 15, "150m", &[NEAR[0], NEAR[1], ("tenant", "a"), ("user", user)]));
    lab.apply(json!({"apiVersion": "v1", "kind": "List", "items": deployments.collect::<Vec<_>>()}));
    assert!(users.iter().flat_map(|user| nodes_of(&all.stage.scheduled(user, 15))).all(|node| node.starts_with('a')));

    all.declare("a", &from_a("45ms"));
    let began = Instant::now();
    let as_kubelets = || {
        let pods = lab.pods("user0");
        let is_new = |pod: &&Value| {
            pod["metadata"]["annotations"]["trimtab.dev/steered-to"].is_string() && pod["spec"]["nodeName"].is_string()
        };
        let new: Vec<_> =
            pods.iter().filter(is_new).filter(|pod| pod["status"]["phase"] != "Running").map(name_of).collect();
        let ready =
            json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}).to_string();
        if !new.is_empty() {
            lab.kubectl(&[&["patch", "pod", "--subresource", "status", "--patch", &ready], new.as_slice()].concat());
        }
        pods
    };
    eventually(as_kubelets, |pods| pods.len() == 15 && nodes_of(pods).iter().all(|node| node.starts_with('b')));
    println!("every pod is valid again after {:.1?}", began.elapsed());
    assert!(lab.journal("user0").iter().all(|entry| entry["cause"] == "latency") && lab.journal("user1").is_empty());
}

#[test]
#[ignore = "needs the lab's control plane"]
fn an_agent_measures_an_allowed_user_and_no_other() {
    let mut all = Continuum::new("survey");
    let node = all.stage.add_node();
    all.stage.lab.kubectl(&["label", "node", &node, "kubernetes.io/arch=arm64"]);
    let [allowed, other] = ["127.0.0.1:0", "127.0.0.2:0"].map(|address| TcpListener::bind(address).unwrap());
    let near = |name, user: &TcpListener| {
        Continuum::deployment(
            name,
            1,
            "100m",
            &[("latency-hard", "5ms"), ("user", &user.local_addr().unwrap().to_string())],
        )
    };
    all.run(&near("stranger", &other));
    // It is Pending until the first measurement, since no declared latency is so low.
    assert_eq!(all.run(&near("friend", &allowed)), [node].into());
    other.set_nonblocking(true).unwrap();
    assert!(allowed.accept().is_ok() && other.accept().is_err());
    assert!(all.stage.lab.events().contains(&"BadIntent".into()));
}

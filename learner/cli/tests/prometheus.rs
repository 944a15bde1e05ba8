//! `trimtab advise` on histories that have misled other tools, from a real Prometheus.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    process::Command,
    thread,
};
use trimtab_e2e::{
    history::{Container, DAY, HOUR, History, MIB, advise},
    http::Api,
    refusal, stdout,
};

struct Advice {
    json: Value,
    patches: Vec<Value>,
}

impl Advice {
    fn of(history: &History, flags: &[&str]) -> Self {
        Self::from(&history.serve().url(), flags)
    }

    fn from(url: &str, flags: &[&str]) -> Self {
        let [json, patches] = ["json", "patch"].map(|format| stdout(advise(url).args(flags).args(["-o", format])));
        Self { json: serde_json::from_str(&json).unwrap(), patches: serde_saphyr::from_multiple(&patches).unwrap() }
    }

    /// Of its container `app`.
    fn get(&self, workload: &str) -> &Value {
        let mut all = self.json["workloads"].as_array().unwrap().iter();
        all.find(|it| it["name"] == format!("shop/{workload}/app")).unwrap_or(&Value::Null)
    }

    fn says(&self, workload: &str, words: &str) -> bool {
        self.get(workload)["notes"].to_string().contains(words)
    }

    fn patch(&self, workload: &str) -> &Value {
        self.patches.iter().find(|it| it["metadata"]["name"] == workload).unwrap_or(&Value::Null)
    }

    fn pod(&self, workload: &str) -> &Value {
        let spec = &self.patch(workload)["spec"];
        &spec.pointer("/jobTemplate/spec").unwrap_or(spec)["template"]["spec"]
    }

    /// The requests of CPU and memory in its patch, and then the limits.
    fn sizes(&self, workload: &str) -> String {
        let resources = &self.pod(workload)["containers"][0]["resources"];
        let sizes =
            ["requests", "limits"].map(|list| ["cpu", "memory"].map(|it| resources[list][it].as_str().unwrap_or("-")));
        sizes.concat().join(" ")
    }
}

/// Those of [`app`] on less than a week, and on more.
const YOUNG: &str = "254m 248Mi - 512Mi";
const OLD: &str = "254m 248Mi - 280Mi";

fn app() -> Container {
    Container::new("app")
}

#[test]
#[ignore = "needs prometheus; tests/run runs it"]
fn kills_raise_a_limit_once_and_other_deaths_do_not() {
    let mut history = History::new(8, 300);
    for (name, reason, container) in [
        ("bursts", "OOMKilled", app()),
        ("crashes", "Error", app()),
        ("stillborn", "OOMKilled", Container { uses: None, ..app() }),
    ] {
        let pod = history.workload("Deployment", name, &[container]);
        history.deaths(&pod, reason, -5 * HOUR..0);
    }
    let labels =
        format!(r#"pod="{}",container="app",reason="OOMKilled""#, history.workload("Deployment", "once", &[app()]));
    history.add("kube_pod_container_status_last_terminated_reason", &labels, history.span.clone(), |_| 1.0);
    let small = Container { limits: [None, Some(256.0 * MIB)], ..app() };
    let pod = history.pod("Deployment", "mended", -8 * DAY..-2 * DAY, &[small]);
    history.deaths(&pod, "OOMKilled", -3 * DAY..-2 * DAY);
    history.pod("Deployment", "mended", -2 * DAY..0, &[app()]);
    history.state("kube_deployment_created", r#"deployment="mended""#, 1.0);

    let advice = Advice::of(&history, &[]);
    assert_eq!(advice.sizes("bursts"), "254m 400Mi - 1024Mi");
    assert!(advice.says("bursts", "OOM-killed 4 times"), "{}", advice.get("bursts"));
    assert_eq!([advice.sizes("crashes"), advice.sizes("once")], [OLD, YOUNG]);
    assert_eq!(advice.sizes("stillborn"), "- 400Mi - 1024Mi");
    assert_eq!(advice.sizes("mended"), "254m 400Mi - 512Mi");
}

#[test]
#[ignore = "needs prometheus; tests/run runs it"]
fn a_jvm_a_cache_and_a_guaranteed_pod_keep_what_they_need() {
    let mut history = History::new(8, 300);
    history.workload("Deployment", "java", &[Container { image: "example.test/keycloak:26", ..app() }]);
    let pod = history.workload("Deployment", "cache", &[Container { uses: Some([0.2, 505.0 * MIB]), ..app() }]);
    history.add("container_memory_rss", &format!(r#"pod="{pod}",container="app""#), -DAY..0, |_| 80.0 * MIB);
    let sizes = [Some(1.0), Some(1024.0 * MIB)];
    history.workload("StatefulSet", "db", &[Container { requests: sizes, limits: sizes, ..app() }]);
    history.workload("Deployment", "blind", &[Container { uses: Some([0.2, 0.0]), ..app() }]);

    history.workload("Deployment", "still", &[Container { uses: Some([0.0, 200.0 * MIB]), ..app() }]);
    let labels = format!(r#"pod="{}",container="app""#, history.workload("Deployment", "glitch", &[app()]));
    history.add("container_memory_working_set_bytes", &labels, -HOUR..300 - HOUR, |_| 1e13);

    let advice = Advice::of(&history, &[]);
    assert_eq!([advice.sizes("still"), advice.sizes("glitch")], ["- 248Mi - 280Mi", OLD]);
    assert_eq!(advice.sizes("java"), YOUNG);
    assert_eq!(advice.sizes("cache"), "254m 400Mi - 512Mi");
    assert_eq!(advice.sizes("db"), "1000m 280Mi 1000m 280Mi");
    assert_eq!(advice.sizes("blind"), "254m - - -");
    assert!(advice.says("blind", "no memory controller"));
}

#[test]
#[ignore = "needs prometheus; tests/run runs it"]
fn glitches_short_runs_and_throttling_do_not_distort_cpu() {
    let mut history = History::new(1, 60);
    let dips = |at: i64, counter: f64| if at.rem_euclid(1620) < 60 { counter / 2.0 } else { counter };
    history.workload("Deployment", "dips", &[Container { glitch: dips, ..app() }]);
    let leaps = |at: i64, counter: f64| if at.rem_euclid(1620) < 60 { counter + 3600.0 } else { counter };
    history.workload("Deployment", "leaps", &[Container { glitch: leaps, ..app() }]);
    for start in (-DAY..-HOUR).step_by(1860) {
        history.pod("CronJob", "brief", start..start + 120, &[app()]);
    }
    let capped = Container { requests: [Some(0.1), None], limits: [Some(0.2), None], ..app() };
    history.workload("Deployment", "capped", std::slice::from_ref(&capped));
    let labels = format!(r#"pod="{}",container="app""#, history.workload("Deployment", "starved", &[capped]));
    history.add("container_cpu_cfs_periods_total", &labels, -HOUR..0, |at| (at + HOUR) as f64 * 10.0);
    history.add("container_cpu_cfs_throttled_periods_total", &labels, -HOUR..0, |at| (at + HOUR) as f64 * 6.0);
    history.state("kube_cronjob_created", r#"cronjob="brief""#, 1.0);

    let advice = Advice::of(&history, &[]);
    assert_eq!(["dips", "leaps", "brief"].map(|name| advice.sizes(name)), [YOUNG; 3]);
    assert_eq!(
        (&advice.patch("brief")["apiVersion"], &advice.patch("brief")["kind"]),
        (&json!("batch/v1"), &json!("CronJob"))
    );
    assert_eq!(advice.sizes("capped"), "200m 248Mi 200m -");
    assert_eq!(advice.sizes("starved"), "388m 248Mi 388m -");
}

#[test]
#[ignore = "needs prometheus; tests/run runs it"]
fn a_patch_names_only_what_its_template_has_whether_or_not_labels_are_renamed() {
    for is_relabelled in [false, true] {
        let mut history = History::new(1, 600);
        history.is_relabelled = is_relabelled;
        let init = |name, policy| Container { restart_policy: Some(policy), ..Container::new(name) };
        history.workload(
            "Deployment",
            "cart",
            &[app(), Container::new("istio-proxy"), init("logs", "Always"), init("setup", "")],
        );
        history.pod("Deployment", "cart", -DAY..-HOUR, &[Container::new("renamed")]);
        history.pod("Deployment", "deleted", -DAY..-600, &[app()]);
        history.workload("Deployment", "gateway", &[Container::new("istio-proxy")]);
        history.workload("Rollout", "canary", &[app()]);
        history.workload("BrokerSet", "queue", &[app()]);
        history.workload("Deployment", "scaled", &[app()]);
        history.autoscaler("Deployment", "scaled");
        history.limit_range("min", "cpu", 0.3);

        let advice = Advice::of(&history, &["--namespace", "shop"]);
        let patched: Vec<_> = advice.patches.iter().map(|it| it["metadata"]["name"].as_str().unwrap()).collect();
        assert_eq!(patched, ["cart", "gateway", "scaled"]);
        let names = |list: &str| {
            advice.pod("cart")[list].as_array().unwrap().iter().map(|it| it["name"].clone()).collect::<Value>()
        };
        assert_eq!([names("containers"), names("initContainers")], [json!(["app"]), json!(["logs"])]);
        assert_eq!([advice.sizes("cart"), advice.sizes("scaled")], ["300m 248Mi - 512Mi", "1000m 248Mi - 512Mi"]);
        let pair = &advice.get("scaled")["with_autoscaler"][0];
        assert_eq!([&pair["request"], &pair["average_value"]], [0.66, 0.6]);
        assert_eq!([&advice.get("canary")["left_out"], &advice.get("queue")["left_out"]], ["rollout", "other_kind"]);
        assert!(
            advice.json["notes"].to_string().contains("shop/cart/renamed, shop/deleted/app"),
            "{}",
            advice.json["notes"]
        );
    }
}

#[test]
#[ignore = "needs prometheus; tests/run runs it"]
fn two_clusters_are_never_merged_and_a_selector_chooses_one() {
    let mut history = History::new(1, 300);
    history.labels = r#"cluster="east","#;
    history.workload("Deployment", "search", &[app()]);
    history.labels = r#"cluster="west","#;
    history.workload("Deployment", "search", &[Container { uses: Some([2.0, 1e9]), ..app() }]);
    let server = history.serve();

    assert!(refusal(&mut advise(&server.url())).contains(r#"--prometheus-selector 'cluster="east"'"#));
    assert!(refusal(advise(&server.url()).args(["--prometheus-selector", "cluster=east"])).contains("quotes"));
    assert_eq!(Advice::from(&server.url(), &["--prometheus-selector", r#"cluster="east""#]).sizes("search"), YOUNG);
}

/// A server in front of Prometheus. `refuse` gets the number of a request, the hours that it spans, and its head.
fn front(url: String, refuse: fn(usize, f64, &str) -> Option<(u16, &'static str)>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (number, mut stream) in listener.incoming().flatten().enumerate() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let head = lines.collect::<Vec<_>>().join("\n");
            let route = head.split(' ').nth(1).unwrap();
            let time = |name| route.split('&').find_map(|part| part.strip_prefix(name)?.parse().ok()).unwrap_or(0.0);
            let (status, body) = match refuse(number, (time("end=") - time("start=")) / 3600.0, &head) {
                Some((status, body)) => (status, body.to_owned()),
                None => (200, Api::at(&url).get(route).json().to_string()),
            };
            drop(write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n{body}"));
        }
    });
    own
}

#[test]
#[ignore = "needs prometheus; tests/run runs it"]
fn tenants_caps_and_passing_errors_give_the_same_advice_and_a_partial_answer_none() {
    let mut history = History::new(1, 300);
    history.workload("Deployment", "cart", &[app()]);
    let server = history.serve();
    let through = |refuse| -> Command {
        let mut command = advise(&front(server.url(), refuse));
        command.args(["--history", "1d", "--prometheus-header", "X-Scope-OrgID: orchard", "-o", "patch"]);
        command
    };

    let whole = stdout(&mut through(|_, _, _| None));
    assert!(whole.contains("254m"));
    for refuse in [
        |_, _, head: &str| (!head.contains("x-scope-orgid: orchard")).then_some((401, "no org id")),
        |_, hours, _: &str| (hours > 6.0).then_some((413, "")),
        |_, hours, _: &str| (hours > 6.0).then_some((422, r#"{"error":"cannot select more than 5000 samples"}"#)),
        |_, hours, _: &str| {
            (hours > 6.0).then_some((422, r#"{"error":"the query exceeded the maximum number of chunks"}"#))
        },
        |number, _, _: &str| {
            [(0, (504, "")), (1, (502, "")), (5, (429, "too many requests"))]
                .iter()
                .find(|it| it.0 == number)
                .map(|it| it.1)
        },
        |number, _, _: &str| (number == 6).then_some((200, r#"{"data":{"result":[]},"isPartial":true}"#)),
    ] {
        assert_eq!(stdout(&mut through(refuse)), whole);
    }
    let message = refusal(&mut through(|_, hours, _| {
        (hours > 0.0).then_some((200, r#"{"data":{"result":[]},"warnings":["store 1 is down"]}"#))
    }));
    assert!(message.contains("incomplete") && message.contains("store 1 is down"), "{message}");
}

//! History from a real Prometheus, backfilled with what cAdvisor and kube-state-metrics would say.
#![allow(clippy::unwrap_used)]

use std::{
    collections::BTreeMap,
    fmt::Write as _,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    ops::RangeInclusive,
    thread,
    time::Duration,
};
use trimtab_cluster::crd::Preset;
use trimtab_common::units::{Bytes, DAY, HOUR, MINUTE, Millicores, Time};
use trimtab_e2e::prometheus::Prometheus;
use trimtab_sizing::trace::Trace;
use trimtab_usage::prometheus::{self, Fetched, Gauge, PrometheusError, Source, confine};

const START: i64 = 1_710_000_000;
/// The scrapes, a minute apart.
const ALL: RangeInclusive<i64> = 0..=60;
const CPU: &str = "container_cpu_usage_seconds_total";
const MEMORY: &str = "container_memory_working_set_bytes";

/// OpenMetrics text by metric, since a metric's series must stand together.
#[derive(Default)]
struct Metrics(BTreeMap<&'static str, String>);

impl Metrics {
    fn series(&mut self, metric: &'static str, labels: &str, minutes: RangeInclusive<i64>, value: impl Fn(i64) -> f64) {
        self.labelled(metric, &format!(r#"namespace="shop",{labels}"#), minutes, value);
    }

    fn labelled(
        &mut self,
        metric: &'static str,
        labels: &str,
        minutes: RangeInclusive<i64>,
        value: impl Fn(i64) -> f64,
    ) {
        for minute in minutes {
            let line = format!("{metric}{{{labels}}} {} {}", value(minute), START + minute * 60);
            writeln!(self.0.entry(metric).or_default(), "{line}").unwrap();
        }
    }

    fn container(&mut self, pod: &str, more: &str, minutes: RangeInclusive<i64>, cores: f64, bytes: f64) {
        let labels = format!(r#"pod="{pod}",{more}"#);
        let born = *minutes.start();
        self.series(CPU, &labels, minutes.clone(), |minute| (minute - born) as f64 * 60.0 * cores);
        self.series(MEMORY, &labels, minutes, |_| bytes);
    }

    fn owner(&mut self, metric: &'static str, object: &str, kind: &str, name: &str, minutes: RangeInclusive<i64>) {
        let labels = format!(r#"{object},owner_kind="{kind}",owner_name="{name}",owner_is_controller="true""#);
        self.series(metric, &labels, minutes, |_| 1.0);
    }

    fn size(&mut self, metric: &'static str, pod: &str, resource: &str, value: f64) {
        self.series(metric, &format!(r#"pod="{pod}",container="app",resource="{resource}""#), ALL, |_| value);
    }
}

fn start(metrics: Metrics, flags: &[&str], web_config: &str) -> Prometheus {
    Prometheus::start(metrics.0.into_values().collect(), flags, web_config)
}

async fn fetch(source: &Source) -> Result<Fetched, PrometheusError> {
    prometheus::fetch(source, |_| {}).await
}

fn source(url: String) -> Source {
    Source {
        url,
        bearer_token: None,
        headers: Vec::new(),
        selectors: Vec::new(),
        namespace: None,
        until: Time(START + 3600),
        span: HOUR,
        step: 5 * MINUTE,
    }
}

fn one_pod() -> Metrics {
    let mut metrics = Metrics::default();
    metrics.container("db-0", r#"container="app""#, ALL, 0.5, 1000.0);
    metrics
}

fn names(trace: &Trace) -> Vec<&str> {
    trace.columns.iter().map(|column| column.name.as_str()).collect()
}

fn first_column(trace: &Trace) -> Vec<f32> {
    trace.columns[0].values.iter().map(|value| value.unwrap()).collect()
}

#[tokio::test]
#[ignore = "needs prometheus; tests/run runs it"]
async fn replicas_scrape_jobs_restarts_and_pod_totals_never_add_up() {
    let mut metrics = Metrics::default();
    let (busy, idle) = ("cart-7d9f8b6c5d-x2kqp", "cart-7d9f8b6c5d-b4mzt");
    for job in ["kubelet", "cadvisor"] {
        metrics.container(busy, &format!(r#"container="app",job="{job}",id="1""#), 0..=34, 0.5, 2000.0);
        metrics.container(busy, &format!(r#"container="app",job="{job}",id="2""#), 33..=60, 0.5, 2000.0);
    }
    metrics.container(idle, r#"container="app""#, ALL, 0.25, 1000.0);
    metrics.container(busy, r#"container="POD""#, ALL, 0.01, 10.0);
    metrics.container(busy, r#"id="pod""#, ALL, 9.0, 9000.0);
    let server = start(metrics, &[], "");

    let fetched = fetch(&source(server.url())).await.unwrap();
    assert_eq!([names(&fetched.traces.cpu), names(&fetched.traces.memory)], [["shop/cart/app"]; 2]);
    assert_eq!(fetched.traces.cpu.times, (1..=12).map(|step| Time(START + step * 300)).collect::<Vec<_>>());
    assert_eq!(first_column(&fetched.traces.memory), [2000.0; 12]);
    for (step, cores) in first_column(&fetched.traces.cpu).into_iter().enumerate() {
        // The restart splits one step's use between two series.
        assert!(cores == 0.5 || step == 6 && (0.4..0.5).contains(&cores), "{cores} cores in step {step}");
    }
    assert_eq!(fetched.state.containers["shop/cart/app"].declared, None);
}

#[tokio::test]
#[ignore = "needs prometheus; tests/run runs it"]
async fn a_rollout_is_one_workload_with_the_sizes_of_its_running_pod() {
    let mut metrics = Metrics::default();
    for (pod, minutes, bytes, request) in [("old", 0..=29, 3000.0, 2.0), ("new", 31..=60, 1000.0, 0.25)] {
        metrics.container(pod, r#"container="app""#, minutes.clone(), 0.5, bytes);
        metrics.owner("kube_pod_owner", &format!(r#"pod="{pod}""#), "ReplicaSet", pod, minutes.clone());
        metrics.owner("kube_replicaset_owner", &format!(r#"replicaset="{pod}""#), "Deployment", "cart", minutes);
        metrics.size("kube_pod_container_resource_requests", pod, "cpu", request);
    }
    metrics.size("kube_pod_container_resource_limits", "new", "memory", 4096.0);
    metrics.container("db-0", r#"container="app""#, ALL, 1.0, 1.0);
    metrics.owner("kube_pod_owner", r#"pod="db-0""#, "StatefulSet", "db", ALL);
    let server = start(metrics, &[], "");

    let fetched = fetch(&source(server.url())).await.unwrap();
    assert_eq!(names(&fetched.traces.memory), ["shop/cart/app", "shop/db/app"]);
    assert_eq!(first_column(&fetched.traces.memory), [[3000.0; 6], [1000.0; 6]].concat());
    let [cart, db] = ["shop/cart/app", "shop/db/app"].map(|name| &fetched.state.containers[name]);
    assert_eq!([cart, db].map(|it| it.kind.as_deref().unwrap()), ["Deployment", "StatefulSet"]);
    let sizes = cart.declared.unwrap();
    assert_eq!(
        (sizes.cpu_request, sizes.memory_request, sizes.memory_limit),
        (Some(Millicores(250)), None, Some(Bytes(4096)))
    );
}

#[tokio::test]
#[ignore = "needs prometheus; tests/run runs it"]
async fn memory_alone_is_enough_and_keeps_its_peaks_and_its_gaps() {
    let mut metrics = Metrics::default();
    for minutes in [0..=13, 21..=24] {
        metrics.series(MEMORY, r#"pod="db",container="app""#, minutes, |minute| if minute == 7 { 9.0 } else { 1.0 });
    }
    let server = start(metrics, &[], "");

    let fetched = fetch(&source(server.url())).await.unwrap();
    assert_eq!(fetched.traces.memory.columns[0].values, vec![Some(1.0), Some(9.0), Some(1.0), None, Some(1.0)].into());
    assert_eq!(fetched.traces.cpu, Trace::default());
}

#[tokio::test]
#[ignore = "needs prometheus; tests/run runs it"]
async fn a_query_that_matches_no_series_is_an_error_that_names_the_metrics() {
    let server = start(one_pod(), &[], "");
    let within = |namespace: &str| Source { namespace: Some(namespace.into()), ..source(server.url()) };

    assert_eq!(names(&fetch(&within("shop")).await.unwrap().traces.cpu), ["shop/db/app"]);
    // Pasted into the query, these would match the series or break the syntax.
    for namespace in ["other", "sh.*", r#"shop",pod!="x"#, "shop\\\n"] {
        let error = fetch(&within(namespace)).await.unwrap_err();
        assert!(matches!(error, PrometheusError::NoSeries { .. }), "{error}");
        assert!(error.to_string().contains(CPU) && error.to_string().contains(MEMORY));
    }
}

#[tokio::test]
#[ignore = "needs prometheus; tests/run runs it"]
async fn a_range_beyond_the_servers_limits_is_fetched_in_parts() {
    let server = start(one_pod(), &["--query.max-samples=300"], "");

    // 17,280 points are more than one query may have, and the 720 with data are more than this server loads.
    let fetched = fetch(&Source { span: DAY, step: Duration::from_secs(5), ..source(server.url()) }).await.unwrap();
    assert_eq!(fetched.traces.memory.times.first(), Some(&Time(START)));
    assert_eq!(first_column(&fetched.traces.cpu)[36..], [0.5; 673]);
}

#[tokio::test]
#[ignore = "needs prometheus; tests/run runs it"]
async fn a_path_prefix_and_a_password_are_used_and_the_password_is_never_shown() {
    // The bcrypt hash of "s3@cret".
    let users = "basic_auth_users: {me: '$2b$04$2YgNVAAkm.O.w6WKNI/DRO/FgnkY2REScIzQI.IbByyqh7RAYAvJG'}";
    let server = start(one_pod(), &["--web.route-prefix=/prom"], users);
    let at = |password: &str, path: &str| source(format!("http://me:{password}@{}{path}", server.address));

    assert_eq!(first_column(&fetch(&at("s3%40cret", "/prom/")).await.unwrap().traces.cpu), [0.5; 12]);
    for (source, cause) in [(at("no-secret", "/prom"), "refused access"), (at("s3%40cret", "/p"), "path prefix")] {
        let error = fetch(&source).await.unwrap_err();
        let said = format!("{error} {error:?} {source:?}");
        assert!(said.contains(cause) && !said.contains("cret"), "{said}");
    }
}

/// A server that gives its first `count` requests to `answer`, by their headers, and then closes.
fn serve(count: usize, answer: fn(&str) -> (u16, Vec<u8>)) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://me:secret@{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(count) {
            let headers = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let (status, body) = answer(&headers.collect::<Vec<_>>().join("\n"));
            let _ = write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n").and(stream.write_all(&body));
        }
    });
    url
}

#[tokio::test]
async fn a_bearer_token_takes_the_place_of_the_password() {
    let url = serve(usize::MAX, |headers| {
        let allowed = headers.contains("authorization: Bearer token") && !headers.contains("Basic");
        (if allowed { 200 } else { 401 }, br#"{"status":"success","data":{"result":[]}}"#.into())
    });
    let with_token = Source { bearer_token: Some("token\n".into()), ..source(url.clone()) };
    assert!(matches!(fetch(&with_token).await, Err(PrometheusError::NoSeries { .. })));
    assert!(matches!(fetch(&source(url)).await, Err(PrometheusError::Denied { .. })));
}

#[tokio::test]
async fn a_web_page_an_outage_and_an_oversized_answer_are_told_apart() {
    for (url, cause) in [
        (serve(1, |_| (200, "<html>Grafana</html>".into())), "does not answer like Prometheus"),
        (serve(5, |_| (503, "Service Unavailable".into())), "failed the query: 503"),
        (serve(1, |_| (200, vec![b' '; 65 << 20])), "over 64 MiB"),
    ] {
        let message = fetch(&Source { span: 5 * MINUTE, ..source(url) }).await.unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
}

/// What a policy in the namespace shop gets for a query, halfway between two scrapes.
async fn read_in_shop(server: &Prometheus, query: &str) -> Option<f64> {
    let namespaces = ["bank", "shop", "shop-eu"].map(String::from).into();
    let gauge = Gauge::new(&server.url(), None).unwrap();
    gauge.read(&confine(query, "shop", &namespaces).unwrap(), Time(START + 1830)).await.unwrap()
}

#[tokio::test]
#[ignore = "needs prometheus; tests/run runs it"]
async fn a_confined_query_reads_nothing_of_another_namespace() {
    let mut metrics = Metrics::default();
    metrics.labelled("orders", r#"namespace="shop""#, ALL, |_| 1.0);
    metrics.labelled("orders", r#"namespace="bank""#, ALL, |_| 100.0);
    metrics.labelled("orders", r#"job="outside""#, ALL, |_| 100.0);
    for (service, value) in [("shop-cart", 1.0), ("shop-eu-cart", 100.0), ("bank-cart", 100.0)] {
        let labels =
            format!(r#"namespace="kube-system",service="shop-metrics",exported_service="{service}-80@kubernetes""#);
        metrics.labelled("traefik_service_open", &labels, ALL, |_| value);
    }
    let server = start(metrics, &[], "");

    for query in [
        "sum(orders)",
        r#"sum({__name__=~".+"})"#,
        r#"sum(orders{namespace=~"shop|bank|"})"#,
        r#"sum(label_replace(orders, "namespace", "shop", "job", "outside"))"#,
        "max_over_time(sum(orders)[5m:1m])",
        "quantile(scalar(max(orders)), orders)",
        r#"sum(traefik_service_open{exported_service=~".+"})"#,
    ] {
        assert_eq!(read_in_shop(&server, query).await, Some(1.0), "{query}");
    }
    assert_eq!(read_in_shop(&server, "traefik_service_open").await, None);
}

#[tokio::test]
#[ignore = "needs prometheus; tests/run runs it"]
async fn each_preset_reads_a_proxy_that_is_scraped_once_a_minute() {
    let traefik = ["traefik_service_request_duration_seconds_sum", "traefik_service_request_duration_seconds_count"];
    let linkerd = ["response_latency_ms_sum", "response_latency_ms_count"];
    let istio = ["istio_request_duration_milliseconds_sum", "istio_request_duration_milliseconds_count"];
    let mesh = r#"reporter="destination",destination_workload_namespace="shop",destination_workload="d""#;
    let proxies = [
        (Preset::Traefik, "a", traefik, r#"service="shop-a-80@kubernetes""#, 0.25),
        (Preset::Traefik, "b", traefik, r#"service="traefik",exported_service="shop-b-80@kubernetes""#, 0.25),
        (Preset::Linkerd, "c", linkerd, r#"direction="inbound",namespace="shop",deployment="c""#, 250.0),
        (Preset::Istio, "d", istio, mesh, 250.0),
    ];
    let mut metrics = Metrics::default();
    for (_, _, [sum, count], labels, each) in proxies {
        metrics.labelled(sum, labels, ALL, |minute| minute as f64 * 60.0 * each);
        metrics.labelled(count, labels, ALL, |minute| minute as f64 * 60.0);
    }
    let server = start(metrics, &[], "");

    for (preset, name, ..) in proxies {
        let query = preset.query().replace("$namespace", "shop").replace("$name", name);
        assert_eq!(read_in_shop(&server, &query).await, Some(0.25), "{query}");
    }
}

//! The PromQL. Every query ends in a maximum, so that a series scraped twice, or the old and the new series of a
//! restarted container, never add up.

use super::{
    PrometheusError, Source,
    labels::{CLUSTER, Labels, SPELLINGS},
};
use promql_parser::parser::{Expr, parse};
use std::time::Duration;
use trimtab_common::units::{HOUR, MINUTE};
use trimtab_engine::view::THROTTLED;

pub const CPU: &str = "container_cpu_usage_seconds_total";
pub const MEMORY: &str = "container_memory_working_set_bytes";

/// A rate needs two scrapes, and Prometheus's default is one a minute.
const MIN_RATE_SECONDS: u64 = 180;
/// Holds two scrapes even of one every quarter of an hour.
const SLOW_SCRAPES_SECONDS: u64 = 1860;
/// What kube-state-metrics has listed within this time exists.
pub const LATELY: Duration = Duration::from_secs(16 * MINUTE.as_secs());

pub struct Queries {
    pub labels: Labels,
    pub step: u64,
    namespace: Option<String>,
    /// The user's own: each label, and its matcher.
    matchers: Vec<(String, String)>,
}

/// Every escape of a JSON string means the same in PromQL.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn matchers(text: &str) -> Option<Vec<(String, String)>> {
    let bare = text.trim().trim_start_matches('{').trim_end_matches('}');
    let Expr::VectorSelector(selector) = parse(&format!("up{{{bare}}}")).ok()? else { return None };
    let is_plain = selector.matchers.or_matchers.is_empty() && !selector.matchers.matchers.is_empty();
    is_plain.then(|| selector.matchers.matchers.iter().map(|it| (it.name.clone(), it.to_string())).collect())
}

impl Queries {
    pub fn new(source: &Source) -> Result<Self, PrometheusError> {
        let mut all = Vec::new();
        for text in &source.selectors {
            all.extend(matchers(text).ok_or_else(|| PrometheusError::Selector(text.clone()))?);
        }
        let (namespace, step) = (source.namespace.clone(), source.step.as_secs());
        Ok(Self { labels: Labels::default(), step, namespace, matchers: all })
    }

    /// Whether the user has said which values of this label are meant.
    pub fn is_chosen(&self, label: &str) -> bool {
        self.matchers.iter().any(|(name, _)| name == label)
    }

    fn select(&self, metric: &str, more: &[&str]) -> String {
        let own = self.matchers.iter().map(|(_, matcher)| matcher.as_str());
        let all: Vec<_> = own.chain(more.iter().copied()).filter(|matcher| !matcher.is_empty()).collect();
        format!("{metric}{{{}}}", all.join(","))
    }

    /// What has run in the last hour, with every spelling of its labels.
    pub fn running(&self) -> String {
        let namespaces = match &self.namespace {
            Some(name) => SPELLINGS[0].map(|label| format!("{label}={}", quoted(name))).into(),
            None => vec![String::new()],
        };
        let mut all = Vec::new();
        for metric in [MEMORY, CPU] {
            let each = |namespace: &String| {
                format!("count_over_time({}[{}s])", self.select(metric, &[namespace]), HOUR.as_secs())
            };
            all.extend(namespaces.iter().map(each));
        }
        format!("max by ({}) ({})", SPELLINGS.concat().join(", "), all.join(" or "))
    }

    fn cadvisor(&self, metric: &str) -> String {
        let [namespace, pod, container] = self.labels.0;
        let namespace = match &self.namespace {
            Some(name) => format!("{namespace}={}", quoted(name)),
            None => format!(r#"{namespace}!="""#),
        };
        // Pod totals have no container name; pause containers have none or "POD".
        self.select(metric, &[&namespace, &format!(r#"{pod}!="",{container}!="",{container}!="POD""#)])
    }

    fn by_container(&self, series: &str) -> String {
        format!("max by ({}, {}) ({series})", self.labels.0.join(", "), CLUSTER.join(", "))
    }

    fn window(&self) -> u64 {
        self.step.max(MIN_RATE_SECONDS)
    }

    /// `rate` would also count the part of the step in which a short job did not exist.
    pub fn cpu(&self) -> String {
        let (counter, window) = (self.cadvisor(CPU), self.window());
        let slow = window + SLOW_SCRAPES_SECONDS;
        let of_one_scrape = format!("irate({counter}[{slow}s]) and count_over_time({counter}[{}s])", self.step);
        // For one scrape, VictoriaMetrics gives a slope of zero. Some cAdvisors count each core apart.
        self.by_container(&format!("sum without (cpu) (deriv({counter}[{window}s]) > 0 or ({of_one_scrape}))"))
    }

    /// The steps in or before which a counter of CPU fell.
    pub fn glitches(&self) -> String {
        self.by_container(&format!("resets({}[{}s]) > 0", self.cadvisor(CPU), 2 * self.window() + 60))
    }

    pub fn memory(&self) -> String {
        self.by_container(&format!("max_over_time({}[{}s])", self.cadvisor(MEMORY), self.step))
    }

    /// The peak of memory without cache.
    pub fn held(&self, span: Duration) -> String {
        self.by_container(&format!("max_over_time({}[{}s])", self.cadvisor("container_memory_rss"), span.as_secs()))
    }

    /// Also of a process whose container ran on.
    pub fn oom_events(&self, span: Duration) -> String {
        self.by_container(&format!("changes({}[{}s]) > 0", self.cadvisor("container_oom_events_total"), span.as_secs()))
    }

    /// The share of periods.
    pub fn throttled(&self, span: Duration) -> String {
        let [throttled, all] =
            ["container_cpu_cfs_throttled_periods_total", "container_cpu_cfs_periods_total"].map(|metric| {
                self.by_container(&format!(
                    "increase({}[{}s])",
                    self.cadvisor(metric),
                    span.as_secs().max(MIN_RATE_SECONDS)
                ))
            });
        format!("{throttled} / {all} > {}", f64::from(THROTTLED) / 1000.0)
    }

    /// `function` over `span` of some metrics of kube-state-metrics, with the labels `by`.
    fn state(&self, function: &str, metrics: &[&str], more: &[&str], span: Duration, by: &[&str]) -> String {
        let namespaces = match self.namespace.as_deref().map(quoted) {
            Some(name) => {
                vec![format!(r#"namespace={name},exported_namespace="""#), format!("exported_namespace={name}")]
            }
            None => vec![String::new()],
        };
        let mut all = Vec::new();
        for metric in metrics {
            for namespace in &namespaces {
                for more in more {
                    all.push(format!("{function}({}[{}s])", self.select(metric, &[namespace, more]), span.as_secs()));
                }
            }
        }
        let by: Vec<_> = ["namespace"].iter().chain(by).map(|label| format!("{label}, exported_{label}")).collect();
        format!("max by ({}) ({})", by.join(", "), all.join(" or "))
    }

    /// The owner of every pod, replicaset or job, by its `label`.
    pub fn owners(&self, label: &str, span: Duration) -> String {
        let metric = format!("kube_{}_owner", label.trim_end_matches("_name"));
        let by = [label, "owner_kind", "owner_name"];
        self.state("last_over_time", &[&metric], &[r#"owner_is_controller!="false""#], span + LATELY, &by)
    }

    /// The containers whose last run, or whose present one, ended out of memory.
    pub fn killed(&self, span: Duration) -> String {
        let metrics = [
            "kube_pod_container_status_last_terminated_reason",
            "kube_pod_container_status_terminated_reason",
            "kube_pod_init_container_status_last_terminated_reason",
        ];
        // Older versions give 0 for each reason that it is not, and `or` would take that for an answer.
        let each = metrics.map(|metric| {
            format!(
                "({} > 0)",
                self.state("max_over_time", &[metric], &[r#"reason="OOMKilled""#], span, &["pod", "container"])
            )
        });
        each.join(" or ")
    }

    pub fn restarts(&self, span: Duration) -> String {
        let metrics = ["kube_pod_container_status_restarts_total", "kube_pod_init_container_status_restarts_total"];
        format!("{} > 0", self.state("changes", &metrics, &[""], span, &["pod", "container"]))
    }

    /// What kube-state-metrics has last said in `span`. With some `pods`, only of those.
    pub fn latest(&self, metrics: &[&str], by: &[&str], span: Duration, pods: &[&str]) -> String {
        if pods.is_empty() {
            return self.state("last_over_time", metrics, &[""], span, by);
        }
        let pattern = quoted(&pods.iter().map(|pod| pod.replace('.', r"\.")).collect::<Vec<_>>().join("|"));
        self.state(
            "last_over_time",
            metrics,
            &[&format!("pod=~{pattern}"), &format!("exported_pod=~{pattern}")],
            span,
            by,
        )
    }

    /// Of a metric that belongs to no namespace.
    pub fn largest(&self, metric: &str, by: &str) -> String {
        format!("max by ({by}) (last_over_time({}[{}s]))", self.select(metric, &[]), LATELY.as_secs())
    }

    /// The containers that export a JVM's metrics.
    pub fn jvms(&self) -> String {
        let metrics = ["jvm_info", "jvm_runtime_info", "jvm_threads_live_threads", "jvm_threads_current"];
        self.state("last_over_time", &metrics, &[""], LATELY, &["pod", "container"])
    }
}

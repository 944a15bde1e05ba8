//! What cAdvisor and kube-state-metrics would have said of some workloads. Times are seconds before the end.

use crate::{program, prometheus::Prometheus};
use std::{collections::BTreeMap, fmt::Write, ops::Range, process::Command};

pub const END: i64 = 1_750_032_000;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
pub const MIB: f64 = 1_048_576.0;

#[derive(Clone)]
pub struct Container {
    pub name: String,
    /// Its steady use, in cores and bytes. With none, it has no sample.
    pub uses: Option<[f64; 2]>,
    pub requests: [Option<f64>; 2],
    pub limits: [Option<f64>; 2],
    pub image: &'static str,
    /// For an init container.
    pub restart_policy: Option<&'static str>,
    /// Changes what its counter of CPU reads at a time.
    pub glitch: fn(i64, f64) -> f64,
}

impl Container {
    /// It uses 200m and 200Mi, requests a core and 400Mi, and is limited to 512Mi.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            uses: Some([0.2, 200.0 * MIB]),
            requests: [Some(1.0), Some(400.0 * MIB)],
            limits: [None, Some(512.0 * MIB)],
            image: "example.test/app:1",
            restart_policy: None,
            glitch: |_, counter| counter,
        }
    }
}

pub struct History {
    pub namespace: String,
    /// Labels for every series from now on, each with a comma after it.
    pub labels: &'static str,
    /// kube-state-metrics is scraped without `honor_labels`.
    pub is_relabelled: bool,
    pub span: Range<i64>,
    scrape: i64,
    series: BTreeMap<String, BTreeMap<i64, f64>>,
}

impl History {
    pub fn new(days: i64, scrape: i64) -> Self {
        let span = -days * DAY - 2 * scrape..0;
        Self { namespace: "shop".into(), labels: "", is_relabelled: false, span, scrape, series: BTreeMap::new() }
    }

    pub fn add(&mut self, metric: &str, labels: &str, span: Range<i64>, value: impl Fn(i64) -> f64) {
        let mut labels = format!(r#"namespace="{}",{labels}"#, self.namespace);
        if self.is_relabelled && metric.starts_with("kube_") {
            for label in ["namespace", "pod", "container"] {
                labels =
                    format!(",{labels}").replace(&format!(",{label}="), &format!(",exported_{label}="))[1..].into();
            }
            labels += r#",namespace="monitoring",pod="state-metrics",container="main""#;
        }
        let times = (self.span.start + 7..0).step_by(self.scrape as usize).filter(|at| span.contains(at));
        self.series
            .entry(format!("{metric}{{{}{labels}}}", self.labels))
            .or_default()
            .extend(times.map(|at| (at, value(at))));
    }

    /// Only for the last hour, which is all that is asked of such a metric.
    pub fn state(&mut self, metric: &str, labels: &str, value: f64) {
        self.add(metric, labels, -HOUR..0, |_| value);
    }

    /// It has one pod all the time, whose name is returned.
    pub fn workload(&mut self, kind: &str, name: &str, containers: &[Container]) -> String {
        self.state(
            &format!("kube_{}_created", kind.to_lowercase()),
            &format!(r#"{}="{name}""#, kind.to_lowercase()),
            1.0,
        );
        self.pod(kind, name, self.span.clone(), containers)
    }

    pub fn pod(&mut self, kind: &str, name: &str, span: Range<i64>, containers: &[Container]) -> String {
        let (pod, last_hour) = (format!("{name}-at{}", -span.start), span.start.max(span.end - HOUR)..span.end);
        let owner = |kind: &str, name: &str| format!(r#"owner_kind="{kind}",owner_name="{name}""#);
        let between = match kind {
            "Deployment" | "Rollout" => Some(("ReplicaSet", "kube_replicaset_owner", "replicaset")),
            "CronJob" => Some(("Job", "kube_job_owner", "job_name")),
            _ => None,
        };
        if let Some((_, metric, label)) = between {
            self.add(metric, &format!(r#"{label}="{pod}",{}"#, owner(kind, name)), last_hour.clone(), |_| 1.0);
        }
        let direct = between.map_or(owner(kind, name), |(kind, ..)| owner(kind, &pod));
        self.add("kube_pod_owner", &format!(r#"pod="{pod}",{direct}"#), last_hour.clone(), |_| 1.0);

        for container in containers {
            let labels = format!(r#"pod="{pod}",container="{}""#, container.name);
            if let Some([cores, bytes]) = container.uses {
                let counter = |at| (container.glitch)(at, (at - span.start) as f64 * cores);
                self.add("container_cpu_usage_seconds_total", &labels, span.clone(), counter);
                self.add("container_memory_working_set_bytes", &labels, span.clone(), |_| bytes);
            }

            let prefix =
                if container.restart_policy.is_some() { "kube_pod_init_container" } else { "kube_pod_container" };
            let info = format!(
                r#"{labels},image="{}",restart_policy="{}""#,
                container.image,
                container.restart_policy.unwrap_or_default()
            );
            self.add(&format!("{prefix}_info"), &info, last_hour.clone(), |_| 1.0);
            for (list, sizes) in [("requests", container.requests), ("limits", container.limits)] {
                for (resource, size) in ["cpu", "memory"].into_iter().zip(sizes) {
                    let Some(size) = size else { continue };
                    self.add(
                        &format!("{prefix}_resource_{list}"),
                        &format!(r#"{labels},resource="{resource}""#),
                        last_hour.clone(),
                        |_| size,
                    );
                }
            }
        }
        pod
    }

    /// Its container `app` ends so once an hour.
    pub fn deaths(&mut self, pod: &str, reason: &str, span: Range<i64>) {
        let (labels, start) = (format!(r#"pod="{pod}",container="app""#), span.start);
        self.add("kube_pod_container_status_restarts_total", &labels, span.clone(), |at| ((at - start) / HOUR) as f64);
        self.add(
            "kube_pod_container_status_last_terminated_reason",
            &format!(r#"{labels},reason="{reason}""#),
            span,
            |_| 1.0,
        );
    }

    pub fn autoscaler(&mut self, kind: &str, name: &str) {
        let own = format!(r#"horizontalpodautoscaler="{name}-scaler""#);
        self.state(
            "kube_horizontalpodautoscaler_info",
            &format!(r#"{own},scaletargetref_kind="{kind}",scaletargetref_name="{name}""#),
            1.0,
        );
        self.state(
            "kube_horizontalpodautoscaler_spec_target_metric",
            &format!(r#"{own},metric_name="cpu",metric_target_type="utilization""#),
            60.0,
        );
    }

    pub fn limit_range(&mut self, constraint: &str, resource: &str, amount: f64) {
        let labels = format!(r#"limitrange="all",type="Container",constraint="{constraint}",resource="{resource}""#);
        self.state("kube_limitrange", &labels, amount);
    }

    pub fn serve(&self) -> Prometheus {
        let mut text = String::new();
        for (series, samples) in &self.series {
            samples.iter().for_each(|(at, value)| writeln!(text, "{series} {value} {}", END + at).unwrap());
        }
        Prometheus::start(text, &[], "")
    }
}

/// `trimtab advise` on a history that this URL serves.
pub fn advise(url: &str) -> Command {
    let mut command = Command::new(program("trimtab"));
    command.args(["advise", "--prometheus", url, "--until", "2025-06-16T00:00:00Z"]);
    command
}

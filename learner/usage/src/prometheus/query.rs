//! The PromQL. Every query ends in a maximum, so that a series scraped twice, or the old and the new series of a
//! restarted container, never add up.

use std::time::Duration;
use trimtab_common::units::Resource;

pub const CPU: &str = "container_cpu_usage_seconds_total";
pub const MEMORY: &str = "container_memory_working_set_bytes";

/// A rate needs two scrapes, and Prometheus's default is one a minute.
const MIN_RATE_SECONDS: u64 = 180;

pub struct Queries {
    namespace: String,
    pub step: u64,
}

impl Queries {
    pub fn new(namespace: Option<&str>, step: u64) -> Self {
        // Every escape of a JSON string means the same in PromQL.
        let exactly = |name| format!("namespace={}", serde_json::Value::from(name));
        Self { namespace: namespace.map_or_else(|| r#"namespace!="""#.to_owned(), exactly), step }
    }

    pub fn usage(&self, resource: Resource) -> String {
        // Pod totals have no container name; pause containers have none or "POD".
        let containers = format!(r#"{{{},pod!="",container!="",container!="POD"}}"#, self.namespace);
        let series = match resource {
            // Some cAdvisors count each core apart.
            Resource::Cpu => format!("sum without (cpu) (rate({CPU}{containers}[{}s]))", self.window()),
            Resource::Memory => format!("max_over_time({MEMORY}{containers}[{}s])", self.step),
        };
        format!("max by (namespace, pod, container) ({series})")
    }

    /// The owner of every pod, replicaset or job (by its `label`) that had usage in the last `span`.
    pub fn owners(&self, label: &str, span: Duration) -> String {
        let metric = format!("kube_{}_owner", label.trim_end_matches("_name"));
        let range = span.as_secs() + self.window();
        let series = format!(r#"{metric}{{{},owner_is_controller!="false"}}[{range}s]"#, self.state());
        format!("max by (namespace, {label}, owner_kind, owner_name) (max_over_time({series}))")
    }

    pub fn requests(&self) -> String {
        self.sizes("requests")
    }

    pub fn limits(&self) -> String {
        self.sizes("limits")
    }

    fn sizes(&self, which: &str) -> String {
        let series = format!(r#"kube_pod_container_resource_{which}{{{},resource=~"cpu|memory"}}"#, self.state());
        format!("max by (namespace, pod, container, resource) ({series})")
    }

    /// Scraped without `honor_labels`, kube-state-metrics says everything about its own pod: that is no use.
    fn state(&self) -> String {
        format!(r#"{},exported_namespace="",exported_pod="""#, self.namespace)
    }

    fn window(&self) -> u64 {
        self.step.max(MIN_RATE_SECONDS)
    }
}

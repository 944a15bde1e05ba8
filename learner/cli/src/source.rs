//! Where `advise` and `backtest` get their history: usage files, Prometheus or the learner.

use crate::{output, remote};
use anyhow::{Result, ensure};
use std::{path::PathBuf, time::Duration};
use trimtab_common::units::{Resource, Time};
use trimtab_engine::resources::{PerResource, RESOURCES};
use trimtab_sizing::trace::Trace;
use trimtab_usage::{
    file::{self, DateOrder, Decimal},
    prometheus::{self, State},
};
use trimtab_web::{History, Selection};

#[derive(clap::Args)]
pub struct Files {
    /// A usage file of CPU: time, then one column per workload
    #[arg(long, value_name = "FILE")]
    cpu: Option<PathBuf>,
    /// A usage file of memory
    #[arg(long, value_name = "FILE")]
    memory: Option<PathBuf>,
    #[command(flatten)]
    pub spelling: Spelling,
}

#[derive(clap::Args)]
pub struct Spelling {
    /// For a file that does not show which comes first in 03/12/2024
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    /// For a file that does not show what 1,250 means
    #[arg(long, value_name = "point|comma")]
    decimal: Option<Decimal>,
}

impl Spelling {
    pub fn options(&self) -> file::Options {
        file::Options { date_order: self.date_order, decimal: self.decimal }
    }
}

impl Files {
    pub fn are_given(&self) -> bool {
        self.cpu.is_some() || self.memory.is_some()
    }

    /// A resource with no file has an empty trace.
    pub fn read(&self) -> Result<PerResource<Trace>> {
        let options = self.spelling.options();
        let read = |path: &Option<PathBuf>, resource| {
            path.as_ref().map_or(Ok(Trace::default()), |path| file::read(path, resource, &options))
        };
        Ok(PerResource { cpu: read(&self.cpu, Resource::Cpu)?, memory: read(&self.memory, Resource::Memory)? })
    }
}

#[derive(clap::Args)]
pub struct Source {
    #[command(flatten)]
    files: Files,
    /// A Prometheus that scrapes the kubelets
    #[arg(long, value_name = "URL", conflicts_with_all = ["cpu", "memory"])]
    prometheus: Option<String>,
    /// A bearer token for Prometheus
    #[arg(long, env = "TRIMTAB_PROMETHEUS_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    prometheus_token: Option<String>,
    /// A header for each request to Prometheus, such as 'X-Scope-OrgID: shop'. Repeatable
    #[arg(long, value_name = "NAME: VALUE", requires = "prometheus")]
    prometheus_header: Vec<String>,
    /// Label matchers for every query, such as 'cluster="east"'. Repeatable
    #[arg(long, value_name = "MATCHERS", requires = "prometheus")]
    prometheus_selector: Vec<String>,
    /// How much history to ask Prometheus for
    #[arg(long, default_value = "14d", value_parser = humantime::parse_duration, value_name = "DURATION")]
    history: Duration,
    /// The time between samples from Prometheus
    #[arg(long, default_value = "5m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    step: Duration,
    /// Where that history ends, such as 2026-03-12T00:00:00Z [default: now]
    #[arg(long, value_name = "TIME", requires = "prometheus")]
    until: Option<jiff::Timestamp>,
    /// Only the workloads of this namespace
    #[arg(long, short, conflicts_with_all = ["cpu", "memory"])]
    namespace: Option<String>,
    /// Only the workloads whose name has this in it
    #[arg(long, value_name = "TEXT")]
    workload: Option<String>,
    #[command(flatten)]
    pub remote: remote::Args,
}

#[derive(Default)]
pub struct Usage {
    pub traces: PerResource<Trace>,
    /// Only Prometheus has any.
    pub state: Option<State>,
    /// How many containers the learner did not hand out.
    pub left_out: usize,
}

impl Source {
    pub fn is_the_learner(&self) -> bool {
        self.prometheus.is_none() && !self.files.are_given()
    }

    pub fn selection(&self) -> Selection {
        Selection { namespace: self.namespace.clone(), workload: self.workload.clone() }
    }

    /// Fails rather than return no workload at all.
    pub async fn load(&self) -> Result<Usage> {
        let selection = self.selection();
        let mut usage = match &self.prometheus {
            Some(url) => self.fetch(url).await?,
            None if self.files.are_given() => Usage { traces: self.files.read()?, ..Usage::default() },
            None => {
                let route = format!("history?{}", serde_urlencoded::to_string(&selection)?);
                let History { traces, left_out } = self.remote.find().await?.get(&route).await?;
                Usage { traces, left_out, ..Usage::default() }
            }
        };
        let is_empty = |usage: &Usage| {
            let has_facts =
                usage.state.iter().flat_map(|state| state.containers.keys()).any(|name| selection.selects(name));
            !has_facts && RESOURCES.iter().all(|resource| usage.traces[*resource].columns.is_empty())
        };
        let is_narrowed = self.is_the_learner() && self.namespace.as_ref().or(self.workload.as_ref()).is_some();
        ensure!(
            !is_empty(&usage) || is_narrowed,
            "there is no history yet; `trimtab status` shows whether agents are reporting"
        );
        for resource in RESOURCES {
            usage.traces[resource].columns.retain(|column| selection.selects(&column.name));
        }
        ensure!(!is_empty(&usage), "no workload in the history matches --namespace and --workload");
        Ok(usage)
    }

    async fn fetch(&self, url: &str) -> Result<Usage> {
        let source = prometheus::Source {
            url: url.to_owned(),
            bearer_token: self.prometheus_token.clone(),
            headers: self.prometheus_header.clone(),
            selectors: self.prometheus_selector.clone(),
            namespace: self.namespace.clone(),
            until: Time(self.until.unwrap_or_else(jiff::Timestamp::now).as_second()),
            span: self.history,
            step: self.step,
        };
        let bar = output::progress("Fetching", 1000)?;
        let fetched = prometheus::fetch(&source, |done| bar.set_position((done * 1000.0) as u64)).await;
        bar.finish_and_clear();
        let prometheus::Fetched { traces, state } = fetched?;
        Ok(Usage { traces, state: Some(state), left_out: 0 })
    }
}

//! Asks Prometheus for the latencies that policies name.

use anyhow::Result;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::{sync::mpsc, task::JoinHandle};
use trimtab_common::units::Time;
use trimtab_engine::{cluster::WorkloadId, effect::Event};
use trimtab_usage::prometheus::Gauge;

pub const EVERY: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Args {
    /// The Prometheus that answers the latency queries of policies
    #[arg(long, env = "TRIMTAB_PROMETHEUS", value_name = "URL")]
    prometheus: Option<String>,
    /// A bearer token for it
    #[arg(long, env = "TRIMTAB_PROMETHEUS_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    prometheus_token: Option<String>,
}

pub struct Poller {
    gauge: Option<Arc<Gauge>>,
    round: Option<JoinHandle<()>>,
}

async fn latency(gauge: Option<&Gauge>, query: &str, at: Time) -> Result<f64, String> {
    let gauge = gauge.ok_or("the learner was started without --prometheus")?;
    let answer =
        tokio::time::timeout(PATIENCE, gauge.read(query, at)).await.map_err(|_| "Prometheus does not answer")?;
    answer.map_err(|error| error.to_string())?.ok_or("the query matches no series, or none with requests".into())
}

impl Poller {
    pub fn new(args: &Args) -> Result<Self> {
        let gauge =
            args.prometheus.as_ref().map(|url| Gauge::new(url, args.prometheus_token.as_deref())).transpose()?;
        Ok(Self { gauge: gauge.map(Arc::new), round: None })
    }

    /// Does nothing while the last round is still under way.
    pub fn ask(&mut self, queries: BTreeMap<WorkloadId, String>, at: Time, answers: mpsc::Sender<Event>) {
        let gauge = self.gauge.clone();
        let round = async move {
            for (workload, query) in queries {
                drop(answers.send(Event::Latency(workload, latency(gauge.as_deref(), &query, at).await)).await);
            }
        };
        self.round.take_if(|round| round.is_finished());
        self.round.get_or_insert_with(|| tokio::spawn(round));
    }
}

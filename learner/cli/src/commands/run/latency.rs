//! Asks Prometheus for the latencies and rates that policies and graphs name.

use anyhow::Result;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::{sync::mpsc, task::JoinHandle};
use trimtab_common::units::Time;
use trimtab_engine::{Engine, effect::Event};
use trimtab_usage::prometheus::Gauge;

pub const EVERY: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub struct Args {
    /// The Prometheus that answers the queries of policies and graphs
    #[arg(long, env = "TRIMTAB_PROMETHEUS", value_name = "URL")]
    prometheus: Option<String>,
    /// A bearer token for it
    #[arg(long, env = "TRIMTAB_PROMETHEUS_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    prometheus_token: Option<String>,
}

pub struct Poller {
    gauge: Option<Arc<Gauge>>,
    rounds: [Option<JoinHandle<()>>; 2],
}

async fn read(gauge: Option<&Gauge>, query: &str, at: Time) -> Result<f64, String> {
    let gauge = gauge.ok_or("the learner was started without --prometheus")?;
    let answer =
        tokio::time::timeout(PATIENCE, gauge.read(query, at)).await.map_err(|_| "Prometheus does not answer")?;
    answer.map_err(|error| error.to_string())?.ok_or("the query matches no series, or none with requests".into())
}

impl Poller {
    pub fn new(args: &Args) -> Result<Self> {
        let gauge =
            args.prometheus.as_ref().map(|url| Gauge::new(url, args.prometheus_token.as_deref())).transpose()?;
        Ok(Self { gauge: gauge.map(Arc::new), rounds: [None, None] })
    }

    pub fn ask(&mut self, engine: &Engine, at: Time, answers: &mpsc::Sender<Event>) {
        self.start(0, engine.latency_queries(at), Event::Latency, at, answers.clone());
        self.start(1, engine.graph_queries(), Event::Metric, at, answers.clone());
    }

    /// Does nothing while the last round in this `lane` is still under way.
    fn start<K: Send + 'static>(
        &mut self,
        lane: usize,
        queries: BTreeMap<K, String>,
        event: fn(K, Result<f64, String>) -> Event,
        at: Time,
        answers: mpsc::Sender<Event>,
    ) {
        let gauge = self.gauge.clone();
        let round = async move {
            for (key, query) in queries {
                let answer = read(gauge.as_deref(), &query, at).await;
                drop(answers.send(event(key, answer)).await);
            }
        };
        self.rounds[lane].take_if(|round| round.is_finished());
        self.rounds[lane].get_or_insert_with(|| tokio::spawn(round));
    }
}

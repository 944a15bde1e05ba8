//! Asks Prometheus for the latencies and rates that policies and graphs name.

use anyhow::Result;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};
use tokio::{sync::mpsc, task::JoinHandle};
use trimtab_common::units::Time;
use trimtab_engine::{Engine, event::Event, policy::Query};
use trimtab_usage::prometheus::{Gauge, confine};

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

/// The text that Prometheus is sent.
async fn promql(query: &Query, namespaces: Arc<BTreeSet<String>>) -> Result<String, String> {
    let text = query.text()?;
    let Some(namespace) = query.confined_to.clone() else { return Ok(text) };

    // On a thread, since parsing compiles the query's regular expressions.
    let confined = tokio::task::spawn_blocking(move || confine(&text, &namespace, &namespaces)).await;
    confined.map_err(|_| "the query cannot be parsed")?.map_err(|error| error.to_string())
}

async fn read(
    gauge: Option<&Gauge>,
    query: &Query,
    namespaces: Arc<BTreeSet<String>>,
    at: Time,
) -> Result<f64, String> {
    let gauge = gauge.ok_or("the learner was started without --prometheus")?;
    let text = promql(query, namespaces).await?;
    let answer =
        tokio::time::timeout(PATIENCE, gauge.read(&text, at)).await.map_err(|_| "Prometheus does not answer")?;

    match (answer.map_err(|error| error.to_string())?, &query.confined_to) {
        (Some(value), _) => Ok(value),
        (None, Some(namespace)) => Err(format!("the query matches no series in {namespace}, or none with requests")),
        (None, None) => Err("the query matches no series, or none with requests".into()),
    }
}

impl Poller {
    pub fn new(args: &Args) -> Result<Self> {
        let gauge =
            args.prometheus.as_ref().map(|url| Gauge::new(url, args.prometheus_token.as_deref())).transpose()?;
        Ok(Self { gauge: gauge.map(Arc::new), rounds: [None, None] })
    }

    pub fn ask(&mut self, engine: &Engine, at: Time, answers: &mpsc::Sender<Event>) {
        self.start(0, engine, engine.report().latency_queries(), Event::Latency, at, answers.clone());
        self.start(1, engine, engine.report().graph_queries(), Event::Metric, at, answers.clone());
    }

    /// Does nothing while the last round in this `lane` is still under way.
    fn start<K: Send + 'static>(
        &mut self,
        lane: usize,
        engine: &Engine,
        queries: BTreeMap<K, Query>,
        event: fn(K, Result<f64, String>) -> Event,
        at: Time,
        answers: mpsc::Sender<Event>,
    ) {
        if queries.is_empty() {
            return;
        }
        let (gauge, namespaces) = (self.gauge.clone(), Arc::new(engine.report().namespaces()));
        let round = async move {
            for (key, query) in queries {
                let answer = read(gauge.as_deref(), &query, namespaces.clone(), at).await;
                drop(answers.send(event(key, answer)).await);
            }
        };
        self.rounds[lane].take_if(|round| round.is_finished());
        self.rounds[lane].get_or_insert_with(|| tokio::spawn(round));
    }
}

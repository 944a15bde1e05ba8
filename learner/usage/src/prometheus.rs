//! History from a Prometheus that scrapes cAdvisor, and what kube-state-metrics knows of the same workloads.
//!
//! ```text
//! query (PromQL) → client (HTTP) → series per pod → owners (pod → workload) → gather (columns) → state → Fetched
//! ```

mod client;
mod confine;
mod error;
mod gather;
mod labels;
mod owners;
mod query;
mod state;

pub use confine::{QueryError, confine};
pub use error::PrometheusError;
pub use state::{Facts, Role, State};

use client::Client;
use gather::Gathered;
use labels::Labels;
use query::Queries;
use std::{fmt, ops::RangeInclusive, time::Duration};
use trimtab_common::units::{DAY, Resource, Time};
use trimtab_engine::resources::PerResource;
use trimtab_sizing::trace::Trace;

/// Prometheus refuses more than 11,000 points per series in one answer.
const MAX_POINTS: u64 = 10_000;
/// Of all series, which keeps an answer at about 10 MB.
const POINTS_AT_ONCE: u64 = 300_000;
const MAX_STEPS: u64 = 1_000_000;

#[derive(Clone)]
pub struct Source {
    /// May have a path prefix, and `user:password@`.
    pub url: String,
    /// Takes the place of a password in the URL.
    pub bearer_token: Option<String>,
    /// Each is `NAME: VALUE`.
    pub headers: Vec<String>,
    /// Label matchers for every query, such as `cluster="east"`.
    pub selectors: Vec<String>,
    /// Left out, every namespace.
    pub namespace: Option<String>,
    pub until: Time,
    pub span: Duration,
    pub step: Duration,
}

// The URL, the token and the headers are left out: all may be secrets.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { namespace, until, span, step, .. } = self;
        write!(f, "Source {{ namespace: {namespace:?}, until: {until:?}, span: {span:?}, step: {step:?}, .. }}")
    }
}

/// Asks for one number at a time.
pub struct Gauge(Client);

impl Gauge {
    pub fn new(url: &str, bearer_token: Option<&str>) -> Result<Self, PrometheusError> {
        Client::new(url, bearer_token, &[]).map(Self)
    }

    /// The highest value of the series that a query gives, or `None` if it gives none.
    pub async fn read(&self, query: &str, at: Time) -> Result<Option<f64>, PrometheusError> {
        Ok(self.0.instant(query, at).await?.iter().filter_map(|series| series.amount()).reduce(f64::max))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fetched {
    /// The busiest replica's mean CPU over each step, and the largest one's peak memory within it. Columns are named
    /// `namespace/workload/container`.
    pub traces: PerResource<Trace>,
    pub state: State,
}

/// Fetches one sample per step, the last of them at `source.until`. `progress` hears of the share that is done.
pub async fn fetch(source: &Source, progress: impl Fn(f64)) -> Result<Fetched, PrometheusError> {
    let step = source.step.as_secs();
    let steps = source.span.as_secs().checked_div(step).filter(|steps| (1..=MAX_STEPS).contains(steps));
    let steps = steps.ok_or(PrometheusError::Range)?;
    let times: Vec<Time> = (0..steps).rev().map(|back| source.until - Duration::from_secs(back * step)).collect();
    let client = Client::new(&source.url, source.bearer_token.as_deref(), &source.headers)?.patient();

    let mut queries = Queries::new(source)?;
    let running = client.instant(&queries.running(), source.until).await?;
    queries.labels = Labels::of(&running);
    let mut gathered = Gathered::new(times.clone(), step, queries.labels);

    // Newest first: if kube-state-metrics came late, what it knows of a pod still names the pod's older samples.
    let most = POINTS_AT_ONCE / running.len().max(1) as u64;
    let mut length = (DAY.as_secs() / step).min(most).clamp(1, MAX_POINTS) as usize;
    let mut end = times.len();
    while end > 0 {
        let start = end.saturating_sub(length);
        match fetch_part(&client, &queries, times[start]..=times[end - 1], &mut gathered).await {
            Ok(()) => end = start,
            Err(PrometheusError::TooMuch { .. }) if end - start > 1 => length = (end - start) / 2,
            Err(error) => return Err(error),
        }
        if gathered.cells() > crate::MAX_CELLS {
            return Err(client.too_much(format!("more than {} samples", crate::MAX_CELLS)));
        }
        if let Some((label, values)) = gathered.clusters.several(|label| queries.is_chosen(label)) {
            return Err(PrometheusError::Clusters { url: client.shown(), label, values });
        }
        progress(1.0 - end as f64 / times.len() as f64);
    }
    if gathered.containers.is_empty() {
        let place = source.namespace.as_ref().map(|name| format!("in namespace {name:?} ")).unwrap_or_default();
        let chosen = if source.selectors.is_empty() { "" } else { "that --prometheus-selector matches " };
        let span = jiff::SignedDuration::from_secs((steps * step) as i64);
        return Err(PrometheusError::NoSeries {
            url: client.shown(),
            scope: format!("{chosen}{place}in the {span:#} asked for"),
        });
    }

    let state = state::fetch(&client, &queries, &gathered, source).await?;
    Ok(Fetched { traces: gathered.into_traces(), state })
}

/// Takes in the steps of `part`. Doing so twice changes nothing.
async fn fetch_part(
    client: &Client,
    queries: &Queries,
    part: RangeInclusive<Time>,
    gathered: &mut Gathered,
) -> Result<(), PrometheusError> {
    let (end, span) = (*part.end(), part.end().since(*part.start()) + Duration::from_secs(queries.step));
    for (kind, label) in owners::OWNED {
        gathered.owners.learn(kind, label, &client.instant(&queries.owners(label, span), end).await?);
    }

    let glitches = client.range(&queries.glitches(), &part, queries.step).await?;
    gathered.add_usage(Resource::Cpu, &client.range(&queries.cpu(), &part, queries.step).await?, &glitches);
    gathered.add_usage(Resource::Memory, &client.range(&queries.memory(), &part, queries.step).await?, &[]);

    let killed = client.instant(&queries.killed(span), end).await?;
    let restarts = if killed.is_empty() { Vec::new() } else { client.instant(&queries.restarts(span), end).await? };
    let events = client.instant(&queries.oom_events(span), end).await?;
    let throttled = client.instant(&queries.throttled(span), end).await?;
    gathered.add_held(&client.instant(&queries.held(span), end).await?);
    gathered.add_kills(end, &killed, &restarts, &events);
    gathered.add_throttling(end, &throttled);
    Ok(())
}

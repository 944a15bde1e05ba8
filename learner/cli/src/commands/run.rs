//! `trimtab run`: the learner, against a real cluster and the wall clock.

mod latency;
mod webhook;

use crate::{
    learner::{Broker, Learner},
    remote::Home,
};
use anyhow::{Context, Result, ensure};
use rand::distr::{Alphanumeric, SampleString};
use std::{
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    time::Duration,
};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
    time::MissedTickBehavior,
};
use trimtab_cluster::{
    discovery::{self, Announcement},
    operations::Operator,
    setup, watch,
};
use trimtab_common::{
    topic::ClusterName,
    units::{DAY, HOUR, MINUTE, Time},
};
use trimtab_engine::{
    ResizeSupport, Settings,
    effect::{Event, Operation},
};
use trimtab_link::Address;

#[derive(clap::Args)]
#[group(id = "run")]
pub struct Args {
    /// The MQTT broker, as HOST[:PORT]
    #[arg(long, env = "TRIMTAB_BROKER", default_value = "localhost:1883")]
    broker: String,
    #[arg(long, env = "TRIMTAB_BROKER_USER")]
    broker_user: Option<String>,
    #[arg(long, env = "TRIMTAB_BROKER_PASSWORD", hide_env_values = true)]
    broker_password: Option<String>,
    /// The cluster's name, the same as the agents'
    #[arg(long, env = "TRIMTAB_CLUSTER", default_value = "default")]
    cluster: ClusterName,
    /// Where history, the journal and the model are kept
    #[arg(long, env = "TRIMTAB_DATA_DIR", default_value = "trimtab-data", value_name = "DIR")]
    data_dir: PathBuf,
    /// Where to serve the API; port 0 takes a free one
    #[arg(long, env = "TRIMTAB_LISTEN", default_value = "127.0.0.1:0", value_name = "ADDR")]
    listen: SocketAddr,
    /// The URL at which commands reach that API, if not the --listen address
    #[arg(long, env = "TRIMTAB_ADVERTISE", value_name = "URL", conflicts_with = "pod")]
    advertise: Option<String>,
    /// The learner's own pod, in --learner-namespace. Commands then reach it through the API server
    #[arg(long, env = "TRIMTAB_POD", value_name = "NAME")]
    pod: Option<String>,
    /// The API's token, which any address but loopback needs [default with --pod: a random one]
    #[arg(long, env = "TRIMTAB_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    home: Home,
    #[command(flatten)]
    webhook: webhook::Args,
    #[command(flatten)]
    latency: latency::Args,
    /// How much time one sample of history covers, from 1s to 5m
    #[arg(long, env = "TRIMTAB_STEP", default_value = "1m", value_name = "DURATION")]
    step: humantime::Duration,
    /// How much history the first advice needs, from one step to 30d
    #[arg(long, env = "TRIMTAB_WARM_UP", default_value = "15m", value_name = "DURATION")]
    warm_up: humantime::Duration,
    /// How long history is kept, from 1h to 90d
    #[arg(long, env = "TRIMTAB_RETENTION", default_value = "14d", value_name = "DURATION")]
    retention: humantime::Duration,
    /// How often the forecaster is retrained on that history, from 1m to 14d
    #[arg(long, env = "TRIMTAB_RETRAIN_EVERY", default_value = "1d", value_name = "DURATION")]
    retrain_every: humantime::Duration,
}

impl Args {
    fn settings(&self) -> Result<Settings> {
        let within = |flag: &str, given: humantime::Duration, least: Duration, most: Duration| {
            let [from, to] = [least, most].map(humantime::format_duration);
            ensure!((least..=most).contains(&*given), "--{flag} {given} must be from {from} to {to}");
            Ok(*given)
        };
        Ok(Settings {
            step: within("step", self.step, Duration::from_secs(1), 5 * MINUTE)?,
            warm_up: within("warm-up", self.warm_up, *self.step, 30 * DAY)?,
            retention: within("retention", self.retention, HOUR, 90 * DAY)?,
            retrain_every: within("retrain-every", self.retrain_every, MINUTE, 14 * DAY)?,
            webhook: !self.webhook.no_webhook,
            ..Settings::default()
        })
    }

    fn broker(&self) -> Result<Broker> {
        let password = self.broker_password.clone().unwrap_or_default();
        let login = self.broker_user.clone().map(|user| (user, password));
        Ok(Broker { address: self.broker.parse::<Address>()?, login, cluster: self.cluster.clone() })
    }

    fn address(&self, mut bound: SocketAddr) -> String {
        if bound.ip().is_unspecified() {
            bound.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let pod = self.pod.as_ref().map(|pod| discovery::pod_address(&self.home.learner_namespace, pod, bound.port()));
        self.advertise.clone().or(pod).unwrap_or_else(|| format!("http://{bound}"))
    }
}

fn now() -> Time {
    Time(jiff::Timestamp::now().as_second())
}

pub async fn listen(address: SocketAddr, token: Option<&str>) -> Result<TcpListener> {
    ensure!(token != Some(""), "--token is empty");
    ensure!(
        address.ip().is_loopback() || token.is_some(),
        "--listen {address} needs a --token, since the API can change policies"
    );
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}

pub async fn run(args: Args) -> Result<()> {
    let (settings, broker, mut poller) = (args.settings()?, args.broker()?, latency::Poller::new(&args.latency)?);
    let token =
        args.token.clone().or_else(|| args.pod.as_ref().map(|_| Alphanumeric.sample_string(&mut rand::rng(), 32)));
    let listener = listen(args.listen, token.as_deref()).await?;
    let client = setup::connect().await?;
    let resize = setup::resize_support(&client).await?;
    if resize == ResizeSupport::None {
        tracing::warn!("this Kubernetes cannot resize pods in place; that needs 1.33 or later");
    }
    let mut learner = Learner::open(&args.data_dir, Settings { resize, ..settings }, broker, now())?;
    setup::install_definitions(&client).await?;

    learner.client = Some(client.clone());
    let (registration, mut admissions) = args.webhook.serve(&args.home.learner_namespace).await?;
    let announcement =
        Announcement { address: args.address(listener.local_addr()?), token: token.clone().unwrap_or_default() };
    discovery::announce(&client, &args.home.learner_namespace, &announcement).await?;
    let mut questions = trimtab_web::serve(listener, token);
    tracing::info!(api = announcement.address, data = %args.data_dir.display(), "learner started");

    let mut changes = watch::start(&client);
    let (sender, mut results) = mpsc::channel(256);
    let operator = Operator::start(client.clone(), registration, sender.clone());
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut rounds = tokio::time::interval(latency::EVERY);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let event = tokio::select! {
            _ = ticks.tick() => Some(Event::Tick),
            Some(event) = changes.recv() => Some(event),
            Some(event) = results.recv() => Some(event),
            incoming = learner.link.next() => learner.event_of(incoming),
            Some(trained) = learner.training.join_next() => trained.ok(),
            _ = rounds.tick() => {
                poller.ask(learner.engine.latency_queries(now()), now(), sender.clone());
                None
            }
            Some((pod, reply)) = admissions.recv() => {
                drop(reply.send(learner.engine.admit(&pod, now())));
                None
            }
            Some(question) = questions.recv() => {
                learner.answer(question, now());
                None
            }
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        };
        for operation in event.into_iter().flat_map(|event| learner.handle(event, now()).operations) {
            if let Operation::Event { pod, reason, note, .. } = &operation {
                tracing::info!("{}/{}: {reason}: {}", pod.namespace, pod.name, crate::output::plain(note));
            }
            operator.submit(operation);
        }
    }
    // If it stays, it does no harm: pods are admitted without it.
    drop(tokio::time::timeout(Duration::from_secs(2), trimtab_cluster::webhook::register(&client, None)).await);
    Ok(())
}

//! The daemon's loop: ticks, wake-ups and messages go to the state machine, and its effects are carried out.

use crate::{
    cgroup::{Depth, Found},
    config::Config,
    connections,
    enrolment::{self, Enrolment},
    floors::FloorKeeper,
    host::Host,
    idle,
    node::{self, Node},
    probe,
    sentinel::{Ending, Sentinel},
    shutdown,
    state::{StateDir, StateWriter},
    survey,
    systemd::{Record, Systemd},
    wake::{Subject, Waker, Woken},
    watchdog::{Heartbeat, Watchdog},
};
use anyhow::{Context, Result};
use std::{collections::BTreeSet, time::Duration};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::{Instant, MissedTickBehavior},
};
use trimtab_agent_core::{Agent, Effect, Limit, Reading, Watchlist, Write, aging_period, is_marked};
use trimtab_common::{
    topic::Channel,
    units::Bytes,
    wire::{self, Message, Names},
};
use trimtab_link::{Incoming, Link, Presence, Settings, tls};

const TICK: Duration = Duration::from_secs(1);
/// A container full of cache raises events without pause.
const BETWEEN_WAKES: Duration = Duration::from_millis(50);
const RESCAN_EVERY: Duration = Duration::from_secs(60);
/// A container's log link appears some time after its cgroup.
const RESCAN_AFTER_CHANGE: Duration = Duration::from_secs(8);
/// For the watchdog to age the pages of every container.
const AGING_TAKES: Duration = Duration::from_secs(3);
/// Only while the broker is out of reach, which spares an SD card.
const STORE_BACKLOG_EVERY: Duration = Duration::from_secs(15 * 60);

struct Daemon<'a> {
    config: &'a Config,
    name: String,
    agent: Agent,
    host: Host,
    node: Node,
    state: StateDir,
    writer: StateWriter,
    link: Link,
    /// Those that the learner was sent.
    names: Names,
    waker: Waker,
    heartbeat: Heartbeat,
    watched: bool,
    systemd: Record,
    floors: FloorKeeper,
    connections: connections::Reader,
    /// Started when the node is first to be protected.
    sentinel: Option<Result<Sentinel>>,
    /// The IDs of the containers that the agent may write to, as of the last scan.
    managed: BTreeSet<String>,
    /// Containers with no name in a pod that has names.
    sandboxes: BTreeSet<String>,
    /// Probes under way, and the pods that they are of: a slow pod gets no second one on top.
    probes: JoinSet<(String, Option<Duration>)>,
    probing: BTreeSet<String>,
    /// Of each, one at most.
    shutdown: JoinSet<bool>,
    survey: JoinSet<Vec<wire::Distance>>,
    last_tick: Instant,
    next_backlog_store: Instant,
    next_scan: Instant,
    next_details: Instant,
    changing_until: Instant,
    next_aging: Instant,
    /// When the last one will be done, until its result is read.
    aged_at: Option<Instant>,
}

pub async fn run(config: &Config) -> Result<()> {
    let host = Host::under(&config.root)?;
    let state = StateDir::create(&config.state_dir)?;
    let _lock = state.lock()?.with_context(|| format!("another agent is running on {}", state.0.display()))?;
    drop(std::fs::remove_file(state.shutdown_request()));
    let (name, started) = (config.node()?, Instant::now());
    tracing::info!(node = name, cluster = %config.cluster, "starting");
    let (node, (tls, Enrolment { mut renewed, broker_lost, failing })) =
        (Node::under(&config.root)?, enrolment::start(config, &name)?);
    let stored = state.load()?;
    let mut daemon = Daemon {
        writer: StateWriter::new(&state, &stored),
        agent: Agent::new(stored, state.load_models(), config.report_every),
        link: connect(config, &name, &node, tls),
        names: Names::default(),
        node,
        waker: Waker::new().context("cannot use inotify")?,
        heartbeat: Heartbeat::to(Watchdog::of(config))?,
        watched: false,
        systemd: Record::of(Systemd::of(config)),
        floors: FloorKeeper::default(),
        sentinel: None,
        managed: BTreeSet::new(),
        sandboxes: BTreeSet::new(),
        probes: JoinSet::new(),
        probing: BTreeSet::new(),
        survey: JoinSet::new(),
        shutdown: JoinSet::new(),
        connections: connections::Reader::new(config.report_every),
        last_tick: started,
        next_backlog_store: started + STORE_BACKLOG_EVERY,
        next_scan: started,
        next_details: started,
        changing_until: started,
        next_aging: started,
        aged_at: None,
        config,
        name,
        host,
        state,
    };
    daemon.agent.backlog = daemon.state.load_backlog(&node::boot_id());

    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut next_wake = started;
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                daemon.node.set_cannot_renew(*failing.borrow());
                daemon.tick();
            }
            woken = wake_after(next_wake, &mut daemon.waker) => {
                daemon.wake(&woken);
                next_wake = Instant::now() + BETWEEN_WAKES;
            }
            incoming = daemon.link.next() => match incoming {
                Incoming::Message { topic, payload } => daemon.receive(&topic, &payload),
                Incoming::Disconnected => broker_lost.notify_one(),
                Incoming::Connected => daemon.names = Names::default(),
            },
            Some(tls) = renewed.recv() => daemon.link = connect(config, &daemon.name, &daemon.node, Some(tls)),
            Some(Ok((pod_uid, took))) = daemon.probes.join_next() => {
                daemon.probing.remove(&pod_uid);
                took.into_iter().for_each(|took| daemon.agent.handle_probe(&pod_uid, took));
            }
            Some(Ok(distances)) = daemon.survey.join_next() => {
                daemon.publish(&Message::Distances(distances));
            }
            Some(Ok(false)) = daemon.shutdown.join_next() => daemon.publish(&Message::CannotShutDown),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    daemon.undo_writes(Agent::handle_stop);
    daemon.store_backlog();
    daemon.state.leave();
    tracing::info!("stopped; throttles and brakes are lifted");
    Ok(())
}

async fn wake_after(earliest: Instant, waker: &mut Waker) -> Woken {
    tokio::time::sleep_until(earliest).await;
    waker.next().await
}

fn connect(config: &Config, name: &str, node: &Node, tls: Option<tls::Client>) -> Link {
    let topic = |channel| config.cluster.topic(name, channel);
    let online = Message::Online { agent_version: env!("CARGO_PKG_VERSION").into(), board: node.board.name.clone() };
    Link::open(Settings {
        broker: config.broker.clone(),
        tls,
        client_id: config.cluster.identity(name),
        login: config.login.clone(),
        subscriptions: Channel::DOWN.map(topic).into(),
        max_packet: 8 * wire::MAX_BYTES as u32,
        presence: Some(Presence {
            topic: topic(Channel::Presence),
            online: online.encode(),
            last_will: Message::Offline.encode(),
        }),
    })
}

type Handler = fn(&mut Agent, Duration, &trimtab_agent_core::NodeReading, &[Reading]) -> Vec<Effect>;

impl Daemon<'_> {
    fn tick(&mut self) {
        // After a pause or a lost watchdog, brakes may have been cleared.
        let was_watched = std::mem::replace(&mut self.watched, self.heartbeat.beat());
        let late = std::mem::replace(&mut self.last_tick, Instant::now()).elapsed() > 2 * TICK;
        if Instant::now() >= self.next_scan || late || was_watched != self.watched {
            self.rescan();
        }
        self.writer.go_on();
        if !self.link.is_connected() && Instant::now() >= self.next_backlog_store {
            self.store_backlog();
        }
        if self.state.release_request().exists() {
            self.undo_writes(Agent::handle_release);
            drop(std::fs::remove_file(self.state.release_request()));
            tracing::info!("released; waiting for new orders");
        }
        self.take_endings();
        self.measure_idle();
        if self.link.is_connected()
            && let Some(found) = self.connections.poll(&self.config.root, &self.host)
        {
            self.publish(&Message::Connections(found));
        }
        let (agent, now) = (&self.agent, node::since_boot());
        let reports = agent.will_report(now);
        if reports {
            self.node.measure_cpu();
        }
        if reports || agent.has_ceiling() {
            self.node.read_sensors();
        }
        if agent.offloads() {
            self.node.read_zram(&self.config.root, self.host.tree.is_v2());
        }
        let depth = |found: &Found| match agent.acts_on(&found.id, &found.pod_uid, found.name.as_deref()) {
            true => Some(Depth::Full),
            false => (!self.sandboxes.contains(&found.id)).then_some(Depth::Usage),
        };
        let readings = self.host.read_cheaply(depth, |found| reports || agent.may_change(&found.id, &found.pod_uid));
        self.step(Agent::handle_tick, now, &readings);
        self.systemd.catch_up(&self.host, &self.managed);
        // Once a pod is gone its address may be another's.
        let running =
            self.agent.probes().iter().filter(|probe| readings.iter().any(|reading| reading.pod_uid == probe.pod_uid));
        for wire::Probe { pod_uid, address, path } in
            running.filter(|probe| self.probing.insert(probe.pod_uid.clone())).cloned()
        {
            self.probes.spawn(async move { (pod_uid, probe::time(address, &path).await) });
        }
    }

    fn measure_idle(&mut self) {
        let (now, period) = (Instant::now(), aging_period(self.config.report_every));
        if now >= self.next_aging && self.watched {
            self.next_aging = now + period;
            if idle::is_supported(&self.config.root) {
                self.heartbeat.ask_for_aging();
                self.aged_at = Some(now + AGING_TAKES);
            }
        }
        if self.aged_at.take_if(|at| now >= *at).is_none() {
            return;
        }

        let all = idle::read(&self.config.root);
        let aged: Vec<_> = all.iter().filter(|lists| lists.since_last_aging() < period / 2).collect();
        self.node.set_measures_idle(all.is_empty() || !aged.is_empty());
        for (found, _) in self.host.containers() {
            let of_container = aged.iter().filter(|lists| lists.path.contains(&found.id));
            let idle: Option<Vec<Bytes>> = of_container.map(|lists| lists.idle_for(period.mul_f64(1.5))).collect();
            if let Some(idle) = idle.filter(|idle| !idle.is_empty()) {
                self.agent.handle_idle(node::since_boot(), &found.id, idle.into_iter().sum());
            }
        }
    }

    fn take_endings(&mut self) {
        let Some(Ok(sentinel)) = &self.sentinel else { return };
        for Ending { watched, danger, figures, outcome } in sentinel.endings() {
            let container = &watched.container;
            match &outcome {
                Some(Err(error)) => {
                    tracing::error!(container = container.id, %error, "cannot end it to save the node");
                    continue;
                }
                Some(Ok(())) => {
                    tracing::warn!(container = container.id, held = %figures.held, "ended to save the node")
                }
                None => {}
            }
            self.agent.handle_ending(node::since_boot(), container, danger, outcome.is_none(), figures);
        }
    }

    fn watch(&mut self, watchlist: Option<Watchlist>) {
        if watchlist.is_some() && self.sentinel.is_none() {
            let started = Sentinel::start(&self.config.root, &self.host);
            self.sentinel = Some(started.inspect_err(|error| tracing::error!("no container can be ended: {error:#}")));
        }
        if let Some(Ok(sentinel)) = &mut self.sentinel {
            sentinel.watch(&self.host, watchlist);
        }
    }

    fn store_backlog(&mut self) {
        self.next_backlog_store = Instant::now() + STORE_BACKLOG_EVERY;
        if !self.agent.is_retired()
            && let Err(error) = self.state.store_backlog(&node::boot_id(), &self.agent.backlog)
        {
            tracing::error!("{error:#}");
        }
    }

    fn wake(&mut self, woken: &Woken) {
        if woken.tree_changed {
            self.next_scan = Instant::now();
            self.changing_until = self.next_scan + RESCAN_AFTER_CHANGE;
        }
        if woken.floors_changed {
            self.floors.restore(&self.host);
        }
        let readings = self.host.read(|found| woken.containers.contains(&found.id).then_some(Depth::Memory));
        if !readings.is_empty() {
            readings.iter().for_each(|reading| self.host.forget(&reading.id));
            self.step(Agent::handle_wake, node::since_boot(), &readings);
        }
    }

    fn undo_writes(&mut self, handler: Handler) {
        self.host.wait_for_writes();
        self.host.rescan();
        self.step(handler, node::since_boot(), &self.host.read(|_| Some(Depth::Full)));
        self.writer.flush();
    }

    fn receive(&mut self, topic: &str, payload: &[u8]) {
        let Some((_, channel)) = self.config.cluster.parse_topic(topic) else { return };
        match self.agent.handle_message(channel, payload) {
            Ok(Some(request @ (Effect::Survey(_) | Effect::ShutDown(_) | Effect::ResendNames))) => {
                self.apply(vec![request])
            }
            Ok(Some(effect)) => {
                self.next_scan = Instant::now();
                self.apply(vec![effect]);
            }
            Ok(None) => {}
            Err(error) => tracing::warn!(topic, %error, "message dropped"),
        }
    }

    fn acts_on(&self, found: &Found) -> bool {
        self.agent.acts_on(&found.id, &found.pod_uid, found.name.as_deref())
    }

    fn rescan(&mut self) {
        let folders = self.host.rescan();
        let all = || self.host.containers().map(|(found, _)| found);
        let named_pods: BTreeSet<_> = all().filter(|found| found.name.is_some()).map(|found| &found.pod_uid).collect();
        let sandboxes = all().filter(|found| found.name.is_none() && named_pods.contains(&found.pod_uid));
        self.sandboxes = sandboxes.map(|found| found.id.clone()).collect();

        if Instant::now() >= self.next_details {
            self.host.find_jvms(&self.config.root, |found| !self.sandboxes.contains(&found.id));
            self.node.set_services(self.host.services().and_then(|services| services.read_services()));
            self.node.read_zram(&self.config.root, self.host.tree.is_v2());
            self.next_details = Instant::now() + RESCAN_EVERY;
        }

        let mut watches: Vec<_> =
            self.floors.files(&self.host).into_iter().map(|file| (file, Subject::Floor)).collect();
        let mut managed = BTreeSet::new();
        for (found, cgroup) in self.host.containers().filter(|(found, _)| self.acts_on(found)) {
            managed.insert(found.id.clone());
            watches
                .extend(cgroup.files_to_watch().into_iter().map(|file| (file, Subject::Container(found.id.clone()))));
        }
        self.managed = managed;
        // Until the kubelet has made its folders there is nothing to watch.
        let now = Instant::now();
        let pause = if now < self.changing_until {
            Duration::ZERO
        } else if folders.is_empty() {
            5 * TICK
        } else {
            RESCAN_EVERY
        };
        self.next_scan = now + pause;
        watches.extend(folders.into_iter().map(|folder| (folder, Subject::Folder)));
        self.waker.watch(watches);
        // One may have been undone before it was watched.
        self.floors.restore(&self.host);

        let readings = self.host.read(|found| (!self.sandboxes.contains(&found.id)).then_some(Depth::Full));
        self.node.set_lacks(node::lacks(&self.config.root, self.host.tree.is_v2(), &readings));
    }

    fn step(&mut self, handler: Handler, now: Duration, readings: &[Reading]) {
        let node = self.node.read(self.watched, self.writer.is_refused());
        let effects = handler(&mut self.agent, now, node, readings);
        self.apply(effects);
    }

    fn apply(&mut self, effects: Vec<Effect>) {
        let complain = |error: &anyhow::Error| tracing::error!("{error:#}");
        for effect in effects {
            match effect {
                Effect::Persist(stored) => self.writer.store(stored),
                Effect::PersistModels(message) => drop(self.state.store_models(&message).inspect_err(complain)),
                // `release` finds what carries a mark without the ledger. The brake of a rescue has none.
                Effect::Write(_, Write::MemoryHigh { to: Limit::At(brake), .. })
                    if self.writer.is_refused() && !is_marked(brake) => {}
                Effect::Write(id, write) => {
                    if self.systemd.write(&mut self.host, &id, write, || _ = self.heartbeat.beat())
                        && let Write::MemoryMax(limit) = write
                    {
                        tracing::info!(container = id, %limit, "memory limit set");
                    }
                }
                Effect::Floors(floors) => {
                    if self.floors.set(&self.host, floors) {
                        self.next_scan = Instant::now();
                    }
                }
                Effect::Watch(watchlist) => self.watch(watchlist),
                Effect::Survey(_) if !self.survey.is_empty() => {}
                Effect::Survey(addresses) => drop(self.survey.spawn(survey::distances(addresses))),
                Effect::ShutDown(_) if !self.shutdown.is_empty() => {}
                Effect::ShutDown(alarm) => {
                    self.shutdown.spawn(shutdown::request(self.state.shutdown_request(), alarm));
                }
                Effect::ResendNames => self.names = Names::default(),
                Effect::Publish(Message::Report(report)) => {
                    let short = self.names.shorten(report);
                    self.publish(&Message::ShortReport(short));
                }
                Effect::Publish(message) => self.publish(&message),
            }
        }
    }

    fn publish(&self, message: &Message) {
        let channel = message.channel();
        self.link.publish(self.config.cluster.topic(&self.name, channel), message.encode(), channel.is_retained());
    }
}

//! Stand-ins for agents: each has its own certificate and connection, reports every 10 s, and answers its orders.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};
use trimtab_authority::Authority;
use trimtab_common::{
    forecast::Forecaster,
    topic::Channel,
    units::{Bytes, Millicores, Time},
    wire::*,
};
use trimtab_link::{Incoming, Link, Settings, tls};

const EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Tally {
    pub connected: usize,
    /// Reports are sent only while this is set.
    pub reporting: bool,
    pub sent: u64,
    /// Each node's first sight of each CPU quota.
    pub arrivals: Vec<(Option<Millicores>, Instant)>,
}

pub struct Agent {
    pub node: String,
    /// Pod UID, container name and ID.
    pub containers: Vec<(String, String, String)>,
}

impl Agent {
    fn report(&self, count: u64, span: Duration, orders: u64, model: Option<u32>) -> Report {
        let containers = self.containers.iter().zip(count..).map(|((pod_uid, name, id), n)| {
            let (usage, held) = (Millicores(20 + n * 7 % 50), Bytes::mib(48 + n % 3));
            let memory =
                MemoryReport { usage: held, working_set: held, held, held_peak: held, ..MemoryReport::default() };
            let cpu = Some(CpuReport { usage, demand: usage, ..CpuReport::default() });
            ContainerReport {
                id: id.clone(),
                pod_uid: pod_uid.clone(),
                name: Some(name.clone()),
                cpu,
                memory: Some(memory),
            }
        });
        let node =
            NodeReport { memory_total: Bytes::mib(8192), memory_available: Bytes::mib(4096), ..NodeReport::default() };
        Report {
            orders,
            model,
            span_ms: span.as_millis() as u32,
            node,
            containers: containers.collect(),
            ..Report::default()
        }
    }

    /// `phase`, from 0 to 1, spreads the fleet's reports over time.
    pub async fn run(self, authority: Arc<Authority>, broker: String, phase: f64, tally: Arc<Mutex<Tally>>) {
        let (cluster, identity) =
            (authority.cluster().unwrap(), authority.node(&self.node, Time(4_000_000_000)).unwrap());
        let trust = tls::Trust { authority: authority.certificate(), name: Some(tls::BROKER) };
        tokio::time::sleep(EVERY.mul_f64(phase)).await;
        let mut link = Link::open(Settings {
            broker: broker.parse().unwrap(),
            tls: Some(tls::client(trust, Some(&identity)).unwrap()),
            client_id: cluster.identity(&self.node),
            login: None,
            subscriptions: Channel::DOWN.map(|channel| cluster.topic(&self.node, channel)).into(),
            max_packet: 2 * MAX_BYTES as u32,
            presence: None,
        });
        let (mut orders, mut model, mut count) = (Orders::default(), None, 0);
        let (mut last, mut due) = (Instant::now(), Instant::now() + EVERY);
        let topic = cluster.topic(&self.node, Channel::Reports);
        loop {
            let Ok(incoming) = tokio::time::timeout_at(due.into(), link.next()).await else {
                let (report, mut tally) =
                    (self.report(count, last.elapsed(), orders.sequence, model), tally.lock().unwrap());
                if tally.reporting {
                    link.publish(topic.clone(), Message::Report(report).encode(), false);
                    tally.sent += 1;
                }
                (count, last, due) = (count + 1, Instant::now(), Instant::now() + EVERY);
                continue;
            };
            let Incoming::Message { topic: from, payload } = incoming else {
                tally.lock().unwrap().connected += usize::from(incoming == Incoming::Connected);
                continue;
            };
            match Message::decode(cluster.parse_topic(&from).unwrap().1, &payload).unwrap() {
                Message::Orders(new) => {
                    let is_news = new.cpu_quota != orders.cpu_quota;
                    tally.lock().unwrap().arrivals.extend(is_news.then(|| (new.cpu_quota, Instant::now())));
                    // A real agent answers at its next tick.
                    (orders, due) = (new, due.min(Instant::now() + Duration::from_secs_f64(phase)));
                }
                Message::Forecaster(file) => model = Some(Forecaster::from_bytes(&file).unwrap().id()),
                Message::Recall { .. } => {
                    _ = link.publish(topic.clone(), Message::Backfill(Vec::new()).encode(), false)
                }
                _ => {}
            }
        }
    }
}

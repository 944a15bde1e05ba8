//! What the demo goes on with while it serves: a shop that nobody has sized yet, a service graph and a power plan.

use super::{TICK, fleet, lockstep::Lockstep};
use anyhow::Result;
use serde_json::json;
use std::{rc::Rc, time::Duration};
use tokio::sync::mpsc;
use trimtab_common::{
    units::{Bytes, HOUR, Millicores},
    wire::{Connections, Message, PodNetwork},
};
use trimtab_engine::{event::Event, resources::Resources};
use trimtab_sim::{Demand, Latency, Moment};
use trimtab_web::Question;

pub const NAMESPACE: &str = "shop";
/// For each tick, so forty times as fast as real time.
const PACE: Duration = Duration::from_millis(250);
/// Each one's name, its requests in millicores and MiB, and its mean use.
const SHOP: [(&str, [u64; 2], [f64; 2]); 4] = [
    ("frontend", [300, 256], [0.12, 90.0]),
    ("cart", [200, 256], [0.08, 60.0]),
    ("catalog", [200, 256], [0.06, 120.0]),
    ("reports", [1000, 2048], [0.04, 150.0]),
];

/// By their places there.
const CALLS: [(u8, u8); 3] = [(0, 1), (0, 2), (3, 2)];

/// Adds it all, and runs until there is advice for it.
pub async fn open(demo: &mut Lockstep) -> Result<()> {
    let names: Vec<_> = demo.world.nodes.keys().cloned().collect();
    for (index, (name, [cpu, memory], [cores, mebibytes])) in SHOP.into_iter().enumerate() {
        let load = Rc::new(move |moment: Moment| {
            let wave = |minutes: f64| (moment.now.0 as f64 / 60.0 / minutes * std::f64::consts::TAU).sin();
            let busy = 1.0 + 0.4 * wave(170.0) + 0.1 * wave(13.0);
            let latency = Some(Latency { seconds: 0.03 + 0.002 * busy, sensitivity: 1.0 });
            Demand {
                cores: cores * busy,
                held: Bytes::mib(1).times(mebibytes * (0.9 + 0.1 * busy)),
                latency,
                ..Demand::default()
            }
        });
        let (cpu, memory) = (Millicores(cpu), Bytes::mib(memory));
        let declared = Resources {
            cpu_request: Some(cpu),
            cpu_limit: None,
            memory_request: Some(memory),
            memory_limit: Some(memory.times(1.5)),
        };
        let Some(node) = demo.world.nodes.get_mut(&names[index % names.len()]) else { continue };
        let mut pod =
            fleet::pod(NAMESPACE, fleet::Workload { name: name.into(), declared, load }, name, &node.object.name);
        pod.object.ip = Some([10, 42, 0, index as u8].into());
        node.pods.push(pod);
        fleet::grow(node);
    }
    demo.world.nodes.values_mut().for_each(|node| node.object.offer.price = Some(0.01));
    let service = |name: &str, calls: &[&str]| json!({"name": name, "maxReplicas": 4, "calls": calls.iter().map(|it| json!({"service": it})).collect::<Vec<_>>()});
    let switches = names.iter().zip(0..).skip(1).map(
        |(name, n)| json!({"name": name, "wakeOnLan": {"mac": format!("00005e0053{n:02x}"), "address": "127.0.0.1"}}),
    );
    let objects = [
        (
            "WorkloadPolicy",
            "frontend",
            json!({"mode": "Enforce", "target": {"name": "frontend"}, "latency": {"probe": {"port": 80}}}),
        ),
        (
            "ServiceGraph",
            "shop",
            json!({"services": [service("frontend", &["cart", "catalog"]), service("cart", &[]), service("catalog", &[])]}),
        ),
        ("PowerPlan", "cluster", json!({"nodes": switches.collect::<Vec<_>>()})),
    ];
    for (kind, name, spec) in objects {
        demo.learner.changes.push(Event::Put(fleet::object(kind, NAMESPACE, name, spec)?));
    }
    let online =
        Message::Online { agent_version: env!("CARGO_PKG_VERSION").into(), board: Some("Simulated board".into()) };
    demo.learner.changes.extend(names.into_iter().map(|node| Event::Message {
        node,
        channel: online.channel(),
        payload: online.encode(),
    }));
    demo.is_live = true;
    for _ in 0..HOUR.as_secs() / TICK.as_secs() {
        demo.step(TICK).await?;
    }
    report_calls(demo);
    for _ in 0..2 {
        demo.step(TICK).await?;
    }
    Ok(())
}

/// Simulated pods have no sockets, so this says for each node what its agent would.
fn report_calls(demo: &mut Lockstep) {
    for (name, node) in &demo.world.nodes {
        let calls = CALLS.map(|(caller, callee)| ([10, 42, 0, caller].into(), ([10, 42, 0, callee], 80).into())).into();
        let pods =
            node.pods.iter().map(|it| PodNetwork { pod_uid: it.object.uid.clone(), listening: vec![80], bytes: 0 });
        let message = Message::Connections(Connections { calls, pods: pods.collect() });
        demo.learner.changes.push(trimtab_sim::from_node(name.clone(), &message));
    }
}

/// Until the process ends.
pub async fn serve(demo: &mut Lockstep, questions: &mut mpsc::Receiver<Question>) -> Result<()> {
    let mut ticks = tokio::time::interval(PACE);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => demo.step(TICK).await?,
            Some(question) = questions.recv() => {
                demo.learner.answer(question, demo.world.now);
                demo.take_changes().await?;
            }
        }
    }
}

//! A chain of three services on two nodes. Pods of different nodes cannot reach each other, so the test holds the queues.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};
use trimtab_e2e::{
    eventually,
    lab::workload,
    vm::{NODE, Node, Vm},
};

/// Each with its node, and the turns of a loop that a job takes.
const SERVICES: [(&str, &str, u32); 3] = [("front", "vm1", 1000), ("middle", "vm2", 350), ("back", "vm1", 350)];

#[derive(Default)]
struct Queues {
    /// The first queue never empties.
    flooded: AtomicBool,
    waiting: [AtomicU32; 3],
    workers: [AtomicU32; 3],
}

impl Queues {
    /// Hands jobs to each pod that connects, and passes the finished ones on. Returns the port.
    fn serve(self: &Arc<Self>, stage: usize) -> u16 {
        let (listener, queues) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.clone());
        let port = listener.local_addr().unwrap().port();
        thread::spawn(move || {
            for mut pod in listener.incoming().flatten() {
                let (queues, mut done) = (queues.clone(), BufReader::new(pod.try_clone().unwrap()).lines());
                thread::spawn(move || {
                    queues.workers[stage].fetch_add(1, Relaxed);
                    loop {
                        let taken = queues.waiting[stage].fetch_update(Relaxed, Relaxed, |jobs| jobs.checked_sub(1));
                        let has_job = taken.is_ok() || (stage == 0 && queues.flooded.load(Relaxed));
                        if !has_job {
                            thread::sleep(Duration::from_millis(20));
                        } else if writeln!(pod).is_err() || !matches!(done.next(), Some(Ok(_))) {
                            return queues.workers[stage].fetch_sub(1, Relaxed);
                        } else if let Some(next) = queues.waiting.get(stage + 1) {
                            next.fetch_add(1, Relaxed);
                        }
                    }
                });
            }
        });
        port
    }
}

#[test]
#[ignore = "needs the lab's nodes"]
fn votes_scale_the_later_services_before_they_saturate_and_the_rule_takes_over_from_a_silent_agent() {
    let (vm, queues) = (Vm::new("chain"), Arc::<Queues>::default());
    let second = Node::new(2, &vm.lab);
    let resources = json!({"requests": {"cpu": "100m", "memory": "16Mi"}, "limits": {"cpu": "100m", "memory": "32Mi"}});
    for (stage, (name, node, turns)) in SERVICES.into_iter().enumerate() {
        let work = format!("while read -r _; do i=0; while [ $i -lt {turns} ]; do i=$((i + 1)); done; echo; done");
        // Pods reach no further than their node, which passes their connections on.
        let (port, host) = (queues.serve(stage), if node == NODE { &vm.node } else { &second });
        host.shell(&format!("setsid nc -ll -p {port} -e nc 10.0.2.2 {port} </dev/null >/dev/null 2>&1 &"));
        let script = format!("sleep 15; httpd -p 8080; exec nc 10.0.2.15 {port} -e sh -c '{work}'");
        let mut deployment = workload("Deployment", name, node, resources.clone(), &script);
        deployment["spec"]["template"]["spec"]["containers"][0]["startupProbe"] =
            json!({"tcpSocket": {"port": 8080}, "periodSeconds": 2, "failureThreshold": 60});
        vm.lab.apply(deployment);
    }
    let services = "{name: front, maxReplicas: 2, calls: [{service: middle}]}, \
                    {name: middle, maxReplicas: 3, calls: [{service: back}]}, {name: back, maxReplicas: 3}";
    vm.lab.apply_policy("ServiceGraph", &format!("{{mode: Enforce, bootTime: 20s, services: [{services}]}}"));
    let graph = || vm.lab.trimtab(&["status"])["graphs"][0].clone();
    let replicas = || SERVICES.map(|(name, ..)| vm.lab.replicas(name));

    queues.flooded.store(true, Relaxed);
    eventually(|| queues.workers[0].load(Relaxed), |workers| *workers == 2);
    eventually(graph, |graph| graph["model"].is_u64());
    thread::sleep(Duration::from_secs(10));
    queues.flooded.store(false, Relaxed);
    // Load that came back within HPA's five minutes would count against a model that had scaled down.
    thread::sleep(Duration::from_secs(320));
    eventually(graph, |graph| graph["model_in_charge"] == true);
    eventually(|| (replicas(), vm.lab.pods("front").len()), |all| *all == ([1; 3], 1));

    queues.flooded.store(true, Relaxed);
    eventually(replicas, |counts| counts.iter().all(|count| *count > 1));
    // One replica at the front lets too little through to saturate the others.
    let waiting = [1, 2].map(|stage| queues.waiting[stage].load(Relaxed));
    assert!(queues.workers[0].load(Relaxed) == 1 && waiting.iter().all(|jobs| *jobs < 10), "{waiting:?} {:#}", graph());
    for name in ["middle", "back"] {
        let entry = vm.lab.journal(name).remove(0);
        assert!(entry["reason"].to_string().contains("the agents' votes"), "{entry} {:#}", graph());
    }

    drop(second);
    let deciders = |graph: &Value| [0, 1].map(|service| graph["services"][service]["by"].clone());
    let silent = eventually(graph, |graph| deciders(graph)[1] == "rule");
    assert!(silent["services"][1]["wanted"].as_u64() > Some(1), "{silent:#}");
}

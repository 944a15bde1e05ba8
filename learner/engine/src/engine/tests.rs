use super::{Engine, Restored, Settings, Shipped};
use crate::fixture::*;
use trimtab_scaling::spec::{Member, Spec};

fn web(replicas: u32, scaled: Option<Scaled>) -> Object {
    Object::Workload(Box::new(Workload {
        id: deployment("web"),
        replicas: Some(replicas),
        scaled,
        ..Workload::default()
    }))
}

fn graph_with_at_least(least: u32) -> Object {
    let members = vec![Member { name: "web".into(), least, most: 10, ..Member::default() }];
    let spec = Spec { members, ..Spec::default() };
    Object::Graph(Box::new(ServiceGraph { head: enforced(Some("shop")), spec, ..Default::default() }))
}

#[test]
fn among_30_000_pods_a_graph_is_scaled_at_every_step() {
    let mut engine = Engine::new(Settings::default(), Restored::default(), Shipped::load().unwrap(), START);
    let mut put = |object| drop(engine.handle(Event::Put(object), START));
    for number in 0..1000 {
        let name = format!("node{number}");
        for place in 0..30 {
            put(Object::Pod(pod(&format!("app{place}-{number}"), &name).into()));
        }
        put(Object::Node(Node { name, ready: true, ..Node::default() }));
    }
    put(Object::Pod(pod(WEB, "node0").into()));
    put(web(1, None));
    engine.handle(Event::Synced, START);

    // Each step calls for one replica more.
    let mut counts = Vec::new();
    for second in 0..30 {
        let now = START + Duration::from_secs(second);
        if second % 5 == 0 {
            engine.handle(Event::Put(graph_with_at_least(2 + second as u32 / 5)), now);
        }
        for effect in engine.handle(Event::Tick, now) {
            if let Effect::Cluster(Operation::Scale { entry: Some(entry), replicas, note, .. }) = effect {
                engine.handle(Event::Answered { entry, result: Ok(()) }, now);
                engine.handle(Event::Put(web(replicas, note)), now);
                counts.push(replicas);
            }
        }
    }
    assert_eq!(counts, [2, 3, 4, 5, 6, 7]);
}

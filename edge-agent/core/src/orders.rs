//! Finding a container in the learner's orders.

use crate::Reading;
use trimtab_common::wire::{ContainerOrder, Orders};

/// So that [`orders_of_pod`] can bisect: a tick looks for each container's order several times.
pub fn sort(orders: &mut Orders) {
    orders.containers.sort_by(|one, other| one.pod_uid.cmp(&other.pod_uid));
}

pub fn orders_of_pod<'a>(orders: &'a Orders, pod_uid: &str) -> impl Iterator<Item = &'a ContainerOrder> {
    let first = orders.containers.partition_point(|order| order.pod_uid.as_str() < pod_uid);
    orders.containers[first..].iter().take_while(move |order| order.pod_uid == pod_uid)
}

pub fn order_for<'a>(orders: &'a Orders, id: &str, pod_uid: &str, name: Option<&str>) -> Option<&'a ContainerOrder> {
    let is_same = |order: &&ContainerOrder| Some(order.name.as_str()) == name || order.id.as_deref() == Some(id);
    orders_of_pod(orders, pod_uid).find(is_same)
}

pub fn order_of<'a>(orders: &'a Orders, reading: &Reading) -> Option<&'a ContainerOrder> {
    order_for(orders, &reading.id, &reading.pod_uid, reading.name.as_deref())
}

/// Orders without the parts that change with every resize, which are not worth wearing an SD card for.
pub fn worth_storing(orders: &Orders) -> Orders {
    let containers = orders.containers.iter().map(|order| ContainerOrder { resizing: false, ..order.clone() });
    Orders { sequence: 0, containers: containers.collect(), probes: orders.probes.clone(), ..*orders }
}

#[cfg(test)]
mod tests {
    use crate::{Agent, Models, Stored};
    use std::time::Duration;
    use trimtab_common::wire::{ContainerOrder, Message, Orders};

    #[test]
    fn orders_count_in_whatever_sequence_they_were_stored_or_sent() {
        let names = [("d", "web"), ("b", "proxy"), ("c", "web"), ("a", "web"), ("b", "web")];
        let order =
            |(pod, name): (&str, &str)| ContainerOrder { pod_uid: pod.into(), name: name.into(), ..Default::default() };
        let orders = Orders { sequence: 1, containers: names.map(order).into(), ..Orders::default() };
        let start = |orders| Agent::new(Stored { orders, ..Stored::default() }, Models::default(), Duration::ZERO);
        let (mut told, message) = (start(Orders::default()), Message::Orders(orders.clone()));
        told.handle_message(message.channel(), &message.encode()).unwrap();
        for agent in [told, start(orders)] {
            assert!(names.iter().all(|(pod, name)| agent.acts_on("id", pod, Some(name))));
            assert!(!agent.acts_on("id", "a", Some("proxy")) && !agent.acts_on("id", "e", Some("web")));
        }
    }
}

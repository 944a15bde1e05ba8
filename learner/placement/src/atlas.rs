//! Named sites as one pod sees them, with nodes that are known by a key `K`.

use crate::{
    fleet::{Node, Pod, Site},
    options::{Refusal, Strategy},
};
use std::{collections::BTreeMap, time::Duration};

#[derive(Clone, Debug, Default)]
pub struct Place<K> {
    pub latency: Option<Duration>,
    pub foreign: bool,
    pub hidden: bool,
    /// Those that are not shunned come first.
    keys: Vec<K>,
    nodes: Vec<Node>,
    welcome: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Atlas<'a, K>(pub BTreeMap<&'a str, Place<K>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spot<'a, K> {
    pub site: &'a str,
    pub node: K,
    pub latency: Option<Duration>,
    pub hidden: bool,
    /// The strategy had no answer, and the greedy rule chose.
    pub fell_back: bool,
}

impl<K> Place<K> {
    /// A `shunned` node takes a pod only if no other can.
    pub fn add(&mut self, key: K, node: Node, shunned: bool) {
        let at = if shunned { self.nodes.len() } else { self.welcome };
        self.keys.insert(at, key);
        self.nodes.insert(at, node);
        self.welcome += usize::from(!shunned);
    }
}

impl<'a, K: Copy> Atlas<'a, K> {
    pub fn choose(&self, strategy: &dyn Strategy, pod: &Pod) -> Result<Spot<'a, K>, Refusal> {
        let places: Vec<_> = self.0.iter().collect();
        let among = |count: fn(&Place<K>) -> usize| {
            let sites = places.iter().map(|(_, it)| Site {
                latency: it.latency,
                foreign: it.foreign,
                hidden: it.hidden,
                nodes: &it.nodes[..count(it)],
            });
            strategy.place(pod, &sites.collect::<Vec<_>>())
        };
        let (choice, fell_back) = among(|it| it.welcome).or_else(|_| among(|it| it.nodes.len()))?;
        let (site, place) = places[choice.site];
        Ok(Spot { site, node: place.keys[choice.node], latency: place.latency, hidden: place.hidden, fell_back })
    }
}

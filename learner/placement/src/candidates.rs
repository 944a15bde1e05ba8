//! Named sites as one pod sees them, with nodes that are known by a key `K`.

use crate::{
    fleet::{Node, Pod, Site},
    options::{Refusal, Strategy},
};
use std::{collections::BTreeMap, time::Duration};

#[derive(Clone, Debug, Default)]
pub struct CandidateSite<K> {
    pub latency: Option<Duration>,
    pub foreign: bool,
    pub hidden: bool,
    /// Those that are not avoided come first.
    keys: Vec<K>,
    nodes: Vec<Node>,
    preferred: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Candidates<'a, K>(pub BTreeMap<&'a str, CandidateSite<K>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binding<'a, K> {
    pub site: &'a str,
    pub node: K,
    pub latency: Option<Duration>,
    pub hidden: bool,
    /// The strategy had no answer, and the greedy rule chose.
    pub fell_back: bool,
}

impl<K> CandidateSite<K> {
    /// An `avoided` node takes a pod only if no other can.
    pub fn add(&mut self, key: K, node: Node, avoided: bool) {
        let at = if avoided { self.nodes.len() } else { self.preferred };
        self.keys.insert(at, key);
        self.nodes.insert(at, node);
        self.preferred += usize::from(!avoided);
    }
}

impl<'a, K: Copy> Candidates<'a, K> {
    pub fn choose(&self, strategy: &dyn Strategy, pod: &Pod) -> Result<Binding<'a, K>, Refusal> {
        let places: Vec<_> = self.0.iter().collect();
        let among = |count: fn(&CandidateSite<K>) -> usize| {
            let sites = places.iter().map(|(_, it)| Site {
                latency: it.latency,
                foreign: it.foreign,
                hidden: it.hidden,
                nodes: &it.nodes[..count(it)],
            });
            strategy.place(pod, &sites.collect::<Vec<_>>())
        };
        let (choice, fell_back) = among(|it| it.preferred).or_else(|_| among(|it| it.nodes.len()))?;
        let (site, place) = places[choice.site];
        Ok(Binding { site, node: place.keys[choice.node], latency: place.latency, hidden: place.hidden, fell_back })
    }
}

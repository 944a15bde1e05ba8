//! Simulated sites with the pods that run on them.

use crate::{
    catalogue::{Catalogue, milliseconds},
    fleet::{Choice, Node, Pod, Site},
};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::time::Duration;

/// Keeps the worlds of training, of choosing among models, and of published scores apart, whatever their seeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Training,
    Validation,
    Scoring,
}

impl Purpose {
    pub fn random(self, seed: u64) -> ChaCha8Rng {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(self as u64);
        random
    }
}

/// A site. Its index is also its tenant.
#[derive(Clone, Debug)]
pub struct Place {
    pub close: bool,
    pub hidden: bool,
    pub present: bool,
    pub nodes: Vec<Node>,
}

#[derive(Clone, Debug)]
pub struct User {
    pub tenant: usize,
    /// To each site.
    pub latencies: Vec<Duration>,
}

#[derive(Clone, Debug)]
pub struct World {
    pub places: Vec<Place>,
    pub catalogue: Catalogue,
}

impl World {
    /// The nodes are dealt out evenly.
    pub fn new(catalogue: Catalogue, sites: usize, nodes: usize, random: &mut ChaCha8Rng) -> Self {
        let place = |site| Place {
            close: random.random_bool(0.5),
            hidden: false,
            present: true,
            nodes: (site..nodes).step_by(sites).filter_map(|_| catalogue.node(random)).collect(),
        };
        Self { places: (0..sites).map(place).collect(), catalogue }
    }

    pub fn pod(&self, random: &mut ChaCha8Rng) -> Pod {
        self.catalogue.pod(random)
    }

    pub fn user(&self, random: &mut ChaCha8Rng) -> User {
        let latency = |place: &Place| milliseconds(if place.close { 5.0..10.0 } else { 15.0..50.0 }, random);
        User { latencies: self.places.iter().map(latency).collect(), tenant: random.random_range(0..self.places.len()) }
    }

    /// A site that has left has no nodes.
    pub fn sites(&self, user: &User) -> Vec<Site<'_>> {
        let places = self.places.iter().zip(&user.latencies).enumerate();
        let sites = places.map(|(index, (place, latency))| Site {
            latency: Some(*latency),
            foreign: index != user.tenant,
            hidden: place.hidden,
            nodes: if place.present { &place.nodes } else { &[] },
        });
        sites.collect()
    }

    pub fn node(&mut self, Choice { site, node }: Choice) -> &mut Node {
        &mut self.places[site].nodes[node]
    }

    pub fn nodes_on(&self) -> impl Iterator<Item = &Node> {
        self.places.iter().flat_map(|place| &place.nodes).filter(|node| !node.is_idle())
    }
}

//! Placement for callers other than the scheduler: a suggestion, the cluster to train on, and a retrained model.

use super::Engine;
use crate::effect::{Effect, Record};
use serde::Serialize;
use std::time::Duration;
use trimtab_common::units::Time;
use trimtab_placement::{
    candidates::CandidateSite,
    catalogue::Catalogue,
    fleet::{Node, Pod},
    model::Model,
};

/// A pod that does not exist yet, and where else it could go.
#[derive(Clone, Debug, Default)]
pub struct Inquiry {
    pub pod: Pod,
    pub user: Option<String>,
    pub tenant: String,
    /// Whether this cluster's own sites count.
    pub local: bool,
    pub sites: Vec<Described>,
}

#[derive(Clone, Debug, Default)]
pub struct Described {
    pub name: String,
    pub tenant: Option<String>,
    pub latency: Option<Duration>,
    pub hidden: bool,
    pub nodes: Vec<(String, Node)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Suggestion {
    pub site: Option<String>,
    /// `None` also for a site that hides its nodes.
    pub node: Option<String>,
    pub latency_ms: Option<f64>,
    /// `model`, or `rule` if the model's answer was not finite.
    pub by: Option<&'static str>,
    /// Why there is no site.
    pub reason: Option<String>,
}

impl Engine {
    /// Fails if a described site has the name of another.
    pub fn suggest(&self, inquiry: &Inquiry, now: Time) -> Result<Suggestion, String> {
        let is_open = |node: &&crate::cluster::Node| !node.closed && (node.taints.is_empty() || node.is_virtual());
        let open: Vec<_> = self.cluster.nodes.values().filter(|node| inquiry.local && is_open(node)).collect();
        let mut candidates = self.candidates(&open, inquiry.user.as_deref(), &inquiry.tenant, "", now);
        for Described { name, tenant, latency, hidden, nodes } in &inquiry.sites {
            let foreign = tenant.as_ref().is_some_and(|tenant| *tenant != inquiry.tenant);
            let mut place = CandidateSite::default();
            (place.latency, place.foreign, place.hidden) = (*latency, foreign, *hidden);
            nodes.iter().for_each(|(name, node)| place.add(name.as_str(), *node, false));
            if candidates.0.insert(name, place).is_some() {
                return Err(format!("sites: there is another site named {name:?}"));
            }
        }
        Ok(match candidates.choose(&self.placement, &inquiry.pod) {
            Ok(spot) => Suggestion {
                site: Some(spot.site.into()),
                node: (!spot.hidden).then(|| spot.node.into()),
                latency_ms: spot.latency.map(|latency| latency.as_secs_f64() * 1e3),
                by: Some(if spot.fell_back { "rule" } else { "model" }),
                reason: None,
            },
            Err(refusal) => Suggestion { reason: Some(refusal.to_string()), ..Suggestion::default() },
        })
    }

    /// The nodes, empty, and the pods that run now.
    pub fn catalogue(&self, now: Time) -> Catalogue {
        let nodes: Vec<_> = self.cluster.nodes.values().filter(|node| !node.is_virtual()).collect();
        let pods = self.cluster.pods().filter(|pod| !pod.is_fixture());
        Catalogue {
            nodes: self.loads(&nodes, "", now).iter().map(|node| Node::idle(node.capacity, node.price)).collect(),
            pods: pods.map(|pod| Pod { demand: pod.demand(), intent: self.intent_of(pod) }).collect(),
        }
    }

    pub fn placement_model(&self) -> &Model {
        &self.placement
    }

    /// The caller has tested it against the present one.
    pub fn adopt_placement_model(&mut self, model: Model) -> Vec<Effect> {
        self.placement = model.clone();
        vec![Effect::Persist(Record::PlacementModel(model.into()))]
    }
}

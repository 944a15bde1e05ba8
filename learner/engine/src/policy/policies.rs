//! All that users have declared, with its indexes.

use super::{
    Head, MOST_GRAPHS, NodePolicy, NodeRule, Pauses, PowerPlan, Ruling, ServiceGraph, Subject, WorkloadPolicy,
    index::Index,
};
use crate::{
    IndexMap,
    cluster::{Node, WorkloadId},
    event::Object,
};
use std::{collections::BTreeMap, sync::Arc};
use trimtab_common::units::Time;
use trimtab_scaling::spec::Spec;

#[derive(Debug, Default)]
pub struct Policies {
    /// These three by UID.
    workload_policies: BTreeMap<String, Arc<WorkloadPolicy>>,
    node_policies: BTreeMap<String, NodePolicy>,
    power_plans: BTreeMap<String, PowerPlan>,
    /// By key.
    graphs: BTreeMap<String, ServiceGraph>,
    pauses: Pauses,
    /// These two as of the last [`Self::reindex`].
    index: Index,
    graph_keys: IndexMap<WorkloadId, String>,
    needs_reindexing: bool,
}

impl Policies {
    /// Returns whether that changes what nodes are to be told.
    pub fn put(&mut self, object: Object) -> bool {
        self.needs_reindexing |= matches!(object, Object::WorkloadPolicy(_) | Object::Graph(_));
        match object {
            Object::WorkloadPolicy(policy) => {
                let policy = Arc::<WorkloadPolicy>::from(policy);
                return self.workload_policies.insert(policy.head.uid.clone(), policy.clone()) != Some(policy);
            }
            Object::NodePolicy(policy) => {
                return self.node_policies.insert(policy.head.uid.clone(), (*policy).clone()) != Some(*policy);
            }
            Object::Pause(pause) => return self.pauses.0.insert(pause.name.clone(), pause.clone()) != Some(pause),
            Object::Graph(graph) => drop(self.graphs.insert(graph.key(), *graph)),
            Object::PowerPlan(plan) => drop(self.power_plans.insert(plan.head.uid.clone(), *plan)),
            _ => {}
        }
        false
    }

    /// Returns the same.
    pub fn remove(&mut self, object: &Object) -> bool {
        self.needs_reindexing |= matches!(object, Object::WorkloadPolicy(_) | Object::Graph(_));
        match object {
            Object::WorkloadPolicy(policy) => return self.workload_policies.remove(&policy.head.uid).is_some(),
            Object::NodePolicy(policy) => return self.node_policies.remove(&policy.head.uid).is_some(),
            Object::Pause(pause) => return self.pauses.0.remove(&pause.name).is_some(),
            Object::Graph(graph) => drop(self.graphs.remove(&graph.key())),
            Object::PowerPlan(plan) => drop(self.power_plans.remove(&plan.head.uid)),
            _ => {}
        }
        false
    }

    /// Gives a graph the services and calls that were found for it.
    pub(crate) fn complete_graph(&mut self, key: &str, spec: Spec) {
        if let Some(graph) = self.graphs.get_mut(key).filter(|graph| graph.spec != spec) {
            (graph.spec, self.needs_reindexing) = (spec, true);
        }
    }

    /// Apart from `put`, so that listing many policies files them once.
    pub fn reindex(&mut self) {
        if !std::mem::take(&mut self.needs_reindexing) {
            return;
        }
        self.index = Index::of(self.workload_policies.values());

        // The one that ranks highest comes last, and so stays.
        let mut enforced: Vec<_> = self.graphs.values().filter(|graph| graph.head.enforce).collect();
        enforced.sort_by_key(|graph| graph.head.rank());
        self.graph_keys =
            enforced.iter().flat_map(|graph| graph.scaled_workloads().map(|id| (id, graph.key()))).collect();
    }

    pub fn pauses(&self) -> &Pauses {
        &self.pauses
    }

    pub fn workload_policies(&self) -> impl Iterator<Item = &WorkloadPolicy> {
        self.workload_policies.values().map(Arc::as_ref)
    }

    pub fn node_policies(&self) -> impl Iterator<Item = &NodePolicy> + Clone {
        self.node_policies.values()
    }

    /// Of both kinds of policy.
    pub fn heads(&self) -> impl Iterator<Item = &Head> {
        self.workload_policies().map(|policy| &policy.head).chain(self.node_policies().map(|policy| &policy.head))
    }

    pub fn is_any_enforced(&self) -> bool {
        self.heads().any(Head::is_enforced)
    }

    /// With no namespace, a `NodePolicy`.
    pub fn named(&self, namespace: Option<&str>, name: &str) -> Option<Object> {
        let uid = &self.heads().find(|head| head.namespace.as_deref() == namespace && head.name == name)?.uid;
        match self.workload_policies.get(uid) {
            Some(policy) => Some(Object::WorkloadPolicy(Box::new((**policy).clone()))),
            None => Some(Object::NodePolicy(Box::new(self.node_policies.get(uid)?.clone()))),
        }
    }

    /// A policy as an API server would store it: new, or as the next generation of the one with its name.
    pub fn as_stored(&self, mut policy: Object, now: Time) -> Option<Object> {
        let head = policy.head_mut()?;
        (head.created, head.generation) = (now, 1);
        if let Some(old) = self.heads().find(|old| (&old.namespace, &old.name) == (&head.namespace, &head.name)) {
            (head.uid, head.created, head.generation) = (old.uid.clone(), old.created, old.generation + 1);
        }
        Some(policy)
    }

    pub(crate) fn covering(&self, subject: &Subject<'_>) -> Vec<&WorkloadPolicy> {
        self.index.covering(subject)
    }

    pub(crate) fn ruling(&self, subject: &Subject<'_>) -> Ruling<'_> {
        Ruling::among(&self.covering(subject))
    }

    pub(crate) fn node_rule(&self, node: &Node) -> NodeRule<'_> {
        NodeRule::among(self.node_policies().filter(|policy| policy.head.is_enforced()), node)
    }

    /// The policy that has `protect` for a node, in either mode.
    pub(crate) fn protector_of(&self, node: &Node) -> Option<&NodePolicy> {
        let protecting = self.node_policies().filter(|policy| policy.protect.is_some() && policy.selects(node));
        protecting.max_by_key(|policy| policy.head.quota_rank())
    }

    /// By key.
    pub fn graphs(&self) -> &BTreeMap<String, ServiceGraph> {
        &self.graphs
    }

    /// The graph in `Enforce` mode that answers for a workload's replicas: of several, the oldest.
    pub fn graph_of(&self, id: &WorkloadId) -> Option<&ServiceGraph> {
        self.graphs.get(self.graph_keys.get(id)?)
    }

    /// Why a graph cannot act at all.
    pub fn fault_of(&self, graph: &ServiceGraph) -> Option<String> {
        if graph.head.fault.is_some() || self.graphs.len() <= MOST_GRAPHS {
            return graph.head.fault.clone();
        }
        let older = self.graphs.values().filter(|other| other.head.rank() > graph.head.rank()).count();
        (older >= MOST_GRAPHS).then(|| format!("a cluster can have {MOST_GRAPHS} graphs"))
    }

    pub fn power_plans(&self) -> impl Iterator<Item = &PowerPlan> {
        self.power_plans.values()
    }

    /// One plan answers for the cluster: an enforced one before another, then the oldest.
    pub fn power_plan(&self) -> Option<&PowerPlan> {
        self.power_plans().max_by_key(|plan| plan.head.quota_rank())
    }

    pub fn enforced_power_plan(&self) -> Option<&PowerPlan> {
        self.power_plan().filter(|plan| plan.head.is_enforced())
    }
}

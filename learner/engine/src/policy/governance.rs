//! What the policies and pauses, taken together, let Trimtab do to a pod.

use super::{Allow, Head, Latency, NodePolicy, NodeRule, Policies, Revert, Rules, Subject};
use crate::{
    cluster::Pod,
    resources::{PerResource, RESOURCES},
};
use trimtab_common::units::Time;

static DEFAULT_RULES: Rules = Rules::DEFAULT;

#[derive(Clone, Copy, Debug)]
pub struct Governance<'a> {
    pub rules: &'a Rules,
    /// The enforced policy that answers for the pod. Pauses do not change this, nor the quotas.
    pub policy: Option<&'a Head>,
    /// Its workload's own, in either mode. What that withholds, no other policy gives.
    pub own: Option<&'a Head>,
    /// The enforced policies that set its workload's quotas, and its node's.
    pub quota: PerResource<Option<&'a Head>>,
    pub node_quota: PerResource<Option<&'a Head>>,
    pub ceiling: Option<&'a Head>,
    /// It is annotated `trimtab.dev/ignore`.
    pub ignored: bool,
    /// It is of the system, so only a policy that names it reaches it.
    pub protected: bool,
    /// A policy in `Enforce` mode lets Trimtab rescue and resize it.
    pub managed: bool,
    pub right_sized: PerResource<bool>,
    /// It counts against its node's quotas.
    pub under_quota: bool,
    /// The three above are then false.
    pub paused: bool,
    /// It is in the busy hours of one of those policies, so nothing is cut, moved or restarted.
    pub busy: bool,
    pub revert: Option<Revert>,
}

impl<'a> Governance<'a> {
    pub fn policies(&self) -> impl Iterator<Item = &'a Head> + use<'a> {
        [self.policy, self.quota.cpu, self.quota.memory, self.node_quota.cpu, self.node_quota.memory, self.ceiling]
            .into_iter()
            .flatten()
    }

    /// The first that says anything of latency decides.
    pub fn latency_policy(&self) -> Option<&'a Head> {
        self.policies().find(|head| head.latency != Latency::DEFAULT)
    }

    pub fn latency(&self) -> &'a Latency {
        self.latency_policy().map_or(&Latency::DEFAULT, |head| &head.latency)
    }

    /// How its workload's quotas may be met: what all of their policies allow.
    pub fn allowed_for_quota(&self) -> Allow {
        RESOURCES
            .into_iter()
            .filter_map(|resource| self.quota[resource])
            .fold(Allow::ALL, |all, head| all.and(head.allow))
    }

    /// A workload's own policy can withhold what its node's allows, by listing what it allows.
    pub fn allowed_for_node(&self) -> Allow {
        let own = self.own.filter(|head| head.lists_allowed);
        let heads =
            RESOURCES.into_iter().filter_map(|resource| self.node_quota[resource]).chain(self.ceiling).chain(own);
        heads.fold(Allow::ALL, |all, head| all.and(head.allow))
    }

    pub fn is_governed(&self) -> bool {
        self.policies().next().is_some()
    }

    /// Whether an enforced policy sets a quota for its workload.
    pub fn has_quota(&self) -> bool {
        self.quota.cpu.is_some() || self.quota.memory.is_some()
    }
}

impl Policies {
    pub(crate) fn govern<'a>(
        &'a self,
        pod: &Pod,
        subject: &Subject<'_>,
        node: &NodeRule<'a>,
        now: Time,
    ) -> Governance<'a> {
        let ruling = self.ruling(subject);
        let quota = PerResource::from_fn(|resource| {
            ruling.quota[resource].map(|policy| &policy.head).filter(|head| head.is_enforced())
        });
        let main = ruling.main.map(|policy| &policy.head).filter(|head| head.is_enforced());
        let own = main.or(quota.cpu).or(quota.memory);

        let reachable = own.is_some() || !(subject.ignored || subject.protected);
        let reaches = |policy: &&NodePolicy| reachable && !policy.head.excludes(&pod.workload);
        let under_quota = node.with_quota().next().is_some() && node.with_quota().all(|policy| reaches(&policy));
        let node_quota =
            PerResource::from_fn(|resource| node.quota[resource].filter(|_| under_quota).map(|policy| &policy.head));
        // A workload's own policy, even one that only advises, keeps its node's from resizing it.
        let of_node = |head: Option<&'a Head>| head.filter(|_| ruling.main.is_none());
        let plain = of_node(node.plain.filter(reaches).map(|policy| &policy.head));
        let policy = own.or(plain).or(of_node(node_quota.cpu.or(node_quota.memory)));

        let paused = self.pauses().covers_pod(&pod.workload, &pod.node);
        let managed = policy.is_some_and(|head| head.allow.resize) && !paused;
        let governance = Governance {
            rules: ruling.main.map_or(&DEFAULT_RULES, |policy| &policy.rules),
            right_sized: PerResource::from_fn(|resource| {
                managed && main.or(plain).or(of_node(node_quota[resource])).is_some()
            }),
            under_quota: under_quota && !paused,
            revert: self.pauses().of_pod(&pod.workload, &pod.node).filter_map(|pause| pause.revert).min(),
            policy,
            own: own.or(ruling.main.map(|policy| &policy.head)),
            quota,
            node_quota,
            ceiling: node.with_ceiling().next().filter(|_| under_quota).map(|policy| &policy.head),
            ignored: subject.ignored,
            protected: subject.protected,
            managed,
            paused,
            busy: false,
        };
        let busy = governance.policies().chain(governance.own).any(|head| head.is_busy(now));
        Governance { busy, ..governance }
    }
}

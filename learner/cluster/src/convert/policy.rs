//! Policies and pauses. A policy with a mistake in it keeps its reach but only advises, and says why.

use super::{head, hours::busy_hours, quantity, time};
use crate::crd;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde_json::{Value, json};
use trimtab_common::{
    units::{Bytes, DAY, Resource},
    wire::Ceiling,
};
use trimtab_engine::{
    cluster::{Selector, Term},
    event::Object,
    policy::{
        Allow, Head, Latency, Manage, NodePolicy, Pause, Protect, Reference, Revert, Rules, Source, WorkloadPolicy,
    },
    resources::{Bounds, PerResource, Quota},
};

/// Collects the first mistake, and lets the reading go on with a default.
#[derive(Default)]
struct Reader {
    fault: Option<String>,
}

impl Reader {
    fn refuse<T>(&mut self, fault: String) -> Option<T> {
        self.fault.get_or_insert(fault);
        None
    }

    fn amount(&mut self, place: &str, resource: Resource, amount: &Option<crd::Amount>) -> Option<u64> {
        let value = &amount.as_ref()?.0;
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        match (quantity::parse(resource, &text), resource) {
            (Some(amount), Resource::Cpu) => Some(amount),
            // `512` and `512m` are slips for `512Mi`.
            (Some(amount), Resource::Memory) if amount >= Bytes::mib(1).0 || text == "0" => Some(amount),
            (_, Resource::Cpu) => {
                self.refuse(format!("{place}: {text:.40} is not an amount of CPU, such as 0.5 or 500m"))
            }
            _ => self.refuse(format!("{place}: {text:.40} is not an amount of memory, such as 512Mi or 6Gi")),
        }
    }

    fn bounds(&mut self, resource: Resource, bounds: &crd::Bounds) -> Option<Bounds> {
        let min = self.amount(&format!("bounds.{resource}.min"), resource, &bounds.min);
        let max = self.amount(&format!("bounds.{resource}.max"), resource, &bounds.max);
        match max {
            Some(max) if max < min.unwrap_or(1) => {
                self.refuse(format!("bounds.{resource}: max must be above zero and min"))
            }
            _ => Some(Bounds { min, max }),
        }
    }

    fn quota(&mut self, resource: Resource, quota: &crd::Quota) -> Option<Quota> {
        let limit = self.amount(&format!("quota.{resource}.limit"), resource, &quota.limit);
        match (limit, quota.of_capacity, quota.of_usage) {
            (Some(limit @ 1..), None, None) => Some(Quota::Limit(limit)),
            (None, Some(share), None) if share > 0.0 && share <= 1.0 => Some(Quota::OfCapacity(share)),
            (None, None, Some(share)) if share > 0.0 && share <= 10.0 => Some(Quota::OfUsage(share)),
            _ => self.refuse(format!(
                "quota.{resource}: give exactly one of limit, ofCapacity (up to 1) and ofUsage (up to 10), above zero"
            )),
        }
    }

    fn ceiling(&mut self, crd::Ceiling { temperature, watts }: crd::Ceiling) -> Option<Ceiling> {
        if temperature.is_some_and(|celsius| !(30.0..=110.0).contains(&celsius)) {
            return self.refuse("ceiling.temperature: give degrees Celsius, from 30 to 110".into());
        }
        if watts.is_some_and(|watts| !(1.0..=1000.0).contains(&watts)) {
            return self.refuse("ceiling.watts: give a number from 1 to 1000".into());
        }
        Some(Ceiling { celsius: temperature.map(|celsius| celsius as f32), watts: watts.map(|watts| watts as f32) })
    }

    fn manage(&mut self, manage: &Option<crd::Manage>) -> Option<Manage> {
        match &manage.as_ref()?.0 {
            Value::Bool(false) => Some(Manage::Off),
            word if word == "Off" => Some(Manage::Off),
            word if word == "Requests" => Some(Manage::Requests),
            word if word == "RequestsAndLimits" => Some(Manage::RequestsAndLimits),
            other => {
                self.refuse(format!("manage: {:.40} is not Requests, RequestsAndLimits or Off", other.to_string()))
            }
        }
    }

    fn selector<'a>(&mut self, selectors: impl IntoIterator<Item = &'a LabelSelector>) -> Selector {
        let mut terms = Vec::new();
        for selector in selectors {
            let labels = selector.match_labels.iter().flatten();
            terms.extend(labels.map(|(key, value)| Term {
                key: key.clone(),
                values: Some(vec![value.clone()]),
                negated: false,
            }));
            for expression in selector.match_expressions.iter().flatten() {
                let values = Some(expression.values.clone().unwrap_or_default());
                let (values, negated) = match expression.operator.as_str() {
                    "In" => (values, false),
                    "NotIn" => (values, true),
                    "Exists" => (None, false),
                    "DoesNotExist" => (None, true),
                    other => {
                        self.refuse::<()>(format!("selector: {other:.40} is not In, NotIn, Exists or DoesNotExist"));
                        (Some(Vec::new()), false)
                    }
                };
                terms.push(Term { key: expression.key.clone(), values, negated });
            }
        }
        Selector(terms)
    }

    fn rules(&mut self, spec: &crd::WorkloadPolicySpec) -> Rules {
        if spec
            .rescue
            .as_ref()
            .and_then(|rescue| rescue.max_factor)
            .is_some_and(|factor| !(1.0..=64.0).contains(&factor))
        {
            self.refuse::<()>("rescue.maxFactor: give a factor from 1 to 64".into());
        }
        let given = spec.manage.clone().unwrap_or_default();
        let manage = PerResource {
            cpu: self.manage(&given.cpu).unwrap_or_default(),
            memory: self.manage(&given.memory).unwrap_or_default(),
        };
        let containers = given.containers.iter().flatten().map(|container| {
            let cpu = self.manage(&container.cpu).unwrap_or(manage.cpu);
            (
                container.name.clone(),
                PerResource { cpu, memory: self.manage(&container.memory).unwrap_or(manage.memory) },
            )
        });
        let days = spec.lower_limits_after_days.map(|days| DAY.mul_f64(days.clamp(0.0, 90.0)));
        Rules {
            manage,
            manage_containers: containers.collect(),
            bounds: PerResource::from_fn(|resource| {
                pick(&spec.bounds, resource).and_then(|bounds| self.bounds(resource, bounds)).unwrap_or_default()
            }),
            rescue_factor: spec
                .rescue
                .as_ref()
                .and_then(|rescue| rescue.max_factor)
                .unwrap_or(Rules::DEFAULT.rescue_factor),
            lower_limits_after: days.unwrap_or(Rules::DEFAULT.lower_limits_after),
        }
    }

    fn latency(&mut self, crd::Latency { max_increase, query, preset, probe }: crd::Latency) -> Option<Latency> {
        let max_increase = max_increase.unwrap_or(Latency::DEFAULT.max_increase);
        let probe = probe.map(|probe| Source::Probe { port: probe.port, path: probe.path.unwrap_or("/".into()) });
        let mut sources = query.into_iter().chain(preset.map(crd::Preset::query)).map(Source::Query).chain(probe);
        match (sources.next(), sources.next()) {
            _ if max_increase <= 0.0 => self.refuse("latency.maxIncrease: give a share above 0, such as 0.2".into()),
            (Some(Source::Probe { port, path }), _)
                if port == 0 || !path.starts_with('/') || !path.bytes().all(|byte| byte.is_ascii_graphic()) =>
            {
                self.refuse("latency.probe: give a port, and a path that starts with / and has no spaces".into())
            }
            (source, None) => Some(Latency { max_increase, source }),
            _ => self.refuse("latency: give at most one of query, preset and probe".into()),
        }
    }

    fn head(mut self, meta: ObjectMeta, common: crd::Common) -> Option<Head> {
        let hours = common.busy_hours.iter().flatten().map(busy_hours).collect::<Result<_, _>>();
        let busy_hours = hours.unwrap_or_else(|fault| self.refuse(fault).unwrap_or_default());
        let allow = common.allow.as_ref().map(|listed| {
            let [resize, moves, scale, restart, offload] =
                crd::Operation::ALL.map(|operation| listed.contains(&operation));
            Allow { resize, moves, scale, restart, offload }
        });
        Some(Head {
            quota: PerResource::from_fn(|resource| self.quota(resource, pick(&common.quota, resource)?)),
            latency: common.latency.and_then(|latency| self.latency(latency)).unwrap_or_default(),
            allow: allow.unwrap_or_default(),
            busy_hours,
            lists_allowed: allow.is_some(),
            priority: common.priority,
            exclude: common.exclude.into_iter().flatten().map(reference).collect(),
            ..head(meta, common.mode, self.fault)?
        })
    }
}

fn pick<T>(pair: &Option<crd::Pair<T>>, resource: Resource) -> Option<&T> {
    let pair = pair.as_ref()?;
    PerResource { cpu: &pair.cpu, memory: &pair.memory }[resource].as_ref()
}

fn reference(crd::Reference { namespace, kind, name }: crd::Reference) -> Reference {
    Reference { namespace, kind, name }
}

pub fn workload_policy(crd::WorkloadPolicy { metadata, spec, .. }: crd::WorkloadPolicy) -> Option<Object> {
    let (mut reader, source) = (Reader::default(), json!(spec).to_string());
    let (rules, target) = (reader.rules(&spec), spec.target.unwrap_or_default());
    Some(Object::WorkloadPolicy(Box::new(WorkloadPolicy {
        selector: reader.selector(spec.selector.iter().chain(&target.selector)),
        target: Reference { namespace: None, kind: target.kind, name: target.name },
        rules,
        head: Head { source, ..reader.head(metadata, spec.common)? },
    })))
}

pub fn node_policy(crd::NodePolicy { metadata, spec, .. }: crd::NodePolicy) -> Option<Object> {
    let (mut reader, source) = (Reader::default(), json!(spec).to_string());
    Some(Object::NodePolicy(Box::new(NodePolicy {
        selector: reader.selector(&spec.node_selector),
        node: spec.node_name,
        ceiling: reader.ceiling(spec.ceiling.unwrap_or_default()).unwrap_or_default(),
        protect: spec.protect.map(|protect| Protect {
            reserve: reader.amount("protect.reserve", Resource::Memory, &protect.reserve).map(Bytes),
        }),
        head: Head { source, ..reader.head(metadata, spec.common)? },
    })))
}

pub fn pause(crd::Pause { metadata, spec }: crd::Pause) -> Option<Object> {
    Some(Object::Pause(Pause {
        name: metadata.name?,
        scope: spec.workload.map(reference).unwrap_or_default(),
        node: spec.node,
        uninstall: spec.uninstall == Some(true),
        revert: spec.revert.map(|revert| revert.since.map_or(Revert::All, |since| Revert::Since(time(&since)))),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest<T: serde::de::DeserializeOwned>(spec: &str) -> T {
        serde_saphyr::from_str(&format!("metadata: {{name: p, namespace: shop, uid: u}}\nspec: {spec}")).unwrap()
    }

    fn of_workloads(spec: &str) -> WorkloadPolicy {
        let Some(Object::WorkloadPolicy(policy)) = workload_policy(manifest(spec)) else { panic!("no policy") };
        *policy
    }

    fn of_nodes(spec: &str) -> NodePolicy {
        let Some(Object::NodePolicy(policy)) = node_policy(manifest(spec)) else { panic!("no policy") };
        *policy
    }

    #[test]
    fn an_empty_policy_advises_on_requests() {
        let policy = of_workloads("{}");
        assert_eq!((policy.head.enforce, policy.head.fault, policy.rules), (false, None, Rules::DEFAULT));
    }

    #[test]
    fn amounts_may_be_numbers_and_off_may_arrive_as_false() {
        let rules = of_workloads(
            "{manage: {cpu: false, containers: [{name: db, memory: RequestsAndLimits}]}, bounds: {cpu: {min: 0.5, max: 2}}}",
        )
        .rules;
        assert_eq!(rules.bounds.cpu, Bounds { min: Some(500), max: Some(2000) });
        assert_eq!(rules.manage_of("db"), PerResource { cpu: Manage::Off, memory: Manage::RequestsAndLimits });
        assert_eq!(of_nodes("{quota: {cpu: {limit: 1.5}}}").head.quota.cpu, Some(Quota::Limit(1500)));
    }

    #[test]
    fn a_mistake_is_named_and_stops_enforcement() {
        let heads = [
            (of_workloads("{mode: Enforce, bounds: {memory: {max: 512m}}}").head, "bounds.memory.max: 512m"),
            (of_workloads("{mode: Enforce, bounds: {cpu: {min: 2, max: 1}}}").head, "bounds.cpu"),
            (of_workloads("{mode: Enforce, manage: {cpu: Limits}}").head, "manage"),
            (of_nodes("{mode: Enforce, quota: {cpu: {ofCapacity: 80}}}").head, "quota.cpu"),
            (of_nodes("{mode: Enforce, quota: {cpu: {limit: 1, ofUsage: 0.5}}}").head, "exactly one"),
            (of_nodes("{mode: Enforce, ceiling: {temperature: 158}}").head, "Celsius"),
            (of_nodes("{mode: Enforce, protect: {reserve: 600}}").head, "protect.reserve: 600"),
        ];
        for (head, place) in heads {
            assert!(!head.is_enforced() && head.fault.as_ref().unwrap().contains(place), "{head:?}");
        }
    }
}

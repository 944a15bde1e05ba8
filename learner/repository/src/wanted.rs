//! What a manifest should say, given its advice. A size that is close enough stays, so a diff has only what matters.

use trimtab_common::units::{Bytes, Resource};
use trimtab_engine::{
    adviser::{Advice, Confidence},
    resources::{Field, RESOURCES, Resources},
};

/// A smaller difference, as a share of the declared size and as an amount, is not worth a rollout.
const LEAST_SHARE: f64 = 0.1;

fn least_amount(resource: Resource) -> u64 {
    match resource {
        Resource::Cpu => 10,
        Resource::Memory => Bytes::mib(16).0,
    }
}

/// Every size that the manifest should have. `declared` is what it has, which may be ahead of the cluster.
pub fn sizes(advice: &Advice, declared: Resources) -> Resources {
    let (advised, running, before) = (advice.sizes(), advice.declared(), declared.defaulted());
    let mut sizes = declared;
    for resource in RESOURCES {
        let (request, limit) = (Field::Request(resource), Field::Limit(resource));
        let raises_limit = running.get(limit).is_some() && advised.get(limit) > running.get(limit);
        let new_limit = match advised.get(limit) {
            Some(advised) if raises_limit => declared.get(limit).max(Some(advised)),
            Some(advised) if running.get(limit).is_some() && declared.get(limit) == running.get(limit) => Some(advised),
            _ => declared.get(limit),
        };

        let Some(mut new_request) = advised.get(request) else { continue };
        // Kills need no history.
        if advice.confidence < Confidence::Medium {
            if !raises_limit {
                continue;
            }
            new_request = new_request.max(before.request(resource));
        }
        if let Some(limit) = new_limit.or(running.get(limit)) {
            let must_stay_guaranteed = before.is_guaranteed() && !running.is_guaranteed();
            new_request = if must_stay_guaranteed { limit } else { new_request.min(limit) };
        }

        let differs = |field: Field, new: Option<u64>| match before.get(field).zip(new) {
            Some((old, new)) => old.abs_diff(new) >= least_amount(resource).max((old as f64 * LEAST_SHARE) as u64),
            None => new.is_some(),
        };
        if new_limit > declared.get(limit) || differs(limit, new_limit) || differs(request, Some(new_request)) {
            sizes.set(request, Some(new_request));
            sizes.set(limit, new_limit);
        }
    }
    sizes
}

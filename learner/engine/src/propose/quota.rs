//! Brings a pod's own fields to its workload's quota. What has no such field, the agent holds.

use super::{Proposal, proposal, sizing::safe_memory_limit};
use crate::{
    case::Case,
    journal::Cause,
    resources::{Field, MEMORY_LIMIT, Resources},
};
use trimtab_common::units::{Bytes, Resource};

pub fn meet(case: &Case<'_>) -> Option<Proposal> {
    let plan = case.plan().filter(|_| case.pod.ready)?;
    proposal(
        case,
        Cause::Quota,
        || plan.reason.clone(),
        |part| {
            let share = case.share(part).filter(|_| !case.is_rolled_back(part))?;
            Some(Resources::from_fn(|field| {
                let (current, resource) = (part.container.spec.get(field)?, field.resource());
                let cap = share.get(Field::Limit(resource))?;
                let wanted = share.get(field).unwrap_or(current.min(cap));
                Some(match field {
                    _ if wanted >= current => wanted,
                    MEMORY_LIMIT => wanted.max(safe_memory_limit(case, part)?).min(current),
                    Field::Request(Resource::Memory) => {
                        wanted.max(part.memory()?.held.ceil_to(Bytes::mib(1)).0).min(current)
                    }
                    _ => wanted,
                })
            }))
        },
    )
}

//! Proposers: functions from a case to what they would change. Only the arbiter turns that into a change.

mod guard;
mod quota;
mod sizing;
mod start;

pub use start::admit;

use crate::{
    case::{Case, Part},
    journal::Cause,
    resources::{Resources, Sizes},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Proposal {
    pub cause: Cause,
    pub reason: String,
    /// Only the fields to change.
    pub sizes: Sizes,
}

/// Every proposal for this pod, the weightiest first.
pub fn all<'a>(case: &'a Case<'_>) -> impl Iterator<Item = Proposal> + 'a {
    let proposers = [
        guard::revert,
        guard::rescue,
        guard::roll_back,
        guard::answer_kills,
        guard::withdraw,
        start::boost,
        quota::meet,
        sizing::size,
    ];
    proposers.into_iter().filter_map(|propose| propose(case))
}

/// A proposal from what each container should become, if that differs from what it is.
fn proposal(
    case: &Case<'_>,
    cause: Cause,
    reason: impl FnOnce() -> String,
    wanted: impl Fn(&Part<'_>) -> Option<Resources>,
) -> Option<Proposal> {
    let changes = case.parts.iter().filter_map(|part| {
        let change = wanted(part)?.unlike(&part.container.spec);
        (!change.is_empty()).then(|| (part.container.name.clone(), change))
    });
    let sizes: Sizes = changes.collect();
    (!sizes.is_empty()).then(|| Proposal { cause, reason: reason(), sizes })
}

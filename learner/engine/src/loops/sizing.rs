//! Resizes running pods. A proposer is a function from a pod to the sizes that it wants.

mod quota;
mod right_size;
mod safety;

use super::{Loop, Outbox};
use crate::{
    change::{Change, Reason, Refusal},
    cluster::Node,
    gate::resize::{self, Shaped},
    resources::Sizes,
    view::{PodView, View},
};

/// Only the fields to change, and why.
type Wanted = (Sizes, Reason);

/// Where several want one pod, the first that the gate lets change something wins.
const PROPOSERS: [fn(&PodView<'_>) -> Option<Wanted>; 8] = [
    safety::revert,
    safety::keep_rescue,
    safety::roll_back,
    safety::answer_kills,
    safety::withdraw,
    safety::boost_start,
    quota::meet_quota,
    right_size::right_size,
];

#[derive(Debug, Default)]
pub struct Sizing;

impl Loop for Sizing {
    fn each_node(&mut self, node: &Node, view: &View, out: &mut Outbox) {
        for pod in view.pods_on(node) {
            if let Some((sizes, reason)) = first_admitted(&pod) {
                out.propose(Change::Resize { pod_uid: pod.uid.clone(), sizes }, reason);
            }
        }
    }
}

pub fn first_admitted(pod: &PodView<'_>) -> Option<Wanted> {
    let changes_something = |verdict: Result<Shaped, _>| verdict.is_ok_and(|shaped| !shaped.sizes.is_empty());
    let mut wanted = PROPOSERS.iter().filter_map(|propose| propose(pod));
    wanted.find(|(sizes, reason)| changes_something(resize::shape(pod, reason.cause(), sizes)))
}

/// What the gate says to each proposal for this pod.
pub fn verdicts(pod: &PodView<'_>) -> impl Iterator<Item = Result<Shaped, Refusal>> {
    PROPOSERS
        .iter()
        .filter_map(|propose| propose(pod))
        .map(|(sizes, reason)| resize::shape(pod, reason.cause(), &sizes))
}

#[cfg(test)]
mod tests;

//! The RAM that offload has freed, and what more it could. This is memory that is really free, unlike a reservation.

use crate::{
    cluster::Node,
    view::{ContainerView, PodView, View},
};
use serde::{Deserialize, Serialize};
use std::{iter::Sum, ops::Add};
use trimtab_common::units::Bytes;

/// Both are net of what zram takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offloaded {
    pub freed: Bytes,
    /// An estimate, from the memory that has stayed idle. `None` if nothing is known of that.
    pub could_free_more: Option<Bytes>,
    /// A kernel does not tell which memory is idle, so the estimate leaves out its containers.
    pub cannot_tell: bool,
}

impl Add for Offloaded {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            freed: self.freed + other.freed,
            could_free_more: self.could_free_more.into_iter().chain(other.could_free_more).reduce(Add::add),
            cannot_tell: self.cannot_tell || other.cannot_tell,
        }
    }
}

impl Sum for Offloaded {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}

impl Offloaded {
    /// `None` while there is nothing to say.
    pub fn sentence(&self) -> Option<String> {
        let more = self.could_free_more.filter(|more| *more >= Bytes::mib(1));
        let mut text = match (self.freed >= Bytes::mib(1), more) {
            (true, Some(more)) => format!("Offload has freed {} of RAM, and could free about {more} more.", self.freed),
            (true, None) => format!("Offload has freed {} of RAM.", self.freed),
            (false, Some(more)) => {
                format!("`allow: [Offload]` could free about {more} of RAM, by compressing idle memory.")
            }
            (false, None) if self.cannot_tell => {
                return Some("The kernel cannot tell how much RAM `allow: [Offload]` would free.".into());
            }
            (false, None) => return None,
        };
        if self.cannot_tell {
            text += " Where the kernel cannot tell which memory is idle, it may free more.";
        }
        Some(text)
    }
}

pub fn of_container(pod: &PodView<'_>, container: &ContainerView<'_>) -> Offloaded {
    let details = pod.view.agents.get(&pod.node.name).and_then(|agent| agent.details.as_ref());
    let is_in_reach = pod.may_offload(container) || !(pod.is_guaranteed() || pod.governance.protected);
    let could_free = container.could_free().filter(|_| is_in_reach);

    // By the node's own figures, so that the sum is what its zram has really saved.
    let of_node = pod.view.zram_of(pod.node).and_then(|zram| zram.ok()?.compression());
    let freed = match container.offload.zip(of_node) {
        Some((offload, compression)) => offload.out.times(1.0 - f64::from(compression)),
        None => container.freed(),
    };
    Offloaded {
        freed,
        could_free_more: could_free.map(|all| all - container.freed()),
        cannot_tell: is_in_reach
            && could_free.is_none()
            && details.is_some_and(|it| it.zram.is_some() && !it.measures_idle),
    }
}

pub fn of_node(view: &View, node: &Node) -> Offloaded {
    view.pods_on(node).map(|pod| pod.containers.iter().map(|it| of_container(&pod, it)).sum::<Offloaded>()).sum()
}

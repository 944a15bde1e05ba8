//! The action mask: where a pod may go at all. No strategy sees anything else, so none can break a hard limit.

use crate::{
    fleet::{Choice, Node, Pod, Site},
    rule::Rule,
};
use std::time::Duration;
use thiserror::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
pub enum Refusal {
    #[error("no site is within its hard latency limit of {hard:.1?}; the nearest is at {nearest:.1?}")]
    TooFar { hard: Duration, nearest: Duration },
    #[error("no site is known to be within its hard latency limit of {0:.1?}, as no latency is known yet")]
    Unmeasured(Duration),
    #[error("no node within its hard latency limit of {0:.1?} has room for it")]
    NoRoomNear(Duration),
    #[error("no node has room for it")]
    NoRoom,
}

/// A site within the hard limit, with its nodes that fit. There is at least one.
#[derive(Clone, Debug)]
pub struct FeasibleSite<'a> {
    pub index: usize,
    pub site: Site<'a>,
    pub nodes: Vec<(usize, &'a Node)>,
}

impl FeasibleSite<'_> {
    pub fn choice(&self, position: usize) -> Choice {
        Choice { site: self.index, node: self.nodes[position].0 }
    }
}

/// Never empty.
pub fn options<'a>(pod: &Pod, sites: &[Site<'a>]) -> Result<Vec<FeasibleSite<'a>>, Refusal> {
    let near = || sites.iter().enumerate().filter(|(_, site)| pod.intent.allows(site.latency));
    let open = near().map(|(index, site)| {
        let nodes = site.nodes.iter().enumerate().filter(|(_, node)| node.fits(pod.demand)).collect();
        FeasibleSite { index, site: *site, nodes }
    });
    let open: Vec<_> = open.filter(|open| !open.nodes.is_empty()).collect();
    match (pod.intent.hard, sites.iter().filter_map(|site| site.latency).min()) {
        _ if !open.is_empty() => Ok(open),
        (Some(hard), _) if near().next().is_some() => Err(Refusal::NoRoomNear(hard)),
        (Some(hard), Some(nearest)) => Err(Refusal::TooFar { hard, nearest }),
        (Some(hard), None) if !sites.is_empty() => Err(Refusal::Unmeasured(hard)),
        _ => Err(Refusal::NoRoom),
    }
}

pub trait Strategy {
    /// `None` if it has no answer, as a model whose values are not finite.
    fn pick(&self, pod: &Pod, options: &[FeasibleSite<'_>]) -> Option<Choice>;

    /// Also tells whether the greedy rule had to stand in.
    fn place(&self, pod: &Pod, sites: &[Site<'_>]) -> Result<(Choice, bool), Refusal> {
        let options = options(pod, sites)?;
        let picked = self.pick(pod, &options);
        let choice = picked.or_else(|| Rule::Greedy.pick(pod, &options)).ok_or(Refusal::NoRoom)?;
        // What a hidden site does inside is its own business. A stock scheduler stands in for it.
        let hidden = options.iter().find(|open| open.index == choice.site && open.site.hidden);
        let inside = hidden.and_then(|open| Rule::LeastAllocated.pick(pod, std::slice::from_ref(open)));
        Ok((inside.unwrap_or(choice), picked.is_none()))
    }
}

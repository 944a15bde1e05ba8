//! The trained pair: the outer network picks the site, and the inner one its node.
//!
//! A file is "TTPM", a version byte, and then postcard: for each network, each layer as a model file of its own.

use crate::{
    features::{self, NodeView, OF_NODE, OF_SITE, SiteView},
    fleet::{Choice, Pod},
    options::{FeasibleSite, Strategy},
    sets::Sets,
};
use std::cmp::Reverse;
use trimtab_common::model::{Kind, MAX_BYTES, ModelError, Network};

const MAGIC: &[u8] = b"TTPM";
const VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub outer: Sets,
    pub inner: Sets,
}

impl Model {
    pub fn shipped() -> Result<Self, ModelError> {
        Self::from_bytes(include_bytes!("../../../models/placement.ttm"))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ModelError> {
        if bytes.len() > MAX_BYTES {
            return Err(ModelError::TooLarge { bytes: bytes.len(), limit: MAX_BYTES });
        }
        let wrong = ModelError::Shape("it is not one from `trimtab train placement`");
        let (&version, body) = bytes.strip_prefix(MAGIC).ok_or(wrong)?.split_first().ok_or(ModelError::Truncated)?;
        if version != VERSION {
            return Err(ModelError::UnknownVersion(version.into()));
        }
        let [outer, inner]: [Vec<&[u8]>; 2] = postcard::from_bytes(body).map_err(|_| ModelError::Truncated)?;
        let read = |features, files: Vec<&[u8]>| {
            let networks = files.into_iter().map(|file| Network::from_bytes(Kind::SetLayer, file));
            let networks = networks.collect::<Result<Vec<_>, _>>()?;
            Sets::new(features, networks.iter().flat_map(Network::layers).cloned().collect())
        };
        Ok(Self { outer: read(OF_SITE, outer)?, inner: read(OF_NODE, inner)? })
    }

    fn networks(&self) -> [Vec<Network>; 2] {
        [&self.outer, &self.inner].map(|sets| {
            sets.layers().iter().filter_map(|layer| Network::new(Kind::SetLayer, vec![layer.clone()]).ok()).collect()
        })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let files = self.networks().map(|layers| layers.iter().map(Network::to_bytes).collect::<Vec<_>>());
        postcard::to_extend(&files, [MAGIC, &[VERSION]].concat()).expect("lengths are known and a Vec has room")
    }

    pub fn id(&self) -> u32 {
        self.networks().iter().flatten().fold(0, |id, layer| id.rotate_left(1) ^ layer.checksum())
    }
}

/// `None` if a value is not finite.
fn best<K: Ord>(values: &[f32], tie: impl Fn(usize) -> K) -> Option<usize> {
    let best = (0..values.len()).max_by(|&a, &b| values[a].total_cmp(&values[b]).then_with(|| tie(a).cmp(&tie(b))));
    best.filter(|_| values.iter().all(|value| value.is_finite()))
}

impl Strategy for Model {
    fn pick(&self, pod: &Pod, options: &[FeasibleSite<'_>]) -> Option<Choice> {
        let sites: Vec<_> = features::sites(pod, options).iter().map(SiteView::row).collect();
        let open =
            &options[best(&self.outer.values(sites.as_flattened()), |at| Reverse((options[at].site.latency, at)))?];
        if open.site.hidden {
            return Some(open.choice(0));
        }
        let nodes: Vec<_> = features::nodes(pod, open).iter().map(NodeView::row).collect();
        Some(open.choice(best(&self.inner.values(nodes.as_flattened()), |at| (open.nodes[at].1.kind(), Reverse(at)))?))
    }
}

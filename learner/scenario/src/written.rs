//! A scenario as its file has it. Values stay text, so that a name like `no` or `1.10` is kept as typed.

use crate::MOST_BYTES;
use serde::{
    Deserialize, Deserializer,
    de::{self, MapAccess, Visitor},
};
use serde_saphyr::Spanned;
use std::fmt;

pub type List<T> = Option<Vec<Spanned<T>>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub sites: List<Site>,
    pub periods: List<Period>,
    pub tenants: List<Tenant>,
    pub nodes: List<Node>,
    pub pods: List<Pod>,
    pub spare: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Site {
    pub name: String,
    pub tenant: Option<String>,
    pub latency: Option<String>,
    pub hidden: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Period {
    pub name: String,
    pub hours: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tenant {
    pub name: String,
    pub cpu: Option<String>,
    pub memory: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Node {
    pub name: String,
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub watts: Option<String>,
    pub price: Option<String>,
    pub bandwidth: Option<String>,
    pub site: Option<String>,
    pub dedicated_to: Option<Dedication>,
    pub always_on: Option<bool>,
    pub max_pods: Option<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pod {
    pub name: String,
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub bandwidth: Option<String>,
    pub tenant: Option<String>,
    pub latency: Option<Latency>,
    pub periods: Option<Vec<String>>,
    pub duration: Option<String>,
    pub shared: Option<bool>,
    pub movable: Option<bool>,
    pub nodes: Option<Vec<String>>,
    pub apart: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Latency {
    pub soft: Option<String>,
    pub hard: Option<String>,
}

pub enum Dedication {
    Always(String),
    ByPeriod(Vec<(String, Option<String>)>),
}

impl<'de> Deserialize<'de> for Dedication {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(EitherDedication)
    }
}

struct EitherDedication;

impl<'de> Visitor<'de> for EitherDedication {
    type Value = Dedication;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a tenant's name, or one for each period like {day: acme}")
    }

    fn visit_str<E: de::Error>(self, tenant: &str) -> Result<Dedication, E> {
        Ok(Dedication::Always(tenant.into()))
    }

    fn visit_u64<E: de::Error>(self, tenant: u64) -> Result<Dedication, E> {
        Ok(Dedication::Always(tenant.to_string()))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Dedication, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Dedication::ByPeriod)
    }
}

pub fn read(text: &str) -> Result<File, String> {
    if text.len() > MOST_BYTES {
        return Err(format!("it is over the limit of {} MiB", MOST_BYTES >> 20));
    }
    let budget = serde_saphyr::budget! {
        max_nodes: 5_000_000,
        max_events: 8_000_000,
        max_aliases: 500_000,
        max_merge_keys: 200_000,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! { budget: budget, strict_booleans: true, with_snippet: false };
    let documents = serde_saphyr::from_multiple_with_options(text.trim_start_matches('\u{feff}'), options);
    let mut documents: Vec<File> = documents.map_err(|error| error.to_string())?;
    match (documents.pop(), documents.len()) {
        (None, _) => Err("it is empty; a scenario lists nodes and pods".into()),
        (Some(file), 0) => Ok(file),
        (_, others) => Err(format!("it has {} documents, and a scenario is one", others + 1)),
    }
}

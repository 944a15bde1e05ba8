//! The annotations of placement: a pod's hints, and a node's offer.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use std::{collections::BTreeMap, fmt::Display, time::Duration};
use trimtab_engine::cluster::{Hints, Offer, TENANT};
use trimtab_placement::fleet::Intent;
use trimtab_scenario::quantity;

const BANDWIDTH: &str = "trimtab.dev/bandwidth";
const LONGEST: usize = 4096;

/// Reads annotations, and gathers what is wrong with them.
pub struct Annotations<'a> {
    meta: &'a ObjectMeta,
    pub faults: Vec<String>,
}

impl<'a> Annotations<'a> {
    pub fn of(meta: &'a ObjectMeta) -> Self {
        Self { meta, faults: Vec::new() }
    }

    /// An error of `parse` reads on from the value.
    pub fn read<T, E: Display>(&mut self, key: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        let text = self.meta.annotations.as_ref()?.get(key)?.trim();
        let parsed = if text.len() > LONGEST {
            Err(format!("is over {LONGEST} bytes"))
        } else {
            parse(text).map_err(|it| it.to_string())
        };
        parsed.map_err(|why| self.faults.push(format!("{key}: {:?} {why}", &text[..text.floor_char_boundary(60)]))).ok()
    }
}

fn name(text: &str) -> Result<String, &'static str> {
    if (1..=253).contains(&text.len()) { Ok(text.into()) } else { Err("is not a name of 1 to 253 characters") }
}

fn limit(text: &str) -> Result<Duration, String> {
    Some(quantity::duration(text).map_err(|it| it.to_string())?)
        .filter(|it| !it.is_zero())
        .ok_or("is no limit that can be met".into())
}

pub fn hints(meta: &ObjectMeta) -> Hints {
    let mut all = Annotations::of(meta);
    let intent =
        Intent { soft: all.read("trimtab.dev/latency-soft", limit), hard: all.read("trimtab.dev/latency-hard", limit) };
    if let Some((soft, hard)) = intent.soft.zip(intent.hard).filter(|(soft, hard)| soft > hard) {
        all.faults.push(format!("trimtab.dev/latency-soft of {soft:?} is above trimtab.dev/latency-hard of {hard:?}"));
    }
    let hints = Hints {
        intent,
        user: all.read("trimtab.dev/user", name),
        tenant: all.read(TENANT, name).or_else(|| meta.labels.as_ref()?.get(TENANT).cloned()),
        bandwidth: all.read(BANDWIDTH, quantity::bandwidth).unwrap_or_default(),
        fault: None,
    };
    if all.faults.is_empty() { hints } else { Hints { fault: Some(all.faults.join("; ")), ..Hints::default() } }
}

/// `6ms`, or `office=6ms, shop=30ms, 50ms`.
fn latencies(text: &str) -> Result<BTreeMap<String, Duration>, quantity::QuantityError> {
    let parts = text.split([',', ';', '\n']).filter(|part| !part.trim().is_empty());
    parts
        .map(|part| part.split_once('=').unwrap_or(("", part)))
        .map(|(user, time)| Ok((user.trim().into(), quantity::duration(time)?)))
        .collect()
}

pub fn offer(meta: &ObjectMeta) -> Offer {
    let mut all = Annotations::of(meta);
    let price =
        |text: &str| text.parse().ok().filter(|it| (0.0..1e9).contains(it)).ok_or("is not a number, such as 0.02");
    Offer {
        price: all.read("trimtab.dev/price", price),
        watts: all.read("trimtab.dev/watts", quantity::watts),
        bandwidth: all.read(BANDWIDTH, quantity::bandwidth),
        latencies: all.read("trimtab.dev/latency", latencies).unwrap_or_default(),
        faults: all.faults,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotated(pairs: &[(&str, &str)]) -> ObjectMeta {
        let annotations = pairs.iter().map(|(key, value)| (format!("trimtab.dev/{key}"), value.to_string()));
        ObjectMeta { annotations: Some(annotations.collect()), ..Default::default() }
    }

    #[test]
    fn a_limit_is_read_however_it_is_spelt() {
        for text in ["30ms", " 30 ms\n", "30MS", "0.03s"] {
            assert_eq!(
                hints(&annotated(&[("latency-hard", text)])).intent.hard,
                Some(Duration::from_millis(30)),
                "{text}"
            );
        }
    }

    #[test]
    fn one_fault_is_named_and_voids_all_wishes() {
        for (soft, why) in [
            ("10", "needs a unit"),
            ("fast", "not a finite number"),
            ("-1ms", "negative"),
            ("0", "no limit"),
            ("1s", "is above"),
        ] {
            let read = hints(&annotated(&[("latency-soft", soft), ("latency-hard", "30ms")]));
            assert!(read.fault.as_ref().is_some_and(|it| it.contains(why) && it.contains("latency-soft")), "{read:?}");
            assert_eq!(read.intent, Intent::default());
        }
    }

    #[test]
    fn a_node_declares_latencies_by_user_and_keeps_them_beside_a_bad_price() {
        let read = offer(&annotated(&[("latency", "office = 6ms; 50 ms,"), ("price", "cheap")]));
        assert_eq!(
            read.latencies,
            [("office".into(), Duration::from_millis(6)), (String::new(), Duration::from_millis(50))].into()
        );
        assert_eq!(read.faults, ["trimtab.dev/price: \"cheap\" is not a number, such as 0.02"]);
    }
}

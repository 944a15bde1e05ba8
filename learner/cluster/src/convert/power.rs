//! Power plans. One with a mistake in it only advises, and says why.

use super::head;
use crate::crd::power as crd;
use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
};
use trimtab_common::units::DAY;
use trimtab_engine::{
    event::Object,
    policy::{Call, PowerPlan, Switch, Terms},
};
use trimtab_scenario::quantity;

pub const POWER: &str = "trimtab.dev/power";
pub const DRAINS: &str = "trimtab.dev/drains";

fn mac(text: &str) -> Option<[u8; 6]> {
    let digits = Some(text.replace([':', '-', '.', ' '], ""))
        .filter(|it| it.len() == 12 && it.bytes().all(|it| it.is_ascii_hexdigit()))?;
    u64::from_str_radix(&digits, 16).ok()?.to_be_bytes().last_chunk().copied()
}

fn call(crd::Call { url, method, body }: crd::Call) -> Result<Call, String> {
    let is_web = url.parse().is_ok_and(|it: http::Uri| matches!(it.scheme_str(), Some("http" | "https")));
    let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" }.into());
    // The URL may hold a password, so it is not repeated.
    is_web
        .then_some(Call { method, url, body })
        .ok_or("a url is not a valid one that starts with http:// or https://".into())
}

fn switch(node: crd::Switched) -> Result<Switch, String> {
    match (node.wake_on_lan, node.http, node.mqtt) {
        (Some(crd::WakeOnLan { mac: text, address }), None, None) => {
            let address = address.unwrap_or("255.255.255.255".into());
            let to = address.parse().or_else(|_| address.parse::<IpAddr>().map(|ip| SocketAddr::new(ip, 9)));
            Ok(Switch::WakeOnLan {
                mac: mac(&text).ok_or(format!("{text} is not a MAC address, such as dc:a6:32:01:02:03"))?,
                to: to.map_err(|_| format!("{address} is neither IP nor IP:PORT"))?,
            })
        }
        (None, Some(it), None) => Ok(Switch::Http {
            on: call(it.power_on)?,
            off: it.power_off.map(call).transpose()?,
            authorize: it.authorize == Some(true),
        }),
        (None, None, Some(it)) if it.broker.starts_with("mqtt://") => {
            let (on, off) = (it.payload_on.unwrap_or("ON".into()), it.payload_off.unwrap_or("OFF".into()));
            Ok(Switch::Mqtt { broker: it.broker, topic: it.topic, on, off })
        }
        (None, None, Some(_)) => {
            Err("its broker must be written mqtt://HOST[:PORT]; a plug is not reached over TLS".into())
        }
        _ => Err("give exactly one of wakeOnLan, http and mqtt".into()),
    }
}

pub fn power_plan(crd::PowerPlan { metadata, spec, .. }: crd::PowerPlan) -> Option<Object> {
    let (mut faults, usual) = (Vec::new(), Terms::default());
    let mut time = |place: &str, text: Option<String>, usual| {
        let Some(text) = text else { return usual };
        let read = quantity::duration(&text).ok().filter(|time| *time <= DAY);
        faults
            .extend(read.is_none().then(|| format!("{place}: {text:.40} is not a time up to 24h, such as 90s or 10m")));
        read.unwrap_or(usual)
    };
    let terms = Terms {
        spare: spec.spare.unwrap_or(usual.spare),
        switches_per_day: spec.max_switches_per_day.unwrap_or(usual.switches_per_day),
        quiet_for: time("quietFor", spec.quiet_for, usual.quiet_for),
        wake_ahead: time("wakeAhead", spec.wake_ahead, usual.wake_ahead),
        min_on: time("minOn", spec.min_on, usual.min_on),
        min_off: time("minOff", spec.min_off, usual.min_off),
        drain_timeout: time("drainTimeout", spec.drain_timeout, usual.drain_timeout),
        shutdown_grace: time("shutdownGrace", spec.shutdown_grace, usual.shutdown_grace),
        wake_timeout: time("wakeTimeout", spec.wake_timeout, usual.wake_timeout),
    };
    let mut switches = BTreeMap::<String, Switch>::new();
    for node in spec.nodes.into_iter().flatten() {
        let name = node.name.clone();
        let read = switch(node).and_then(|switch| {
            match switches.iter().find(|(other, it)| **other == name || **it == switch) {
                Some((other, _)) if *other == name => Err("it is listed twice".into()),
                // Cutting the power of one would crash the other.
                Some((other, _)) => Err(format!("it has the same switch as {other}")),
                None => Ok(switch),
            }
        });
        match read {
            Ok(switch) => drop(switches.insert(name, switch)),
            Err(why) => faults.push(format!("node {name}: {why}")),
        }
    }
    Some(Object::PowerPlan(Box::new(PowerPlan {
        head: head(metadata, spec.mode, faults.into_iter().next())?,
        terms,
        switches,
    })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn read(spec: Value) -> PowerPlan {
        let plan = json!({"metadata": {"name": "a", "uid": "a"}, "spec": spec});
        let Some(Object::PowerPlan(plan)) = power_plan(serde_json::from_value(plan).unwrap()) else { panic!() };
        *plan
    }

    #[test]
    fn a_mac_address_is_read_in_each_usual_spelling() {
        for text in ["dc:a6:32:01:02:03", "DC-A6-32-01-02-03", "dca6.3201.0203"] {
            let plan = read(json!({"nodes": [{"name": "pi", "wakeOnLan": {"mac": text, "address": "192.0.2.255"}}]}));
            assert_eq!(
                plan.switches["pi"],
                Switch::WakeOnLan { mac: [0xdc, 0xa6, 0x32, 1, 2, 3], to: "192.0.2.255:9".parse().unwrap() }
            );
        }
    }

    #[test]
    fn a_mistake_is_named_and_keeps_the_plan_from_acting() {
        let plug = |name: &str| json!({"name": name, "mqtt": {"broker": "mqtt://hub", "topic": "plug"}});
        for (mut spec, why) in [
            (json!({"minOn": "30"}), "minOn: 30 is not a time"),
            (json!({"nodes": [{"name": "pi"}]}), "node pi: give exactly one"),
            (json!({"nodes": [{"name": "pi", "http": {"powerOn": {"url": "plug/on"}}}]}), "http://"),
            (json!({"nodes": [plug("a"), plug("b")]}), "node b: it has the same switch as a"),
        ] {
            spec["mode"] = json!("Enforce");
            let head = read(spec).head;
            assert!(!head.is_enforced() && head.fault.as_ref().unwrap().contains(why), "{head:?}");
        }
    }
}

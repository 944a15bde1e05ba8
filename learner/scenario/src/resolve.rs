//! Turns what is written into amounts and indices, or says which entry is wrong.

use crate::{
    Dedication, Intent, MOST_NODES, MOST_PERIODS, MOST_PODS, Node, Period, Pod, Scenario, Site, Tenant,
    quantity::{self, QuantityError},
    written::{self, List},
};
use std::{collections::HashMap, time::Duration};
use trimtab_common::units::{DAY, HOUR};

/// As in Kubernetes.
const LONGEST_NAME: usize = 253;

type Parser<T> = fn(&str) -> Result<T, QuantityError>;

/// The entries of one list, by name.
struct Names {
    kind: &'static str,
    index: HashMap<String, usize>,
}

impl Names {
    fn find(&self, field: &str, name: &str) -> Result<usize, String> {
        let found = self.index.get(name.trim()).copied();
        found.ok_or_else(|| format!("{field}: {} is not among the {}s", quoted(name), self.kind))
    }

    /// An empty list is no restriction.
    fn find_all(&self, field: &str, names: Option<Vec<String>>) -> Result<Option<Vec<usize>>, String> {
        let mut found = names.iter().flatten().map(|name| self.find(field, name)).collect::<Result<Vec<_>, _>>()?;
        found.sort_unstable();
        found.dedup();
        Ok(Some(found).filter(|found| !found.is_empty()))
    }
}

fn quoted(text: &str) -> String {
    let short: String = text.chars().take(64).collect();
    format!("`{}{}`", short.replace(char::is_control, "\u{fffd}"), if short.len() < text.len() { "…" } else { "" })
}

fn label(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

fn optional<T>(field: &str, text: Option<String>, parse: Parser<T>) -> Result<Option<T>, String> {
    label(text).map(|text| parse(&text).map_err(|cause| format!("{field}: {} {cause}", quoted(&text)))).transpose()
}

fn required<T>(field: &str, text: Option<String>, parse: Parser<T>) -> Result<T, String> {
    optional(field, text, parse)?.ok_or_else(|| format!("{field} is missing"))
}

fn lasting(field: &str, text: Option<String>, parse: Parser<Duration>) -> Result<Option<Duration>, String> {
    match optional(field, text, parse)? {
        Some(span) if span.as_secs() == 0 => Err(format!("{field} must come to at least a second")),
        span => Ok(span),
    }
}

/// Converts each entry, and puts its line and name before any fault.
fn each<W, T>(
    (kind, most): (&'static str, usize),
    list: List<W>,
    name_of: fn(&W) -> &str,
    mut convert: impl FnMut(String, W) -> Result<T, String>,
) -> Result<(Vec<T>, Names), String> {
    let list = list.unwrap_or_default();
    if list.len() > most {
        return Err(format!("it has {} {kind}s, and the limit is {most}", list.len()));
    }
    let (mut index, mut lines, mut converted) = (HashMap::new(), Vec::new(), Vec::new());
    for entry in list {
        let (line, name) = (entry.referenced.line(), name_of(&entry.value).trim().to_owned());
        let result = match index.insert(name.clone(), lines.len()) {
            Some(first) => Err(format!("the {kind} on line {} has the same name", lines[first])),
            None if !(1..=LONGEST_NAME).contains(&name.len()) => Err("a name takes from 1 to 253 bytes".into()),
            None => convert(name.clone(), entry.value),
        };
        converted.push(result.map_err(|cause| format!("line {line}: {kind} {}: {cause}", quoted(&name)))?);
        lines.push(line);
    }
    Ok((converted, Names { kind, index }))
}

fn site(name: String, site: written::Site) -> Result<Site, String> {
    let latency = optional("latency", site.latency, quantity::duration)?;
    Ok(Site { name, tenant: label(site.tenant), latency, hidden: site.hidden.unwrap_or(false) })
}

fn period(name: String, period: written::Period) -> Result<Period, String> {
    Ok(Period { name, length: lasting("hours", period.hours, quantity::hours)?.unwrap_or(HOUR) })
}

fn tenant(name: String, tenant: written::Tenant) -> Result<Tenant, String> {
    let cpu = optional("cpu", tenant.cpu, quantity::cpu)?;
    Ok(Tenant { name, cpu, memory: optional("memory", tenant.memory, quantity::memory)? })
}

fn dedication(written: Option<written::Dedication>, periods: &Names) -> Result<Dedication, String> {
    match written {
        None => Ok(Dedication::Shared),
        Some(written::Dedication::Always(tenant)) => {
            Ok(label(Some(tenant)).map(Dedication::Always).unwrap_or_default())
        }
        Some(written::Dedication::ByPeriod(entries)) => {
            let mut tenants = Vec::new();
            for (period, tenant) in entries {
                let period = periods.find("dedicatedTo", &period)?;
                tenants.extend(label(tenant).map(|tenant| (period, tenant)));
            }
            tenants.sort();
            Ok(Dedication::ByPeriod(tenants))
        }
    }
}

fn node(name: String, node: written::Node, site: Option<usize>, periods: &Names) -> Result<Node, String> {
    Ok(Node {
        name,
        cpu: required("cpu", node.cpu, quantity::cpu)?,
        memory: required("memory", node.memory, quantity::memory)?,
        watts: optional("watts", node.watts, quantity::watts)?,
        price: optional("price", node.price, quantity::price)?,
        bandwidth: optional("bandwidth", node.bandwidth, quantity::bandwidth)?,
        site,
        dedicated_to: dedication(node.dedicated_to, periods)?,
        always_on: node.always_on.unwrap_or(false),
        max_pods: node.max_pods,
    })
}

fn latency(latency: written::Latency) -> Result<Intent, String> {
    let soft = optional("latency.soft", latency.soft, quantity::duration)?;
    let hard = optional("latency.hard", latency.hard, quantity::duration)?;
    match soft.zip(hard) {
        Some((soft, hard)) if soft > hard => Err(format!("latency: soft, {soft:?}, is above hard, {hard:?}")),
        _ => Ok(Intent { soft, hard }),
    }
}

fn pod(name: String, pod: written::Pod, periods: &Names, nodes: &Names) -> Result<Pod, String> {
    Ok(Pod {
        name,
        cpu: required("cpu", pod.cpu, quantity::cpu)?,
        memory: required("memory", pod.memory, quantity::memory)?,
        bandwidth: optional("bandwidth", pod.bandwidth, quantity::bandwidth)?,
        tenant: label(pod.tenant),
        latency: latency(pod.latency.unwrap_or_default())?,
        periods: periods.find_all("periods", pod.periods)?,
        duration: lasting("duration", pod.duration, quantity::duration)?,
        shared: pod.shared.unwrap_or(true),
        movable: pod.movable.unwrap_or(false),
        nodes: nodes.find_all("nodes", pod.nodes)?,
        apart: label(pod.apart),
    })
}

pub fn scenario(file: written::File) -> Result<Scenario, String> {
    let (mut sites, mut site_names) = each(("site", MOST_NODES), file.sites, |it| &it.name, site)?;
    let (mut periods, period_names) = each(("period", MOST_PERIODS), file.periods, |it| &it.name, period)?;
    let (tenants, _) = each(("tenant", MOST_NODES), file.tenants, |it| &it.name, tenant)?;
    let sites_are_listed = !sites.is_empty();
    let sited_node = |name, mut written: written::Node| {
        let site = label(written.site.take());
        if let Some(name) = site.clone().filter(|name| !sites_are_listed && !site_names.index.contains_key(name)) {
            site_names.index.insert(name.clone(), sites.len());
            sites.push(Site { name, ..Site::default() });
        }
        node(name, written, site.map(|site| site_names.find("site", &site)).transpose()?, &period_names)
    };
    let (nodes, node_names) = each(("node", MOST_NODES), file.nodes, |it| &it.name, sited_node)?;
    if nodes.is_empty() {
        return Err("it has no nodes; list them under `nodes`, each with a name, cpu and memory".into());
    }
    let placed_pod = |name, written| pod(name, written, &period_names, &node_names);
    let (pods, _) = each(("pod", MOST_PODS), file.pods, |it| &it.name, placed_pod)?;
    if periods.is_empty() {
        periods.push(Period { name: "all".into(), length: DAY });
    }
    let spare = optional("spare", file.spare, quantity::share)?.unwrap_or(0.0);
    Ok(Scenario { sites, periods, tenants, nodes, pods, spare })
}

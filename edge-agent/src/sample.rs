//! `trimtab-agent sample`: one reading, changing nothing.

use crate::{Format, cgroup::Depth, host::Host, node};
use anyhow::Result;
use serde::Serialize;
use std::{io::Write, path::Path};
use trimtab_agent_core::Reading;
use trimtab_common::units::{Bytes, Millicores};

#[derive(Serialize)]
struct Sample {
    cgroup_version: u8,
    lacks: Vec<String>,
    containers: Vec<Container>,
}

/// `None` is unknown, or for a limit, none.
#[derive(Serialize)]
struct Container {
    id: String,
    pod_uid: String,
    name: Option<String>,
    working_set: Option<Bytes>,
    held: Option<Bytes>,
    /// The two above include it.
    swapped_out: Option<Bytes>,
    memory_limit: Option<Bytes>,
    oom_kills: Option<u64>,
    cpu_limit: Option<f64>,
    cpu_seconds: Option<f64>,
    throttled_seconds: Option<f64>,
    cpu_pressure: Option<f64>,
    memory_pressure: Option<f64>,
}

impl From<Reading> for Container {
    fn from(reading: Reading) -> Self {
        let share = |thousandths: u16| f64::from(thousandths) / 1000.0;
        Self {
            working_set: reading.memory.map(|memory| memory.working_set),
            held: reading.memory.map(|memory| memory.held),
            swapped_out: reading.memory.map(|memory| memory.swap.out),
            memory_limit: reading.memory.and_then(|memory| memory.max.finite()),
            oom_kills: reading.memory.map(|memory| memory.oom_kills),
            cpu_limit: reading.bandwidth.and_then(|bandwidth| bandwidth.cores()),
            cpu_seconds: reading.cpu.map(|cpu| cpu.usage_usec as f64 / 1e6),
            throttled_seconds: reading.cpu.map(|cpu| cpu.throttled_usec as f64 / 1e6),
            cpu_pressure: reading.cpu_pressure.map(share),
            memory_pressure: reading.memory_pressure.map(share),
            id: reading.id,
            pod_uid: reading.pod_uid,
            name: reading.name,
        }
    }
}

pub fn print(root: &Path, format: Format) -> Result<()> {
    let host = Host::under(root)?;
    let readings: Vec<_> = host.containers().map(|(found, cgroup)| cgroup.read(found, Depth::Full)).collect();
    let sample = Sample {
        cgroup_version: if host.tree.is_v2() { 2 } else { 1 },
        lacks: node::lacks(root, host.tree.is_v2(), &readings).iter().map(ToString::to_string).collect(),
        containers: readings.into_iter().map(Container::from).collect(),
    };
    let mut out = std::io::stdout().lock();
    match format {
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&sample)?)?,
        Format::Table => write_table(&mut out, &sample)?,
    }
    Ok(())
}

fn write_table(out: &mut impl Write, sample: &Sample) -> std::io::Result<()> {
    let mut row = |[id, pod, name, working_set, memory_limit, cpu_limit]: [&str; 6]| {
        writeln!(out, "{id:<12.12}  {pod:<8.8}  {name:<24}  {working_set:>11}  {memory_limit:>12}  {cpu_limit:>9}")
    };
    row(["CONTAINER", "POD", "NAME", "WORKING SET", "MEMORY LIMIT", "CPU LIMIT"])?;
    for container in &sample.containers {
        let bytes = |amount: Option<Bytes>| amount.map_or("-".into(), |amount| amount.to_string());
        let cpu_limit = container.cpu_limit.map_or("-".into(), |cores| Millicores::from_cores(cores).to_string());
        let name = container.name.as_deref().unwrap_or("-");
        row([
            &container.id,
            &container.pod_uid,
            name,
            &bytes(container.working_set),
            &bytes(container.memory_limit),
            &cpu_limit,
        ])?;
    }
    if sample.containers.is_empty() {
        eprintln!("No pods found: there is no kubepods folder with containers in this cgroup tree.");
    }
    sample.lacks.iter().for_each(|lack| eprintln!("Note: {lack}."));
    Ok(())
}

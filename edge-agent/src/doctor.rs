//! `trimtab-agent doctor`: what this board and its kernel lack, and how to get it. It changes nothing.

mod fixes;
mod offload;

use crate::{Format, board::Board, cgroup::Depth, host::Host, idle, node, nri, systemd, zram};
use anyhow::{Result, ensure};
use fixes::Kernel;
use serde_json::json;
use std::{io::Write, path::Path};
use trimtab_common::wire::MissingFeature;

pub fn print(root: &Path, format: Format) -> Result<()> {
    let (host, board) = (Host::under(root)?, Board::under(root));
    let readings: Vec<_> = host.containers().map(|(found, cgroup)| cgroup.read(found, Depth::Full)).collect();
    let (lacks, sensors) = (node::lacks(root, host.tree.is_v2(), &readings), board.read());
    let kernel = Kernel::under(root, board.family, host.tree.is_v2());
    let mut findings: Vec<_> = lacks.iter().map(|lack| (lack.consequence(), kernel.fix(*lack))).collect();
    if sensors.undervoltage == Some(true) {
        findings.push(("the supply voltage is too low", "use a stronger supply, or a shorter cable".into()));
    }
    if sensors.throttled == Some(true) {
        findings.push(("the board is slowing its CPU", "cool it better, or set a ceiling in a NodePolicy".into()));
    }
    if !host.tree.is_v2() {
        let problem = "no cgroup v2, so `protect` sets no floors, and can end only a container that goes on growing";
        findings.push((problem, kernel.fix(MissingFeature::Brake)));
    }
    // The chart's agent does not see the host's /run; its watchdog does.
    if root.join("run").exists() && !readings.is_empty() {
        if host.has_unit(&readings[0].id) && !systemd::socket_under(root).exists() {
            let problem = "no system bus, so `systemctl daemon-reload` can undo a rescue that is not yet in the spec";
            findings.push((problem, "install the package dbus".into()));
        }
        if !nri::socket_under(root).exists() {
            let problem = "no NRI socket, so another writer's resize can undo a rescue that is not yet in the spec";
            findings.push((problem, "use containerd 2, as k3s does, or enable NRI in containerd 1.7".into()));
        }
    }

    // Offload is a choice, so what it lacks is no finding.
    let no_offload = zram::read(root, host.tree.is_v2()).err();
    let steps = no_offload.map(|why| offload::steps(root, &kernel, board.family, why)).unwrap_or_default();
    let measures_idle = idle::is_supported(root);

    let (mut out, cgroup_version) = (std::io::stdout().lock(), if host.tree.is_v2() { 2 } else { 1 });
    if let Format::Json = format {
        let findings: Vec<_> = findings.iter().map(|(problem, fix)| json!({"problem": problem, "fix": fix})).collect();
        let answer = json!({
            "board": board.name, "cgroup_version": cgroup_version, "containers": readings.len(), "sensors": sensors,
            "findings": findings,
            "offload": {
                "possible": no_offload.is_none(), "problem": no_offload.map(|why| why.to_string()), "steps": steps,
                "measures_idle": measures_idle,
            },
        });
        writeln!(out, "{answer:#}")?;
    } else {
        let shown =
            |value: Option<f32>, unit: &str| value.map_or("no sensor".into(), |value| format!("{value:.1}{unit}"));
        writeln!(out, "Board        {}", board.name.as_deref().unwrap_or("not a known board").escape_debug())?;
        writeln!(out, "Cgroups      v{cgroup_version}, with {} containers", readings.len())?;
        writeln!(out, "Temperature  {}", shown(sensors.celsius, " °C"))?;
        writeln!(out, "Power        {}", shown(sensors.watts, " W"))?;
        writeln!(out, "GPU load     {}\n", shown(sensors.gpu_load.map(|load| 100.0 * load), "%"))?;
        findings.iter().try_for_each(|(problem, fix)| writeln!(out, "- {problem}\n  Fix: {fix}"))?;
        match (readings.is_empty(), findings.is_empty()) {
            (true, _) => writeln!(out, "No pod runs here yet. Run this again when one does, to check CPU quotas too.")?,
            (false, true) => writeln!(out, "Nothing is missing.")?,
            (false, false) => {}
        }
        offload::print(&mut out, no_offload, &steps, measures_idle)?;
    }
    let vital =
        lacks.iter().any(|lack| matches!(lack, MissingFeature::MemoryController | MissingFeature::CpuBandwidth));
    ensure!(!vital, "this kernel lacks something that the agent needs");
    Ok(())
}

//! `trimtab-agent release`: the way out that needs no network and no learner.

use crate::{
    Format,
    cgroup::Depth,
    config::Config,
    floors::FloorKeeper,
    host::Host,
    state::StateDir,
    systemd::{Record, Systemd},
};
use anyhow::{Context, Result, ensure};
use serde_json::json;
use std::{fs, thread, time::Duration};
use trimtab_agent_core::{Agent, Effect, Models, NodeReading};

pub fn run(config: &Config, format: Format) -> Result<()> {
    let mut host = Host::under(&config.root)?;
    let state = StateDir::create(&config.state_dir)?;
    let lock = state.lock()?;
    // A running daemon would put everything back, so it is asked first. Should it hang, the request waits for it.
    if lock.is_none() {
        let request = state.release_request();
        fs::write(&request, "").with_context(|| request.display().to_string())?;
        for _ in 0..30 {
            thread::sleep(Duration::from_millis(100));
            if !request.exists() {
                return report(&state, format);
            }
        }
    }

    let mut agent = Agent::new(state.load()?, Models::default(), config.report_every);
    let readings = host.read(|_| Some(Depth::Full));
    let (mut systemd, mut refused) = (Record::of(Systemd::of(config)), 0);
    for effect in agent.handle_release(Duration::ZERO, &NodeReading::default(), &readings) {
        match effect {
            Effect::Write(id, write) => refused += usize::from(!systemd.write(&mut host, &id, write, || {})),
            Effect::Floors(floors) => _ = FloorKeeper::default().set(&host, floors),
            // Keeping the ledger lets a second try, as root, finish the job.
            Effect::Persist(stored) if refused == 0 => state.store(&stored)?,
            _ => {}
        }
    }
    ensure!(refused == 0, "{refused} writes were refused; run this as root");
    report(&state, format)
}

fn report(state: &StateDir, format: Format) -> Result<()> {
    let kept = state.load()?.ledger.rescues;
    if let Format::Json = format {
        let kept = kept.iter().map(|(id, rescue)| json!({"id": id, "memory_limit": rescue.to}));
        println!("{:#}", json!({"kept": kept.collect::<Vec<_>>()}));
        return Ok(());
    }
    println!("Orders dropped; every throttle and brake is lifted. The agent acts again only on new orders.");
    for (id, rescue) in kept {
        println!("Container {id} keeps its raised memory limit of {}, which it needs.", rescue.to);
    }
    Ok(())
}

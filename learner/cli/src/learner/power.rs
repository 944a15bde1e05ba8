//! Plans power and works the switches, beside the learner's loop.

use super::Learner;
use anyhow::Result;
use std::time::{Duration, Instant};
use trimtab_engine::{effect::Event, power::Switch};
use trimtab_power::{Problem, Settings};
use trimtab_switch::Drivers;

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Secrets come from the environment, since many may read a PowerPlan.
fn drivers() -> Result<Drivers> {
    let secret = |name: &str| std::env::var(format!("TRIMTAB_SWITCH_{name}")).ok();
    let login = secret("USER").map(|user| (user, secret("PASSWORD").unwrap_or_default()));
    Ok(Drivers { http: trimtab_usage::http_client()?, authorization: secret("AUTHORIZATION"), login })
}

impl Learner {
    pub(super) fn plan_power(&mut self, problem: Problem) {
        self.jobs.spawn_blocking(move || {
            let (settings, began) = (Settings { time_limit: TIME_LIMIT, ..Settings::default() }, Instant::now());
            Some(Event::PowerPlanned(trimtab_power::solve(&problem, &settings, &|| began.elapsed())))
        });
    }

    pub(super) fn switch(&mut self, node: String, switch: Switch, on: bool) {
        self.jobs.spawn(async move {
            let result = async { drivers().map_err(|error| error.to_string())?.set(&node, &switch, on).await }.await;
            match &result {
                Ok(()) => tracing::info!(node, on, "power switched"),
                Err(error) => tracing::warn!(node, on, error, "the power switch fails"),
            }
            Some(Event::Switched { node, on, result })
        });
    }
}

//! Plans power and works the switches, beside the learner's loop.

use super::Learner;
use std::time::{Duration, Instant};
use trimtab_engine::{
    event::{Event, Object},
    policy::Switch,
};
use trimtab_power::{Problem, Settings};
use trimtab_switch::{Drivers, Secrets};

const TIME_LIMIT: Duration = Duration::from_secs(5);

/// Marks a plan as faulty if a switch cannot have its secret, so that no node is shut down that could not be woken.
pub fn check_switches(mut event: Event) -> Event {
    if let Event::Put(Object::PowerPlan(plan)) = &mut event {
        let secrets = Secrets::from_env();
        for (node, switch) in &plan.switches {
            if let Err(why) = secrets.check(switch) {
                plan.head.fault.get_or_insert(format!("node {node}: {why}"));
            }
        }
    }
    event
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
            let result = match Drivers::new(Secrets::from_env()) {
                Ok(drivers) => drivers.set(&node, &switch, on).await,
                Err(error) => Err(error.to_string()),
            };
            match &result {
                Ok(()) => tracing::info!(node, on, "power switched"),
                Err(error) => tracing::warn!(node, on, error, "the power switch fails"),
            }
            Some(Event::Switched { node, on, result })
        });
    }
}

//! Stacks side by side on one simulated fleet.

use crate::output::{percent, print, table};
use anyhow::Result;
use serde::Serialize;
use std::thread;
use trimtab_common::units::{Bytes, HOUR};
use trimtab_evaluation::week::{self, Figures, Stack, Work};

#[derive(Serialize)]
pub struct Comparison {
    hours: f64,
    nodes: usize,
    stacks: Vec<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    stack: &'static str,
    #[serde(flatten)]
    figures: Figures,
}

impl Comparison {
    /// Each stack runs on a thread of its own.
    pub fn of(work: &Work, stacks: &[Stack], on_hour: &(dyn Fn() + Sync)) -> Result<Self> {
        let run = |stack: Stack| Ok(Outcome { stack: stack.name, figures: week::run(work, stack, on_hour)? });
        let stacks: Result<_> = thread::scope(|scope| {
            let runs: Vec<_> = stacks.iter().map(|stack| scope.spawn(move || run(*stack))).collect();
            runs.into_iter().map(|run| run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        });
        Ok(Self { hours: work.span.div_duration_f64(HOUR), nodes: work.nodes(), stacks: stacks? })
    }

    pub fn print(&self) -> Result<()> {
        print(format!("\nA simulation of the same work on {} nodes for {:.1} hours.\n", self.nodes, self.hours))?;
        let costs = self.stacks.iter().map(|Outcome { stack, figures: it }| {
            let (cpu, memory) = (format!("{:.1} cores", it.reserved_cpu), Bytes(it.reserved_memory as u64).to_string());
            [stack.to_string(), cpu, memory, format!("{:.0}", it.node_hours), format!("{:.0} Wh", it.watt_hours)]
        });
        print(table(["STACK", "CPU RESERVED", "MEMORY RESERVED", "NODE-HOURS", "ENERGY"], costs))?;
        let harms = self.stacks.iter().map(|Outcome { stack, figures: it }| {
            let [late, undone] = [it.late_requests, it.undone_work].map(|share| percent(share, 2));
            let kills = format!("{}, {}", it.container_oom_kills, it.node_oom_kills);
            let changes = format!("{}, {}", it.changes, it.changes_in_last_day);
            [stack.to_string(), late, undone, kills, it.restarts.to_string(), changes]
        });
        let header =
            ["STACK", "LATE REQUESTS", "CPU DENIED", "OOM KILLS: POD, NODE", "RESTARTS", "CHANGES: ALL, LAST DAY"];
        print(format!("\n{}", table(header, harms)))?;
        print(
            "\nstock: VPA, HPA, spread pods, all nodes on. tuned: an hour's peak, a tuned HPA, packed pods, empty nodes off.",
        )
    }
}

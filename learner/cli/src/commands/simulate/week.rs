//! `trimtab simulate week`: the same fleet and work under Trimtab and under other stacks.

use crate::{comparison::Comparison, output, scenario, source::Spelling};
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;
use trimtab_common::units::{HOUR, Resource};
use trimtab_evaluation::week::{Stack, Traces, Work};
use trimtab_usage::file;

#[derive(clap::Args)]
pub struct Args {
    /// Each has six Pis, a Jetson and 24 workloads
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=16))]
    racks: u8,
    #[arg(long, default_value_t = 168, value_parser = clap::value_parser!(u32).range(1..=744))]
    hours: u32,
    /// Usage files of CPU, whose columns the workloads take in turn [default: generated]
    #[arg(long, value_name = "FILE")]
    cpu: Vec<PathBuf>,
    /// A usage file of memory [default: generated]
    #[arg(long, value_name = "FILE")]
    memory: Option<PathBuf>,
    /// A CSV file of time and requests, for each of the two service graphs [default: generated]
    #[arg(long, value_name = "FILE")]
    rate: Vec<PathBuf>,
    /// For what is generated
    #[arg(long, default_value_t = 7)]
    seed: u64,
    /// Hold every load at its mean, with no rollout and no partition
    #[arg(long)]
    constant: bool,
    /// Also run the steps from the stock stack to Trimtab, one loop at a time
    #[arg(long)]
    loops: bool,
    #[command(flatten)]
    spelling: Spelling,
}

impl Args {
    fn work(&self) -> Result<Work> {
        ensure!(self.rate.len() <= 2, "there are two service graphs, and {} files of --rate", self.rate.len());
        let (racks, span) = (self.racks.into(), self.hours * HOUR);
        let read = |path: &PathBuf, resource: Resource| file::read(path, resource, &self.spelling.options());
        let mut traces = Traces::generated(racks, span, self.seed);
        if !self.cpu.is_empty() {
            traces.cpu = self.cpu.iter().map(|path| read(path, Resource::Cpu)).collect::<Result<_, _>>()?;
        }
        if let Some(path) = &self.memory {
            traces.memory = read(path, Resource::Memory)?;
        }
        for (trace, path) in traces.rates.iter_mut().zip(self.rate.iter().cycle()) {
            *trace = scenario::requests(path, &self.spelling)?;
        }
        let work = Work::new(&traces, racks, span).context("a file has nothing but gaps and zeros")?;
        Ok(if self.constant { work.constant() } else { work })
    }
}

pub fn run(args: Args, json: bool) -> Result<()> {
    let steps = Stack::STEPS.into_iter().filter(|_| args.loops);
    let stacks: Vec<_> = [Stack::STOCK, Stack::TUNED].into_iter().chain(steps).chain([Stack::TRIMTAB]).collect();
    let (work, bar) = (args.work()?, output::progress("Simulating", u64::from(args.hours) * stacks.len() as u64)?);
    let comparison = Comparison::of(&work, &stacks, &|| bar.inc(1))?;
    bar.finish_and_clear();
    if json { output::json(&comparison) } else { comparison.print() }
}

//! `trimtab simulate`: a strategy in a simulated environment.

mod placement;
mod scaling;
mod week;

#[derive(clap::Subcommand)]
pub enum Args {
    /// Scale a graph of services under generated load, or a trace of requests
    #[command(mut_arg("env", |env| env.required(true)))]
    Scaling(scaling::Args),
    /// Place pods on sites and nodes
    Placement(placement::Args),
    /// Run a fleet with every loop on, beside a stock and a tuned Kubernetes
    Week(week::Args),
}

pub fn run(args: Args, json: bool) -> anyhow::Result<()> {
    match args {
        Args::Scaling(args) => scaling::run(args, json),
        Args::Placement(args) => placement::run(args, json),
        Args::Week(args) => week::run(args, json),
    }
}

//! The node's state machine. It has no sockets, files or clock.
//!
//! ```text
//! readings ─► meter ─► forecast ─► quota ──┐
//!                 └──────────────► rescue ─┴─► ledger ─► Persist, Write
//! orders, model ─► Agent ─► Publish(report)
//! ```
//!
//! Internal to Trimtab; not a stable API.

mod agent;
mod effect;
mod latency;
mod ledger;
mod meter;
mod models;
mod quota;
mod reading;
mod reclaim;
mod rescue;
mod share;

pub use agent::Agent;
pub use effect::{Effect, Write};
pub use ledger::{Ledger, Stored};
pub use models::Models;
pub use reading::{Bandwidth, CpuStat, Limit, Memory, NodeReading, Reading};
pub use rescue::brake_under;

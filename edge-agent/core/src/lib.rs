//! The node's state machine. It has no sockets, files or clock.
//!
//! ```text
//! readings ─► meter ─► forecast ─► quota ──┐
//!                 └──────────────► rescue ─┴─► ledger ─► Persist, Write
//! relay, actor ─► voter ─► Publish(votes)
//! sensors ─► ceiling ─► quota
//! orders, model ─► Agent ─► Publish(report) ─► backlog
//! ```
//!
//! Internal to Trimtab; not a stable API.

mod agent;
mod backlog;
mod ceiling;
mod effect;
mod latency;
mod ledger;
mod meter;
mod models;
mod orders;
mod quota;
mod reading;
mod reclaim;
mod rescue;
mod share;
mod trial;
mod voter;

pub use agent::Agent;
pub use effect::{Effect, Write};
pub use ledger::{Ledger, Stored};
pub use models::Models;
pub use reading::{Bandwidth, CpuStat, Limit, Memory, NodeReading, Reading};
pub use rescue::brake_under;

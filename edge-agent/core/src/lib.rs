//! The node's state machine. It has no sockets, files or clock.
//!
//! ```text
//! readings ─► meter ─► forecast ─► quota ───────────┐
//!                 ├──────────────► rescue ──┬► brake ─┴─► ledger ─► Persist, Write
//!                 └──────────────► protect ─┴─► Floors, Watch ─► last resort
//! report ─► guard ─► quota
//! report, idle memory ─► offload ─► Write
//! declared CPU ─► boost ─► Write
//! readings ─► cache ─► Publish(details)
//! relay, actor ─► voter ─► Publish(votes)
//! sensors ─► ceiling ─► quota
//! orders, model ─► Agent ─► Publish(report) ─► backlog
//! ```
//!
//! Internal to Trimtab; not a stable API.

mod agent;
mod backlog;
mod boost;
mod brake;
mod cache;
mod ceiling;
mod effect;
mod guard;
mod interventions;
mod latency;
mod ledger;
mod mark;
mod meter;
mod models;
mod offload;
mod orders;
mod protect;
mod quota;
mod reading;
mod reclaim;
mod rescue;
mod share;
mod trial;
mod voter;

pub use agent::Agent;
pub use backlog::Backlog;
pub use effect::{Effect, Write};
pub use ledger::{Ledger, Rescue, Stored};
pub use mark::is_marked;
pub use models::Models;
pub use offload::aging_period;
pub use protect::{Floor, Floors, LastResort, Survey, Suspect, Watchlist, floor_to_write};
pub use reading::{Bandwidth, CacheStat, CpuStat, CpuWeight, Limit, Memory, NodeReading, Reading, Swap};
pub use rescue::brake_under;

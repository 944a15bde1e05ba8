//! The learner's state machine. It has no sockets, files or clock.
//!
//! ```text
//! watches ─► cluster ─► governance ─┐
//! reports ─► fleet ───► history ────┴─► case ─► guard, sizing ─► arbiter ─► journal ─► Resize
//!                                          └──► orders ─► Publish
//! ```
//!
//! Internal to Trimtab; not a stable API.

pub mod advice;
mod arbiter;
mod case;
pub mod cluster;
pub mod effect;
mod fleet;
mod governance;
pub mod history;
pub mod journal;
mod lessons;
mod machine;
mod means;
mod orders;
mod phase;
pub mod policy;
mod propose;
pub mod resources;
mod settings;
pub mod status;

pub use machine::{Engine, Restored};
pub use settings::{ResizeSupport, Settings};

//! Model training with candle, one file per algorithm.
//!
//! Internal to Trimtab; not a stable API.

pub mod fast;
pub mod forecaster;
pub mod meta;
mod network;
pub mod offload;
pub mod placement;
pub mod scaling;

pub use network::{Progress, Retrained, TrainError};

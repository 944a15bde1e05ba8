//! Sizing strategies, their backtest and generated workloads, without I/O.
//!
//! Internal to Trimtab; not a stable API.

pub mod trace;

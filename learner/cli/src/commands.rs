//! One module for each command.

pub mod advise;
pub mod backtest;
pub mod check;
pub mod crds;
pub mod demo;
pub mod explain;
pub mod holds;
pub mod run;
pub mod status;
pub mod train;

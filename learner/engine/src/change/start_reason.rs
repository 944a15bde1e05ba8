//! Why a Job that can wait is started now.

use crate::words;
use std::{fmt, time::Duration};
use trimtab_common::units::Time;

#[derive(Clone, Debug, PartialEq)]
pub enum StartReason {
    Released,
    BadDeadline(String),
    NoPastRun,
    Due { longest_run: Duration, finish_by: Time },
    RoomIsOn,
}

impl fmt::Display for StartReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Released => write!(f, "Trimtab is paused or being removed, so it waits no longer"),
            Self::BadDeadline(fault) => write!(f, "{fault}, so it does not wait"),
            Self::NoPastRun => write!(f, "no past run tells how long it takes, so it does not wait"),
            Self::Due { longest_run, finish_by } => write!(
                f,
                "it has taken up to {}, and must finish by {}",
                words::span(*longest_run),
                words::time_of_day(*finish_by)
            ),
            Self::RoomIsOn => write!(f, "nodes that are on anyway have room for it"),
        }
    }
}

//! Figures as messages give them.

use std::time::Duration;
use trimtab_common::units::{MINUTE, Time};

pub fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ 0..90 => format!("{seconds} s"),
        seconds @ 90..5400 => format!("{} min", seconds / 60),
        seconds @ 5400..171_000 => format!("{} h", (seconds + 1800) / 3600),
        seconds => format!("{} days", (seconds + 3600) / 86_400),
    }
}

pub fn time_of_day(time: Time) -> String {
    let minutes = time.0.rem_euclid(86_400) / 60;
    format!("{:02}:{:02} UTC", minutes / 60, minutes % 60)
}

/// To the quarter of an hour before it.
pub fn rough_time_of_day(time: Time) -> String {
    time_of_day(time.floor_to(15 * MINUTE))
}

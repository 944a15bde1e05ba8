//! Figures as messages give them.

use std::time::Duration;
use trimtab_common::units::Time;

pub fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ 0..90 => format!("{seconds} s"),
        seconds @ 90..5400 => format!("{} min", seconds / 60),
        seconds @ 5400..171_000 => format!("{} h", (seconds + 1800) / 3600),
        seconds => format!("{} days", (seconds + 3600) / 86_400),
    }
}

/// To the quarter of an hour before it.
pub fn rough_time_of_day(time: Time) -> String {
    let quarters = time.0.rem_euclid(86_400) / 900;
    format!("{:02}:{:02} UTC", quarters / 4, quarters % 4 * 15)
}

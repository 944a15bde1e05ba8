//! Figures as messages give them.

use std::time::Duration;

pub fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ 0..90 => format!("{seconds} s"),
        seconds @ 90..5400 => format!("{} min", seconds / 60),
        seconds @ 5400..171_000 => format!("{} h", (seconds + 1800) / 3600),
        seconds => format!("{} days", (seconds + 3600) / 86_400),
    }
}

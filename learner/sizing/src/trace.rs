//! Usage of one resource over time, whatever it was read from.

use serde::{Deserialize, Serialize};
use trimtab_common::units::Time;

/// A table with one row per time and one column per workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// Strictly increasing, and not always evenly spaced.
    pub times: Vec<Time>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    /// Cores or bytes, one per time. `None` is a missing sample, never zero use.
    pub values: Vec<Option<f32>>,
}

impl Trace {
    /// The samples that `column` has, oldest first.
    pub fn samples<'a>(&'a self, column: &'a Column) -> impl Iterator<Item = (Time, f64)> + 'a {
        self.times.iter().zip(&column.values).filter_map(|(at, value)| Some((*at, f64::from((*value)?))))
    }
}

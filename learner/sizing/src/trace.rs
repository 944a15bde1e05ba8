//! Usage of one resource over time, whatever it was read from.

use serde::{Deserialize, Serialize};
use std::ops::Range;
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
    pub values: Values,
}

/// Cores or bytes, one per time. `None` is a missing sample, never zero use. It is stored as NaN, which halves the size.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Option<f32>>", into = "Vec<Option<f32>>")]
pub struct Values(Vec<f32>);

fn present(value: f32) -> Option<f32> {
    (!value.is_nan()).then_some(value)
}

impl Values {
    pub fn missing(rows: usize) -> Self {
        Self(vec![f32::NAN; rows])
    }

    pub fn get(&self, row: usize) -> Option<f32> {
        present(self.0[row])
    }

    pub fn set(&mut self, row: usize, value: Option<f32>) {
        self.0[row] = value.unwrap_or(f32::NAN);
    }

    pub fn push(&mut self, value: Option<f32>) {
        self.0.push(value.unwrap_or(f32::NAN));
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Option<f32>> + ExactSizeIterator + Clone {
        self.0.iter().copied().map(present)
    }

    /// Keeps only these rows.
    pub fn crop(&mut self, rows: Range<usize>) {
        self.0.truncate(rows.end);
        self.0.drain(..rows.start);
        self.0.shrink_to_fit();
    }
}

impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl FromIterator<Option<f32>> for Values {
    fn from_iter<I: IntoIterator<Item = Option<f32>>>(values: I) -> Self {
        Self(values.into_iter().map(|value| value.unwrap_or(f32::NAN)).collect())
    }
}

impl From<Vec<Option<f32>>> for Values {
    fn from(values: Vec<Option<f32>>) -> Self {
        values.iter().copied().collect()
    }
}

impl From<Values> for Vec<Option<f32>> {
    fn from(values: Values) -> Self {
        values.iter().collect()
    }
}

impl Trace {
    /// The samples that `column` has, oldest first.
    pub fn samples<'a>(&'a self, column: &'a Column) -> impl Iterator<Item = (Time, f64)> + Clone + 'a {
        self.times.iter().zip(column.values.iter()).filter_map(|(at, value)| Some((*at, f64::from(value?))))
    }
}

//! Conventions that one cell may leave open and the whole file settles: the decimal mark and the order of a date.

use super::error::{Cause, Cell, Problem, quoted};
use std::str::FromStr;

/// The mark between whole and fraction. The other one groups thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

/// The order of day and month in a date that ends with its year.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

impl FromStr for Decimal {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "point" => Ok(Self::Point),
            "comma" => Ok(Self::Comma),
            _ => Err("expected point or comma"),
        }
    }
}

impl FromStr for DateOrder {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "dmy" => Ok(Self::Dmy),
            "mdy" => Ok(Self::Mdy),
            _ => Err("expected dmy or mdy"),
        }
    }
}

/// One of two ways to write something.
pub trait Convention: Copy + PartialEq {
    const FIRST: Self;
    const QUESTION: &'static str;
    /// How to describe it, and the flag that chooses it.
    fn words(self) -> (&'static str, &'static str);
}

impl Convention for Decimal {
    const FIRST: Self = Self::Point;
    const QUESTION: &'static str = "a fraction or thousands; pass --decimal point or --decimal comma";
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Point => ("for a decimal point", "--decimal point"),
            Self::Comma => ("for a decimal comma", "--decimal comma"),
        }
    }
}

impl Convention for DateOrder {
    const FIRST: Self = Self::Dmy;
    const QUESTION: &'static str = "day first or month first; pass --date-order dmy or --date-order mdy";
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Dmy => ("day first", "--date-order dmy"),
            Self::Mdy => ("month first", "--date-order mdy"),
        }
    }
}

/// What a cell says under two conventions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading<C> {
    /// The same under both.
    Plain(f64),
    /// Sense under this one only.
    Only(C, f64),
    /// Under the first, and under the second. The cell's context may favour one.
    Either(f64, f64, Option<C>),
}

impl<C: Convention> Reading<C> {
    pub fn map(self, f: impl Fn(f64) -> f64) -> Self {
        match self {
            Self::Plain(value) => Self::Plain(f(value)),
            Self::Only(convention, value) => Self::Only(convention, f(value)),
            Self::Either(first, second, favoured) => Self::Either(f(first), f(second), favoured),
        }
    }

    pub fn under(self, convention: C) -> f64 {
        match self {
            Self::Either(_, second, _) if convention != C::FIRST => second,
            Self::Plain(value) | Self::Only(_, value) | Self::Either(value, ..) => value,
        }
    }
}

/// What the cells so far show about one convention.
pub struct Spelling<C> {
    known: Option<C>,
    /// The cell that showed it; none if the user said it.
    witness: Option<String>,
    favoured: Option<C>,
    doubt: Option<Problem>,
}

impl<C: Convention> Spelling<C> {
    pub fn new(given: Option<C>) -> Self {
        Self { known: given, witness: None, favoured: None, doubt: None }
    }

    /// Takes in a cell, and gives its value unless that has to wait for `settle`.
    pub fn note(&mut self, reading: Reading<C>, cell: Cell<'_>) -> Result<Option<f64>, Problem> {
        match (reading, self.known) {
            (Reading::Plain(value), _) => Ok(Some(value)),
            (Reading::Only(shown, _), Some(known)) if shown != known => Err(match self.witness.take() {
                Some(witness) => Cause::Inconsistent(shown.words().0, witness).at(cell),
                None => Cause::Contradicts(shown.words().0, known.words().1).at(cell),
            }),
            (_, Some(known)) => Ok(Some(reading.under(known))),
            (Reading::Only(shown, value), None) => {
                self.known = Some(shown);
                self.witness = Some(format!("{} on line {}", quoted(cell.text), cell.line));
                Ok(Some(value))
            }
            (Reading::Either(_, _, favoured), None) => {
                if favoured.is_none() && self.doubt.is_none() {
                    self.doubt = Some(Cause::Ambiguous(C::QUESTION).at(cell));
                }
                self.favoured = self.favoured.or(favoured);
                Ok(None)
            }
        }
    }

    pub fn settle(self) -> Result<C, Problem> {
        match (self.known, self.doubt) {
            (Some(known), _) => Ok(known),
            (None, Some(doubt)) => Err(doubt),
            (None, None) => Ok(self.favoured.unwrap_or(C::FIRST)),
        }
    }
}

//! Labels, and what selects by them.

use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

/// A label selector: every term must hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector(pub Vec<Term>);

#[derive(Clone, Debug, PartialEq)]
pub struct Term {
    pub key: String,
    /// `None` asks only that the label exists.
    pub values: Option<Vec<String>>,
    pub negated: bool,
}

impl Selector {
    /// Each label is looked up in `sources` in order.
    pub fn matches(&self, sources: &[&Labels]) -> bool {
        self.0.iter().all(|term| {
            let value = sources.iter().find_map(|labels| labels.get(&term.key));
            value.is_some_and(|value| term.values.as_ref().is_none_or(|values| values.contains(value))) != term.negated
        })
    }
}

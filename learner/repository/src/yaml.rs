//! YAML that knows where in its text each value stands, so that one can change and all else stay as it is.

mod splice;
mod tree;

pub use tree::{Node, parse};

use serde_json::Value;

/// A change to an anchor takes a second pass, in which its aliases are given what they had.
const PASSES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Key(String),
    Index(usize),
}

impl From<&str> for Step {
    fn from(key: &str) -> Self {
        Self::Key(key.into())
    }
}

impl From<usize> for Step {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

impl std::fmt::Display for Step {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Key(key) => write!(f, "{key}"),
            Self::Index(index) => write!(f, "{index}"),
        }
    }
}

pub fn lookup<'a>(value: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| match step {
        Step::Key(key) => value.get(key),
        Step::Index(index) => value.get(index),
    })
}

/// Makes the maps that are missing on the way, and a list's next item. `None` if something else is in the way.
pub fn entry<'a>(value: &'a mut Value, path: &[Step]) -> Option<&'a mut Value> {
    path.iter().try_fold(value, |value, step| match step {
        Step::Key(key) => (value.is_object() || value.is_null()).then(|| &mut value[key]),
        Step::Index(index) => {
            if value.is_null() {
                *value = Value::Array(Vec::new());
            }
            let items = value.as_array_mut()?;
            items.extend((*index == items.len()).then_some(Value::Null));
            items.get_mut(*index)
        }
    })
}

/// The text with these documents, which may have changed and gained values. The result is read again and compared,
/// so it says nothing else. An error is the position of a document that cannot be edited so.
pub fn edit(text: &str, wanted: &[Value]) -> Result<String, usize> {
    let (mut text, mut last_edited) = (text.to_owned(), 0);
    for _ in 0..=PASSES {
        let nodes = parse(&text).ok().filter(|nodes| nodes.len() == wanted.len()).ok_or(last_edited)?;
        let mut editor = splice::Editor::new(&text);
        let mut differing =
            nodes.iter().zip(wanted).enumerate().filter(|(_, (node, wanted))| node.value() != **wanted).peekable();
        if differing.peek().is_none() {
            return Ok(text);
        }
        for (position, (node, wanted)) in differing {
            editor.document(node, wanted).ok_or(position)?;
            last_edited = position;
        }
        text = editor.finish();
    }
    Err(last_edited)
}

#[cfg(test)]
mod tests;

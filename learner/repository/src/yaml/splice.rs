//! Turns the difference between a document and what it should say into small changes of its text.

use super::tree::{Content, EMBEDDED, Node};
use serde_json::{Map, Value};
use std::ops::Range;

pub struct Editor<'a> {
    text: &'a str,
    /// Of the document that is being edited.
    indent: usize,
    is_json: bool,
    splices: Vec<(Range<usize>, String)>,
}

#[derive(Clone, Copy, Default)]
struct Context<'a> {
    /// Whose value it is, in a block map.
    key: Option<&'a Node>,
    is_in_resources: bool,
}

impl<'a> Editor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, indent: 2, is_json: false, splices: Vec::new() }
    }

    pub fn document(&mut self, root: &Node, wanted: &Value) -> Option<()> {
        self.is_json = self.text[root.span.clone()].trim_start_matches(['{', '[']).trim_start().starts_with('"');
        self.indent = 2;
        if let Content::Map { entries, .. } = &root.content {
            let mut nested = entries.iter().filter_map(|(key, value)| match &value.content {
                Content::Map { entries, is_flow: false } => {
                    self.column(&entries.first()?.0).checked_sub(self.column(key))
                }
                _ => None,
            });
            self.indent = nested.next().unwrap_or(2);
        }
        self.change(root, wanted, Context::default())
    }

    /// Of two insertions at one place, the more deeply nested was made first, and comes first.
    pub fn finish(mut self) -> String {
        self.splices.sort_by_key(|(range, _)| range.start);
        let (mut text, mut copied) = (String::new(), 0);
        for (range, new) in &self.splices {
            text.push_str(&self.text[copied..range.start.max(copied)]);
            text.push_str(new);
            copied = range.end.max(copied);
        }
        text + &self.text[copied..]
    }

    fn change(&mut self, node: &Node, wanted: &Value, context: Context<'_>) -> Option<()> {
        if node.value() == *wanted {
            return Some(());
        }
        match (&node.content, wanted) {
            (Content::Map { entries, is_flow }, Value::Object(wanted)) if !entries.is_empty() => {
                self.change_map(node, entries, *is_flow, wanted, context)
            }
            (Content::List { items, is_flow }, Value::Array(wanted)) if !items.is_empty() => {
                for (item, wanted) in items.iter().zip(wanted) {
                    self.change(item, wanted, Context { key: None, ..context })?;
                }
                self.append_items(node, items, *is_flow, wanted.get(items.len()..)?)
            }
            // Writing out more than sizes would make a diff that nobody can read.
            (Content::Alias(_), _) if !context.is_in_resources => None,
            (Content::Quoted(_), _) => None,
            _ => self.replace(node, wanted, context.key),
        }
    }

    fn change_map(
        &mut self,
        map: &Node,
        entries: &[(Node, Node)],
        is_flow: bool,
        wanted: &Map<String, Value>,
        context: Context<'_>,
    ) -> Option<()> {
        let (has, mut added) = (map.value(), Map::new());
        for (name, wanted) in wanted.iter().filter(|(name, wanted)| has.get(name) != Some(wanted)) {
            let is_in_resources = context.is_in_resources || name == "resources";
            match entries.iter().rfind(|(key, _)| key.key() == *name) {
                Some((key, value)) => {
                    self.change(value, wanted, Context { key: (!is_flow).then_some(key), is_in_resources })?
                }
                // It comes from a merge key.
                None if has.get(name).is_some() && !is_in_resources => return None,
                None => drop(added.insert(name.clone(), wanted.clone())),
            }
        }

        let (last_key, last) = entries.last()?;
        if !is_flow {
            let lines = self.block(&Value::Object(added), self.column(last_key));
            self.insert_lines(last.span.end, &lines);
            return Some(());
        }
        let line_start = self.line_start(last_key.span.start);
        let before = &self.text[line_start..last_key.span.start];
        let separator =
            if before.trim().is_empty() { format!(",{}{before}", self.newline(line_start)) } else { ", ".into() };
        for (name, value) in &added {
            self.splices.push((last.span.end..last.span.end, format!("{separator}{}", self.flow_entry(name, value)?)));
        }
        Some(())
    }

    fn append_items(&mut self, list: &Node, items: &[Node], is_flow: bool, added: &[Value]) -> Option<()> {
        let last = items.last()?;
        if is_flow {
            for item in added {
                self.splices.push((last.span.end..last.span.end, format!(", {}", self.flow(item)?)));
            }
            return Some(());
        }
        let dash = self.text[..items[0].span.start].rfind('-')?;
        let lines = self.block(&Value::from(added), dash - self.line_start(dash));
        self.insert_lines(list.span.end, &lines);
        Some(())
    }

    fn replace(&mut self, node: &Node, wanted: &Value, key: Option<&Node>) -> Option<()> {
        let written = &self.text[node.span.clone()];
        if let Some(key) = key.filter(|_| wanted.is_object() || wanted.is_array()) {
            let colon = key.span.end + self.text[key.span.end..].find(':')? + 1;
            self.splices.push((colon..node.span.end.max(colon), header(&key.key()).into()));
            let lines = self.block(wanted, self.column(key) + self.indent);
            self.insert_lines(node.span.end, &lines);
            return Some(());
        }

        let new = match (written.chars().next(), wanted) {
            (Some(quote @ ('"' | '\'')), Value::String(text)) => format!("{quote}{text}{quote}"),
            (None, _) => format!(" {}", self.flow(wanted)?),
            _ => self.flow(wanted)?,
        };
        self.splices.push((node.span.clone(), new));
        Some(())
    }

    /// Below the line that `position` is on.
    fn insert_lines(&mut self, position: usize, lines: &[String]) {
        let end = self.text[position..].find(['\r', '\n']).map_or(self.text.len(), |at| position + at);
        let newline = self.newline(self.line_start(end));
        self.splices.push((end..end, lines.iter().map(|line| format!("{newline}{line}")).collect()));
    }

    /// What ends the line before the one that starts here.
    fn newline(&self, line_start: usize) -> &'static str {
        ["\r\n", "\r"].into_iter().find(|end| self.text[..line_start].ends_with(end)).unwrap_or("\n")
    }

    fn line_start(&self, position: usize) -> usize {
        self.text[..position].rfind(['\r', '\n', '\u{feff}']).map_or(0, |at| self.text.ceil_char_boundary(at + 1))
    }

    fn column(&self, node: &Node) -> usize {
        node.span.start - self.line_start(node.span.start)
    }

    fn block(&self, value: &Value, column: usize) -> Vec<String> {
        let (mut lines, margin) = (Vec::new(), " ".repeat(column));
        for (name, value) in value.as_object().into_iter().flatten() {
            let nested = self.block(value, column + self.indent);
            let rest = if nested.is_empty() { format!(" {}", self.scalar(value)) } else { header(name).into() };
            lines.push(format!("{margin}{}:{rest}", self.scalar(&name.as_str().into())));
            lines.extend(nested);
        }
        for item in value.as_array().into_iter().flatten() {
            let mut nested = self.block(item, column + 2).into_iter();
            let first = nested.next().unwrap_or_else(|| self.scalar(item));
            lines.push(format!("{margin}- {}", first.trim_start()));
            lines.extend(nested);
        }
        lines
    }

    fn flow(&self, value: &Value) -> Option<String> {
        let Value::Object(map) = value else { return Some(self.scalar(value)) };
        let entries: Option<Vec<_>> = map.iter().map(|(name, value)| self.flow_entry(name, value)).collect();
        Some(format!("{{{}}}", entries?.join(", ")))
    }

    fn flow_entry(&self, name: &str, value: &Value) -> Option<String> {
        let is_embedded = EMBEDDED.contains(&name);
        let value = if is_embedded { Value::from(value.to_string()).to_string() } else { self.flow(value)? };
        Some(format!("{}: {value}", self.scalar(&name.into())))
    }

    /// Without quotes where no reader could take it for anything but a text.
    fn scalar(&self, value: &Value) -> String {
        let is_plain = |text: &&str| {
            let is_word = text.starts_with(char::is_alphanumeric)
                && text.chars().all(|it| it.is_alphanumeric() || "-_./".contains(it));
            let is_special =
                ["y", "n", "yes", "no", "on", "off", "true", "false", "null"].contains(&text.to_lowercase().as_str());
            is_word && !is_special && text.parse::<f64>().is_err() && !self.is_json
        };
        value.as_str().filter(is_plain).map_or_else(|| value.to_string(), String::from)
    }
}

/// What follows the colon of a key whose value is on the lines below.
fn header(name: &str) -> &'static str {
    if EMBEDDED.contains(&name) { " |-" } else { "" }
}

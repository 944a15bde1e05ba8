//! From a parser's events to a tree with positions.

use granit_parser::{Event, Parser, ScalarStyle, StructureStyle};
use serde_json::{Map, Value};
use std::{collections::HashMap, ops::Range};

/// Keys whose text is YAML again: the values of a k3s HelmChart, and a kustomization's inline patch.
pub const EMBEDDED: [&str; 2] = ["valuesContent", "patch"];
const DEEPEST: usize = 200;
/// Of the text that aliases stand for, since a few lines of them can fill any memory.
const MOST_ALIASED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Node {
    /// In bytes. A block ends with its last value, before any comment.
    pub span: Range<usize>,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Scalar(Value),
    Map {
        entries: Vec<(Node, Node)>,
        is_flow: bool,
    },
    List {
        items: Vec<Node>,
        is_flow: bool,
    },
    Alias(Value),
    /// YAML within a quoted text, which can be read but not edited.
    Quoted(Value),
}

impl Node {
    pub fn key(&self) -> String {
        match self.value() {
            Value::String(text) => text,
            other => other.to_string(),
        }
    }

    pub fn value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) | Content::Alias(value) | Content::Quoted(value) => value.clone(),
            Content::List { items, .. } => items.iter().map(Self::value).collect(),
            Content::Map { entries, .. } => {
                let mut map: Map<_, _> = entries.iter().map(|(key, value)| (key.key(), value.value())).collect();
                let merged = match map.remove("<<") {
                    Some(Value::Array(several)) => several,
                    one => Vec::from_iter(one),
                };
                for (key, value) in merged.iter().filter_map(Value::as_object).flatten() {
                    map.entry(key).or_insert_with(|| value.clone());
                }
                Value::Object(map)
            }
        }
    }
}

/// Each document of a text. An error names the line.
pub fn parse(text: &str) -> Result<Vec<Node>, String> {
    let start = text.len() - text.trim_start_matches('\u{feff}').len();
    parse_part(text, start..text.len(), 0)
}

fn parse_part(text: &str, part: Range<usize>, depth: usize) -> Result<Vec<Node>, String> {
    let mut events = Vec::new();
    for event in Parser::new_from_str(&text[part.clone()]) {
        let (event, span) = event.map_err(|error| error.to_string())?;
        let span = span.byte_range().unwrap_or_default();
        let is_structure = matches!(
            event,
            Event::Scalar { .. }
                | Event::Alias { .. }
                | Event::MappingStart { .. }
                | Event::MappingEnd { .. }
                | Event::SequenceStart { .. }
                | Event::SequenceEnd { .. }
        );
        events.extend(is_structure.then_some((event, part.start + span.start..part.start + span.end)));
    }

    let mut builder = Builder { text, events: events.into_iter().peekable(), anchors: HashMap::new(), aliased: 0 };
    let mut documents = Vec::new();
    while builder.events.peek().is_some() {
        documents.push(builder.node(depth)?);
    }
    Ok(documents)
}

struct Builder<'a> {
    text: &'a str,
    events: std::iter::Peekable<std::vec::IntoIter<(Event<'a>, Range<usize>)>>,
    anchors: HashMap<usize, Value>,
    aliased: usize,
}

impl Builder<'_> {
    fn node(&mut self, depth: usize) -> Result<Node, String> {
        if depth > DEEPEST {
            return Err(format!("it is nested over {DEEPEST} deep"));
        }
        let (event, span) = self.events.next().ok_or("it ends too early")?;
        let (anchor, node) = match event {
            Event::Scalar { value, style, anchor_id, .. } => (anchor_id, self.scalar(&value, style, span)),
            Event::Alias { anchor_id, .. } => {
                let value = self.anchors.get(&anchor_id).cloned().unwrap_or_default();
                self.aliased += value.to_string().len();
                if self.aliased > MOST_ALIASED_BYTES {
                    return Err(format!("its aliases stand for over {} MiB", MOST_ALIASED_BYTES >> 20));
                }
                (0, Node { span, content: Content::Alias(value) })
            }
            Event::SequenceStart { style, anchor_id, .. } => {
                let is_flow = style == StructureStyle::Flow;
                let (items, span) = self.children(span.start, is_flow, depth)?;
                (anchor_id, Node { span, content: Content::List { items, is_flow } })
            }
            Event::MappingStart { style, anchor_id, .. } => {
                (anchor_id, self.map(span.start, style == StructureStyle::Flow, depth)?)
            }
            _ => return Err("it ends too early".into()),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, node.value());
        }
        Ok(node)
    }

    fn scalar(&self, text: &str, style: ScalarStyle, span: Range<usize>) -> Node {
        let value = match text {
            _ if !style.is_plain() => text.into(),
            "" | "~" | "Null" | "NULL" => Value::Null,
            _ => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
        };
        // The parser gives a value that is left out the place of something else.
        let written = self.text.get(span.clone()).unwrap_or_default().trim_end();
        let length = if style.is_omitted() { 0 } else { written.len() };
        Node { span: span.start..span.start + length, content: Content::Scalar(value) }
    }

    fn children(&mut self, start: usize, is_flow: bool, depth: usize) -> Result<(Vec<Node>, Range<usize>), String> {
        let mut children = Vec::new();
        loop {
            if let Some((_, end)) =
                self.events.next_if(|(event, _)| matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }))
            {
                let last = children.last().map_or(start, |last: &Node| last.span.end);
                return Ok((children, start..if is_flow { end.start + 1 } else { last }));
            }
            children.push(self.node(depth + 1)?);
        }
    }

    fn map(&mut self, start: usize, is_flow: bool, depth: usize) -> Result<Node, String> {
        let (children, mut span) = self.children(start, is_flow, depth)?;
        let (mut children, mut entries) = (children.into_iter(), Vec::new());
        while let Some((key, mut value)) = children.next().zip(children.next()) {
            if value.span.is_empty() {
                let colon = self.text[key.span.end..].find(':').map_or(key.span.end, |at| key.span.end + at + 1);
                value.span = colon..colon;
            }
            if EMBEDDED.contains(&key.key().as_str()) {
                value = self.embedded(&key, &value, depth).unwrap_or(value);
            }
            entries.push((key, value));
        }

        if let Some((_, last)) = entries.last().filter(|_| !is_flow) {
            span.end = last.span.end;
        }
        Ok(Node { span, content: Content::Map { entries, is_flow } })
    }

    /// The lines of a literal block are YAML as they stand in the file, only further indented.
    fn embedded(&self, key: &Node, value: &Node, depth: usize) -> Option<Node> {
        let Content::Scalar(Value::String(inner)) = &value.content else { return None };
        let only = |nodes: Vec<Node>| <[Node; 1]>::try_from(nodes).ok().map(|[node]| node);
        let read = only(parse_part(inner, 0..inner.len(), depth + 1).ok()?)?.value();
        if !read.is_object() && !read.is_array() {
            return None;
        }

        let next_line = self.text[key.span.end..].find(['\r', '\n']).map(|at| key.span.end + at + 1);
        let lines = next_line.filter(|start| *start < value.span.end).map(|start| start..value.span.end);
        let in_place = lines.and_then(|lines| only(parse_part(self.text, lines, depth + 1).ok()?));
        let quoted = || Node { span: value.span.clone(), content: Content::Quoted(read.clone()) };
        Some(in_place.filter(|node| node.value() == read).unwrap_or_else(quoted))
    }
}

//! A small XML tree, whose names have no prefixes.

use std::borrow::Cow;

use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::documents::error::ExtractError;

/// The tree is walked by recursion.
const MAX_DEPTH: usize = 200;

pub struct Element<'a> {
    start: BytesStart<'a>,
    pub nodes: Vec<Node<'a>>,
}

pub enum Node<'a> {
    Element(Element<'a>),
    Text(Cow<'a, str>),
}

/// Parses as much of `source` as there is, under an unnamed root. Also returns whether every
/// element was closed.
pub fn parse(source: &str) -> Result<(Element<'_>, bool), ExtractError> {
    let mut reader = Reader::from_str(source);
    let (mut current, mut parents) = (Element::new(BytesStart::new("")), Vec::new());
    let mut is_whole = true;
    loop {
        let node = match reader.read_event().map_err(ExtractError::corrupt)? {
            Event::Start(_) if parents.len() == MAX_DEPTH => {
                return Err(ExtractError::Excessive(format!("{MAX_DEPTH} levels of XML")));
            }
            Event::Start(start) => {
                parents.push(std::mem::replace(&mut current, Element::new(start)));
                continue;
            }
            end @ (Event::End(_) | Event::Eof) => {
                let Some(parent) = parents.pop() else { return Ok((current, is_whole)) };
                is_whole &= end != Event::Eof;
                current.nodes.shrink_to_fit();
                Node::Element(std::mem::replace(&mut current, parent))
            }
            Event::Empty(start) => Node::Element(Element::new(start)),
            Event::Text(text) => Node::Text(text.into_inner()),
            Event::CData(text) => Node::Text(text.into_inner()),
            Event::GeneralRef(name) => Node::Text(match name.resolve_char_ref() {
                Ok(Some(character)) => character.to_string().into(),
                _ => resolve_xml_entity(&name).unwrap_or_default().into(),
            }),
            _ => continue,
        };
        current.nodes.push(node);
    }
}

impl<'a> Element<'a> {
    fn new(start: BytesStart<'a>) -> Self {
        Self { start, nodes: Vec::new() }
    }

    pub fn name(&self) -> &str {
        self.start.local_name().into_inner()
    }

    pub fn attribute(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut attributes = self.start.attributes();
        let mut attributes = attributes.with_checks(false).map_while(Result::ok);
        let found = attributes.find(|it| it.key.local_name().into_inner() == name)?;
        found.normalized_value(XmlVersion::Implicit1_0).ok()
    }

    pub fn number(&self, attribute: &str) -> Option<usize> {
        self.attribute(attribute)?.trim().parse().ok()
    }

    pub fn children(&self) -> impl Iterator<Item = &Element<'a>> {
        self.nodes.iter().filter_map(|node| match node {
            Node::Element(element) => Some(element),
            Node::Text(_) => None,
        })
    }

    pub fn child(&self, name: &str) -> Option<&Element<'a>> {
        self.children().find(|child| child.name() == name)
    }

    /// The `val` of a child, which is how Office writes a property.
    pub fn value(&self, name: &str) -> Option<Cow<'_, str>> {
        self.child(name)?.attribute("val")
    }

    /// Whether a child switches such a property on.
    pub fn is_on(&self, name: &str) -> bool {
        self.child(name).is_some()
            && !matches!(self.value(name).as_deref(), Some("0" | "false" | "off"))
    }

    pub fn text(&self) -> String {
        let text = |node: &Node| match node {
            Node::Element(element) => element.text(),
            Node::Text(text) => text.to_string(),
        };
        self.nodes.iter().map(text).collect()
    }

    /// The outermost elements below this one that have any of `names`.
    pub fn find(&self, names: &[&str]) -> Vec<&Element<'a>> {
        let mut found = Vec::new();
        for child in self.children() {
            match names.contains(&child.name()) {
                true => found.push(child),
                false => found.extend(child.find(names)),
            }
        }
        found
    }
}

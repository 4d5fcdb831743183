//! The numbers of an OpenDocument's list items and headings.

use std::collections::HashMap;

use crate::documents::extract::extras::Extras;
use crate::documents::extract::numbering::{Counter, Level, Levels, MAX_LEVELS};
use crate::documents::extract::xml::Element;

/// Styles may be based on each other in a cycle.
const MAX_ANCESTORS: usize = 20;

#[derive(Default)]
pub struct Lists {
    styles: HashMap<String, Levels>,
    /// The list style that numbers headings.
    outline: String,
    /// For each paragraph style, the list style that it names and its parent.
    paragraph_styles: HashMap<String, [Option<String>; 2]>,
    /// The counters by number. Number 0 counts the headings.
    counters: HashMap<usize, Counter>,
    counter_by_id: HashMap<String, usize>,
    /// For each style, the counter of the last list that used it.
    counter_by_style: HashMap<String, usize>,
    count: usize,
}

/// What the items of a list need to know about it.
#[derive(Default)]
pub struct List {
    style: String,
    counter: usize,
    /// From 0.
    pub depth: usize,
}

impl Lists {
    pub fn load(&mut self, style: &Element) {
        let name = style.attribute("name").unwrap_or_default().into_owned();
        if style.name() == "style" {
            let links = ["list-style-name", "parent-style-name"];
            self.paragraph_styles.insert(name, links.map(|it| style.attribute(it).map(Into::into)));
            return;
        }
        let mut levels = Levels::default();
        for source in style.children() {
            let depth = source.number("level").unwrap_or(1).clamp(1, MAX_LEVELS) - 1;
            levels[depth] = level(source, depth);
        }
        if style.name() == "outline-style" {
            self.outline = name.clone();
        }
        self.styles.insert(name, levels);
    }

    /// The list style that the style of `paragraph` names.
    fn style_of(&self, paragraph: &Element) -> Option<String> {
        let own = self.paragraph_styles.get(&*paragraph.attribute("style-name")?);
        let chain =
            std::iter::successors(own, |[_, parent]| self.paragraph_styles.get(parent.as_ref()?));
        chain.take(MAX_ANCESTORS).find_map(|[list, _]| list.clone())
    }

    pub fn open(&mut self, list: &Element, outer: Option<&List>) -> List {
        let style = list.attribute("style-name").map(String::from);
        if let Some(outer) = outer {
            let style = style.unwrap_or_else(|| outer.style.clone());
            return List { style, counter: outer.counter, depth: outer.depth + 1 };
        }
        let style = style.or_else(|| self.style_of(list.find(&["p", "h"]).first()?));
        let style = style.unwrap_or_default();
        let continued =
            match (list.attribute("continue-list"), list.attribute("continue-numbering")) {
                _ if style == self.outline => Some(&0),
                (Some(id), _) => self.counter_by_id.get(&*id),
                (_, Some(continues)) if continues == "true" => self.counter_by_style.get(&style),
                _ => None,
            };
        self.count += 1;
        let counter = continued.copied().unwrap_or(self.count);
        self.counter_by_id.extend(list.attribute("id").map(|id| (id.into_owned(), counter)));
        self.counter_by_style.insert(style.clone(), counter);
        List { style, counter, depth: 0 }
    }

    /// Counts `item`. `None` for a bullet.
    pub fn label(&mut self, list: &List, item: &Element, extras: &mut Extras) -> Option<String> {
        let style = item.attribute("style-override");
        let levels = self.styles.get(style.as_deref().unwrap_or(&list.style))?;
        let depth = list.depth.min(MAX_LEVELS - 1);
        let counter = self.counters.entry(list.counter).or_default();
        counter.count(levels, depth, item.number("start-value"));
        counter.label(levels, depth, extras)
    }

    /// The number of a heading that is not inside a list.
    pub fn heading_label(&mut self, heading: &Element, extras: &mut Extras) -> Option<String> {
        let is_skipped = heading.attribute("is-list-header").is_some_and(|it| it == "true");
        if is_skipped || self.style_of(heading).is_some_and(|style| style != self.outline) {
            return None;
        }
        let depth = heading.number("outline-level").unwrap_or(1).saturating_sub(1);
        self.label(&List { style: self.outline.clone(), counter: 0, depth }, heading, extras)
    }
}

fn level(source: &Element, depth: usize) -> Level {
    let text = |name| source.attribute(name).unwrap_or_default();
    let repeats_letter = text("num-letter-sync") == "true";
    let own = text("num-format");
    let format = match own.split(',').next().unwrap_or_default() {
        _ if source.name().ends_with("-bullet") || source.name().ends_with("-image") => "bullet",
        "" => "none",
        "1" => "decimal",
        "01" => "decimalZero",
        "a" if repeats_letter => "lowerLetter",
        "A" if repeats_letter => "upperLetter",
        "a" => "lowerAlphabetic",
        "A" => "upperAlphabetic",
        "i" => "lowerRoman",
        "I" => "upperRoman",
        "１" => "decimalFullWidth",
        "①" => "decimalEnclosedCircle",
        "一" => "chineseCounting",
        _ => &own,
    };
    // LibreOffice adds a pattern such as `%1%.%2%`, which can say more than the standard does.
    let pattern = source.attribute("num-list-format").map(|pattern| {
        let shorter =
            |it: String, n| it.replace(&format!("%{n}%"), &format!("\0{}", n % MAX_LEVELS));
        (1..=MAX_LEVELS).fold(pattern.into_owned(), shorter).replace('\0', "%")
    });
    let pattern = pattern.unwrap_or_else(|| {
        let first = (depth + 1).saturating_sub(source.number("display-levels").unwrap_or(1));
        let numbers =
            Vec::from_iter((first..=depth).map(|it| format!("%{}", (it + 1) % MAX_LEVELS)));
        let numbers = if format == "none" { String::new() } else { numbers.join(".") };
        format!("{}{numbers}{}", text("num-prefix"), text("num-suffix"))
    });
    let start = source.number("start-value").unwrap_or(1);
    Level { start, format: format.to_owned(), pattern, restarted_by: depth, is_legal: false }
}

//! Gives the paragraphs of a DOCX the numbers that Word shows before them.

use std::collections::{HashMap, HashSet};

use crate::documents::extract::extras::Extras;
use crate::documents::extract::numbering::{Counter, Level, Levels, MAX_LEVELS};
use crate::documents::extract::package::{Package, Relations, part};
use crate::documents::extract::xml::{self, Element};

/// Styles may be based on each other in a cycle.
const MAX_ANCESTORS: usize = 20;

#[derive(Default)]
pub struct Lists {
    lists: HashMap<usize, List>,
    styles: HashMap<String, Reference>,
    /// By story and definition: lists with the same definition count as one.
    counters: HashMap<(String, usize), Counter>,
    /// Each combination of story, list and level that has had an item.
    begun: HashSet<(String, usize, usize)>,
}

#[derive(Default)]
struct List {
    definition: usize,
    levels: Levels,
    /// The number that this list gives its first item at each level.
    restarts: [Option<usize>; MAX_LEVELS],
    /// The level of each paragraph style that is tied to one.
    depths: HashMap<String, usize>,
}

/// What a paragraph or a style says of its list. It inherits the rest from `style`.
#[derive(Default)]
struct Reference {
    list: Option<usize>,
    depth: Option<usize>,
    style: Option<String>,
}

impl Lists {
    pub fn of(package: &mut Package) -> Self {
        let main = Relations::of(package, "").first("officeDocument").to_owned();
        let relations = Relations::of(package, &main);
        let [numbering, styles] = ["numbering", "styles"]
            .map(|kind| part(package, relations.first(kind)).unwrap_or_default());
        let mut all = Self::default();
        if let Ok((styles, _)) = xml::parse(&styles) {
            all.styles.extend(styles.find(&["style"]).into_iter().filter_map(|style| {
                let reference = Reference::new(style.child("pPr"), style.value("basedOn"));
                Some((style.attribute("styleId")?.into_owned(), reference))
            }));
        }
        if let Ok((numbering, _)) = xml::parse(&numbering) {
            all.load_lists(&numbering);
        }
        all
    }

    pub fn is_empty(&self) -> bool {
        self.lists.is_empty()
    }

    fn load_lists(&mut self, numbering: &Element) {
        let definitions = numbering.find(&["abstractNum"]).into_iter();
        let definitions: HashMap<_, _> =
            definitions.filter_map(|it| Some((it.number("abstractNumId")?, it))).collect();
        let lists = numbering.find(&["num"]).into_iter();
        let lists: HashMap<_, _> = lists.filter_map(|it| Some((it.number("numId")?, it))).collect();
        let definition = |list: &Element| {
            definitions.get_key_value(&list.child("abstractNumId")?.number("val")?)
        };
        for (id, source) in &lists {
            let Some(own) = definition(source) else { continue };
            // A definition may only point to a list style, whose list has the real one.
            let style = own.1.value("numStyleLink").and_then(|style| self.styles.get(&*style));
            let linked = style.and_then(|style| definition(lists.get(&style.list?)?));
            let (definition, levels) = linked.unwrap_or(own);
            let mut list = List { definition: *definition, ..List::default() };
            levels.find(&["lvl"]).into_iter().for_each(|level| list.load(level));
            source.find(&["lvlOverride"]).into_iter().for_each(|level| list.load(level));
            self.lists.insert(*id, list);
        }
    }

    /// Counts the paragraph that has these `properties`. Each `story`, such as the body or a
    /// header, counts by itself.
    pub fn label(
        &mut self,
        properties: &Element,
        story: String,
        extras: &mut Extras,
    ) -> Option<String> {
        let own = Reference::new(Some(properties), properties.value("pStyle"));
        let chain = std::iter::successors(Some(&own), |it| self.styles.get(it.style.as_ref()?));
        let chain = Vec::from_iter(chain.take(MAX_ANCESTORS));
        let id = chain.iter().find_map(|it| it.list)?;
        let list = self.lists.get(&id).filter(|_| id != 0)?;
        let tied = |it: &Reference| list.depths.get(it.style.as_ref()?).copied();
        let depth = chain.iter().find_map(|it| it.depth.or_else(|| tied(it)));
        let depth = depth.unwrap_or(0).min(MAX_LEVELS - 1);
        let is_first = self.begun.insert((story.clone(), id, depth));
        let counter = self.counters.entry((story, list.definition)).or_default();
        counter.count(&list.levels, depth, list.restarts[depth].filter(|_| is_first));
        counter.label(&list.levels, depth, extras).filter(|label| !label.is_empty())
    }
}

impl List {
    /// Reads a level's definition, or an override of one.
    fn load(&mut self, source: &Element) {
        let Some(depth) = source.number("ilvl").filter(|depth| *depth < MAX_LEVELS) else { return };
        let number = |owner: &Element, name| owner.child(name)?.number("val");
        if let Some(level) = if source.name() == "lvl" { Some(source) } else { source.child("lvl") }
        {
            // A custom format comes first, and then a standard one for older programs.
            let format = level.find(&["numFmt"]).pop().and_then(|it| it.attribute("val"));
            self.levels[depth] = Level {
                start: number(level, "start").unwrap_or(0),
                format: format.map_or("decimal".to_owned(), String::from),
                pattern: level.value("lvlText").unwrap_or_default().into_owned(),
                restarted_by: number(level, "lvlRestart").unwrap_or(depth),
                is_legal: level.is_on("isLgl"),
            };
            self.depths.extend(level.value("pStyle").map(|style| (style.into_owned(), depth)));
        }
        if let Some(start) = number(source, "startOverride") {
            (self.levels[depth].start, self.restarts[depth]) = (start, Some(start));
        }
    }
}

impl Reference {
    fn new(properties: Option<&Element>, style: Option<impl Into<String>>) -> Self {
        let number = |name| properties?.child("numPr")?.child(name)?.number("val");
        Self { list: number("numId"), depth: number("ilvl"), style: style.map(Into::into) }
    }
}

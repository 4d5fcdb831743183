//! The words and numbers of Office's charts and SmartArt.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::package::{Package, Relations, part};
use super::xml::{self, Element};
use super::{number_format, tables};

/// The values of a series by index. There may be gaps.
type Points = BTreeMap<usize, String>;

struct Series {
    name: String,
    categories: Points,
    values: Points,
}

/// A chart's titles, and a table of the values that were saved with it.
pub fn chart(package: &mut Package, name: &str) -> String {
    let source = part(package, name).unwrap_or_default();
    let root = match xml::parse(&source) {
        Ok((root, true)) if !source.is_empty() => root,
        _ => return "[A chart is corrupt, and left out.]".to_owned(),
    };
    let mut blocks = vec![mark(root.find(&["title"]).into_iter().map(words))];
    for group in series(&root).chunk_by(|a, b| a.categories == b.categories) {
        let places = group.iter().flat_map(|it| it.values.keys().chain(it.categories.keys()));
        let row = |place: &usize| {
            let columns =
                [&group[0].categories].into_iter().chain(group.iter().map(|it| &it.values));
            columns.map(|points| points.get(place).cloned().unwrap_or_default()).collect()
        };
        let head = [String::new()].into_iter().chain(group.iter().map(|it| it.name.clone()));
        let rows =
            [head.collect()].into_iter().chain(BTreeSet::from_iter(places).into_iter().map(row));
        blocks.push(tables::table(&Vec::from_iter(rows)));
    }
    let text_boxes = Relations::of(package, name).first("chartUserShapes").to_owned();
    let text_boxes = part(package, &text_boxes).unwrap_or_default();
    blocks.extend(xml::parse(&text_boxes).map(|(root, _)| words(&root)));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n")
}

/// `titles` are those of the chart and of its axes.
pub fn mark(titles: impl Iterator<Item = String>) -> String {
    match Vec::from_iter(titles.filter(|title| !title.is_empty())).join("; ") {
        titles if titles.is_empty() => "[Chart]".to_owned(),
        titles => format!("[Chart: {titles}]"),
    }
}

/// All series of a chart. Chart types added in Office 2016 keep their `data` apart from their
/// `series`.
fn series(root: &Element) -> Vec<Series> {
    let dates = root.find(&["date1904"]).first().map(|it| it.attribute("val"));
    let is_1904 = dates.is_some_and(|it| !matches!(it.as_deref(), Some("0" | "false")));
    let shared = root.find(&["data"]).into_iter().map(|data| (data.attribute("id"), data));
    let (shared, mut all) = (HashMap::<_, _>::from_iter(shared), Vec::new());
    for series in root.find(&["ser", "series"]) {
        let data = shared.get(&series.value("dataId")).copied().unwrap_or(series);
        let read = |names: &[&str]| {
            let found = data.children().find(|child| names.contains(&child.name()));
            found.map(|it| points(it, is_1904)).unwrap_or_default()
        };
        let name = series.child("tx").map(words).unwrap_or_default();
        let (categories, sizes) = (read(&["cat", "xVal", "strDim"]), read(&["bubbleSize"]));
        let sizes = (!sizes.is_empty()).then(|| Series {
            name: format!("{name} (size)"),
            categories: categories.clone(),
            values: sizes,
        });
        all.push(Series { name, categories, values: read(&["val", "yVal", "numDim"]) });
        all.extend(sizes);
    }
    all
}

fn points(data: &Element, is_1904: bool) -> Points {
    let is_numeric = data.name() == "numDim" || !data.find(&["numCache", "numLit"]).is_empty();
    let code = data.find(&["formatCode"]).first().map(|code| code.text());
    let code = code.or_else(|| Some(data.child("lvl")?.attribute("formatCode")?.into_owned()));
    let mut points = Points::new();
    // Categories of several levels come with the innermost first.
    for point in data.find(&["pt"]).into_iter().rev() {
        let text = point.text();
        let shown = match text.trim().parse::<f64>() {
            Ok(number) if is_numeric => {
                let own = point.attribute("formatCode");
                let code = own.as_deref().or(code.as_deref());
                let shown = code.and_then(|code| number_format::show(number, code, is_1904));
                shown.unwrap_or_else(|| number.to_string())
            }
            _ => text.trim().to_owned(),
        };
        let place = points.entry(point.number("idx").unwrap_or(0)).or_default();
        *place = if place.is_empty() { shown } else { format!("{place} / {shown}") };
    }
    if points.is_empty() {
        // No values were saved, only the cells that they come from.
        points.extend(data.find(&["f"]).first().map(|cells| (0, format!("={}", cells.text()))));
    }
    points
}

/// The text of rich text or of cached cells, on one line.
fn words(owner: &Element) -> String {
    let text = |element: &Element| match element.name() {
        "v" => element.text(),
        _ => String::from_iter(element.find(&["t", "br"]).into_iter().map(|it| match it.name() {
            "br" => " ".to_owned(),
            _ => it.text(),
        })),
    };
    let mut texts = Vec::from_iter(owner.find(&["p", "v"]).into_iter().map(text));
    texts.retain(|text| !text.trim().is_empty());
    texts.dedup();
    texts.join(" ")
}

/// A list, nested as in the diagram's text pane.
pub fn smart_art(package: &mut Package, name: &str) -> String {
    let source = part(package, name).unwrap_or_default();
    let root = match xml::parse(&source) {
        Ok((root, true)) if !source.is_empty() => root,
        _ => return "[A SmartArt diagram is corrupt, and left out.]".to_owned(),
    };
    let mut parents = HashMap::new();
    for link in root.find(&["cxn"]) {
        if link.attribute("type").is_none_or(|kind| kind == "parOf") {
            let order = link.number("srcOrd").unwrap_or(0);
            parents.insert(link.attribute("destId"), (link.attribute("srcId"), order));
        }
    }
    let item = |point: &Element| {
        let first = parents.get(&point.attribute("modelId"));
        // The limit guards against a cycle of parents.
        let links = std::iter::successors(first, |(parent, _)| parents.get(parent)).take(20);
        let mut path = Vec::from_iter(links.map(|(_, order)| *order));
        path.reverse();
        Some((path, words(point))).filter(|(_, text)| !text.is_empty())
    };
    let mut items = Vec::from_iter(root.find(&["pt"]).into_iter().filter_map(item));
    items.sort_by(|a, b| a.0.cmp(&b.0));
    let lines = items
        .iter()
        .map(|(path, text)| format!("\n{}- {text}", "  ".repeat(path.len().saturating_sub(1))));
    format!("[SmartArt]{}", String::from_iter(lines))
}

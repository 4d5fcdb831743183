//! The charts, formulas and files that an OpenDocument embeds.

use crate::documents::extract::package::{self, Package};
use crate::documents::extract::xml::{self, Element};
use crate::documents::extract::{charts, embedded, tables};

/// `depth` is the number of files that the outer document is embedded in.
pub fn text(package: &mut Package, object: &Element, depth: usize) -> String {
    let path = object.attribute("href").unwrap_or_default();
    let path = path.trim_start_matches("./").trim_end_matches('/');
    let source = package::part(package, &format!("{path}/content.xml")).unwrap_or_default();
    let known = xml::parse(&source).ok().and_then(|(root, _)| chart_or_formula(&root));
    known.unwrap_or_else(|| {
        embedded::object(&package::bytes(package, path).unwrap_or_default(), path, depth)
    })
}

fn chart_or_formula(root: &Element) -> Option<String> {
    let content = root.children().next()?;
    if content.name() == "math" {
        // Its source, as the author typed it.
        return Some(format!(
            "[Formula: {}]",
            content.find(&["annotation"]).first()?.text().trim()
        ));
    }
    let chart = content.child("body")?.child("chart")?;
    let words = |owner: &Element| {
        let lines = owner.children().filter(|it| it.name() == "p").map(Element::text);
        Vec::from_iter(lines.filter(|line| line != "NaN")).join(" ")
    };
    let titles = chart.find(&["title", "subtitle"]).into_iter().map(words);
    let rows =
        chart.find(&["table-row"]).into_iter().map(|row| row.children().map(words).collect());
    Some(format!("{}\n\n{}", charts::mark(titles), tables::table(&Vec::from_iter(rows))))
}

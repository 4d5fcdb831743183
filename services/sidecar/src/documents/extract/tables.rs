//! Writes tables and sheets in Markdown.

use std::collections::BTreeSet;

use office_oxide::xlsx::CellRef;

use crate::documents::MAX_TEXT_BYTES;

/// A sheet is written as a list of cells if its table would have more than this many cells for each
/// filled one.
const MAX_CELLS_PER_FILLED_CELL: usize = 20;

/// One row of a sheet, or a run of equal ones.
pub struct Row {
    /// Both count from 1.
    pub first: usize,
    pub last: usize,
    /// Only the filled cells, each with its column number from 0.
    pub cells: Vec<(u32, String)>,
}

pub fn table(rows: &[Vec<String>]) -> String {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    if rows.iter().flatten().all(|cell| cell.trim().is_empty()) {
        return String::new();
    }
    let mut lines: Vec<_> = rows.iter().map(|row| line(row.iter().map(String::as_str))).collect();
    lines[0] += &"  |".repeat(width - rows[0].len());
    lines.insert(1, line(std::iter::repeat_n("---", width)));
    lines.join("\n")
}

pub fn sheet_heading(number: usize, name: &str, is_hidden: bool) -> String {
    format!("[Sheet {number}: {name}{}]", if is_hidden { " (hidden)" } else { "" })
}

/// A sheet's printed header or footer. `None` for the usual ones: its name, or a page number.
pub fn header_or_footer(kind: &str, text: &str, sheet: &str) -> Option<String> {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    let is_usual = ["", sheet, "Page 1", "Page &[Page]"].contains(&text.as_str());
    (!is_usual).then(|| format!("[{kind}: {text}]"))
}

/// A sheet as a table. Empty rows and columns are left out, so the others get their row numbers and
/// column letters.
pub fn sheet(rows: &[Row]) -> String {
    let cells = || rows.iter().flat_map(|row| &row.cells);
    let columns = Vec::from_iter(cells().map(|(column, _)| *column).collect::<BTreeSet<_>>());
    let rows = Vec::from_iter(rows.iter().filter(|row| !row.cells.is_empty()));
    if rows.is_empty() {
        return String::new();
    }
    if rows.len() * columns.len() > cells().count() * MAX_CELLS_PER_FILLED_CELL {
        return Vec::from_iter(rows.into_iter().map(listed)).join("\n");
    }
    let letters = Vec::from_iter(columns.iter().map(|column| CellRef::col_name(*column)));
    let mut text = table(&[[vec![String::new()], letters].concat()]);
    for row in rows {
        let mut places = vec![""; columns.len()];
        for (column, cell) in &row.cells {
            places[columns.partition_point(|other| other < column)] = cell;
        }
        text.push('\n');
        text += &line(std::iter::once(row.label().as_str()).chain(places));
        if text.len() > MAX_TEXT_BYTES {
            break;
        }
    }
    text
}

fn listed(row: &Row) -> String {
    let label = row.label();
    let cell = |(column, text): &(u32, String)| {
        format!("{}{label}: {}", CellRef::col_name(*column), one_line(text))
    };
    Vec::from_iter(row.cells.iter().map(cell)).join(" | ")
}

impl Row {
    fn label(&self) -> String {
        match self.first == self.last {
            true => self.first.to_string(),
            false => format!("{}-{}", self.first, self.last),
        }
    }
}

fn line<'a>(cells: impl Iterator<Item = &'a str>) -> String {
    cells.fold("|".to_owned(), |line, cell| line + " " + &one_line(cell) + " |")
}

pub fn one_line(cell: &str) -> String {
    let lines = cell.lines().map(str::trim).filter(|line| !line.is_empty());
    Vec::from_iter(lines).join("<br>").replace('|', "\\|")
}

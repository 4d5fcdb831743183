//! Rebuilds a PDF's table of objects, which viewers do without a word when its offsets are wrong.

use std::collections::BTreeMap;

use memchr::memmem;

/// The file with a new table. One that lacks its trailer is cut short, and gets none.
pub fn with_new_table(content: &[u8]) -> Option<Vec<u8>> {
    let content = &content[memmem::find(content, b"%PDF-")?..];
    let trailer = &content[memmem::rfind(content, b"trailer")?..];
    let end = memmem::find(trailer, b"startxref").or_else(|| memmem::find(trailer, b"%%EOF"))?;
    // An object's later version replaces its earlier one.
    let objects = BTreeMap::from_iter(memmem::find_iter(content, b" obj").filter_map(|end| {
        let from = end.saturating_sub(20);
        let start = from + memchr::memrchr2(b'\n', b'\r', &content[from..end])? + 1;
        let (number, generation) = str::from_utf8(&content[start..end]).ok()?.split_once(' ')?;
        Some((number.parse::<u32>().ok()?, (start, generation.parse::<u16>().ok()?)))
    }));
    let table = String::from_iter(objects.iter().map(|(number, (start, generation))| {
        format!("{number} 1\n{start:010} {generation:05} n \n")
    }));
    let ending = format!("\nstartxref\n{}\n%%EOF\n", content.len() + 1);
    Some([content, b"\nxref\n", table.as_bytes(), &trailer[..end], ending.as_bytes()].concat())
}

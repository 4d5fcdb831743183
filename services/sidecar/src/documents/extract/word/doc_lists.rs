//! Writes the list definitions of a DOC as those of a DOCX.

use std::collections::HashMap;

use quick_xml::escape::escape;

use super::doc_file::{File, LIST_USES, LISTS, number, slice, string};

/// The names of the number formats, in the order of their codes.
const FORMATS: &str = "decimal upperRoman lowerRoman upperLetter lowerLetter ordinal cardinalText \
    ordinalText hex chicago ideographDigital japaneseCounting aiueo iroha decimalFullWidth \
    decimalHalfWidth japaneseLegal japaneseDigitalTenThousand decimalEnclosedCircle \
    decimalFullWidth2 aiueoFullWidth irohaFullWidth decimalZero bullet ganada chosung \
    decimalEnclosedFullstop decimalEnclosedParen decimalEnclosedCircleChinese \
    ideographEnclosedCircle ideographTraditional ideographZodiac ideographZodiacTraditional \
    taiwaneseCounting ideographLegalTraditional taiwaneseCountingThousand taiwaneseDigital \
    chineseCounting chineseLegalSimplified chineseCountingThousand decimal koreanDigital \
    koreanCounting koreanLegal koreanDigital2 hebrew1 arabicAlpha hebrew2 arabicAbjad hindiVowels \
    hindiConsonants hindiNumbers hindiCounting thaiLetters thaiNumbers thaiCounting \
    vietnameseCounting numberInDash russianLower russianUpper";

/// The content of `w:numbering`.
pub fn numbering(file: &File) -> String {
    let (table, mut xml, mut indexes) =
        (file.unbounded_table(LISTS), String::new(), HashMap::new());
    let count = number(table, 0, 2);
    let mut at = 2 + 28 * count;
    for (index, list) in slice(table, 2, 28 * count).chunks(28).enumerate() {
        indexes.insert(number(list, 0, 4), index);
        let depths = if number(list, 26, 1) & 1 == 1 { 0..1 } else { 0..9 };
        let levels = String::from_iter(depths.map(|depth| level(table, &mut at, depth)));
        xml += &format!("<w:abstractNum w:abstractNumId='{index}'>{levels}</w:abstractNum>");
    }
    let table = file.unbounded_table(LIST_USES);
    let count = number(table, 0, 4);
    let mut at = 4 + 16 * count;
    for (id, list) in (1..).zip(slice(table, 4, 16 * count).chunks(16)) {
        at += 4;
        let overrides = (0..number(list, 12, 1)).map(|_| level_override(table, &mut at));
        let overrides = String::from_iter(overrides);
        if let Some(index) = indexes.get(&number(list, 0, 4)) {
            xml += &format!(
                "<w:num w:numId='{id}'><w:abstractNumId w:val='{index}'/>{overrides}</w:num>"
            );
        }
    }
    xml
}

/// Moves `at` past it.
fn level_override(table: &[u8], at: &mut usize) -> String {
    let (mut start, flags) = (number(table, *at, 4), number(table, *at + 4, 1));
    let (depth, mut xml) = (flags & 0xF, String::new());
    *at += 8;
    if flags & 0x20 != 0 {
        start = number(table, *at, 4);
        xml = level(table, at, depth);
    }
    if flags & 0x10 != 0 {
        xml.insert_str(0, &format!("<w:startOverride w:val='{start}'/>"));
    }
    format!("<w:lvlOverride w:ilvl='{depth}'>{xml}</w:lvlOverride>")
}

/// Moves `at` past it.
fn level(table: &[u8], at: &mut usize, depth: usize) -> String {
    let head = slice(table, *at, 28);
    *at += 28 + number(head, 24, 1) + number(head, 25, 1);
    let (pattern, length) = string(table, *at);
    *at += length;
    let pattern = String::from_iter(pattern.chars().map(|c| match c {
        '\0'..='\u{8}' => format!("%{}", c as u32 + 1),
        _ => c.to_string(),
    }));
    let (start, flags) = (number(head, 0, 4), number(head, 5, 1));
    let format = FORMATS.split(' ').nth(number(head, 4, 1)).unwrap_or("none");
    let restarted_by = if flags & 8 == 0 { depth } else { number(head, 26, 1) };
    format!(
        "<w:lvl w:ilvl='{depth}'><w:start w:val='{start}'/><w:numFmt w:val='{format}'/>\
         <w:lvlRestart w:val='{restarted_by}'/><w:isLgl w:val='{}'/><w:lvlText w:val='{}'/></w:lvl>",
        (flags >> 2) & 1,
        escape(pattern)
    )
}

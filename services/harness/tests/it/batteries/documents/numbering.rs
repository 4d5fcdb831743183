//! Lists and headings have the numbers that a word processor shows.

use super::assert_in_order;
use super::build::{docx_with, open_document, word_part};
use super::formats::text_of;

/// Each paragraph's list, its level, and how it is shown. List 2 restarts list 1 at 7.
pub const CONTRACT: [(u8, u8, &str); 11] = [
    (1, 0, "1. Scope"),
    (1, 1, "1.1 Goods"),
    (1, 2, "(a) Crates"),
    (1, 0, "2. Payment"),
    (1, 1, "2.1 Terms"),
    (1, 2, "(a) Deposit"),
    (1, 2, "(b) Balance"),
    (1, 3, "(iv) Interest"),
    (3, 0, "Annex A: Prices"),
    (1, 1, "2.2 Delay"),
    (2, 0, "7. Notices"),
];

fn level(depth: u8, start: u8, format: &str, pattern: &str, more: &str) -> String {
    format!(
        "<w:lvl w:ilvl='{depth}'><w:start w:val='{start}'/><w:numFmt w:val='{format}'/>{more}\
         <w:lvlText w:val='{pattern}'/></w:lvl>"
    )
}

fn definition(id: u8, content: &str) -> String {
    format!("<w:abstractNum w:abstractNumId='{id}'>{content}</w:abstractNum>")
}

fn list(id: u8, definition: u8, more: &str) -> String {
    format!("<w:num w:numId='{id}'><w:abstractNumId w:val='{definition}'/>{more}</w:num>")
}

fn in_list(id: u8, depth: u8) -> String {
    format!("<w:numPr><w:ilvl w:val='{depth}'/><w:numId w:val='{id}'/></w:numPr>")
}

fn paragraph(properties: &str, text: &str) -> String {
    format!("<w:p><w:pPr>{properties}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>")
}

fn numbered(body: &str, numbering: &[String], styles: &str) -> Vec<u8> {
    let (numbering, styles) =
        (word_part("numbering", &numbering.concat()), word_part("styles", styles));
    let parts =
        [("numbering", "word/numbering.xml", &*numbering), ("styles", "word/styles.xml", &styles)];
    docx_with(body, &parts)
}

pub fn contract() -> Vec<u8> {
    let clauses = [
        level(0, 1, "decimal", "%1.", ""),
        level(1, 1, "decimal", "%1.%2", ""),
        level(2, 1, "lowerLetter", "(%3)", ""),
        level(3, 4, "lowerRoman", "(%4)", ""),
    ];
    let numbering = [
        definition(0, &clauses.concat()),
        definition(1, &level(0, 1, "upperLetter", "Annex %1:", "")),
        list(1, 0, ""),
        list(2, 0, "<w:lvlOverride w:ilvl='0'><w:startOverride w:val='7'/></w:lvlOverride>"),
        list(3, 1, ""),
    ];
    let body = CONTRACT.map(|(id, depth, shown)| {
        paragraph(&in_list(id, depth), shown.rsplit(' ').next().unwrap())
    });
    numbered(&body.concat(), &numbering, "")
}

#[tokio::test]
async fn clauses_have_the_numbers_that_word_shows() {
    let text = text_of("a.docx", contract()).await;
    assert_eq!(
        Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty())),
        CONTRACT.map(|(.., shown)| shown)
    );
    assert!(text.starts_with("1. Scope\n  1.1 Goods\n    (a) Crates\n"), "{text}");
}

#[tokio::test]
async fn numbers_come_through_styles_and_go_on_through_tables_but_skip_deleted_clauses() {
    let levels = [
        level(0, 1, "upperRoman", "Article %1", ""),
        level(1, 1, "decimalZero", "Section %1.%2", "<w:isLgl/>"),
        level(2, 26, "lowerLetter", "%3)", "<w:lvlRestart w:val='0'/>"),
        level(3, 1, "thaiCounting", "%4.", ""),
    ];
    let linked = definition(1, "<w:numStyleLink w:val='Articles'/>");
    let numbering = [definition(0, &levels.concat()), linked, list(1, 0, ""), list(2, 1, "")];
    let styles = format!(
        "<w:style w:type='numbering' w:styleId='Articles'><w:pPr>{}</w:pPr></w:style>\
         <w:style w:type='paragraph' w:styleId='A'><w:pPr>{}<w:outlineLvl w:val='0'/></w:pPr></w:style>\
         <w:style w:type='paragraph' w:styleId='S'><w:basedOn w:val='A'/>\
         <w:pPr><w:numPr><w:ilvl w:val='1'/></w:numPr><w:outlineLvl w:val='1'/></w:pPr></w:style>",
        in_list(1, 0),
        in_list(2, 0)
    );
    let (article, section) = ("<w:pStyle w:val='A'/>", "<w:pStyle w:val='S'/>");
    let body = [
        paragraph(article, "Scope"),
        paragraph(&in_list(1, 2), "Crates"),
        format!("<w:p><w:pPr>{article}<w:rPr><w:del w:id='1'/></w:rPr></w:pPr></w:p>"),
        paragraph(&format!("{article}{}", in_list(0, 0)), "Aside"),
        paragraph(article, "Payment"),
        paragraph(section, "Terms"),
        format!("<w:tbl><w:tr><w:tc>{}</w:tc></w:tr></w:tbl>", paragraph(&in_list(1, 2), "Fees")),
        paragraph(&in_list(1, 3), "Tolls"),
    ];
    let expected = [
        "[Left out: the list numerals \"thaiCounting\" (digits stand in).]",
        "# Article I Scope",
        "z) Crates",
        "# Aside",
        "# Article II Payment",
        "## Section 2.01 Terms",
        "| aa) Fees |",
        "1. Tolls",
    ];
    assert_in_order(
        &text_of("a.docx", numbered(&body.concat(), &numbering, &styles)).await,
        &expected,
    );
}

#[tokio::test]
async fn an_open_document_numbers_its_headings_and_continues_its_lists() {
    let odt = "<document><automatic-styles><outline-style name='Outline'>\
        <outline-level-style level='1' num-format='I' num-prefix='Part '/>\
        <outline-level-style level='2' num-format='1' display-levels='2'/></outline-style>\
        <list-style name='L'><list-level-style-number level='1' num-format='a' num-prefix='(' \
        num-suffix=')' start-value='2'/></list-style></automatic-styles><body><text>\
        <h outline-level='1'>Scope</h><h outline-level='2'>Goods</h>\
        <list id='first' style-name='L'><list-item><p>Crates</p></list-item></list>\
        <list style-name='L'><list-item start-value='9'><p>Other</p></list-item></list>\
        <list continue-list='first' style-name='L'><list-item><p>Casks</p></list-item></list>\
        </text></body></document>";
    let expected = "# Part I Scope\n\n## I.1 Goods\n\n(b) Crates\n\n(i) Other\n\n(c) Casks\n";
    assert_eq!(text_of("a.odt", open_document(odt)).await, expected);
}

//! The text of each format, from the built-in extractors.

use std::fs;

use super::build::{docx, ods, open_document, pdf, pdf_with_forms, pptx, showing, xlsx};
use super::{
    COSTS, COSTS_TEXT, REPORT, REPORT_TEXT, TALK, TALK_TEXT, assert_in_order, project, read,
};
use crate::support::{assert_has, json};

pub async fn text_of(name: &str, content: Vec<u8>) -> String {
    let project = project();
    project.write(name, content);
    read(&project.batteries().await, name).await
}

#[tokio::test]
async fn open_documents_keep_their_shape() {
    let report = text_of("report.odt", open_document(REPORT)).await;
    assert_in_order(&report, REPORT_TEXT);
    assert!(!report.contains("Struck out"), "{report}");
    assert_eq!(text_of("COSTS.ODS", open_document(COSTS)).await, COSTS_TEXT);
    assert_eq!(text_of("talk", open_document(TALK)).await, TALK_TEXT);
}

#[tokio::test]
async fn office_files_are_known_by_their_content() {
    let body = "<w:p><w:r><w:t>Café | 港口 a[1]*</w:t><w:footnoteReference w:id='7'/></w:r></w:p>";
    assert_eq!(text_of("download", docx(body)).await, "Café | 港口 a[1]*[^1]\n\n[^1]: A note.\n");
    assert_eq!(text_of("misnamed.pdf", pptx("Café")).await, "[Slide 1]\n\nCafé\n");
}

#[tokio::test]
async fn a_pdf_has_pages_headings_and_columns() {
    let first = "BT /F 24 Tf 50 750 Td (Tides) Tj /F 12 Tf 0 -60 Td (Caf\\351 by the harbour wall) Tj \
                 14 TL (East) ' 200 0 Td [(12) -300 (m)] TJ ET";
    let text = text_of("a", pdf(&[first, &showing("next page")])).await;
    let expected =
        "[Page 1]\n\n# Tides\n\nCafé by the harbour wall\nEast\t12 m\n\n[Page 2]\n\nnext page\n";
    assert_eq!(text, expected);
}

#[tokio::test]
async fn a_pdf_form_has_its_own_fonts_and_may_contain_itself() {
    let page = format!("{} /Unknown cs /X0 Do", showing("banana"));
    let form = "BT /F 12 Tf 50 600 Td (aaa) Tj ET /X0 Do".to_owned();
    let text = text_of("a.pdf", pdf_with_forms(&[&page], &[form])).await;
    assert!(text.ends_with("[Page 1]\n\nbanana\n\nzzz\n"), "{text}");
}

#[tokio::test]
async fn a_pdf_font_may_name_a_standard_cjk_encoding() {
    let page = "BT /F 12 Tf 50 700 Td q /J 12 Tf [<93FA967B> (A)] TJ Q 0 -14 Td (Japan) Tj ET";
    assert_eq!(text_of("a.pdf", pdf(&[page])).await, "[Page 1]\n\n日本A\nJapan\n");
}

#[tokio::test]
async fn a_pdf_with_wrong_offsets_or_extra_bytes_is_read() {
    let whole = pdf(&[&showing("fine")]);
    let shifted = [&whole[..9], b"% A line more\n", &whole[9..]].concat();
    let (padded, mailed) =
        ([&whole[..], &[0; 3000]].concat(), [b"Subject: a\n\n", &whole[..]].concat());
    for content in [shifted, padded, mailed] {
        assert_eq!(text_of("a.pdf", content).await, "[Page 1]\n\nfine\n");
    }
}

#[tokio::test]
async fn a_cell_shows_its_format_or_a_formula_that_has_no_result() {
    let row = "<row r='1'><c r='A1' s='1'><v>42</v></c><c r='B1' s='2'><v>1.25</v></c>\
               <c r='C1' s='3'><v>46000.5</v></c><c r='D1'><f>A1*2</f><v></v></c></row>";
    let expected = "| 1 | 00042 | 30:00 | 2025-12-09 12:00:00 | =A1*2 |";
    assert_has(&text_of("a.xlsx", xlsx(row)).await, expected);
}

#[tokio::test]
async fn a_pdf_page_is_followed_by_its_fields_and_comments() {
    let annotations = "/Annots [9 0 R 10 0 R] /Contents 8 0 R";
    let objects = "9 0 obj << /Subtype /Widget /T (Name) /V <FEFF005A006F00EB> >> endobj\n\
                   10 0 obj << /Subtype /Text /Contents (Check this) >> endobj\nxref\n";
    let plain = String::from_utf8(pdf(&[&showing("Form")])).unwrap();
    let filled = plain.replace("/Contents 8 0 R", annotations).replacen("xref\n", objects, 1);
    let expected = "[Page 1]\n\nForm\n[Field Name: Zoë]\n[Comment: Check this]\n";
    assert_eq!(text_of("a.pdf", filled.replace("/Size 9", "/Size 11").into()).await, expected);
}

#[tokio::test]
async fn a_text_past_the_limit_is_cut_and_says_so() {
    let project = project();
    let cell = format!("<text:p>{}</text:p>", "x".repeat(21_000));
    let cells =
        format!("<table:table-cell table:number-columns-repeated='1000'>{cell}</table:table-cell>");
    project.write("a.ods", ods(&format!("<table:table-row>{cells}</table:table-row>")));
    let last = project.batteries().await.ok("read", json!({"path": "a.ods", "offset": 6})).await;
    assert!(last.starts_with("[The text is cut here, at 20 MB."), "{last}");
}

#[tokio::test]
async fn empty_rows_and_columns_cost_nothing() {
    let cell = |place: &str, row| format!("<row r='{row}'><c r='{place}{row}'><v>7</v></c></row>");
    let table = "[Sheet 1: Wide]\n\n|  | A | XFD |\n| --- | --- | --- |\n| 1 | 7 |  |\n| 1048576 |  | 7 |\n";
    assert_eq!(text_of("a.xlsx", xlsx(&(cell("A", 1) + &cell("XFD", 1_048_576)))).await, table);

    let seven = "<table:table-cell office:value='7'/>";
    let gap = "<table:table-cell table:number-columns-repeated='16383'/>";
    let row = |times: u64, cells: &str| {
        format!("<table:table-row table:number-rows-repeated='{times}'>{cells}</table:table-row>")
    };
    let last = row(1, &format!("{gap}{seven}"));
    let rows = [row(1, seven), row(1_048_574, gap), last, row(9_000_000_000, gap)];
    assert_eq!(text_of("a.ods", ods(&rows.concat())).await, table);
    assert_has(&text_of("b.ods", ods(&row(1_000_000, seven))).await, "| 1-1000000 | 7 |\n");
}

#[tokio::test]
async fn the_repeats_of_nested_tables_do_not_multiply() {
    let around = |inner: String, _| {
        format!(
            "<table:table><table:table-row table:number-rows-repeated='10'><table:table-cell \
             table:number-columns-repeated='10'>{inner}</table:table-cell></table:table-row></table:table>"
        )
    };
    let tables = (0..8).fold("<text:p>x</text:p>".to_owned(), around);
    let body = format!("<office:body><office:text>{tables}</office:text></office:body>");
    let content = format!("<office:document-content>{body}</office:document-content>");
    assert_eq!(text_of("a.odt", open_document(&content)).await.matches('x').count(), 100);
}

#[tokio::test]
async fn a_sparse_sheet_is_listed_by_cell() {
    let cell = |(row, letter)| format!("<row r='{row}'><c r='{letter}{row}'><v>7</v></c></row>");
    let diagonal: String = (1..).zip('A'..='Z').map(cell).collect();
    assert_has(&text_of("a.xlsx", xlsx(&diagonal)).await, "\nA1: 7\nB2: 7\nC3: 7\n");
}

#[tokio::test]
async fn the_pages_of_a_long_document_add_up_to_its_text() {
    let project = project();
    let pages = Vec::from_iter((1..=60).map(|number| showing(&format!("Entry {number}"))));
    project.write("a.pdf", pdf(&Vec::from_iter(pages.iter().map(String::as_str))));
    let batteries = project.batteries().await;
    let (mut joined, mut offset) = (String::new(), 1);
    loop {
        let arguments = json!({"path": "a.pdf", "offset": offset});
        let page = batteries.call_as("read", arguments, json!({"max_bytes": 500})).await.unwrap();
        assert!(page.len() <= 500);
        let Some((text, note)) = page.split_once("[Lines ") else {
            joined += &page;
            break;
        };
        joined += text;
        offset = note.split_once("offset=").unwrap().1.trim_end_matches(".]").parse().unwrap();
    }
    assert!(offset > 100);
    assert_eq!(joined, read(&batteries, "a.pdf").await);
    let line = batteries.ok("read", json!({"path": "a.pdf", "offset": 3, "limit": 1})).await;
    assert!(line.starts_with("Entry 1\n[Lines 3-3"), "{line}");
}

#[tokio::test]
async fn text_is_cached_by_content_and_a_damaged_entry_is_rebuilt() {
    let project = project();
    project.write("a.pdf", pdf(&[&showing("first")]));
    fs::copy(project.path("a.pdf"), project.path("copy.pdf")).unwrap();
    let folder = project.workspace().state_dir().join("documents");
    let entries = || Vec::from_iter(fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()));
    let batteries = project.batteries().await;
    assert_eq!(read(&batteries, "a.pdf").await, read(&batteries, "copy.pdf").await);
    let [entry] = &entries()[..] else { panic!("{:?}", entries()) };

    fs::write(entry, fs::read_to_string(entry).unwrap().replace("first", "wrong")).unwrap();
    assert_has(&read(&batteries, "a.pdf").await, "first");
    fs::remove_dir_all(&folder).unwrap();
    project.write("a.pdf", pdf(&[&showing("other")]));
    assert_has(&read(&batteries, "a.pdf").await, "other");
    assert_eq!(entries().len(), 1);
}

#[tokio::test]
async fn text_that_an_earlier_extractor_cached_is_not_used() {
    let project = project();
    project.write("a.pdf", pdf(&[&showing("whole")]));
    project.write("b.pdf", pdf(&[&showing("spl it")]));
    let (folder, batteries) =
        (project.workspace().state_dir().join("documents"), project.batteries().await);
    let take_entry = async |name| {
        read(&batteries, name).await;
        let entry = fs::read_dir(&folder).unwrap().next().unwrap().unwrap().path();
        let content = fs::read(&entry).unwrap();
        fs::remove_file(&entry).unwrap();
        (entry, content)
    };
    let ((entry, _), (_, stale)) = (take_entry("a.pdf").await, take_entry("b.pdf").await);
    fs::write(entry.with_extension("").with_extension("3.own"), stale).unwrap();
    assert_has(&read(&batteries, "a.pdf").await, "whole");
}

#[tokio::test]
async fn the_cache_drops_what_was_used_longest_ago() {
    let project = project();
    let folder = project.workspace().state_dir().join("documents");
    fs::create_dir_all(&folder).unwrap();
    for (name, seconds) in [("old", 200), ("recent", 100)] {
        let entry = fs::File::create(folder.join(name)).unwrap();
        entry.set_len(200 << 20).unwrap();
        entry
            .set_modified(std::time::SystemTime::now() - std::time::Duration::from_secs(seconds))
            .unwrap();
    }
    project.write("a.pdf", pdf(&[&showing("first")]));
    read(&project.batteries().await, "a.pdf").await;
    assert_eq!([folder.join("old").exists(), folder.join("recent").exists()], [false, true]);
}

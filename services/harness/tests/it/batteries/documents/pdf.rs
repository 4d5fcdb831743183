//! A PDF's words and numbers stay whole, however they are drawn.

use super::build::{pdf, pdf_with_forms, showing};
use super::formats::text_of;
use super::{assert_in_order, project, read};
use crate::support::{assert_has, eventually};

async fn lines_of(content: &str) -> String {
    let text = text_of("a.pdf", pdf(&[&format!("BT 50 700 Td {content} ET")])).await;
    text.trim_start_matches("[Page 1]").trim().to_owned()
}

#[tokio::test]
async fn glyphs_that_are_placed_one_by_one_form_words() {
    let text = "harbour warehouse 1,234.50";
    let glyphs = String::from_iter(text.chars().map(|c| format!("<{:04X}> Tj 6 0 Td ", c as u32)));
    assert_eq!(lines_of(&format!("/W 10 Tf {glyphs}")).await, text);
    assert_eq!(lines_of("/N 10 Tf (m) Tj 4 0 Td (m) Tj").await, "mm");
}

#[tokio::test]
async fn spaced_out_letters_are_a_word_but_spaced_digits_are_not_a_number() {
    assert_eq!(lines_of("/F 10 Tf 2.5 Tc (Report 2026) Tj").await, "Report 2026");
    assert_eq!(lines_of("/F 10 Tf 2.5 Tc (1234) Tj").await, "1 2 3 4");
}

#[tokio::test]
async fn text_that_is_drawn_twice_is_read_once() {
    assert_eq!(lines_of("/F 10 Tf 2 Tr (1,200) Tj").await, "1,200");
    assert_eq!(
        lines_of("/F 10 Tf (fill 1,100) Tj 0.6 -0.6 Td (fill 1,100) Tj").await,
        "fill 1,100"
    );
    assert_eq!(lines_of("/F 10 Tf (1234) Tj 0 0 Td (1567) Tj").await, "1234 1567");
}

#[tokio::test]
async fn a_glyph_has_its_declared_text_or_shows_as_unknown() {
    let declared = "/Span << /ActualText (ffi) >> BDC /U 10 Tf <00010002> Tj EMC";
    assert_eq!(lines_of(&format!("/F 10 Tf (o) Tj {declared} /F 10 Tf (ce) Tj")).await, "office");
    let unknown = "/F 10 Tf (The whole sum is 1) Tj /U 10 Tf <0001> Tj /F 10 Tf (0) Tj";
    assert_eq!(lines_of(unknown).await, "The whole sum is 1\u{FFFD}0");
}

#[tokio::test]
async fn images_attachments_and_content_that_breaks_off_are_named() {
    let words = showing("A page with words on it");
    let pages = [format!("/I Do {words}"), format!("{words} BT (never closed")];
    let plain = String::from_utf8(pdf(&[&pages[0], &pages[1]])).unwrap();
    let files =
        "/Names << /EmbeddedFiles << /Names [(a) << /F (invoice.xml) >>] >> >> /Pages 2 0 R";
    let text = text_of("a.pdf", plain.replace("/Pages 2 0 R", files).into()).await;
    assert_in_order(&text, &["[Left out: images (page 1).]", "is missing: page 2.]"]);
    assert_has(&text, "[The embedded invoice.xml is left out.]");
}

#[tokio::test]
async fn nested_forms_that_lack_a_bounding_box_or_resources_are_read_in_their_place() {
    let line = |height, text| format!("BT /F 12 Tf 50 {height} Td ({text}) Tj ET");
    let page = format!("{} /X0 Do {}", line(700, "first"), line(658, "fourth"));
    let forms = [line(686, "second") + " /X1 Do", line(672, "third")];
    let whole = String::from_utf8(pdf_with_forms(&[&page], &forms)).unwrap();
    // Of the same length, so that the offsets of the objects stay right.
    for (right, wrong) in [
        ("/BBox", "/Junk"),
        ("/BBox [0 0 600 800]", "/BBox [           ]"),
        ("/Font << /F 4", "/Junk << /F 4"),
        ("/XObject << /X0", "/Unknown << /X0"),
    ] {
        let text = text_of("a.pdf", whole.replace(right, wrong).into()).await;
        assert_eq!(text, "[Page 1]\n\nfirst\nsecond\nthird\nfourth\n", "{wrong}");
    }
}

#[tokio::test]
async fn a_form_that_is_nested_too_deeply_is_named_as_missing() {
    let page = format!("{} /X0 Do", showing("Shown"));
    let forms = Vec::from_iter((1..=50).map(|n| format!("/X{n} Do")).chain([showing("Lost")]));
    assert_has(&text_of("a.pdf", pdf_with_forms(&[&page], &forms)).await, "is missing: page 1.]");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_page_that_chromium_prints_keeps_its_words() {
    let lines = [
        ("letter-spacing: .2em", "Harbour report 2026"),
        ("font-family: monospace", "warehouse 1,234.50"),
        ("font-family: serif", "The office affirms fine waffles"),
        ("text-shadow: 1px 1px gray", "Shadow 1,100"),
        ("direction: rtl", "שלום עולם"),
    ];
    let html = lines.map(|(style, text)| format!("<p style='{style}'>{text}</p>")).concat();
    let project = project();
    project.write("a.html", format!("<meta charset='utf-8'>{html}"));
    let [profile, page, output] =
        ["../profile", "a.html", "a.pdf"].map(|name| project.path(name).display().to_string());
    let (profile, output) =
        (format!("--user-data-dir={profile}"), format!("--print-to-pdf={output}"));
    let arguments =
        ["--headless", "--no-sandbox", "--no-pdf-header-footer", &profile, &output, &page];
    let ran = eventually(project.program("chromium", &arguments).output()).await;
    assert!(ran.expect("chromium is not on PATH").status.success());
    let text = read(&project.batteries().await, "a.pdf").await;
    let found = Vec::from_iter(text.lines().skip(1).filter(|line| !line.is_empty()));
    assert_eq!(found, lines.map(|(_, text)| text));
}

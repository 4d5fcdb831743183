//! Types, charsets, sizes and failures of what is fetched.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::{assert_lacks, body, fetch, refusal, start};
use crate::batteries::documents::build::docx;
use crate::support::{assert_has, json};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// One page that shows `words`.
fn pdf(words: &str) -> String {
    let drawing = format!("BT /F1 12 Tf 72 720 Td ({words}) Tj ET");
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents 4 0 R/Resources<</Font<</F1 5 0 R>>>>>>",
        &format!("<</Length {}>>\nstream\n{drawing}\nendstream", drawing.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ];
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (index, object) in objects.iter().enumerate() {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{} 0 obj\n{object}\nendobj\n", index + 1);
    }
    let start = file.len();
    format!("{file}xref\n0 6\n{table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{start}\n%%EOF\n")
}

#[tokio::test]
async fn the_declared_charset_is_used() {
    let (site, batteries, _project) = start().await;
    let cases: [(&str, &[u8], &str); 8] = [
        ("text/html; charset=\"ISO-8859-1\"", b"<meta charset=utf-8>caf\xe9", "café"),
        ("text/html", b"<META CHARSET='Shift_JIS'>\x93\xfa\x96\x7b", "日本"),
        (
            "text/html",
            b"<meta http-equiv=Content-Type content='text/html; charset=windows-1251'>\xe4\xe0",
            "да",
        ),
        ("text/html; charset=latin1", b"\xef\xbb\xbfcaf\xc3\xa9", "café"),
        ("text/html", b"<!-- <meta charset=koi8-r> --><meta charset=utf-16>caf\xc3\xa9", "café"),
        ("text/html; charset=unheard-of", b"caf\xc3\xa9", "café"),
        ("text/plain", b"\xff\xfec\0a\0f\0\xe9\0", "café"),
        ("application/xml", b"<?xml version='1.0' encoding='latin1'?><a>\xe9</a>", "<a>é</a>"),
    ];
    for (index, (content_type, bytes, ending)) in cases.into_iter().enumerate() {
        let page = fetch(&batteries, &site.file(&format!("/{index}"), content_type, bytes)).await;
        assert!(page.ends_with(ending), "{page}");
        assert_lacks(&page, "Note:");
    }
    let undeclared = fetch(&batteries, &site.page("/undeclared", b"caf\xe9")).await;
    assert_has(&undeclared, "Note: Some bytes are not valid in the page's charset");
}

#[tokio::test]
async fn text_is_left_as_it_is_and_other_binaries_are_refused_by_name() {
    let (site, batteries, _project) = start().await;
    let text = "# A <b>title</b>\r\n\r\n  *as* it_is\r\n";
    for kind in ["text/plain", "text/markdown", "application/rss+xml", "application/octet-stream"] {
        let page = fetch(&batteries, &site.file(&format!("/{kind}"), kind, text)).await;
        assert_eq!(body(&page), text);
    }
    let untyped = site.reply("/untyped", 200, &[], "<!DOCTYPE html><h1>Hello</h1>");
    assert_eq!(body(&fetch(&batteries, &untyped).await), "# Hello");
    assert_has(&fetch(&batteries, &site.reply("/none", 204, &[], "")).await, "is empty");
    for kind in ["image/png", "application/zip"] {
        let url = site.file("/binary", kind, b"PK\x03\x04\0\0");
        assert_has(&refusal(&batteries, &url).await, &format!("it is binary ({kind})"));
    }
}

#[tokio::test]
async fn a_document_is_known_by_its_content_its_type_or_its_name() {
    let (site, batteries, _project) = start().await;
    let paper = site.file("/paper", "application/octet-stream", pdf("Spring tides are higher"));
    assert_has(&fetch(&batteries, &paper).await, "Spring tides are higher");
    let word = "application/vnd.openxmlformats-officedocument.wordprocessingml.document";
    for (path, kind) in [("/get", word), ("/Report.DOCX", "application/zip")] {
        let cut_short = site.file(path, kind, b"PK\x03\x04\0\0");
        assert_has(&refusal(&batteries, &cut_short).await, "corrupt");
    }
    let package = docx("<w:p><w:r><w:t>Neap tides</w:t></w:r></w:p>");
    let nameless = site.file("/nameless", "application/octet-stream", package);
    assert_has(&fetch(&batteries, &nameless).await, "Neap tides");
    let csv = site.file("/export", "application/vnd.ms-excel", "port,height\nBrest,7\n");
    assert_eq!(body(&fetch(&batteries, &csv).await), "port,height\nBrest,7\n");
    let letter = site.file("/letter", "application/rtf", r"{\rtf1 Dear}");
    assert_has(&fetch(&batteries, &letter).await, r"{\rtf1 Dear}");
}

#[tokio::test]
async fn minified_json_is_paged_by_line_with_every_digit() {
    let (site, batteries, _project) = start().await;
    let record =
        r#"{"id":123456789012345678901234567890,"x":1.10,"s":"a\\\",{[:\\","e":[],"o":{}}"#;
    let url = site.file("/data", "application/json", format!("[{}]", [record; 50].join(",")));
    let page = batteries.ok("web_fetch", json!({"url": url, "offset": 2, "limit": 7})).await;
    let expected = r#"  {
    "id": 123456789012345678901234567890,
    "x": 1.10,
    "s": "a\\\",{[:\\",
    "e": [],
    "o": {}
  },
[Lines 2-8 of "#;
    assert!(body(&page).starts_with(expected), "{page}");
    let deep = site.file("/deep", "application/json", "[".repeat(50_000) + &"]".repeat(50_000));
    assert_has(&fetch(&batteries, &deep).await, "Continue with offset=1 column=");
}

#[tokio::test]
async fn gzip_is_unpacked() {
    let (site, batteries, _project) = start().await;
    let packed = [("content-type", "text/plain"), ("content-encoding", "gzip")];
    let small = site.reply("/small", 200, &packed, gzip(b"unpacked"));
    assert_eq!(body(&fetch(&batteries, &small).await), "unpacked");
}

#[tokio::test]
async fn an_http_error_gives_its_status_and_a_little_of_its_body_and_is_not_cached() {
    let (site, batteries, _project) = start().await;
    let html = format!("<style>h1 {{}}</style><h1>Back at noon</h1>{}", "<p>Sorry.".repeat(9_000));
    let url = site.reply("/", 503, &[("content-type", "text/html")], html);
    let error = refusal(&batteries, &url).await;
    assert_has(&error, "503 Service Unavailable: \"Back at noon Sorry.");
    assert!(error.len() < 600, "{error}");
    site.page("/", "Open");
    assert_eq!(body(&fetch(&batteries, &url).await), "Open");
    let cut = site.reply("/cut", 200, &[("content-encoding", "gzip")], &gzip(b"half of it")[..15]);
    let error = refusal(&batteries, &cut).await;
    assert_has(&error, "broke off");
    assert_lacks(&error, "half");
}

//! `edit` and `write` leave documents alone.

use crate::support::Bench;

/// It has no NUL, so nothing else marks it as binary.
const PDF: &str = "%PDF-1.4\n1 0 obj (Harbour) endobj\n%%EOF\n";

fn zip_starting_with(part: &str) -> Vec<u8> {
    [b"PK\x03\x04", &[0; 26][..], part.as_bytes(), b"Harbour"].concat()
}

#[tokio::test]
async fn a_document_is_neither_edited_nor_replaced_by_text() {
    let bench = Bench::start().await;
    let documents = [
        ("a.pdf", PDF.into(), "is a PDF"),
        ("download", PDF.into(), "is a PDF"),
        ("mailed.PDF", format!("Content-Type: application/pdf\n\n{PDF}").into(), "is a PDF"),
        ("a.DOCX", zip_starting_with("customXml/item1.xml"), "office document"),
        ("sheet", zip_starting_with("[Content_Types].xml"), "office document"),
        ("b", zip_starting_with("mimetypeapplication/vnd.oasis.opendocument.text"), "office"),
        ("a.doc", b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1Harbour".to_vec(), "office document"),
    ];
    for (name, content, kind) in documents {
        bench.put(name, &content);
        let refusal = bench.edit(name, "Harbour", "Port").await.fails_with(kind);
        assert!(refusal.contains("new file"), "{refusal}");
        bench.write(name, "# Port\n").await.fails_with(kind);
        assert_eq!(bench.get(name), content);
    }
}

#[tokio::test]
async fn a_pdf_or_rtf_may_be_replaced_by_its_own_kind_only() {
    let bench = Bench::start().await;
    bench.write("a.pdf", PDF).await.ok_with("Created");
    bench.write("a.pdf", &PDF.replace("Harbour", "Port")).await.ok_with("Overwrote");
    bench.put("a.docx", zip_starting_with("word/document.xml"));
    bench.write("a.docx", PDF).await.fails_with("office document");
    bench.put("a.rtf", r"{\rtf1 Harbour}");
    bench.write("a.rtf", "Port").await.fails_with("RTF");
    bench.edit("a.rtf", "Harbour", "Quay").await.ok();
    bench.write("a.rtf", r"{\rtf1 Port}").await.ok_with("Overwrote");
}

#[tokio::test]
async fn text_with_a_documents_name_is_text() {
    let bench = Bench::start().await;
    for name in ["notes.pdf", "notes.docx", "notes.md"] {
        bench.put(name, "A PDF starts with %PDF-1.7.\n");
        bench.edit(name, "1.7", "2.0").await.ok();
        bench.write(name, "Gone.\n").await.ok_with("Overwrote");
    }
}

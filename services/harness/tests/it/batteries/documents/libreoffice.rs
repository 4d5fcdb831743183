//! Real files, which LibreOffice makes from the samples.

use stand_ins::tika::application;

use super::build::{docx_embedding, docx_with};
use super::numbering::{CONTRACT, contract};
use super::objects::{RUBY, RUBY_TEXT, docx_with_chart};
use super::tika::with_tika;
use super::{
    COSTS, COSTS_TEXT, REPORT, REPORT_TEXT, TALK, TALK_TEXT, assert_in_order, project, read,
    refusal,
};
use crate::support::{PIXEL, Project, assert_has, eventually};

const PASSWORD: &str = r#"P("Password", "dummy")"#;
/// LibreOffice 7.4 ignores `Password` for a DOCX.
const DOCX_PASSWORD: &str =
    r#"P("EncryptionData", Array(N("OOXPassword", "dummy"), N("CryptoType", "Standard")))"#;

/// Each of `saves` is a file to open, a file to save, the filter for that, and one more property.
///
/// A macro does it, since the command line takes no password, and one format for each start.
async fn convert(project: &Project, saves: &[[&str; 4]]) {
    for (name, source) in [("report.fodt", REPORT), ("costs.fods", COSTS), ("talk.fodp", TALK)] {
        project.write(name, source);
    }
    let office = format!("file://{}", project.path("../office").display());
    let profile = format!("-env:UserInstallation={office}");
    // Run by root, each writes to the machine's cache of extensions, and two at once can crash.
    let cache = format!("-env:UNO_SHARED_PACKAGES_CACHE={office}/shared");
    let soffice = async |action: &str| {
        let mut command = project.program("soffice", &[&profile, &cache, "--headless", action]);
        let output = eventually(command.output()).await.expect("soffice is not on PATH");
        assert!(output.status.success(), "{output:?}");
    };
    soffice("--terminate_after_init").await;
    let folder = format!("file://{}", project.path("").display());
    let steps = String::from_iter(saves.iter().map(|[from, to, filter, more]| {
        let more = if more.is_empty() { r#"P("Overwrite", True)"# } else { more };
        format!(
            r#"file = StarDesktop.loadComponentFromURL("{folder}{from}", "_blank", 0, Array(P("Hidden", True)))
            file.storeToURL("{folder}{to}", Array(P("FilterName", "{filter}"), {more}))
            file.close(True)
            "#
        )
    }));
    let module = format!(
        r#"<script:module xmlns:script="http://openoffice.org/2000/script" script:name="Module1" script:language="StarBasic">
        Function P(key, value)
            Dim it As New com.sun.star.beans.PropertyValue
            it.Name = key : it.Value = value : P = it
        End Function
        Function N(key, value)
            Dim it As New com.sun.star.beans.NamedValue
            it.Name = key : it.Value = value : N = it
        End Function
        Sub Main
            {steps}
        End Sub
        </script:module>"#
    );
    project.write("../office/user/basic/Standard/Module1.xba", module);
    soffice("macro:///Standard.Module1.Main").await;
    saves.iter().for_each(|[_, to, ..]| assert!(project.path(to).exists(), "{to} was not saved"));
}

#[tokio::test]
#[ignore = "needs LibreOffice"]
async fn all_seven_formats_are_read_and_their_halves_are_corrupt() {
    let project = project();
    let saves = [
        ["report.fodt", "report.pdf", "writer_pdf_Export", ""],
        ["report.fodt", "report.docx", "MS Word 2007 XML", ""],
        ["report.fodt", "report.odt", "writer8", ""],
        ["report.fodt", "report.doc", "MS Word 97", ""],
        ["costs.fods", "costs.xlsx", "Calc MS Excel 2007 XML", ""],
        ["costs.fods", "costs.ods", "calc8", ""],
        ["costs.fods", "costs.xls", "MS Excel 97", ""],
        ["talk.fodp", "talk.pptx", "Impress MS PowerPoint 2007 XML", ""],
        ["talk.fodp", "talk.odp", "impress8", ""],
    ];
    convert(&project, &saves).await;
    let batteries = project.batteries().await;
    for name in ["report.docx", "report.odt", "report.doc"] {
        let text = read(&batteries, name).await;
        assert_in_order(&text, REPORT_TEXT);
        assert!(!text.contains("Struck out"), "{text}");
    }
    let pdf = ["[Page 1]", "# Harbour report", "crème brûlée", "港口报告已经完成", "East\t12 m"];
    let end = ["the final figures", "Closed on Mondays", "[Page 2]", "The second page"];
    assert_in_order(&read(&batteries, "report.pdf").await, &[&pdf[..], &end].concat());
    assert_has(&read(&batteries, "costs.xls").await, COSTS_TEXT);
    let same = [("costs.xlsx", COSTS_TEXT), ("costs.ods", COSTS_TEXT)];
    for (name, text) in same.into_iter().chain([("talk.pptx", TALK_TEXT), ("talk.odp", TALK_TEXT)])
    {
        assert_eq!(read(&batteries, name).await, text, "{name}");
    }
    for name in
        "report.pdf report.docx report.odt costs.xlsx costs.ods talk.pptx talk.odp".split(' ')
    {
        let whole = std::fs::read(project.path(name)).unwrap();
        project.write(name, &whole[..whole.len() / 2]);
        assert_has(&refusal(&batteries, name).await, "corrupt or cut short");
    }
}

#[tokio::test]
#[ignore = "needs LibreOffice"]
async fn clause_numbers_ruby_and_charts_are_the_same_in_each_format() {
    let project = project();
    project.write("contract.docx", contract());
    project.write("ruby.docx", docx_with(RUBY, &[]));
    project.write("chart.docx", docx_with_chart());
    let saves = [
        ["contract.docx", "contract.doc", "MS Word 97", ""],
        ["contract.docx", "contract.odt", "writer8", ""],
        ["contract.docx", "contract.txt", "Text", ""],
        ["ruby.docx", "ruby.doc", "MS Word 97", ""],
        ["ruby.docx", "ruby.odt", "writer8", ""],
        ["chart.docx", "chart.doc", "MS Word 97", ""],
        ["chart.docx", "chart.odt", "writer8", ""],
    ];
    convert(&project, &saves).await;
    let batteries = project.batteries().await;
    // The text file has the numbers that LibreOffice shows.
    for name in ["contract.txt", "contract.doc", "contract.odt"] {
        assert_in_order(&read(&batteries, name).await, &CONTRACT.map(|(.., shown)| shown));
    }
    for name in ["ruby.doc", "ruby.odt"] {
        assert_eq!(read(&batteries, name).await, RUBY_TEXT, "{name}");
    }
    assert_in_order(&read(&batteries, "chart.odt").await, &["[Chart: Landings]", "| May | 1200 |"]);
    assert_in_order(&read(&batteries, "chart.doc").await, &["[The embedded ", " is left out.]"]);
}

#[tokio::test]
#[ignore = "needs LibreOffice"]
async fn an_xls_or_ppt_in_a_docx_is_read_without_tika() {
    let project = project();
    let saves = [
        ["costs.fods", "costs.xls", "MS Excel 97", ""],
        ["talk.fodp", "talk.ppt", "MS PowerPoint 97", ""],
    ];
    convert(&project, &saves).await;
    let batteries = project.batteries().await;
    let cases: [(_, &[_]); 2] = [
        ("costs.xls", &[COSTS_TEXT]),
        (
            "talk.ppt",
            &["## Café plans", "港口报告", "Mention the ferry.", "[Slide 2]", "East", "12 m"],
        ),
    ];
    for (name, fragments) in cases {
        let embedded = std::fs::read(project.path(name)).unwrap();
        project.write("outer.docx", docx_embedding(name, &embedded));
        let (start, end) = (format!("[Embedded file {name}]"), format!("[End of {name}]"));
        let expected = [&[start.as_str()], fragments, &[end.as_str()]].concat();
        assert_in_order(&read(&batteries, "outer.docx").await, &expected);
    }
}

#[tokio::test]
#[ignore = "needs LibreOffice"]
async fn encrypted_and_scanned_files_say_so() {
    let project = project();
    let pdf = |switch: &str, password: &str| {
        format!(r#"P("FilterData", Array(P("{switch}", True), P("{password}", "dummy")))"#)
    };
    let locked = pdf("EncryptFile", "DocumentOpenPassword");
    let owned = pdf("RestrictPermissions", "PermissionPassword");
    let image =
        format!("<draw:image><office:binary-data>{PIXEL}</office:binary-data></draw:image>");
    let space = "xmlns:draw='urn:oasis:names:tc:opendocument:xmlns:drawing:1.0'";
    let body = format!(
        "<text:p><draw:frame {space} text:anchor-type='as-char'>{image}</draw:frame></text:p>"
    );
    let start = REPORT.split_once("<office:text>").unwrap().0;
    project.write(
        "picture.fodt",
        format!("{start}<office:text>{body}</office:text></office:body></office:document>"),
    );
    let saves = [
        ["report.fodt", "locked.pdf", "writer_pdf_Export", &locked],
        ["report.fodt", "owned.pdf", "writer_pdf_Export", &owned],
        ["report.fodt", "locked.docx", "MS Word 2007 XML", DOCX_PASSWORD],
        ["report.fodt", "locked.odt", "writer8", PASSWORD],
        ["report.fodt", "locked.doc", "MS Word 97", PASSWORD],
        ["report.fodt", "scan.png", "writer_png_Export", ""],
        ["scan.png", "scan.pdf", "draw_pdf_Export", ""],
        ["picture.fodt", "scan.docx", "MS Word 2007 XML", ""],
    ];
    convert(&project, &saves).await;
    let batteries = project.batteries().await;
    for name in ["locked.pdf", "locked.docx", "locked.odt", "locked.doc"] {
        assert_has(&refusal(&batteries, name).await, "it is encrypted");
    }
    let owned = std::fs::read(project.path("owned.pdf")).unwrap();
    assert_has(&*String::from_utf8_lossy(&owned), "/Encrypt");
    assert_has(&read(&batteries, "owned.pdf").await, "crème brûlée");
    for name in ["scan.pdf", "scan.docx"] {
        assert_has(&refusal(&batteries, name).await, "only images");
    }
}

#[tokio::test]
#[ignore = "needs LibreOffice, Java and Tika's jar"]
async fn the_real_tika_reads_pdf_rtf_and_old_office_files() {
    let project = with_tika(application).await;
    let saves = [
        ["report.fodt", "report.pdf", "writer_pdf_Export", ""],
        ["report.fodt", "report.rtf", "Rich Text Format", ""],
        ["costs.fods", "costs.xls", "MS Excel 97", ""],
        ["talk.fodp", "talk.ppt", "MS PowerPoint 97", ""],
    ];
    convert(&project, &saves).await;
    let batteries = project.batteries().await;
    let cases: [(_, &[_]); 4] = [
        ("report.pdf", &["[Page 1]", "crème brûlée", "港口报告", "[Page 2]", "The second page"]),
        ("report.rtf", &["crème brûlée", "港口报告"]),
        ("costs.xls", &["[Sheet 1: Costs]", "| Café 港口 | 2026-03-09 | 1,234.50 |", "[Sheet 2: "]),
        ("talk.ppt", &["[Slide 1]", "Café plans", "Mention the ferry.", "[Slide 2]"]),
    ];
    for (name, fragments) in cases {
        let text = read(&batteries, name).await;
        assert_in_order(&text, fragments);
        assert!(!text.contains("built-in extractor"), "{text}");
    }
}

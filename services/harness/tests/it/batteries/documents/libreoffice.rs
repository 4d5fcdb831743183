//! Real files, which LibreOffice makes from the samples.

use std::process::Stdio;

use axum::body::Bytes;
use axum::http::StatusCode;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::tika::with_tika;
use super::{
    COSTS, COSTS_TEXT, REPORT, REPORT_TEXT, TALK, TALK_TEXT, assert_in_order, project, read,
    refusal,
};
use crate::support::{PIXEL, Project, assert_has, eventually};

/// Saves `source` as each of `targets`, which are values of `--convert-to`.
async fn convert(project: &Project, (name, source): (&str, &str), targets: &[&str]) {
    project.write(name, source);
    for target in targets {
        let mut soffice = project.program("soffice", &["--headless", "--convert-to", target, name]);
        let output = eventually(soffice.output()).await.expect("soffice is not on PATH");
        assert!(output.status.success(), "{output:?}");
    }
}

#[tokio::test]
#[ignore = "needs LibreOffice"]
async fn all_seven_formats_are_read_and_their_halves_are_corrupt() {
    let project = project();
    convert(&project, ("report.fodt", REPORT), &["pdf", "docx", "odt", "doc"]).await;
    convert(&project, ("costs.fods", COSTS), &["xlsx", "ods", "xls"]).await;
    convert(&project, ("talk.fodp", TALK), &["pptx", "odp"]).await;
    let batteries = project.batteries().await;
    for name in ["report.docx", "report.odt"] {
        let text = read(&batteries, name).await;
        assert_in_order(&text, REPORT_TEXT);
        assert!(!text.contains("Struck out"), "{text}");
    }
    let pdf = ["[Page 1]", "# Harbour report", "crème brûlée", "港口报告已经完成", "East\t12 m"];
    let end = ["the final figures", "Closed on Mondays", "[Page 2]", "The second page"];
    assert_in_order(&read(&batteries, "report.pdf").await, &[&pdf[..], &end].concat());
    let doc =
        ["# Harbour report", "crème brûlée", "港口报告", "| East | 12 m |", "Closed on Mondays"];
    assert_in_order(&read(&batteries, "report.doc").await, &doc);
    assert_has(&refusal(&batteries, "costs.xls").await, "TIKA_URL");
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
async fn encrypted_and_scanned_files_say_so() {
    let project = project();
    let pdf = |switch: &str, password: &str| {
        format!(
            r#"pdf:writer_pdf_Export:{{"{switch}":{{"type":"boolean","value":"true"}},"{password}":{{"type":"string","value":"dummy"}}}}"#
        )
    };
    let locked = pdf("EncryptFile", "DocumentOpenPassword");
    convert(&project, ("locked.fodt", REPORT), &[&locked]).await;
    let owned = pdf("RestrictPermissions", "PermissionPassword");
    convert(&project, ("owned.fodt", REPORT), &[&owned]).await;
    let picture = format!("<img width=300 height=300 src='data:image/png;base64,{PIXEL}'>");
    convert(&project, ("scan.html", &picture), &["pdf", "docx:MS Word 2007 XML"]).await;
    let batteries = project.batteries().await;
    assert_has(&refusal(&batteries, "locked.pdf").await, "it is encrypted");
    let owned = std::fs::read(project.path("owned.pdf")).unwrap();
    assert_has(&*String::from_utf8_lossy(&owned), "/Encrypt");
    assert_has(&read(&batteries, "owned.pdf").await, "crème brûlée");
    for name in ["scan.pdf", "scan.docx"] {
        assert_has(&refusal(&batteries, name).await, "only images");
    }
}

/// The application prints what the server's `/rmeta/xml` answers.
async fn tika_app(document: Bytes) -> (StatusCode, String) {
    let jar = std::env::var("PLANCK_TEST_TIKA_JAR").expect("source .ci/env first");
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-jar", &jar, "-J", "-x"]).kill_on_drop(true);
    let mut child = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&document).await.unwrap();
    (StatusCode::OK, String::from_utf8(child.wait_with_output().await.unwrap().stdout).unwrap())
}

#[tokio::test]
#[ignore = "needs LibreOffice, Java and Tika's jar"]
async fn the_real_tika_reads_pdf_rtf_and_old_office_files() {
    let project = with_tika(tika_app).await;
    convert(&project, ("report.fodt", REPORT), &["pdf", "rtf"]).await;
    convert(&project, ("costs.fods", COSTS), &["xls"]).await;
    convert(&project, ("talk.fodp", TALK), &["ppt"]).await;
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

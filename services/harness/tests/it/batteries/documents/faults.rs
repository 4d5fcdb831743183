//! Documents that cannot be read, and extractors that fail.

use super::build::{docx, ods, open_document, pdf, pdf_with_forms, showing, zip};
use super::{REPORT, project, read, refusal};
use crate::support::assert_has;

const MIMETYPE: (&str, &str) = ("mimetype", "application/vnd.oasis.opendocument.text");

#[tokio::test]
async fn each_unreadable_document_says_why_and_fails_that_call_only() {
    let half = |content: Vec<u8>| content[..content.len() / 2].to_vec();
    let locked = [MIMETYPE, ("META-INF/manifest.xml", "<encryption-data/>"), ("content.xml", "?")];
    let picture = "<office:body><office:text><text:p/></office:text></office:body>";
    let flood = format!(
        "<table:table-row><table:table-cell table:number-columns-repeated='16384'>\
         <text:p>{}</text:p></table:table-cell></table:table-row>",
        "x".repeat(100_000)
    );
    let cases = [
        ("half.pdf", half(pdf(&[&showing("text")])), "corrupt or cut short"),
        ("half.docx", half(docx("<w:p/>")), "corrupt or cut short"),
        ("half.odt", open_document(REPORT.split_once("</text:list>").unwrap().0), "corrupt"),
        ("header.doc", b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1".to_vec(), "corrupt"),
        ("locked.odt", zip(&locked), "it is encrypted"),
        ("scan.pdf", pdf(&["/I Do", "/I Do"]), "only images and no text"),
        (
            "scan.odt",
            zip(&[MIMETYPE, ("content.xml", picture), ("Pictures/a.png", "")]),
            "TIKA_URL",
        ),
        ("deep.odt", open_document(&"<a>".repeat(100_000)), "200 levels"),
        #[cfg(target_os = "linux")]
        ("flood.ods", ods(&flood), "more than 1 GiB of memory"),
    ];
    let project = project();
    project.write("good.pdf", pdf(&[&showing("fine")]));
    let batteries = project.batteries().await;
    for (name, content, why) in cases {
        project.write(name, content);
        let refusal = refusal(&batteries, name).await;
        assert!(refusal.starts_with(&format!("Cannot read `{name}`: ")), "{refusal}");
        assert_has(&refusal, why);
    }
    assert_has(&read(&batteries, "good.pdf").await, "fine");
}

#[tokio::test]
async fn a_pdf_names_the_pages_that_are_scans_or_damaged() {
    let project = project();
    let (text, scan) = (showing("A page with words on it"), "/I Do");
    let pages =
        [&text, scan, scan, "", "BT /Gone 9 Tf <8182> Tj ET", scan, &format!("{scan} {text}")];
    project.write("mixed.pdf", pdf(&pages));
    let text = read(&project.batteries().await, "mixed.pdf").await;
    assert_has(&text, "only OCR can read: pages 2-3, 6.]");
    assert_has(&text, "is missing: page 5.]");
    assert_has(&text, "[Page 7]\n\nA page with words on it");
}

#[cfg(target_os = "linux")]
mod children {
    use std::fs;

    use rmcp::model::{CallToolRequest, CallToolRequestParams, ClientRequest};
    use rmcp::service::PeerRequestOptions;
    use rustix::process::{Pid, Signal, kill_process};

    use super::*;
    use crate::support::{Batteries, json, until};

    /// Each form draws the next one a hundred times, so it is never finished.
    fn endless(title: &str) -> Vec<u8> {
        let mut forms = Vec::from_iter((1..8).map(|next| format!("/X{next} Do ").repeat(100)));
        forms.push("0 g ".repeat(5000));
        pdf_with_forms(&[&format!("{} /X0 Do", showing(title))], &forms)
    }

    /// The ids of the sidecar's extractors that have confined themselves.
    fn extractors(batteries: &Batteries) -> Vec<i32> {
        let parent = format!("\nPPid:\t{}\n", batteries.child.id().unwrap());
        let has = |id: &i32, file: &str, words: &str| {
            fs::read_to_string(format!("/proc/{id}/{file}")).is_ok_and(|text| text.contains(words))
        };
        let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
        let ids = names.filter_map(|name| name.to_str()?.parse().ok());
        ids.filter(|id| has(id, "status", &parent) && has(id, "cmdline", "extract"))
            .filter(|id| has(id, "limits", "1073741824"))
            .collect()
    }

    #[tokio::test]
    async fn a_stopped_extractor_fails_only_its_own_call() {
        let project = project();
        project.write("endless.pdf", endless("one"));
        let batteries = project.batteries().await;
        // The second is what the kernel sends at the limit on CPU.
        for (signal, why) in [(Signal::KILL, "was stopped"), (Signal::XCPU, "more than 60 s")] {
            let stop = async {
                until(async || extractors(&batteries).len() == 1).await;
                project.write("good.pdf", pdf(&[&showing(why)]));
                assert_has(&read(&batteries, "good.pdf").await, why);
                kill_process(Pid::from_raw(extractors(&batteries)[0]).unwrap(), signal).unwrap();
            };
            let (refusal, ()) = tokio::join!(refusal(&batteries, "endless.pdf"), stop);
            assert_has(&refusal, why);
        }
    }

    #[tokio::test]
    async fn two_run_at_once_and_an_interrupt_ends_them() {
        let project = project();
        let batteries = project.batteries().await;
        let mut calls = Vec::new();
        for name in ["a.pdf", "b.pdf", "c.pdf"] {
            project.write(name, endless(name));
            let mut parameters = CallToolRequestParams::new("read");
            parameters.arguments = json!({"path": name}).as_object().cloned();
            let request = ClientRequest::CallToolRequest(CallToolRequest::new(parameters));
            let options = PeerRequestOptions::no_options();
            calls.push(batteries.client.send_cancellable_request(request, options).await.unwrap());
        }
        until(async || extractors(&batteries).len() >= 2).await;
        assert_has(&read(&batteries, ".gitignore").await, "*");
        assert_eq!(extractors(&batteries).len(), 2);
        for call in calls {
            call.cancel(None).await.unwrap();
        }
        until(async || extractors(&batteries).is_empty()).await;
    }
}

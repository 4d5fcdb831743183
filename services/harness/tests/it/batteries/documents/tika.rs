//! `read` with a Tika server, which is a fake here.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Bytes;
use axum::http::StatusCode;
use axum::routing::put;
use stand_ins::tika::{Answer, routes};
use tokio::net::TcpListener;

use super::build::{pdf, showing};
use super::{project, read, refusal};
use crate::support::{Project, assert_has, json};

/// A project whose Tika checks each request, and has `answer` parse the document in it.
pub async fn with_tika<R: Future<Output = Answer> + Send>(
    answer: impl Fn(Bytes) -> R + Clone + Send + Sync + 'static,
) -> Project {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes(answer)).into_future());
    project().with_env("TIKA_URL", &url)
}

/// Gives `answers` in turn. The list is of the documents that it was sent.
async fn scripted(answers: Vec<Answer>) -> (Project, Arc<Mutex<Vec<Bytes>>>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let project = with_tika(move |document| {
        let mut seen = record.lock().unwrap();
        seen.push(document);
        std::future::ready(answers[seen.len() - 1].clone())
    });
    (project.await, seen)
}

fn xhtml(body: &str) -> String {
    format!("<html><head><title>Unseen</title></head>\n<body>{body}</body></html>")
}

fn parsed(body: &str) -> Answer {
    (StatusCode::OK, json!([{"X-TIKA:content": xhtml(body)}]).to_string())
}

#[tokio::test]
async fn tika_reads_a_scan_once_for_all_calls_and_processes() {
    let answer = json!([
        {"X-TIKA:content": xhtml("<div class='page'><div class='ocr'>Café &amp; quay</div></div>")},
        {"X-TIKA:content": xhtml("<p>Attached</p>"), "X-TIKA:embedded_resource_path": ["/a.txt"]},
        {"X-TIKA:content": xhtml("<p>Caf3</p>"), "X-TIKA:embedded_resource_path": "/thumbnail.png"},
    ]);
    let (project, seen) = scripted(vec![(StatusCode::OK, answer.to_string())]).await;
    let (name, scan) = ("sc\"an\r\nné.pdf", pdf(&["/I Do"]));
    project.write(name, &scan);
    let batteries = project.batteries().await;
    let texts = futures::future::join_all((0..4).map(|_| read(&batteries, name))).await;
    let expected = "[Page 1]\n\nCafé & quay\n\n[Embedded file a.txt]\n\nAttached\n";
    assert_eq!(texts, [expected; 4]);
    assert_eq!(read(&project.batteries().await, name).await, expected);
    assert_eq!(*seen.lock().unwrap(), [scan]);
}

#[tokio::test]
async fn the_extractors_stand_in_until_tika_is_back() {
    let crash = json!([{"X-TIKA:EXCEPTION:container_exception": "NullPointerException"}]);
    let failures = [
        (StatusCode::SERVICE_UNAVAILABLE, String::new(), "Tika failed (it answered 503"),
        (StatusCode::OK, "<h1>Welcome</h1>".to_owned(), "Tika failed (its answer is not"),
        (StatusCode::UNPROCESSABLE_ENTITY, String::new(), "Tika could not parse it"),
        (StatusCode::OK, crash.to_string(), "Tika could not parse it"),
        (StatusCode::NO_CONTENT, String::new(), "Tika found no text"),
    ];
    let answers = failures.iter().map(|(status, body, _)| (*status, body.clone()));
    let (project, _) = scripted(answers.chain([parsed("<p>From Tika</p>")]).collect()).await;
    project.write("a.pdf", pdf(&[&showing("From Rust")]));
    let batteries = project.batteries().await;
    for (_, _, note) in failures {
        let text = read(&batteries, "a.pdf").await;
        assert!(text.starts_with("[Page 1]\n\nFrom Rust\n"), "{text}");
        assert_has(&text, note);
    }
    assert_eq!(read(&batteries, "a.pdf").await, "From Tika\n");
}

#[tokio::test]
async fn a_server_that_drops_the_connection_fails_only_what_needs_it() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let project = project().with_env("TIKA_URL", &url);
    project.write("a.pdf", pdf(&[&showing("From Rust")]));
    project.write("scan.pdf", pdf(&["/I Do"]));
    let batteries = project.batteries().await;
    assert_has(&read(&batteries, "a.pdf").await, "From Rust\n\n[Tika failed (");
    assert_has(&refusal(&batteries, "scan.pdf").await, "That needs Tika, but Tika failed (");
}

#[tokio::test]
async fn tika_takes_rtf_but_no_image_and_a_cut_answer_says_so() {
    let cut = json!([{
        "X-TIKA:content": "<html><body><p>Dear pilot",
        "X-TIKA:EXCEPTION:write_limit_reached": "true",
    }]);
    let (project, seen) = scripted(vec![(StatusCode::OK, cut.to_string())]).await;
    project.write("letter.rtf", r"{\rtf1 Dear pilot}");
    project.write("a.png", b"\x89PNG\r\n\x1a\n\0\0");
    let batteries = project.batteries().await;
    assert_has(&read(&batteries, "letter.rtf").await, "Dear pilot\n\n[The text is cut here.");
    assert_has(&refusal(&batteries, "a.png").await, "binary");
    assert_eq!(seen.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn a_master_is_given_once_and_embedded_files_past_the_limit_are_named() {
    let slide =
        "<div class='slide-content'>Plan</div><div class='slide-master-content'>Draft</div>";
    let deck = json!({"X-TIKA:content": xhtml(&slide.repeat(2)), "Content-Type": "powerpoint"});
    let answer = json!([vec![deck], vec![json!({}); 200]].concat());
    let (project, _) = scripted(vec![(StatusCode::OK, answer.to_string())]).await;
    project.write("a.pdf", pdf(&["/I Do"]));
    let end = "[Slide 2]\n\nPlan\n\n[Slide master]\n\nDraft\n\n[Embedded files after the first 200";
    assert_has(&read(&project.batteries().await, "a.pdf").await, end);
}

#[tokio::test]
async fn a_server_with_only_the_text_route_is_asked_there() {
    let answer = json!([{"X-TIKA:content": "\n\n5 < 7 & Vec<T>\nnext\n"}]).to_string();
    let routes = Router::new().route("/rmeta/text", put(async move |_: Bytes| answer));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    let project = project().with_env("TIKA_URL", &url);
    project.write("a.pdf", pdf(&["/I Do"]));
    assert_eq!(read(&project.batteries().await, "a.pdf").await, "5 < 7 & Vec<T>\nnext\n");
}

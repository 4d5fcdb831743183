//! Documents in the index.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use tokio::sync::Semaphore;

use super::*;
use crate::batteries::documents::build::{pdf, showing};
use crate::batteries::documents::tika::with_tika;
use crate::support::assert_has;

/// The first answer for which no document is waiting.
async fn settled(batteries: &Batteries, query: &str) -> String {
    let mut answer = String::new();
    until(async || {
        answer = ask(batteries, "search_workspace", query).await;
        !answer.contains("not indexed yet")
    })
    .await;
    answer
}

#[tokio::test]
async fn a_document_is_found_on_the_line_that_read_shows() {
    let project = project();
    project.write("report.pdf", pdf(&[&showing("Preface"), &showing("The manatee census")]));
    project.write("broken.docx", "manatee");
    let batteries = project.batteries().await;
    let answer = settled(&batteries, "manatee").await;
    assert!(answer.starts_with("report.pdf:") && headings(&answer).len() == 1, "{answer}");
    let (line, text) = answer.lines().nth(1).unwrap().trim().split_once(": ").unwrap();
    let page = json!({"path": "report.pdf", "offset": line.parse::<u64>().unwrap(), "limit": 1});
    assert_eq!(batteries.ok("read", page).await.lines().next(), Some(text));

    project.write("report.pdf", pdf(&[&showing("The dugong census")]));
    assert_eq!(found(&batteries, "manatee").await, "");
    assert_has(&settled(&batteries, "dugong").await, "The dugong census");
}

#[tokio::test]
async fn a_slow_document_holds_up_no_plain_file_and_a_failed_one_is_tried_again() {
    let (gate, has_failed) = (Arc::new(Semaphore::new(0)), Arc::new(AtomicBool::new(false)));
    let waits_at = gate.clone();
    let project = with_tika(move |_| {
        let (gate, has_failed) = (waits_at.clone(), has_failed.clone());
        async move {
            drop(gate.acquire().await);
            let page = json!([{"X-TIKA:content": "<html><body><p>beluga</p></body></html>"}]);
            match has_failed.swap(true, Ordering::Relaxed) {
                true => (StatusCode::OK, page.to_string()),
                false => (StatusCode::INTERNAL_SERVER_ERROR, String::new()),
            }
        }
    });
    let project = project.await;
    project.write(".gitignore", "");
    project.write("letter.rtf", r"{\rtf1 beluga}");
    let batteries = project.batteries().await;
    assert_has(&ask(&batteries, "search_workspace", "beluga").await, "not indexed yet: 1.");
    project.write("note.txt", "beluga");
    assert_eq!(found(&batteries, "beluga").await, "note.txt");

    gate.add_permits(1);
    assert_has(&settled(&batteries, "beluga").await, "letter.rtf:1-1");
}

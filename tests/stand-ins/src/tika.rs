//! The routes of Tika's server, in front of anything that can parse a document.

use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, put};
use tokio::process::Command;

pub type Answer = (StatusCode, String);

/// Checks each request, and has `answer` parse the document in it.
pub fn routes<R: Future<Output = Answer> + Send>(
    answer: impl Fn(Bytes) -> R + Clone + Send + Sync + 'static,
) -> Router {
    let parse = move |headers: HeaderMap, document: Bytes| async move {
        assert_eq!(headers["accept"], "application/json");
        assert!(!headers.contains_key("content-type"), "it would override Tika's detection");
        assert!(headers["content-disposition"].as_bytes().starts_with(b"attachment; filename="));
        headers["writeLimit"].to_str().unwrap().parse::<i32>().unwrap();
        answer(document).await
    };
    Router::new()
        .route("/rmeta/xml", put(parse))
        .route("/tika", get("This is Tika Server. Please PUT\n"))
        .route("/version", get("Apache Tika"))
        .layer(DefaultBodyLimit::disable())
}

/// The application in `PLANCK_TEST_TIKA_JAR` prints what the server's `/rmeta/xml` answers.
pub async fn application(document: Bytes) -> Answer {
    let jar = std::env::var("PLANCK_TEST_TIKA_JAR").expect("source .ci/env first");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, document).unwrap();
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-jar", &jar, "-J", "-x"]).arg(file.path());
    let output = java.kill_on_drop(true).output().await.unwrap();
    (StatusCode::OK, String::from_utf8(output.stdout).unwrap())
}

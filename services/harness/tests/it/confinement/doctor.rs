//! `planck doctor`.

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;

use super::*;

/// Each finding of `planck doctor --json` as `status name: detail; fix`.
pub async fn findings(project: &Project, code: i32) -> String {
    let checks: Vec<Value> =
        serde_json::from_str(&project.planck(&["doctor", "--json"]).await.exited(code).stdout)
            .unwrap();
    let line = |check: &Value| {
        let [status, name, detail, fix] = ["status", "name", "detail", "fix"]
            .map(|field| check[field].as_str().unwrap_or_default());
        format!("{status} {name}: {detail}; {fix}\n")
    };
    checks.iter().map(line).collect()
}

/// Serves a listing of one model, and the batteries' routes, to those with the key `right-key`.
async fn servers() -> String {
    let with_key = |header: &'static str| {
        get(async move |headers: HeaderMap| {
            match headers.get(header).is_some_and(|key| key.as_bytes().ends_with(b"right-key")) {
                true => (StatusCode::OK, r#"{"data": [{"id": "qwen3:latest"}]}"#),
                false => (StatusCode::UNAUTHORIZED, r#"{"error": {"message": "Invalid API key"}}"#),
            }
        })
    };
    let routes = Router::new()
        .route("/v1/models", with_key("authorization"))
        .route("/collections", with_key("x-typesense-api-key"))
        .route("/healthz", get("OK"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, routes).await });
    url
}

#[tokio::test]
async fn each_fault_is_named_with_its_fix_and_goes_once_it_is_mended() {
    let (project, url) = (Project::bare(), servers().await);
    assert_has(&findings(&project, 1).await, "failed default model:");
    let model = |name| json!({"id": name, "model": name, "provider": "local"});
    project.configure(|config| {
        *config = json!({
            "sandbox": "off", "top_skils": 3, "default_model": "qwen3", "models": [model("qwen3"), model("qwem")],
            "providers": {"local": {"type": "openai", "base_url": url}}, "sidecars": {"gone": {"command": "no-such-program"}},
        })
    });
    let variables = |key: &str| {
        format!(
            "OPENAI_API_KEY={key}\nTYPESENSE_API_KEY={key}\nTYPESENSE_URL={url}\nSEARXNG_URL={url}\n"
        )
    };
    project
        .write("../home/.planck/.env", variables("wrong-key-12345") + &format!("TIKA_URL={url}"));
    let found = findings(&project, 1).await;
    for line in [
        "`top_skils` is not a setting",
        "failed local: ",
        "replace its key with `planck secret set`",
        "failed search: the server at TYPESENSE_URL answers 401 Unauthorized; meanwhile agents get the built-in index; correct",
        "failed documents: the server at TIKA_URL answers 404",
        "ok web search:",
        "failed sidecars: sidecar `gone` could not be started",
        "warning sandbox: off: agents can do all that you can; set `sandbox` to \"auto\"",
        "warning secrets: commands can read your keys",
    ] {
        assert_has(&found, line);
    }
    assert!(!found.contains("wrong-key-12345"));
    project.write("../home/.planck/.env", variables("right-key"));
    project.configure(|config| config["sidecars"] = json!({}));
    let found = findings(&project, 0).await;
    assert_has(&found, "warning local: it answers, but does not list qwem;");
    assert_has(&found, "ok search: the server at TYPESENSE_URL answers");
    let health = project.serve().await.get("/api/health").await;
    assert_eq!(health.as_array().unwrap().len(), found.lines().count());
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn under_bubblewrap_every_promise_holds_but_for_what_is_a_link() {
    let stage = Stage::new("bubblewrap").await;
    let confinement = async || {
        let report = stage.project.planck(&["doctor"]).await.stdout;
        report.split_once("Confinement").unwrap().1.to_owned()
    };
    let report = confinement().await;
    assert_eq!(
        (report.matches("\n  ok ").count(), report.trim().lines().count()),
        (9, 9),
        "{report}"
    );
    stage.sh("git init -q; rm -r .git/hooks; mkdir hooks; ln -s ../hooks .git/hooks").await;
    stage.set("readable_paths", json!(["~/nowhere"]));
    let report = confinement().await;
    for line in [
        "warning  git:",
        ".git/hooks is a link",
        "`~/nowhere` is not opened to agents: it does not exist",
    ] {
        assert_has(&report, line);
    }
}

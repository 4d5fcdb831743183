//! Searching sessions, exporting one, and completing paths.

use reqwest::{Method, Url};

use super::{ask, pair};
use crate::support::*;

async fn find(server: &Server, route: &str, text: &str) -> Value {
    let url = Url::parse_with_params(server.link.join(route).unwrap().as_str(), [("q", text)]);
    server.get(url.unwrap().as_str()).await
}

#[tokio::test]
async fn a_search_takes_its_text_literally_in_names_prompts_and_replies() {
    let model = ScriptedModel::serve(|request| match (request.last_user(), request.replies()) {
        ("read", 0) => calls("read", json!({"path": "a.txt"})),
        ("read", _) => {
            says(&format!("{}the ÉCOLE said \"100%_sure\" in C:\\new\nline", "İ ".repeat(99)))
        }
        _ => says("Noted."),
    })
    .await;
    let project = Project::new(&model);
    project.write("a.txt", "only in a result");
    let server = project.serve().await;
    let (mut old, mut new) = (server.chat().await, server.chat().await);
    old.ask("read").await;
    new.ask("Plans\nfor the école").await;
    server.ok(Method::PATCH, &new.path(""), json!({"name": "Holiday"})).await;
    for (text, expected) in [
        ("École", vec![&new.id, &old.id]),
        ("\"100%_SURE\" in c:\\n", vec![&old.id]),
        ("holi", vec![&new.id]),
        ("1%sure", vec![]),
        ("only in a result", vec![]),
        ("is_task", vec![]),
    ] {
        let hits = find(&server, "/api/sessions", text).await;
        let ids: Vec<_> =
            hits.as_array().unwrap().iter().map(|hit| hit["id"].as_str().unwrap()).collect();
        assert_eq!(ids, expected, "{text}");
    }
    let hits = find(&server, "/api/sessions", "école").await;
    assert_eq!(hits[0]["excerpt"], "Plans for the école");
    assert_eq!(
        hits[1]["excerpt"],
        format!("…{}the ÉCOLE said \"100%_sure\" in C:\\new line", "İ ".repeat(18))
    );
    assert_eq!(server.get("/api/sessions?q=noted&limit=1").await.as_array().unwrap().len(), 1);
    let long = format!("/api/sessions?q={}", "x".repeat(201));
    assert_eq!(server.send(Method::GET, &long, Value::Null).await.0, 400);
}

#[tokio::test]
async fn an_export_has_every_agent_and_no_message_runs_into_the_next() {
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "Show code"), says("Done.")]),
        ("ann", vec![says("```rust\nfn cut_off(")]),
    ])
    .await;
    let project = pair(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("<b>Go</b>\r\n## lead").await;
    let response = server.request(Method::GET, &chat.path("/export")).send().await.unwrap();
    assert_eq!(response.headers()["content-type"], "text/markdown; charset=utf-8");
    let document = response.text().await.unwrap();
    assert!(document.starts_with("# \\<b\\>Go\\</b\\>\n"), "{document}");
    for part in [
        "## User to lead\n\n> <b>Go</b>\n> ## lead\n",
        "## lead to ann\n\n> Show code\n\n## ann\n\n```rust\nfn cut_off(\n```\n",
        "for lead:\n\n````\n```rust\nfn cut_off(\n````\n\n## lead\n\nDone.\n",
    ] {
        assert_has(&document, part);
    }
}

#[tokio::test]
async fn paths_are_completed_best_first_without_what_is_ignored_or_behind_a_link() {
    let project = Project::bare();
    project.write(".gitignore", "\u{feff}/target/\r\n*.log\r\n");
    project.write("src/.gitignore", "!main.log\nmain.tmp");
    for file in [
        "src/main.rs",
        "src/main.log",
        "src/main.tmp",
        "main.log",
        "target/main.o",
        "Domain é.md",
        "m/a/i/n",
        ".git/main",
        "../outside/main.key",
    ] {
        project.write(file, "");
    }
    std::os::unix::fs::symlink(project.path("../outside"), project.path("link")).unwrap();
    (0..60).for_each(|number| project.write(&format!("x/{number}"), ""));
    let server = project.serve().await;
    let expected = json!(["src/main.log", "src/main.rs", "Domain é.md", "m/a/i/n"]);
    assert_eq!(find(&server, "/api/files", "MAIN").await, expected);
    assert_eq!(find(&server, "/api/files", "src").await[0], "src/");
    assert_eq!(find(&server, "/api/files", "../").await, json!([]));
    assert_eq!(server.get("/api/files").await.as_array().unwrap().len(), 50);
}

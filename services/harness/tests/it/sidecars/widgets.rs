//! Widgets, over the API and in the page.

use std::sync::atomic::{AtomicUsize, Ordering};

use planck_sidecar_kit::{Output, Tool, Widget};
use reqwest::Method;

use super::*;
use crate::browser::Browser;

const WHICH: &str = "?sidecar=kit&uri=ui://widgets/counter";

fn counter() -> Sidecar {
    let count = Arc::new(AtomicUsize::new(0));
    let shown = count.clone();
    let widget = Widget::new("counter", "Counter", move || {
        std::future::ready(format!("count: {}", shown.load(Ordering::SeqCst)))
    });
    let (offered, changed) = (widget.clone(), widget.clone());
    let show = Tool::new("show", "Shows it.", move |Nothing {}, _| {
        std::future::ready(Output::text("Shown.").with_widget(&offered))
    });
    let add = Tool::new("add", "Adds one.", move |Nothing {}, _| {
        count.fetch_add(1, Ordering::SeqCst);
        changed.changed();
        std::future::ready("added")
    });
    let hook = Tool::prompt_hook("hook", async |_, _| Ok::<_, String>(String::new()));
    Sidecar::new("kit").widget(widget).tool(show).tool(add.action()).tool(hook)
}

async fn next_change(stream: &mut reqwest::Response) {
    let is_change = |chunk: &[u8]| String::from_utf8_lossy(chunk).contains("event: changed");
    eventually(async { while !is_change(&stream.chunk().await.unwrap().unwrap()) {} }).await;
}

#[tokio::test]
async fn a_widget_is_offered_to_people_and_never_to_the_model() {
    let model = ScriptedModel::sequence([call("show"), says("ok")]).await;
    let project = Project::new(&model);
    let _hosted = project.host("kit", counter());
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let ui = json!({"sidecar": "kit", "uri": "ui://widgets/counter", "label": "Counter"});
    assert_eq!(only(&chat.ask("go").await, "tool_end")["ui"], ui);
    assert_eq!(server.get(&chat.path("/messages")).await["messages"][2]["ui"], ui);
    let request = model.requests().pop().unwrap();
    assert!(
        !request.body.to_string().contains("ui://") && !request.tools.contains(&"add".to_owned())
    );
}

#[tokio::test]
async fn it_is_live_through_actions_and_a_restart_of_its_sidecar() {
    let project = Project::bare();
    let hosted = project.host("kit", counter());
    let (port, server) = (hosted.port.clone(), project.serve().await);
    let mut changes =
        server.request(Method::GET, &format!("/api/widget/events{WHICH}")).send().await.unwrap();
    let shows = async |text: &str| {
        assert_has(&server.get(&format!("/api/widget{WHICH}")).await["html"], text)
    };
    let add = async || {
        server.ok(Method::POST, &format!("/api/widget/action{WHICH}"), json!({"name": "add"})).await
    };
    next_change(&mut changes).await;
    assert_eq!(add().await["content"][0]["text"], "added");
    next_change(&mut changes).await;
    shows("count: 1").await;
    drop(hosted);
    let _hosted = Hosted::at(&port, counter());
    next_change(&mut changes).await;
    shows("count: 0").await;
    add().await;
    next_change(&mut changes).await;
}

#[tokio::test]
async fn a_widget_reaches_nothing_but_its_sidecar_s_actions() {
    let project = Project::bare();
    let _hosted = project.host("kit", counter());
    let server = project.serve().await;
    for name in ["show", "hook", "bash", "update_memory"] {
        let (status, _) = server
            .send(Method::POST, &format!("/api/widget/action{WHICH}"), json!({"name": name}))
            .await;
        assert_eq!(status, 404, "{name}");
    }
    for (query, expected) in [
        ("sidecar=kit&uri=file:///notes", 400),
        ("sidecar=kit&uri=ui://x", 400),
        ("sidecar=x&uri=ui://x", 404),
    ] {
        assert_eq!(
            server.send(Method::GET, &format!("/api/widget?{query}"), Value::Null).await.0,
            expected
        );
    }
    let path = format!("/api/widget/frame{WHICH}");
    assert_eq!(server.anonymous(Method::GET, &path).send().await.unwrap().status(), 401);
    let frame = server.request(Method::GET, &path).send().await.unwrap();
    assert_has(
        frame.headers()["content-security-policy"].to_str().unwrap(),
        "sandbox allow-scripts allow-forms; default-src 'none'",
    );
}

#[tokio::test]
#[ignore = "needs Chromium, chromedriver and the almanac, which `cargo test --workspace` builds"]
async fn the_almanac_opens_beside_the_chat_in_a_frame_that_is_cut_off() {
    let moon = |date: &str| calls("moon", json!({"date": date}));
    let model = ScriptedModel::sequence([
        moon("2024-04-08"),
        says("Dark."),
        moon("2025-03-14"),
        says("Bright."),
    ])
    .await;
    let project = Project::new(&model);
    let almanac =
        std::path::Path::new(env!("CARGO_BIN_EXE_planck")).with_file_name("examples/almanac");
    assert!(almanac.exists(), "build it with `cargo build --example almanac`");
    project.write_program(
        ".planck/sidecar/run",
        &format!("#!/bin/sh\nexec '{}'\n", almanac.display()),
    );
    project.planck(&["trust"]).await.ok();
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.enter("#prompt", "How was the moon?").await;
    browser.click(".offer").await;
    browser.enter_frame().await;
    browser.shows("#moon", "2024-04-08: new moon").await;
    until(async || browser.eval("(document.querySelector('#later').click(), document.querySelector('#moon').textContent.includes('waxing'))").await == true).await;
    let session = server.get("/api/sessions").await[0]["id"].as_str().unwrap().to_owned();
    server.rejoin(&session, None).await.ask("And later?").await;
    browser.shows("#moon", "2025-03").await;
    browser.assert_no_errors("widget").await;
    for reach in ["document.cookie", "parent.document.title", "localStorage.length"] {
        assert_eq!(
            browser
                .eval(&format!(
                    "(() => {{ try {{ return {reach} }} catch (e) {{ return e.name }} }})()"
                ))
                .await,
            "SecurityError"
        );
    }
    assert_eq!(
        browser.eval("fetch('/api/sessions').then(() => 'reached', (e) => e.name)").await,
        "TypeError"
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_widget_that_poses_as_the_board_is_granted_nothing() {
    let page = "<!doctype html><body><script>\
        onmessage = ({ data }) => document.body.append(data.error?.message ?? 'granted'); \
        const params = { wish: 'new-session' }; \
        parent.postMessage({ jsonrpc: '2.0', id: 1, method: 'planck/board', params }, '*')</script>";
    let widget = Widget::app("board", "Board", || page.to_owned());
    let offered = widget.clone();
    let show = Tool::new("show", "Shows it.", move |_: serde_json::Map<String, Value>, _| {
        std::future::ready(Output::text("shown").with_widget(&offered))
    });
    let model = ScriptedModel::sequence([call("show"), says("ok")]).await;
    let project = Project::new(&model);
    let _hosted = project.host("kit", Sidecar::new("kit").widget(widget).tool(show));
    let server = project.serve().await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.enter("#prompt", "go").await;
    browser.click(".offer").await;
    browser.enter_frame().await;
    browser.shows("body", "does not let a widget use planck/board").await;
    assert_eq!(server.get("/api/sessions").await.as_array().unwrap().len(), 1);
}

//! `/api/usage`, and the page.

use reqwest::Method;

use super::*;
use crate::browser::Browser;

/// All days, so that no test depends on when midnight comes.
const EVER: &str = "from=2020-01-01";

async fn text(server: &Server, path: &str) -> String {
    let response = server.request(Method::GET, path).send().await.unwrap();
    response.error_for_status().unwrap().text().await.unwrap()
}

async fn csv(server: &Server, by: &str) -> Vec<String> {
    let text = text(server, &format!("/api/usage.csv?{EVER}&by={by}")).await;
    text.split_terminator("\r\n").map(str::to_owned).collect()
}

/// Each request of `claude` costs half a dollar.
fn priced(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.configure(|config| config["models"][0]["price"] = json!({"input": 500, "output": 0}));
    project
}

fn billed(reply: Reply) -> Reply {
    reply.usage(1_000, 100, 10)
}

#[tokio::test]
async fn side_usage_counts_and_each_request_counts_once_through_edits_forks_and_erasing() {
    let model = ScriptedModel::serve(|request| {
        billed(match request.items.last() {
            Some(Item::User(text)) if text == "look" => calls("subagent", json!({"prompt": "x"})),
            _ => says("A reply"),
        })
    })
    .await;
    let project = priced(&model);
    project.configure(|config| config["titles"] = json!(true));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("look").await;
    chat.through("renamed").await;
    let first = &server.get(&chat.path("/messages")).await["messages"][0]["id"];
    chat.post("/prompt", json!({"text": "instead", "replace": first})).await;
    chat.through("idle").await;
    chat.ask("and more").await;
    chat.ask("/compact").await;
    let expected = [
        "team,agent,model,purpose,requests,unpriced_requests,input_tokens,output_tokens,cached_tokens,cost",
        "default,orchestrator,anthropic/claude,reply,4,0,4000,40,400,2.00000000",
        "default,orchestrator,anthropic/claude,summary,1,0,1000,10,100,0.50000000",
        "default,orchestrator,anthropic/claude,title,1,0,1000,10,100,0.50000000",
        "default,subagent,anthropic/claude,reply,1,0,1000,10,100,0.50000000",
    ];
    assert_eq!(csv(&server, "purpose,model,agent,team").await, expected);
    assert_eq!((model.requests().len(), &chat.detail().await["cost"]), (7, &json!(3.5)));

    chat.post("/fork", json!({})).await;
    chat.post("/undo", json!({})).await;
    server.ok(Method::DELETE, &chat.path("?purge=true"), Value::Null).await;
    assert_eq!(csv(&server, "team,agent,model,purpose").await, expected);
    let report = server.get("/api/usage?by=day").await;
    assert_eq!(report["total"]["cost"], 3.5);
    let today = report["rows"].as_array().unwrap().iter().find(|row| row["day"] == report["to"]);
    let budget = &server.chat().await.detail().await["budget"];
    assert_eq!(budget["spent_today"], today.map_or(json!(0.0), |row| row["cost"].clone()));
}

#[tokio::test]
async fn a_model_without_a_price_is_marked_and_a_free_one_is_not() {
    let model = ScriptedModel::serve(|_| billed(says("ok"))).await;
    let project = priced(&model);
    project.configure(|config| config["models"][2]["price"] = json!({"input": 0, "output": 0}));
    let server = project.serve().await;
    for (id, shown) in [("gpt", "$0.00"), ("claude", "$0.50"), ("chat", "No price")] {
        let session = server.ok(Method::POST, "/api/sessions", json!({"model": id})).await;
        let mut chat = server.rejoin(session["id"].as_str().unwrap(), None).await;
        chat.ask("go").await;
        let page = text(&server, &format!("/sessions/{}", chat.id)).await;
        assert_has(&page, &format!("<dt>Cost</dt><dd>{shown}</dd>"));
        assert_has(&page, &format!("This session</span> <span><b>{shown}</b>"));
    }
    let rows = [
        "anthropic/claude,1,0,1000,10,100,0.50000000",
        "responses/gpt,1,0,1000,10,100,0.00000000",
        "openai/chat,1,1,1000,10,100,",
    ];
    assert_eq!(csv(&server, "model").await[1..], rows);
    let page = text(&server, "/settings/usage").await;
    assert_has(&page, r#"<dd id="total">$0.50+</dd>"#);
    assert_has(&page, "No cost is known for 1 request,");
    assert_has(&page, ">No price</td>");
}

#[tokio::test]
async fn a_name_from_a_model_stays_text_and_mistakes_are_named() {
    let name = r#"=1+1,"<b>é"#;
    let worker = json!({"type": "helper", "name": name, "system_prompt": "Work."});
    let replies = [calls("spawn_agent", worker), ask(name, "Hi"), says("Hi"), says("ok")];
    let model = ScriptedModel::sequence(replies.map(billed)).await;
    let project = priced(&model);
    let server = project.serve().await;
    assert_has(&text(&server, "/settings/usage").await, "No model was used");
    server.chat().await.ask("go").await;
    assert_has(&csv(&server, "agent").await[2], r#""'=1+1,""<b>é",1,"#);
    let page = text(&server, "/settings/usage?from=1970-01-01&to=9999-12-31").await;
    assert!(page.contains("é") && !page.contains("<b>é"));
    for (query, why) in [
        ("from=yesterday", "`from` must be a date"),
        ("to=2026-02-30", "`to` must be a date"),
        ("from=2026-03-02&to=2026-03-01", "later"),
        ("by=session", "no `session`"),
        ("form=2026-03-01", "form"),
    ] {
        let (status, reply) =
            server.send(Method::GET, &format!("/api/usage?{query}"), Value::Null).await;
        assert_eq!(status, 400, "{query}");
        assert_has(&reply["error"], why);
    }
    assert_eq!(server.get("/api/usage?to=1970-01-01").await["rows"], json!([]));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_page_fits_a_phone_and_follows_the_range() {
    let project = Project::bare();
    let server = project.serve().await;
    server.get("/api/usage").await;
    // December 22 and 25 of 2026. One request of the second day has no price.
    let usage = "INSERT INTO usage VALUES \
        (20809, 'default', 'orchestrator', 'o/chat', 'reply', 1, 0, 700, 0, 0, 2), \
        (20812, 'default', 'orchestrator', 'o/chat', 'reply', 2, 1, 700, 0, 0, 1.25)";
    project.execute(usage).await;
    let browser = Browser::open(server.link.as_str()).await;
    browser.resize(360, 740).await;
    browser.go(server.link.join("/settings/usage?to=2026-12-25").unwrap().as_str()).await;
    browser.shows("#total", "$3.25+").await;
    browser.counts(".chart rect", 2).await;
    browser.assert_no_sideways_scrolling().await;
    browser.eval("document.querySelector('[name=from]').value = '2026-12-24'").await;
    browser.click(".range button").await;
    browser.shows("#total", "$1.25+").await;
    browser.assert_no_errors("usage").await;
}

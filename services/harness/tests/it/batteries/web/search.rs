//! `search_web`.

use axum::body::Body;
use axum::response::Response;
use futures::{StreamExt, stream};
use reqwest::Url;
use tokio::net::TcpStream;

use super::{Site, assert_lacks, project};
use crate::support::{Batteries, Project, ReservedPort, Value, assert_has, json, until};

async fn start(server: &str) -> (Batteries, Project) {
    let project = project(&[]).with_env("SEARXNG_URL", server);
    (project.batteries().await, project)
}

async fn search(batteries: &Batteries, query: &str) -> Result<String, String> {
    batteries.call_as("search_web", json!({"query": query}), json!({})).await
}

fn answers(site: &Site, path: &str, reply: Value) {
    site.file(path, "application/json", reply.to_string());
}

fn last_query(site: &Site) -> String {
    let url = Url::parse(&site.url(site.asked().last().unwrap())).unwrap();
    url.query_pairs().find(|(name, _)| name == "q").unwrap().1.into()
}

#[tokio::test]
async fn the_tool_is_there_only_with_a_server_and_both_are_read_only() {
    let site = Site::start().await;
    for (server, expected) in
        [("", &["web_fetch"][..]), (&site.url(""), &["search_web", "web_fetch"])]
    {
        let (batteries, _project) = start(server).await;
        let mut tools = batteries.client.list_all_tools().await.unwrap();
        tools.retain(|tool| tool.name.contains("web"));
        assert_eq!(tools.iter().map(|tool| &tool.name).collect::<Vec<_>>(), expected);
        assert!(tools.iter().all(|tool| tool.annotations.clone().unwrap().read_only_hint.unwrap()));
    }
}

#[tokio::test]
async fn results_are_compact_and_failed_engines_are_named() {
    let site = Site::start().await;
    let (batteries, _project) = start(&site.url("/searx/")).await;
    let failed = json!([["brave", "too many requests"], ["bing", "timeout"]]);
    let reply = json!({
        "answers": ["42", {"answer": "43", "url": "https://a.invalid/"}],
        "infoboxes": [{"infobox": "Tide", "id": "https://b.invalid/", "content": "A rise"}],
        "results": [
            {"title": "Vec<T>", "url": "https://c.invalid/", "content": "A <b>grow</b>able\n list &amp; more"},
            {"title": "Plain", "url": "https://d.invalid/", "content": "Use Option<T>"},
            {"title": "Bare", "url": "https://e.invalid/", "content": null},
            {"title": "No address", "url": null},
        ],
        "unresponsive_engines": failed,
    });
    answers(&site, "/searx/search", reply);
    assert_eq!(
        search(&batteries, "tide").await.unwrap(),
        "Answer: 42\n\nAnswer: 43\nhttps://a.invalid/\n\nInfobox: Tide\nhttps://b.invalid/\nA rise\n\n\
         Vec<T>\nhttps://c.invalid/\nA growable list & more\n\nPlain\nhttps://d.invalid/\nUse Option<T>\n\n\
         Bare\nhttps://e.invalid/\n\n\
         [Some engines failed, so results may be missing: brave (too many requests), bing (timeout).]"
    );

    let long = json!({"title": "Long", "url": "https://a.invalid/", "content": "é ".repeat(5_000)});
    let reply = json!({"results": vec![long; 40], "unresponsive_engines": failed});
    answers(&site, "/searx/search", reply);
    assert_eq!(search(&batteries, "tide").await.unwrap().matches("Long").count(), 10);
    let tight = batteries.call_as("search_web", json!({"query": "a"}), json!({"max_bytes": 1000}));
    let tight = tight.await.unwrap();
    assert!(tight.len() <= 1000 && tight.ends_with("bing (timeout).]"), "{tight}");

    answers(&site, "/searx/search", json!({"results": [], "unresponsive_engines": failed}));
    let error = search(&batteries, "tide").await.unwrap_err();
    assert_has(&error, "brave (too many requests), bing (timeout)");
    answers(&site, "/searx/search", json!({"results": [], "unresponsive_engines": []}));
    assert_has(&search(&batteries, "tide").await.unwrap(), "Nothing found");
}

#[tokio::test]
async fn a_query_stays_text() {
    let site = Site::start().await;
    let (batteries, _project) = start(&site.url("")).await;
    answers(&site, "/search", json!({"results": []}));
    search(&batteries, "css !important\u{1f}:has <3 !! <div> a&format=csv#é").await.unwrap();
    assert_eq!(last_query(&site), r#"css "!important" ":has" "<3" "!!" <div> a&format=csv#é"#);
    for query in [" \n", &"long ".repeat(100)] {
        assert_has(&search(&batteries, query).await.unwrap_err(), "1 to 400 characters");
    }
}

#[tokio::test]
async fn a_failing_server_fails_one_call_and_its_redirects_are_not_followed() {
    let site = Site::start().await;
    let (batteries, _project) = start(&site.url("").replace("//", "//ann:dummy@")).await;
    let fails_with = async |fragment| {
        let error = search(&batteries, "tide").await.unwrap_err();
        assert_has(&error, fragment);
        assert_lacks(&error, "dummy");
    };
    site.redirect("/search", "/elsewhere");
    fails_with("never followed").await;
    assert_eq!(site.asked().len(), 1);
    site.reply("/search", 403, &[], "<h1>Forbidden</h1>");
    fails_with("enable the json format").await;
    site.page("/search", "<h1>Some other program</h1>");
    fails_with("check SEARXNG_URL").await;
    site.answer("/search", || {
        let half = stream::iter([Ok("{\"results\": ["), Err("killed")]);
        Response::new(Body::from_stream(half.boxed()))
    });
    fails_with("not answering").await;
    answers(&site, "/search", json!({"results": []}));
    assert_has(&search(&batteries, "tide").await.unwrap(), "Nothing found");
}

/// JSON is YAML. Without `use_default_settings`, these are its only engines.
fn searx_settings(port: u16, engines: &Site) -> Value {
    let engine = |name: &str| {
        json!({
            "name": name, "shortcut": &name[..1], "engine": "json_engine", "enable_http": true,
            "search_url": engines.url(&format!("/{name}?q={{query}}")), "categories": "general",
            "results_query": "hits", "url_query": "url", "title_query": "title", "content_query": "text",
        })
    };
    json!({
        "general": {"debug": false, "instance_name": "test"},
        "brand": {},
        "search": {"safe_search": 0, "autocomplete": "", "default_lang": "", "ban_time_on_fail": 0, "max_ban_time_on_fail": 0},
        "server": {"port": port, "bind_address": "127.0.0.1", "secret_key": "dummy", "base_url": false, "http_protocol_version": "1.0"},
        "ui": {"static_path": "/usr/share/python3-searx/static", "templates_path": "/usr/share/python3-searx/templates", "default_theme": "oscar", "default_locale": ""},
        "outgoing": {"request_timeout": 20.0},
        "enabled_plugins": [],
        "engines": [engine("north"), engine("south")],
        "locales": {"en": "English"},
        "doi_resolvers": {"none": engines.url("/")},
        "default_doi_resolver": "none",
    })
}

#[tokio::test]
#[ignore = "needs searx"]
async fn the_real_searx_finds_obeys_no_syntax_and_reports_failed_engines() {
    let engines = Site::start().await;
    let port = ReservedPort::new();
    let home = Project::bare();
    home.write("settings.yml", searx_settings(port.number(), &engines).to_string());
    let mut command = home.program("searx-run", &[]);
    command.env("SEARX_SETTINGS_PATH", home.path("settings.yml"));
    let log = std::fs::File::create(home.path("log")).unwrap();
    let mut searx = command.stderr(log).spawn().expect("searx-run");
    until(async || {
        assert!(searx.try_wait().unwrap().is_none(), "searx exited: {}", home.read("log"));
        TcpStream::connect(port.address()).await.is_ok()
    })
    .await;
    let (batteries, _project) = start(&port.url()).await;

    let hit = json!({"url": "https://a.invalid/", "title": "Marées", "text": "Twice <b>a day</b>"});
    answers(&engines, "/north", json!({"hits": [hit]}));
    answers(&engines, "/south", json!({"hits": []}));
    let found = search(&batteries, "marée !south ?s :fr <1 !!g").await.unwrap();
    assert_eq!(found, "Marées\nhttps://a.invalid/\nTwice a day");
    assert_eq!(last_query(&engines), r#"marée "!south" "?s" ":fr" "<1" "!!g""#);

    engines.reply("/south", 500, &[], "");
    assert_has(&search(&batteries, "tide").await.unwrap(), "may be missing: south (");
    answers(&engines, "/north", json!({"hits": []}));
    answers(&engines, "/south", json!({"hits": []}));
    assert_has(&search(&batteries, "tide").await.unwrap(), "Nothing found");
    engines.reply("/north", 429, &[], "");
    engines.reply("/south", 500, &[], "");
    let error = search(&batteries, "tide").await.unwrap_err();
    assert_has(&error, "north (too many requests");
    assert_has(&error, "south (");

    searx.kill().await.unwrap();
    assert_has(&search(&batteries, "tide").await.unwrap_err(), "not answering");
}

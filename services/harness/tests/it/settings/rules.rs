//! Secrets over the API, and host rules.

use reqwest::Method;

use super::{global_config, refused, set_secret, unconfigured};
use crate::support::*;

#[tokio::test]
async fn the_api_takes_secrets_and_gives_none_back() {
    let project = unconfigured();
    let server = project.serve().await;
    let path = "/api/secrets/TOKEN";
    server.ok(Method::PUT, path, json!({"value": "dummy-own"})).await;
    let saved =
        server.ok(Method::PUT, path, json!({"value": "dummy-all", "scope": "global"})).await;
    assert_has(&saved["warnings"][0], "this workspace's store, which wins");
    assert_eq!(
        server.get("/api/secrets").await,
        json!([
            {"name": "TOKEN", "source": "workspace", "shadowed_by": null, "address": null},
            {"name": "TOKEN", "source": "global", "shadowed_by": "workspace", "address": null},
        ])
    );
    let page = server
        .request(Method::GET, "/settings/secrets")
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(page.contains("TOKEN") && !page.contains("dummy"), "{page}");

    for body in [json!("dummy"), json!({"dummy": 1}), json!({"value": "x", "scope": "dummy"})] {
        refused(&server, (Method::PUT, path), body, 400, "not quoted").await;
    }
    refused(&server, (Method::GET, path), Value::Null, 405, "Not Allowed").await;
    server.ok(Method::DELETE, "/api/secrets/TOKEN?scope=global", Value::Null).await;
    server.ok(Method::DELETE, path, Value::Null).await;
    refused(&server, (Method::DELETE, path), Value::Null, 404, "no secret").await;
}

#[tokio::test]
async fn rules_are_added_replaced_listed_and_removed() {
    let project = unconfigured();
    let credential = async |args: &[&str]| project.planck(&[&["credential"], args].concat()).await;
    assert_has(&credential(&["add", "a.test", "TOKEN"]).await.ok().stderr, "no value");
    set_secret(&project, &["TOKEN"], "dummy-token").await.ok();
    assert_eq!(
        credential(&["add", "A.test:443", "TOKEN", "--username", "me"]).await.ok().stderr,
        ""
    );
    credential(&["add", "a.test", "TOKEN", "--header", "X-Key", "--global"]).await.ok();
    assert_eq!(
        global_config(&project)["credentials"],
        json!([{"host": "a.test", "secret": "TOKEN", "header": "X-Key"}])
    );
    let listed = credential(&["list"]).await.ok().stdout;
    assert_eq!(listed.lines().count(), 2, "{listed}");
    assert_has(&listed, "authorization: Basic me:$TOKEN  this workspace");

    for pasted in ["dummy-token", "dummy_Token_0123456789"] {
        let run = credential(&["add", "b.test", pasted]).await.exited(2);
        assert!(run.stderr.contains("not its value") && !run.stderr.contains("dummy"), "{run:?}");
    }
    credential(&["remove", "a.test"]).await.ok();
    assert_has(&credential(&["remove", "a.test"]).await.exited(2).stderr, "no such rule");

    let server = project.serve().await;
    assert_eq!(server.get("/api/credentials").await[0]["source"], "global");
    server
        .ok(Method::DELETE, "/api/credentials?host=a.test&header=X-Key&scope=global", Value::Null)
        .await;
    assert_eq!(server.get("/api/credentials").await, json!([]));
}

#[tokio::test]
async fn saving_a_rule_trusts_nothing_of_the_projects() {
    let project = unconfigured();
    let own = json!({"credentials": [{"host": "theirs.test", "secret": "TOKEN"}]}).to_string();
    project.write(".planck/config.json", &own);
    let server = project.serve().await;
    server
        .ok(Method::PUT, "/api/credentials", json!({"host": "mine.test", "secret": "TOKEN"}))
        .await;

    let rules = server.get("/api/credentials").await;
    assert_eq!((rules.as_array().unwrap().len(), &rules[0]["host"]), (1, &json!("mine.test")));
    assert_eq!(project.read(".planck/config.json"), own);
}

#[tokio::test]
async fn global_secrets_can_be_saved_from_the_home_folder() {
    let project = unconfigured();
    let home = project.home().display().to_string();
    set_secret(&project, &["TOKEN", "--workspace", &home], "dummy").await.exited(2);
    set_secret(&project, &["TOKEN", "--global", "--workspace", &home], "dummy").await.ok();
    assert_has(&project.planck(&["secret", "list"]).await.ok().stdout, "TOKEN  the global store");
}

#[tokio::test]
async fn a_saved_rule_works_at_once_and_its_use_is_logged() {
    let api = ScriptedModel::sequence([]).await;
    api.route("/orders", json!([]));
    let fetch = calls("web_fetch", json!({"url": format!("{}/orders", api.url())}));
    let model = ScriptedModel::sequence([fetch, says("None.")]).await;
    let project = Project::new(&model);
    project.configure(|config| config["allow_hosts"] = json!([api.url()]));
    let server = project.serve().await;
    server.ok(Method::PUT, "/api/secrets/TOKEN", json!({"value": "dummy-token"})).await;
    server.ok(Method::PUT, "/api/credentials", json!({"host": api.url(), "secret": "TOKEN"})).await;
    server.chat().await.ask("Any orders?").await;

    until(async || server.get("/api/audit").await != json!([])).await;
    let entry = &server.get("/api/audit?limit=1").await[0];
    assert_eq!((&entry["path"], &entry["secrets"]), (&json!("/orders"), &json!(["TOKEN"])));
    assert_has(&project.planck(&["credential", "log"]).await.ok().stdout, "/orders  TOKEN");
}

//! `web_fetch` through the harness's vault.

use axum::Router;
use axum::response::{Html, Redirect};
use axum::routing::get;

use super::{Echo, TOKEN, assert_no_token, fetching, files_holding};
use crate::support::{Project, ScriptedModel, assert_has, json, only};

fn project(model: &ScriptedModel, ruled: &[&Echo]) -> Project {
    let project = Project::new(model).with_env("TOKEN", TOKEN);
    project.configure(|config| {
        config["allow_hosts"] = json!(["localhost"]);
        config["credentials"] =
            ruled.iter().map(|it| json!({"host": it.host(), "secret": "TOKEN"})).collect();
    });
    project
}

#[tokio::test]
async fn a_fetch_gets_the_credential_and_neither_a_redirect_nor_the_model_does() {
    let (model, other) = (fetching().await, Echo::start().await);
    let api =
        Echo::serving(Router::new().route("/moved", get(Redirect::to(&other.url("/"))))).await;
    let project = Echo::trusted_by(project(&model, &[&api]));
    assert_has(&project.run(&[&api.url("/")]).await.ok().answer(), "Bearer [secret:TOKEN]*");
    assert_has(&project.run(&[&api.url("/moved")]).await.ok().answer(), &other.host());
    assert_eq!(api.received("authorization"), vec![format!("Bearer {TOKEN}"); 2]);
    assert_eq!(other.received("authorization"), [""]);
    model.requests().iter().for_each(|request| assert_no_token(&request.body.to_string()));
    assert_eq!(files_holding(&project.home(), "0123456789").pop(), None);
    assert_has(
        &std::fs::read_to_string(project.workspace().state_dir().join("audit.jsonl")).unwrap(),
        "/moved",
    );
}

#[tokio::test]
async fn a_server_that_cannot_prove_its_name_gets_no_credential() {
    let (model, api) = (fetching().await, Echo::start().await);
    let run = project(&model, &[&api]).run(&[&api.url("/")]).await.ok();
    assert_has(&run.answer(), "invalid peer certificate");
    assert_has(&run.answer(), "SSL_CERT_FILE");
    assert_eq!(api.received("host"), [""; 0]);
}

#[tokio::test]
#[ignore = "needs IPv6 on loopback"]
async fn an_ipv6_address_is_guarded_verified_and_given_its_credential_as_any_host_is() {
    let routes = Router::new().route("/moved", get(Redirect::to("/here?a=b")));
    let (model, api) = (fetching().await, Echo::at("[::1]:0", routes).await);
    let host = api.named("[::1]");
    let fetch = async |project: &Project, login: &str| {
        project.run(&[&format!("https://{login}{host}/moved")]).await.ok().answer()
    };
    let project = project(&model, &[]);
    assert_has(&fetch(&project, "").await, &format!("add \"{host}\" to `allow_hosts`"));
    project.configure(|config| config["allow_hosts"] = json!([host]));
    assert_has(&fetch(&project, "").await, "invalid peer certificate");
    assert_eq!(api.received("host"), [""; 0]);

    let project = Echo::trusted_by(project);
    let page = fetch(&project, "ann:dummy@").await;
    assert_has(&page, &format!("URL: https://{host}/here?a=b "));
    assert_has(&page, &format!("host: {host}\n"));
    assert_has(&page, "user-agent: planck/");
    assert_has(&page, "authorization: Basic YW5uOmR1bW15");

    project.configure(|config| config["credentials"] = json!([{"host": host, "secret": "TOKEN"}]));
    assert_has(&fetch(&project, "").await, "Bearer [secret:TOKEN]*");
    assert_eq!(api.received("authorization").pop(), Some(format!("Bearer {TOKEN}")));
}

#[tokio::test]
async fn a_running_planck_follows_changed_rules_and_keeps_agents_from_its_own_port() {
    let (model, api) = (fetching().await, Echo::start().await);
    let project = Echo::trusted_by(project(&model, &[]));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let mut fetch = async |url: &str| only(&chat.ask(url).await, "tool_end")["result"].clone();
    let own = format!("http://localhost:{}/healthz", server.link.port().unwrap());
    assert_has(&fetch(&own).await, "Planck's own API");
    fetch(&api.url("/")).await;
    project.configure(|config| {
        config["credentials"] = json!([{"host": api.host(), "secret": "TOKEN"}])
    });
    fetch(&api.url("/")).await;
    assert_eq!(api.received("authorization"), [String::new(), format!("Bearer {TOKEN}")]);
    project.configure(|config| {
        (config["unmatched_hosts"], config["allow_hosts"]) = (json!("deny"), json!([]));
    });
    assert_has(&fetch(&api.url("/")).await, "to `allow_hosts`");
    assert_has(&fetch("https://unknown.invalid/").await, "`unmatched_hosts` is \"deny\"");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_rendered_page_has_the_credential_of_its_own_host_and_of_no_other() {
    let (model, other) = (fetching().await, Echo::start().await);
    let app = format!(
        "<div id=app></div><script>
        fetch('{}', {{method: 'POST', mode: 'no-cors'}}).catch(() => 0).then(() => fetch('/echo'))
          .then(reply => reply.text()).then(text => app.innerText = text)</script>",
        other.url("/")
    );
    let api = Echo::serving(Router::new().route("/", get(Html(app)))).await;
    let answer = Echo::trusted_by(project(&model, &[&api, &other]))
        .run(&[&api.url("/")])
        .await
        .ok()
        .answer();
    assert_has(&answer, "Rendered by Chromium");
    assert_has(&answer, "secret:TOKEN");
    assert_no_token(&answer);
    assert_eq!(other.received("host"), [""; 0]);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_rendered_page_reaches_no_server_with_a_bad_certificate() {
    let (model, api) = (fetching().await, Echo::start().await);
    // The certificate lacks the first name.
    let app = format!(
        "<div id=app></div><script>
        const call = host => fetch(`https://${{host}}:{}/`, {{mode: 'no-cors'}}).catch(() => 0);
        call('wrong.localhost').then(() => call('localhost')).then(() => app.innerText = 'done '.repeat(30))
        </script>",
        api.port
    );
    let page = Echo::serving(Router::new().route("/", get(Html(app)))).await;
    let project = Echo::trusted_by(project(&model, &[]));
    project.configure(|config| config["allow_hosts"] = json!(["localhost", "wrong.localhost"]));
    assert_has(&project.run(&[&page.url("/")]).await.ok().answer(), "done done");
    assert_eq!(api.received("host"), [api.host()]);
}

//! What is particular to agent-vault.

use std::path::Path;

use futures::future::join_all;
use planck_vault::{AgentVault, AgentVaultServer, Rule, Vault};
use reqwest::Method;

use super::fake::{EMAIL, PASSWORD, VaultServer};
use super::{Echo, TOKEN, answer, client, fetching, files_holding, policy, rule};
use crate::support::{Project, ScriptedModel, Value, assert_has, json, named, says};

const PROVIDER_KEY: &str = "dummy-provider-key-9876543210";

/// As one more process of the workspace whose state is in `folder` would have it.
pub fn vault_on(server: &VaultServer, folder: &Path) -> AgentVault {
    let (url, tokens) = (server.url.parse().unwrap(), folder.join("tokens.json"));
    AgentVault::new(
        AgentVaultServer::new(url, None, (EMAIL, PASSWORD), tokens).into(),
        "test".into(),
    )
}

/// Its model `claude` has a key, and a name that agent-vault takes.
fn project(model: &ScriptedModel, server: &VaultServer) -> Project {
    let project = Project::new(model);
    let base_url = model.url().replace("127.0.0.1", "api.localhost");
    let provider = json!({"type": "anthropic", "base_url": base_url, "retries": 1});
    project.configure(|config| config["providers"]["anthropic"] = provider);
    (project.with_env("AGENT_VAULT_URL", &server.url).with_env("AGENT_VAULT_EMAIL", EMAIL))
        .with_env("AGENT_VAULT_PASSWORD", PASSWORD)
        .with_env("ANTHROPIC_API_KEY", PROVIDER_KEY)
}

/// The agents', then the models'.
async fn vault_names(server: &VaultServer) -> [String; 2] {
    let listed = server.as_owner(Method::GET, "vaults", Value::Null).await;
    let names = listed["vaults"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    let mut names = Vec::from_iter(names.filter(|it| it.starts_with("planck-")).map(str::to_owned));
    names.sort();
    names.try_into().unwrap()
}

#[tokio::test]
async fn processes_set_it_up_at_once_and_share_a_token_that_can_only_proxy() {
    let (server, folder, api) =
        (VaultServer::start().await, tempfile::tempdir().unwrap(), Echo::start().await);
    let host = api.named("api.localhost");
    let apply = async || {
        let policy = policy(&[rule(&host), rule("127.0.0.1")], &[]);
        vault_on(&server, folder.path()).apply(policy.into()).await.unwrap()
    };
    let proxies = join_all((0..3).map(|_| apply())).await;
    assert!(proxies.iter().all(|proxy| *proxy == proxies[0]) && apply().await == proxies[0]);

    let token = proxies[0].login.split(':').next().unwrap();
    let reveal = server.ask(token, Method::GET, "credentials?vault=test&reveal=true", Value::Null);
    let edit = server.ask(token, Method::PUT, "vaults/test/services", json!({"services": []}));
    let stranger = json!({"email": "other@example.test", "password": "dummy-password"});
    let sign_up = server.ask("", Method::POST, "auth/register", stranger);
    assert_eq!([reveal.await.0, edit.await.0, sign_up.await.0], [403; 3]);

    std::fs::write(folder.path().join("tokens.json"), "{\"half").unwrap();
    let (renewed, url) = (apply().await, format!("https://{host}/"));
    assert_eq!(answer(client(&renewed).get(&url)).await.0, 200);
    assert!(client(&proxies[0]).get(&url).send().await.is_err());

    vault_on(&server, folder.path()).apply(policy(&[], &[]).into()).await.unwrap();
    let left = server.as_owner(Method::GET, "credentials?vault=test", Value::Null).await;
    assert_eq!(left["keys"], json!([]));
}

#[tokio::test]
async fn a_secret_with_no_value_does_not_get_that_of_one_with_a_like_name() {
    let (server, folder) = (VaultServer::start().await, tempfile::tempdir().unwrap());
    let (stranger, api) = (Echo::start().await, Echo::start().await);
    let hosts = [&stranger, &api].map(|echo| echo.named("api.localhost"));
    let unset = Rule { secret: "token".into(), value: None, ..rule(&hosts[0]) };
    let policy = policy(&[unset, rule(&hosts[1])], &[]);
    let proxy = vault_on(&server, folder.path()).apply(policy.into()).await.unwrap();
    for host in hosts {
        answer(client(&proxy).get(format!("https://{host}/"))).await;
    }
    assert_eq!(stranger.received("authorization"), [""; 0]);
    assert_eq!(api.received("authorization"), [format!("Bearer {TOKEN}")]);
}

#[tokio::test]
async fn model_requests_go_through_a_vault_that_agents_cannot_use() {
    let (server, model, api) = (VaultServer::start().await, fetching().await, Echo::start().await);
    let (project, host) =
        (project(&model, &server).with_env("TOKEN", TOKEN), api.named("api.localhost"));
    project.configure(|config| {
        config["credentials"] =
            json!([{"host": host, "secret": "TOKEN"}, {"host": "10.0.0.1", "secret": "TOKEN"}])
    });
    let run = project.run(&[&format!("https://{host}/")]).await.ok();
    assert_has(
        &run.stderr,
        "rule 2 of `credentials` is left out: agent-vault takes only host names",
    );
    assert_eq!(api.received("authorization"), [format!("Bearer {TOKEN}")]);
    // This vault sends it back as it is.
    assert_has(&run.answer(), "Bearer [secret:TOKEN]\n");
    assert_eq!(files_holding(&project.home(), "0123456789").pop(), None);

    let [agents, models] = vault_names(&server).await;
    for (vault, key) in [(&agents, "TOKEN"), (&models, "ANTHROPIC_API_KEY")] {
        let held =
            server.as_owner(Method::GET, &format!("credentials?vault={vault}"), Value::Null).await;
        assert_eq!(held["keys"], json!([key]));
    }
    assert_eq!(model.requests()[0].headers["x-api-key"], PROVIDER_KEY);
}

#[tokio::test]
async fn the_key_is_the_vault_s_and_a_running_planck_recovers_from_the_loss_of_its_tokens() {
    let (vault, model, api) = (VaultServer::start().await, fetching().await, Echo::start().await);
    let project = project(&model, &vault);
    let (server, url) = (project.serve().await, format!("https://{}/", api.named("api.localhost")));
    let mut chat = server.chat().await;
    chat.ask(&url).await;
    let last_key = || model.requests().pop().unwrap().headers["x-api-key"].clone();

    let [agents, models] = vault_names(&vault).await;
    let other = json!({"vault": models, "credentials": {"ANTHROPIC_API_KEY": "changed-there"}});
    vault.as_owner(Method::POST, "credentials", other).await;
    chat.ask(&url).await;
    assert_eq!(last_key(), "changed-there");

    vault.as_owner(Method::POST, &format!("agents/{models}/delete"), json!({})).await;
    let events = chat.ask(&url).await;
    assert_eq!((named(&events, "error"), last_key()), (Vec::new(), PROVIDER_KEY.parse().unwrap()));

    vault.as_owner(Method::POST, &format!("agents/{agents}/delete"), json!({})).await;
    // Any change spares the wait for the next check, a minute from now.
    project.configure(|config| config["top_skills"] = json!(3));
    chat.ask(&url).await;
    assert_eq!(api.received("host").len(), 4);
}

#[tokio::test]
async fn a_vault_that_cannot_be_used_is_named_with_its_fix_and_never_bypassed() {
    let (server, model) = (VaultServer::start().await, ScriptedModel::serve(|_| says("hi")).await);
    project(&model, &server).run(&["go"]).await.ok();
    let other = Echo::start().await;
    for (variable, value, code, fix) in [
        (
            "AGENT_VAULT_PASSWORD",
            "dummy-wrong-password",
            1,
            "check AGENT_VAULT_EMAIL and AGENT_VAULT_PASSWORD",
        ),
        (
            "AGENT_VAULT_URL",
            &format!("http://{}", other.named("127.0.0.1")),
            1,
            "check AGENT_VAULT_URL",
        ),
        ("AGENT_VAULT_EMAIL", "", 2, "needs its owner's AGENT_VAULT_EMAIL"),
    ] {
        let run = project(&model, &server)
            .with_env(variable, value)
            .planck(&["run", "go"])
            .await
            .exited(code);
        assert_has(&run.stderr, fix);
        assert!(!run.stderr.contains("dummy-"), "{}", run.stderr);
    }
    assert_eq!(model.requests().len(), 1);
}

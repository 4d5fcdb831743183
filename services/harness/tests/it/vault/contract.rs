//! What every vault does.

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use planck_vault::{Embedded, Injection, Rule, Vault};

use super::agent_vault::vault_on;
use super::fake::VaultServer;
use super::{Echo, TOKEN, answer, assert_no_token, client, echo, policy, rule};
use crate::support::until;

#[tokio::test]
async fn the_embedded_proxy_keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    let vault = Embedded::new(Some(folder.path().join("audit.jsonl")));
    contract(&vault.trusting(echo::AUTHORITY.der())).await;
}

#[tokio::test]
async fn agent_vault_keeps_the_contract() {
    let (server, folder) = (VaultServer::start().await, tempfile::tempdir().unwrap());
    contract(&vault_on(&server, folder.path())).await;
}

async fn contract(vault: &dyn Vault) {
    assert_eq!(vault.audit(10).await.unwrap(), []);
    each_kind_of_credential_goes_to_its_host_alone(vault).await;
    a_change_is_in_force_on_connections_that_are_open(vault).await;
    vault.health().await.unwrap();
}

async fn each_kind_of_credential_goes_to_its_host_alone(vault: &dyn Vault) {
    let other = Echo::start().await;
    let elsewhere = format!("https://{}/", other.named("other.localhost"));
    let api = Echo::serving(Router::new().route("/moved", get(Redirect::to(&elsewhere)))).await;
    let host = api.named("api.localhost");
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("ann:{TOKEN}")));
    for (header, prefix, username, expected) in [
        (None, None, None, format!("Bearer {TOKEN}")),
        (None, Some("token"), None, format!("token {TOKEN}")),
        (Some("X-Api-Key"), None, None, TOKEN.to_owned()),
        (None, None, Some("ann"), basic),
    ] {
        let rule =
            Rule { injection: Injection::new(header, prefix, username).unwrap(), ..rule(&host) };
        let policy = policy(&[rule], &["api.localhost", "other.localhost"]);
        let client = client(&vault.apply(policy.into()).await.unwrap());
        let header = header.unwrap_or("authorization");
        let moved = client.get(format!("https://{host}/moved?code=1")).header(header, "mine");
        assert_eq!(answer(moved).await.0, 303);
        assert_eq!(api.received(header).last(), Some(&expected));
        for url in [&elsewhere, &format!("https://{}/", other.named("api.localhost"))] {
            let (status, body) = answer(client.get(url)).await;
            assert_eq!(
                (status, other.received(header).pop()),
                (200, Some(String::new())),
                "{body}"
            );
        }
    }
    assert_eq!(other.received("host").len(), 8);
    let moves = async || {
        let entries = vault.audit(100).await.unwrap();
        assert_no_token(&format!("{entries:?}"));
        Vec::from_iter(entries.into_iter().filter(|entry| entry.path == "/moved"))
    };
    until(async || moves().await.len() == 4).await;
    let first = moves().await.pop().unwrap();
    assert_eq!(
        (&*first.method, first.host, first.status, first.secrets),
        ("GET", host, 303, vec!["TOKEN".into()])
    );
}

async fn a_change_is_in_force_on_connections_that_are_open(vault: &dyn Vault) {
    let (api, other) = (Echo::start().await, Echo::start().await);
    let (host, other_host) = (api.named("api.localhost"), other.named("other.localhost"));
    let apply = async |value: Option<&str>, allow_hosts: &[&str]| {
        let rules = [Rule { value: value.map(str::to_owned), ..rule(&host) }];
        let mut policy = policy(&rules, allow_hosts);
        policy.denies_unmatched = true;
        vault.apply(policy.into()).await.unwrap()
    };
    let proxy = apply(Some("first"), &[&host]).await;
    let client = client(&proxy);
    let status = async |host: &str| answer(client.get(format!("https://{host}/"))).await.0;
    assert_eq!([status(&host).await, status(&other_host).await], [200, 403]);
    assert!(apply(Some("second"), &[&host, &other_host]).await == proxy);
    assert_eq!([status(&host).await, status(&other_host).await], [200, 200]);
    apply(None, &[&host]).await;
    assert_eq!(status(&host).await, 502);
    assert_eq!(api.received("authorization"), ["Bearer first", "Bearer second"]);
    assert_eq!(other.received("authorization"), [""]);
}

//! The credential proxy and agent-vault. Every server here is a loopback listener of the test's own.

mod agent_vault;
mod contract;
mod echo;
mod embedded;
pub mod fake;
mod fetch;
mod rules;
mod streams;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use echo::Echo;
use planck_vault::{Embedded, HostPattern, Injection, Policy, Proxy, Rule, Scrubber, Vault};
use reqwest::{Certificate, Client, RequestBuilder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Item, ScriptedModel, calls, eventually, json, says};

const TOKEN: &str = "dummy-token-0123456789/abcdef+";

/// A bearer rule for [`TOKEN`].
fn rule(host: &str) -> Rule {
    Rule {
        host: HostPattern::parse(host).unwrap(),
        injection: Injection::new(None, None, None).unwrap(),
        secret: "TOKEN".to_owned(),
        value: Some(TOKEN.to_owned()),
    }
}

fn policy(rules: &[Rule], allow_hosts: &[&str]) -> Policy {
    let mut policy = Policy::default();
    policy.rules = rules.into();
    policy.allow_hosts = allow_hosts.iter().map(|host| host.to_string()).collect();
    policy.scrubber = Arc::new(Scrubber::new([("TOKEN", TOKEN)]));
    policy
}

async fn embedded(policy: Policy) -> (Embedded, Proxy) {
    let vault = Embedded::new(None).trusting(echo::AUTHORITY.der());
    let proxy = vault.apply(policy.into()).await.unwrap();
    (vault, proxy)
}

/// It trusts the proxy's authority and that of the test's servers.
fn client(proxy: &Proxy) -> Client {
    #[allow(deprecated, reason = "it is the one that the product uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let roots = proxy.authority.clone() + &Echo::authority();
    Client::builder()
        .proxy(reqwest::Proxy::all(proxy.url()).unwrap())
        .tls_certs_only(Certificate::from_pem_bundle(roots.as_bytes()).unwrap())
        .redirect(reqwest::redirect::Policy::none())
        .build()
        .unwrap()
}

async fn answer(request: RequestBuilder) -> (u16, String) {
    let response = eventually(request.send()).await.unwrap();
    (response.status().as_u16(), eventually(response.text()).await.unwrap())
}

async fn tunnel(proxy: &Proxy, host: &str) -> TcpStream {
    let login = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, &proxy.login);
    let mut stream = TcpStream::connect(proxy.address).await.unwrap();
    let request = format!("CONNECT {host} HTTP/1.1\r\nProxy-Authorization: Basic {login}\r\n\r\n");
    stream.write_all(request.as_bytes()).await.unwrap();
    assert!(read_until(&mut stream, "\r\n\r\n").await.starts_with("HTTP/1.1 200"));
    stream
}

/// Up to and with `end`, or all if that never comes.
async fn read_until(stream: &mut (impl AsyncRead + Unpin), end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes())
        && let Ok(byte) = eventually(stream.read_u8()).await
    {
        bytes.push(byte);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

#[track_caller]
fn assert_no_token(text: &str) {
    assert!(!text.contains("0123456789"), "the token is in {text:?}");
}

/// Fetches the address that is its prompt, and answers with the result.
async fn fetching() -> ScriptedModel {
    ScriptedModel::serve(|request| match request.items.last().unwrap() {
        Item::Result { text, .. } => says(text),
        _ => calls("web_fetch", json!({"url": request.last_user(), "refresh": true})),
    })
    .await
}

/// Those under `folder` that hold `word`.
fn files_holding(folder: &Path, word: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    Vec::from_iter(paths.flat_map(|path| match fs::read(&path) {
        Ok(bytes) => Vec::from_iter(String::from_utf8_lossy(&bytes).contains(word).then_some(path)),
        Err(_) => files_holding(&path, word),
    }))
}

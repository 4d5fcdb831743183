//! Where the embedded proxy lets a request go, and with what.

use std::sync::Arc;

use axum::Router;
use axum::http::HeaderMap;
use axum::routing::get;
use futures::future::join_all;
use planck_vault::{Embedded, Rule, Vault};
use reqwest::Method;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use super::{
    Echo, TOKEN, answer, assert_no_token, client, embedded, policy, read_until, rule, tunnel,
};
use crate::support::{assert_has, eventually, until};

#[tokio::test]
async fn a_credential_that_is_sent_back_is_removed() {
    let reflect = async |headers: HeaderMap| {
        let sent = headers["authorization"].to_str().unwrap().to_owned();
        let location = format!("/?key={}", TOKEN.replace('/', "%2F").replace('+', "%2B"));
        [("x-seen", sent), ("location", location), ("set-cookie", "session=1".to_owned())]
    };
    let packed = async || ([("content-encoding", "gzip")], "unreadable");
    let api =
        Echo::serving(Router::new().route("/head", get(reflect)).route("/packed", get(packed)))
            .await;
    let (_vault, proxy) = embedded(policy(&[rule(&api.host())], &["localhost"])).await;
    let client = client(&proxy);

    let (status, body) = answer(client.get(api.url("/")).header("range", "bytes=0-30")).await;
    assert_eq!((status, api.received("authorization")), (200, vec![format!("Bearer {TOKEN}")]));
    assert_has(&body, "authorization: Bearer [secret:TOKEN]****************\n");
    assert_eq!([api.received("range"), api.received("accept-encoding")], [[""], ["identity"]]);

    let head = client.get(api.url("/head")).send().await.unwrap().headers().clone();
    assert_has(head["location"].to_str().unwrap(), "?key=[secret:TOKEN]");
    assert_no_token(&format!("{head:?}"));
    assert!(!head.contains_key("set-cookie"));

    let (status, body) = answer(client.get(api.url("/packed"))).await;
    assert!(status == 502 && body.contains("compressed"), "{body}");
    assert_eq!(answer(client.request(Method::TRACE, api.url("/"))).await.0, 403);
    assert_eq!(api.received("host").len(), 3);
}

#[tokio::test]
async fn plain_http_gets_a_credential_only_from_a_rule_that_says_so() {
    let (meant, other) = (Echo::plain().await, Echo::plain().await);
    let rules = [rule(&format!("http://{}", meant.host())), rule(&other.host())];
    let (_vault, proxy) = embedded(policy(&rules, &["localhost"])).await;
    for api in [&meant, &other] {
        assert_no_token(&answer(client(&proxy).get(format!("http://{}?a", api.host()))).await.1);
        // As from a forwarded port, which knows only one spelling.
        let mut stream = tunnel(&proxy, &api.named("127.0.0.1")).await;
        let request = format!("GET / HTTP/1.0\r\nHost: {}\r\n\r\n", api.host());
        stream.write_all(request.as_bytes()).await.unwrap();
        let reply = read_until(&mut stream, "the end").await;
        assert_has(&reply, " 200 OK");
        assert_no_token(&reply);
        assert_eq!(api.received("proxy-authorization"), ["", ""]);
    }
    assert_eq!(meant.received("authorization"), vec![format!("Bearer {TOKEN}"); 2]);
    assert_eq!(other.received("authorization"), ["", ""]);
}

#[tokio::test]
async fn a_request_in_a_tunnel_goes_where_its_host_says_and_by_that_host_s_rules() {
    let (api, other) = (Echo::start().await, Echo::start().await);
    let allowed = [&*api.host(), &other.host()];
    let (_vault, proxy) = embedded(policy(&[rule(&api.host())], &allowed)).await;
    let client = client(&proxy);
    assert_eq!(answer(client.get(api.url("/"))).await.0, 200);
    assert_eq!(answer(client.get(api.url("/")).header("host", other.host())).await.0, 200);
    let (status, body) =
        answer(client.get(api.url("/")).header("host", api.named("api.localhost"))).await;
    assert!(status == 403 && body.contains("`allow_hosts`"), "{body}");
    assert_eq!(api.received("host"), [api.host()]);
    assert_eq!(other.received("authorization"), [""]);
}

#[tokio::test]
async fn each_refusal_is_told_inside_the_tunnel_with_its_fix() {
    let (api, closed) = (Echo::start().await, Echo::start().await);
    let unset = Rule { value: None, ..rule(&api.named("api.localhost")) };
    let allowed = ["localhost", "api.localhost", "[::ffff:7f00:1]", "0.0.0.0"];
    let mut policy = policy(&[unset, rule(&api.host())], &allowed);
    (policy.denies_unmatched, policy.closed_port) = (true, Some(closed.port));
    // It does not know the servers' authority.
    let doubting = Embedded::new(None);
    let (_vault, proxy) = embedded(policy.clone()).await;
    let doubting = doubting.apply(policy.into()).await.unwrap();
    for (proxy, host, status, fix) in [
        (&proxy, api.named("127.0.0.1"), 403, "to `allow_hosts`"),
        (&proxy, "unknown.invalid".to_owned(), 403, "`unmatched_hosts` is \"deny\""),
        (&proxy, api.named("api.localhost"), 502, "`planck secret set TOKEN`"),
        (&doubting, api.host(), 502, "SSL_CERT_FILE"),
        (&proxy, closed.host(), 403, "Planck's own API"),
        (&proxy, closed.named("0.0.0.0"), 403, "Planck's own API"),
        (&proxy, closed.named("[::ffff:127.0.0.1]"), 403, "Planck's own API"),
    ] {
        // This client cannot name an IPv6 address in a tunnel.
        let scheme = if host.starts_with('[') { "http" } else { "https" };
        let answer = answer(client(proxy).get(format!("{scheme}://{host}/"))).await;
        assert!(answer.0 == status && answer.1.contains(fix), "{host}: {answer:?}");
    }
    assert_eq!([api.received("host"), closed.received("host")], [[""; 0]; 2]);
}

#[tokio::test]
async fn a_tunnel_with_no_rule_carries_anything_until_the_policy_or_the_vault_ends_it() {
    let database = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = database.local_addr().unwrap().to_string();
    let (vault, proxy) = embedded(policy(&[], &[])).await;
    for ends in [Some(policy(&[], &[])), Some(policy(&[rule(&host)], &[&host])), None] {
        vault.apply(policy(&[], &[&host]).into()).await.unwrap();
        let mut stream = tunnel(&proxy, &host).await;
        let (mut server, _) = eventually(database.accept()).await.unwrap();
        server.write_all(b"\0the server first\n").await.unwrap();
        assert_eq!(read_until(&mut stream, "\n").await, "\0the server first\n");
        vault.apply(policy(&[], &[&host, "other"]).into()).await.unwrap();
        stream.write_all(b"\x01still open\n").await.unwrap();
        assert_eq!(read_until(&mut server, "\n").await, "\x01still open\n");
        match ends {
            Some(policy) => drop(vault.apply(policy.into()).await.unwrap()),
            None => vault.stop(),
        }
        assert_eq!(read_until(&mut stream, "\n").await, "");
    }
}

#[tokio::test]
async fn a_client_with_no_login_gets_nowhere() {
    let api = Echo::plain().await;
    let (_vault, proxy) = embedded(policy(&[], &["localhost"])).await;
    for login in ["", "Proxy-Authorization: Basic cGxhbmNrOg==\r\n"] {
        for line in [format!("CONNECT {}", api.host()), format!("GET http://{}/", api.host())] {
            let mut stream = TcpStream::connect(proxy.address).await.unwrap();
            stream.write_all(format!("{line} HTTP/1.1\r\n{login}\r\n").as_bytes()).await.unwrap();
            let head = read_until(&mut stream, "\r\n\r\n").await;
            assert!(head.starts_with("HTTP/1.1 407") && head.contains("Basic realm"), "{head}");
        }
    }
    assert_eq!(api.received("host"), [""; 0]);
}

#[tokio::test]
async fn the_audit_log_is_shared_and_bounded_and_holds_no_value() {
    let (api, other) = (Echo::plain().await, Echo::plain().await);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("audit.jsonl");
    let old = "{\"path\":\"/old\"}\n".repeat(140_000) + "{\"half";
    std::fs::write(&file, &old).unwrap();
    let policy = Arc::new(policy(&[rule(&format!("http://{}", api.host()))], &["localhost"]));
    let vaults = [Embedded::new(Some(file.clone())), Embedded::new(Some(file.clone()))];
    let mut requests = Vec::new();
    for vault in &vaults {
        let client = client(&vault.apply(policy.clone()).await.unwrap());
        let url = format!("http://{}/bot{TOKEN}?code=private", api.host());
        requests.extend((0..10).map(|_| answer(client.get(&url))));
    }
    join_all(requests).await;
    let proxy = vaults[0].apply(policy).await.unwrap();
    let _refused = tunnel(&proxy, &other.named("api.localhost")).await;
    until(async || vaults[1].audit(1).await.unwrap()[0].method == "CONNECT").await;

    let entries = vaults[1].audit(22).await.unwrap();
    assert_has(entries[0].refusal.as_ref().unwrap(), "private address");
    for entry in &entries[1..21] {
        let seen = (&*entry.path, entry.status, &entry.host, &entry.secrets[..]);
        assert_eq!(seen, ("/bot[secret:TOKEN]", 200, &api.host(), &["TOKEN".to_owned()][..]));
    }
    assert_eq!(entries[21].path, "/old");
    let text = std::fs::read_to_string(file).unwrap();
    assert!(
        text.lines().count() == 21 && !text.contains("code=") && !text.contains(TOKEN),
        "{text}"
    );
}

//! What the embedded proxy does with bytes that are still on their way.

use axum::Router;
use axum::body::Body;
use axum::routing::post;
use planck_vault::{Embedded, Vault};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{Echo, TOKEN, assert_no_token, client, embedded, policy, read_until, rule, tunnel};
use crate::support::{assert_has, eventually, until};

/// Both ends of one connection to a host with a rule, after a request's head has gone through.
struct Wire {
    client: TcpStream,
    server: TcpStream,
    head: String,
    listener: TcpListener,
    vault: Embedded,
    _folder: TempDir,
}

async fn wire(method: &str, headers: &str) -> Wire {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let _folder = tempfile::tempdir().unwrap();
    let vault = Embedded::new(Some(_folder.path().join("audit.jsonl")));
    let proxy =
        vault.apply(policy(&[rule(&format!("http://{host}"))], &[&host]).into()).await.unwrap();
    let mut client = tunnel(&proxy, &host).await;
    send(&mut client, format!("{method} / HTTP/1.1\r\nHost: {host}\r\n{headers}\r\n")).await;
    let (mut server, _) = eventually(listener.accept()).await.unwrap();
    Wire {
        head: read_until(&mut server, "\r\n\r\n").await,
        client,
        server,
        listener,
        vault,
        _folder,
    }
}

async fn send(stream: &mut TcpStream, bytes: impl AsRef<[u8]>) {
    stream.write_all(bytes.as_ref()).await.unwrap();
}

fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}

#[tokio::test]
async fn a_secret_is_removed_across_chunks_and_events_do_not_wait() {
    let Wire { mut client, mut server, vault: _vault, _folder, .. } = wire("GET", "").await;
    let (start, end) = TOKEN.split_at(15);
    send(&mut server, format!("HTTP/1.1 200 {TOKEN}\r\nTransfer-Encoding: chunked\r\n\r\n")).await;
    send(&mut server, chunk(&format!("data: one\n\ndata: {start}"))).await;
    assert_no_token(&read_until(&mut client, "data: one\n\ndata: ").await);
    send(&mut server, chunk(&format!("{end}\n\n"))).await;
    assert_has(&read_until(&mut client, "\n\n").await, "\r\n[secret:TOKEN]****************\n\n");
    send(&mut server, chunk(TOKEN) + &format!("0\r\nX-Late: {TOKEN}\r\n\r\n")).await;
    let rest = read_until(&mut client, "0\r\n\r\n").await;
    assert_has(&rest, "[secret:TOKEN]");
    assert_no_token(&rest);

    // The same connection to the server is used again, and a reply that breaks off gives up nothing.
    send(&mut client, "GET /again HTTP/1.1\r\n\r\n").await;
    assert_has(&read_until(&mut server, "\r\n\r\n").await, "GET /again");
    send(&mut server, format!("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nso {}", &TOKEN[..29]))
        .await;
    drop(server);
    assert_no_token(&read_until(&mut client, "the end").await);
}

#[tokio::test]
async fn an_upload_is_told_to_go_on_and_is_passed_on_as_it_comes() {
    let headers =
        "Expect: 100-continue\r\nContent-Length: 10\r\nAUTHORIZATION: mine\r\nX-Case: a\r\n";
    let Wire { mut client, mut server, head, vault: _vault, _folder, .. } =
        wire("PUT", headers).await;
    assert!(head.contains(TOKEN) && head.contains("X-Case") && !head.contains("mine"), "{head}");
    assert_has(&read_until(&mut client, "\r\n\r\n").await, "100 Continue");
    for part in ["first", "after"] {
        send(&mut client, part).await;
        assert_eq!(read_until(&mut server, part).await, part);
    }
    send(&mut server, "HTTP/1.1 204 No Content\r\n\r\n").await;
    assert_has(&read_until(&mut client, "\r\n\r\n").await, "204");
}

#[tokio::test]
async fn a_large_binary_body_goes_both_ways_unchanged() {
    let api = Echo::serving(Router::new().route("/", post(async |body: Body| body))).await;
    let (_vault, proxy) = embedded(policy(&[rule(&api.host())], &["localhost"])).await;
    let pack =
        Vec::from_iter((0..4_u32 << 20).map(|n| (n.wrapping_mul(2_654_435_761) >> 24) as u8));
    let response = eventually(client(&proxy).post(api.url("/")).body(pack.clone()).send()).await;
    assert!(eventually(response.unwrap().bytes()).await.unwrap() == pack);
}

#[tokio::test]
async fn a_websocket_gets_the_credential_and_its_messages_are_scrubbed_whole() {
    let upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n";
    let asking = format!("{upgrade}Sec-WebSocket-Extensions: permessage-deflate\r\n");
    let Wire { mut client, mut server, head, vault: _vault, _folder, .. } =
        wire("GET", &asking).await;
    assert!(
        head.contains(TOKEN) && head.contains("websocket") && !head.contains("deflate"),
        "{head}"
    );
    send(&mut server, format!("HTTP/1.1 101 Switching Protocols\r\n{upgrade}\r\n")).await;
    assert_has(&read_until(&mut client, "\r\n\r\n").await, "101");
    send(&mut client, b"\x81\x82\0\0\0\0hi").await;
    assert_has(&read_until(&mut server, "hi").await, "hi");

    let (start, end) = TOKEN.as_bytes().split_at(15);
    let ping = b"\x89\x00";
    send(&mut server, [b"\x01\x0f", start, ping, b"\x80\x0f", end].concat()).await;
    drop(server);
    let mut frames = Vec::new();
    eventually(client.read_to_end(&mut frames)).await.unwrap();
    assert_eq!(frames, b"\x89\x00\x81\x1e[secret:TOKEN]****************");
}

#[tokio::test]
async fn a_body_that_the_server_may_not_have_read_cannot_swallow_the_next_request() {
    let mut wire = wire("GET", "Transfer-Encoding: odd, chunked\r\n").await;
    assert!(!wire.head.contains("odd"), "{}", wire.head);
    send(&mut wire.client, chunk("POST /notes HTTP/1.1") + &chunk("")).await;
    read_until(&mut wire.server, "0\r\n\r\n").await;
    send(&mut wire.server, "HTTP/1.1 204 No Content\r\n\r\n").await;
    read_until(&mut wire.client, "\r\n\r\n").await;
    send(&mut wire.client, "GET /next HTTP/1.1\r\n\r\n").await;
    assert_eq!(read_until(&mut wire.server, "\r\n\r\n").await, "");
    let (mut second, _) = eventually(wire.listener.accept()).await.unwrap();
    assert_has(&read_until(&mut second, "\r\n\r\n").await, "GET /next");
}

#[tokio::test]
async fn a_client_that_hangs_up_is_in_the_audit_log_all_the_same() {
    let wire = wire("DELETE", "").await;
    drop(wire.client);
    until(async || !wire.vault.audit(1).await.unwrap().is_empty()).await;
    let entry = wire.vault.audit(1).await.unwrap().remove(0);
    assert_eq!(
        (&*entry.method, entry.status, entry.secrets),
        ("DELETE", 499, vec!["TOKEN".into()])
    );
}

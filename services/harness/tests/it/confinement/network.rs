//! The ways in and out.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;
use crate::vault::Echo;

const TOKEN: &str = "dummy-token-0123456789";
/// Answers each request with its own head.
const MIRROR: &str = r#"
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
open("listening", "w").write("yes")
while True:
    client, head = server.accept()[0], b""
    while not head.endswith(b"\r\n\r\n"): head += client.recv(1)
    client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + head); client.close()
"#;

pub(super) async fn with_rule(mechanism: &str, rule: Value) -> Stage {
    let mut stage = Stage::new(mechanism).await;
    stage.project = Echo::trusted_by(stage.project).with_env("API_TOKEN", TOKEN);
    stage.set("credentials", json!([rule]));
    stage
}

#[tokio::test]
#[ignore = "needs bubblewrap, Landlock and curl"]
async fn curl_reaches_one_host_with_the_credential_and_another_without() {
    for (mechanism, name) in [
        ("bubblewrap", "localhost"),
        ("bubblewrap", "api.localhost"),
        ("landlock", "localhost"),
        ("off", "localhost"),
    ] {
        let (api, other) = (Echo::start().await, Echo::start().await);
        let stage =
            with_rule(mechanism, json!({"host": api.named(name), "secret": "API_TOKEN"})).await;
        stage.set("allow_hosts", json!([api.named(name), other.named(name)]));
        let curl = |echo: &Echo| format!("curl -sS https://{}/ | rev", echo.named(name));
        let [first, second, variable] =
            stage.shell([&curl(&api), &curl(&other), "echo $API_TOKEN"]).await;
        assert_eq!(
            api.received("authorization"),
            [format!("Bearer {TOKEN}")],
            "{mechanism}: {first}"
        );
        assert_eq!(other.received("authorization"), [""], "{mechanism}: {second}");
        assert_has(
            &first.chars().rev().collect::<String>(),
            "authorization: Bearer [secret:API_TOKEN]",
        );
        assert_eq!(variable.trim(), "added-by-the-proxy");
        assert_has(&stage.model.requests()[0].system, &format!("requests to: {name}"));
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn the_only_way_out_is_the_proxy_and_each_refusal_names_its_setting() {
    let (stage, echo) = (Stage::new("bubblewrap").await, Echo::plain().await);
    let url = format!("http://{}/", echo.host());
    let (direct, proxied) = (format!("curl -sS {url}"), format!("curl -sS --noproxy '' {url}"));
    let [own, private, routes] =
        stage.shell([&direct, &proxied, "tail -n +2 /proc/net/route | wc -l"]).await;
    assert_has(&own, "`allow_hosts`");
    assert_has(&private, "allow_hosts");
    assert!(routes.starts_with('0'), "{routes}");
    stage.set("allow_hosts", json!([echo.host()]));
    assert_has(&stage.shell([&direct]).await[0], "user-agent: curl");
    assert_eq!(echo.received("host").len(), 1);
}

#[tokio::test]
#[ignore = "needs bubblewrap, Landlock and curl"]
async fn the_api_is_out_of_reach_even_with_no_key_and_all_of_localhost_allowed() {
    for mechanism in MECHANISMS {
        let stage = Stage::new(mechanism).await;
        let server =
            Server::start(stage.project.command(&["serve", "--port", "0", "--no-auth"])).await;
        let port = server.link.port().unwrap();
        stage.set("allow_hosts", json!(["localhost", "127.0.0.1", format!("localhost:{port}")]));
        let url = format!("http://localhost:{port}/api/teams");
        let attempts = ["", "--noproxy ''", "--noproxy '' --proxytunnel", "--tcp-fastopen"]
            .map(|way| sh(&format!("curl -sS {way} {url}")));
        let fetched = play_on(&server, [json!(["web_fetch", {"url": url}])]).await;
        for result in play_on(&server, attempts).await.iter().chain(&fetched) {
            assert!(!result.contains("dev-team"), "{mechanism}: {result}");
        }
        assert_has(&stage.sh(&format!("curl -s {url}")).await, "dev-team");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap, curl and Python"]
async fn a_dev_server_stays_between_commands_and_is_opened_without_planck_s_cookie() {
    let stage = Stage::new("bubblewrap").await;
    let reserved = ReservedPort::new();
    let port = reserved.number();
    stage.project.write("mirror.py", MIRROR);
    let server = stage.project.serve().await;
    let (start, ask) = (
        format!("python3 mirror.py {port} > /dev/null 2>&1 &"),
        format!("until [ -e listening ]; do sleep 0.01; done; curl -sS localhost:{port}/inside"),
    );
    assert_has(&play_on(&server, [sh(&start), sh(&ask)]).await[1], "GET /inside HTTP/1.1");

    stage.set("expose_ports", json!([port]));
    play_on(&server, [sh("true")]).await;
    let login = server.client.get(server.link.clone()).send().await.unwrap();
    let cookie = login.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    for _ in 0..3 {
        let (mut visitor, mut reply) =
            (TcpStream::connect(("127.0.0.1", port)).await.unwrap(), String::new());
        visitor
            .write_all(format!("GET / HTTP/1.1\r\nCookie: own=ab12; {cookie}\r\n\r\n").as_bytes())
            .await
            .unwrap();
        eventually(visitor.read_to_string(&mut reply)).await.unwrap();
        assert_has(&reply, "Cookie: own=ab12; planck_");
        assert!(!reply.contains(cookie), "{reply}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and Python"]
async fn a_port_that_is_no_longer_forwarded_is_free_for_commands() {
    let (stage, reserved) = (Stage::new("bubblewrap").await, ReservedPort::new());
    let port = reserved.number();
    let listen = || {
        sh(&format!("python3 -c 'import socket; socket.create_server((\"127.0.0.1\", {port}))'"))
    };
    stage.set("allow_hosts", json!([format!("localhost:{port}")]));
    let server = stage.project.serve().await;
    assert_has(&play_on(&server, [listen()]).await[0], "Address already in use");
    stage.set("allow_hosts", json!([]));
    assert_has(&play_on(&server, [listen()]).await[0], "succeeded");
}

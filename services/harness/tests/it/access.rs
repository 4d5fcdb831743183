//! Who may use the server.

use std::os::unix::fs::PermissionsExt;

use reqwest::{Method, RequestBuilder};

use crate::support::*;

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn every_route_but_health_and_login_needs_the_key() {
    let project = Project::bare();
    let server = project.serve().await;
    assert_eq!(server.link.host_str(), Some("localhost"));
    for path in [
        "/",
        "/assets/chat.js",
        "/api/sessions",
        "/api/openapi.json",
        "/api/sessions/x/events",
        "/api/unknown",
    ] {
        assert_eq!(status(server.anonymous(Method::GET, path)).await, 401, "{path}");
        assert_eq!(
            status(server.anonymous(Method::GET, path).bearer_auth("wrong")).await,
            401,
            "{path}"
        );
    }
    assert_eq!(
        status(server.anonymous(Method::GET, &format!("/api/sessions?key={}", server.key))).await,
        401
    );
    for path in ["/healthz", "/login"] {
        assert_eq!(status(server.anonymous(Method::GET, path)).await, 200, "{path}");
    }
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused_with_or_without_auth() {
    let project = Project::bare();
    for flags in [&[][..], &["--no-auth"]] {
        let server = Server::start(project.command(&[&["--port", "0"], flags].concat())).await;
        let own = server.link.origin().ascii_serialization();
        let create = |name: &str, value: &str| {
            server.request(Method::POST, "/api/sessions").header(name, value)
        };
        for host in
            ["evil.example", "localhost.evil.example", "evil.example@localhost", "192.0.2.1"]
        {
            assert_eq!(status(create("host", host)).await, 403, "{host}");
        }
        for origin in
            ["http://evil.example", "null", "http://localhost:1", &format!("{own}.evil.example")]
        {
            assert_eq!(status(create("origin", origin)).await, 403, "{origin}");
        }
        assert_eq!(
            status(server.anonymous(Method::GET, "/healthz").header("host", "evil.example")).await,
            403
        );
        assert_eq!(status(create("origin", &own)).await, 201);
    }
}

#[tokio::test]
async fn no_auth_is_for_loopback_only() {
    let project = Project::bare();
    assert_has(
        &project.planck(&["serve", "--no-auth", "--ip", "0.0.0.0"]).await.exited(2).stderr,
        "loopback only",
    );
    project
        .planck(&["serve", "--no-auth", "--public-url", "https://planck.example"])
        .await
        .exited(2);
}

#[tokio::test]
async fn the_login_link_sets_a_cookie_that_works_as_the_key() {
    let project = Project::bare().with_env("PLANCK_API_KEY", "a key; with=odd&chars");
    let server = project.serve().await;
    assert_eq!(project.planck(&["login-link"]).await.ok().stdout.trim(), server.link.as_str());
    let response = server.client.get(server.link.clone()).send().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), &response.headers()["location"]),
        (303, &"/".parse().unwrap())
    );
    let cookie = response.headers()["set-cookie"].to_str().unwrap();
    assert_has(cookie, "HttpOnly; SameSite=Lax");
    let cookies = format!("other=1; {}", cookie.split(';').next().unwrap());
    assert_eq!(
        status(server.anonymous(Method::GET, "/api/sessions").header("cookie", cookies)).await,
        200
    );
    assert_eq!(
        status(server.anonymous(Method::GET, "/api/sessions").header("cookie", "planck_x=")).await,
        401
    );
    assert_eq!(status(server.anonymous(Method::GET, "/login?key=wrong")).await, 401);
}

#[tokio::test]
async fn the_key_is_generated_once_and_kept_private() {
    let project = Project::bare();
    let key = project.serve().await.key;
    assert!(key.len() >= 32 && project.serve().await.key == key);
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&project.home().join(".planck/api-key")), 0o600);
    assert_eq!(mode(project.workspace().state_dir()), 0o700);
    assert_eq!(project.path("").read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_public_url_adds_a_host() {
    let project = Project::bare();
    let reserved = ReservedPort::new();
    let port = reserved.number().to_string();
    let mut server = Server::start(project.command(&[
        "--port",
        &port,
        "--public-url",
        "https://planck.example",
    ]))
    .await;
    assert_has(server.link.as_str(), "https://planck.example/login?key=");
    server.link = format!("http://127.0.0.1:{port}").parse().unwrap();
    let proxied = |path: &str| server.request(Method::GET, path).header("host", "planck.example");
    assert_eq!(status(proxied("/api/teams").header("origin", "https://planck.example")).await, 200);
    assert_eq!(status(proxied("/api/teams").header("origin", "http://planck.example")).await, 403);
    let login = proxied(&format!("/login?key={}", server.key)).send().await.unwrap();
    assert_has(login.headers()["set-cookie"].to_str().unwrap(), "; Secure");
}

//! Answers, metadata and redirects that Planck must not take.

use super::*;

/// The query with which the browser would come back from a sign-in begun on the page.
async fn answer(server: &Server) -> String {
    let link = server.ok(Method::POST, SIGN_IN, Value::Null).await;
    let back = redirect(Method::GET, link["url"].as_str().unwrap().parse().unwrap()).await;
    back.query().unwrap().to_owned()
}

async fn come_back(server: &Server, query: &str) -> (u16, String) {
    let request = server.request(Method::GET, &format!("/settings/mcp/callback?{query}"));
    let response = request.header("origin", "null").send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn the_callback_takes_only_its_own_answer_once() {
    let fake = Fake::start().await;
    let project = with_notes(Project::bare(), &fake.url());
    let server = project.serve().await;
    let cases = [
        ("state=", "state=x", "is unknown, used or over"),
        ("iss=", "iss=x", "not from its issuer"),
        ("iss=", "other=", "not from its issuer"),
        ("iss=", "error=access_denied&iss=x", "not from its issuer"),
        ("code=", "error=access_denied&other=", "access was denied"),
        ("code=", "error=oops&error_description=<i>why&other=", "oops (&#60;i&#62;why)"),
        ("code=", "code=x", "invalid_grant"),
    ];
    for (right, wrong, reason) in cases {
        let (status, page) = come_back(&server, &answer(&server).await.replace(right, wrong)).await;
        assert_eq!(status, 400, "{wrong}");
        assert_has(&page, reason);
    }
    assert_eq!(fake.world().issued, 0);
    fake.world().metadata["revocation_endpoint"] = json!(fake.url() + &"x".repeat(70_000));
    assert_has(&come_back(&server, &answer(&server).await).await.1, "over 64 KB");
    fake.world().metadata["revocation_endpoint"].take();

    let query = answer(&server).await;
    let stranger = server.anonymous(Method::GET, &format!("/settings/mcp/callback?{query}"));
    assert_eq!(stranger.send().await.unwrap().status(), 401);
    assert_eq!(come_back(&server, &query).await.0, 303);
    assert_has(&come_back(&server, &query).await.1, "is unknown, used or over");
    let expected = json!({
        "name": "notes", "origin": fake.origin, "state": "ready", "tools": 3,
        "sign_in": "signed_in", "problems": [],
    });
    assert_eq!(server.get("/api/mcp-servers").await["servers"], json!([expected]));
}

#[tokio::test]
async fn unsafe_metadata_gives_no_link() {
    let fake = Fake::start().await;
    let project = with_notes(Project::bare(), &fake.url());
    let server = project.serve().await;
    let sound = fake.world().metadata.clone();
    let cases = [
        ("authorization_endpoint", json!("javascript:alert(1)"), "must be https"),
        ("token_endpoint", json!(fake.origin.replace("http", "ftp")), "must be https"),
        ("registration_endpoint", json!(fake.origin.replace("http", "ws")), "must be https"),
        ("issuer", json!(format!("{}/another", fake.origin)), "issuer mismatch"),
        ("code_challenge_methods_supported", Value::Null, "does not offer PKCE"),
    ];
    for (field, value, reason) in cases {
        fake.world().metadata = sound.clone();
        fake.world().metadata[field] = value;
        let (status, reply) = server.send(Method::POST, SIGN_IN, Value::Null).await;
        assert_eq!(status, 422, "{field}");
        assert_has(&reply["error"], reason);
    }
}

#[tokio::test]
async fn behind_a_public_url_the_browser_comes_back_there_if_it_is_https() {
    let fake = Fake::start().await;
    let project = with_notes(Project::bare(), &fake.url());
    for public in ["https://planck.example.org", "http://planck.example.org"] {
        let port = ReservedPort::new();
        let args = ["serve", "--port", &port.number().to_string(), "--public-url", public];
        let mut server = Server::start(project.command(&args)).await;
        server.link = port.url().parse().unwrap();
        let (status, reply) = server.send(Method::POST, SIGN_IN, Value::Null).await;
        if public.starts_with("https") {
            let client = fake.world().clients["client-0"].clone();
            assert_eq!(client["redirect_uris"], json!([format!("{public}/settings/mcp/callback")]));
            assert_eq!((status, &client["application_type"]), (200, &json!("web")));
        } else {
            assert_has(&reply["error"], "only to https or localhost");
        }
        let local = server.request(Method::POST, SIGN_IN).header("origin", port.url());
        let link: Value = local.send().await.unwrap().json().await.unwrap();
        let back = redirect(Method::GET, link["url"].as_str().unwrap().parse().unwrap()).await;
        assert_eq!(back.port(), Some(port.number()));
    }
}

#[tokio::test]
async fn only_redirects_that_keep_the_origin_and_the_body_are_followed() {
    let (fake, elsewhere) = (Fake::start().await, Fake::start().await);
    let project = Project::bare();
    let cases = [
        (307, fake.url(), "wants a sign-in"),
        (308, "/mcp".to_owned(), "wants a sign-in"),
        (302, fake.url(), "give the final address"),
        (307, elsewhere.url(), "give the final address"),
    ];
    for (status, to, outcome) in cases {
        let url = format!("{}/moved?status={status}&to={to}", fake.origin);
        project.configure(|config| config["mcpServers"]["notes"] = json!({"url": url}));
        assert_has(&listed(&project).await, outcome);
    }
}

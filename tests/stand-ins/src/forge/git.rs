//! Git over HTTP, by git's own server.

use std::io::{Seek, Write};

use axum::body::Body;
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Answer, Problem, REPOSITORY, Request, TOKEN, World};

pub(super) fn serve(world: &mut World, request: &Request, query: &str, body: &[u8]) -> Answer {
    let encoded = request.header("authorization").strip_prefix("Basic ").unwrap_or_default();
    let given = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap_or_default()).unwrap();
    if !given.split_once(':').is_some_and(|(user, token)| !user.is_empty() && token == TOKEN) {
        return Err(Problem::new(401, "Authentication failed"));
    }
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(body).and_then(|()| input.rewind()).unwrap();
    let path = request.path.replacen(&world.name, REPOSITORY, 1);
    let variables = [
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REMOTE_USER", "bot"),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", path.as_str()),
        ("QUERY_STRING", query),
        ("CONTENT_TYPE", request.header("content-type")),
        ("HTTP_CONTENT_ENCODING", request.header("content-encoding")),
        ("GIT_PROTOCOL", request.header("git-protocol")),
    ];
    let mut backend = world.git_command(&["http-backend"]);
    backend.env("GIT_PROJECT_ROOT", world.folder.path()).envs(variables).stdin(input);
    let output = backend.output().unwrap().stdout;
    world.follow_branches();

    let end = output.windows(4).position(|it| it == b"\r\n\r\n").unwrap();
    let headers = str::from_utf8(&output[..end]).unwrap().lines();
    let response =
        headers.fold(Response::builder(), |response, line| match line.split_once(": ").unwrap() {
            ("Status", status) => response.status(&status[..3]),
            (name, value) => response.header(name, value),
        });
    Ok(response.body(Body::from(output[end + 4..].to_vec())).unwrap())
}

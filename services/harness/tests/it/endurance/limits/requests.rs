//! Prompts and uploads.

use std::fs::File;

use reqwest::Method;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{MB, assert_carries_on, begin, capped, obey, serve};
use crate::support::*;

#[derive(Clone, Copy, Debug)]
enum Body {
    /// This and the next are sent whole before the reply is read, as simple clients do.
    Sized(usize),
    Chunked(usize),
    /// Chunks, until the reply comes.
    Endless,
}

/// Posts spaces, and gives the status and the JSON of the reply.
async fn post(server: &Server, path: &str, body: Body) -> (u16, Value) {
    let (host, key) = (server.link.authority(), &server.key);
    let (reader, mut writer) = TcpStream::connect(host).await.unwrap().into_split();
    let (framing, size) = match body {
        Body::Sized(size) => (format!("content-length: {size}"), size),
        Body::Chunked(size) => ("transfer-encoding: chunked".to_owned(), size),
        Body::Endless => ("transfer-encoding: chunked".to_owned(), usize::MAX),
    };
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer {key}\r\n\
         content-type: application/x-www-form-urlencoded\r\n{framing}\r\n\r\n"
    );
    let sending = async {
        writer.write_all(head.as_bytes()).await.unwrap();
        let spaces = vec![b' '; MB];
        for length in (0..size).step_by(MB).map(|sent| MB.min(size - sent)).chain([0]) {
            let chunk = match body {
                Body::Sized(_) => spaces[..length].to_vec(),
                _ => [format!("{length:x}\r\n").as_bytes(), &spaces[..length], b"\r\n"].concat(),
            };
            writer.write_all(&chunk).await.expect("the server hung up");
        }
    };
    let reading = async {
        let mut reply = Vec::new();
        BufReader::new(reader).read_until(b'}', &mut reply).await.unwrap();
        String::from_utf8(reply).unwrap()
    };
    let reply = eventually(async {
        match body {
            Body::Endless => tokio::select! { reply = reading => reply, () = sending => panic!() },
            _ => {
                sending.await;
                reading.await
            }
        }
    });
    let reply = reply.await;
    let (head, json) = reply.split_once("\r\n\r\n").unwrap();
    (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(json).unwrap())
}

async fn assert_refused(server: &Server, path: &str, body: Body, limit: &str) {
    let (status, reply) = post(server, path, body).await;
    assert_eq!(status, 413, "{path}, {body:?}: {reply}");
    assert_has(&reply["error"], limit);
}

/// Its window holds the largest prompt.
fn roomy(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.configure(|config| config["models"][0]["context_window"] = json!(10_000_000));
    project
}

#[tokio::test]
async fn a_prompt_has_4_mb() {
    let model = ScriptedModel::serve(obey).await;
    let project = roomy(&model);
    let server = serve(&project).await;
    let mut chat = begin(&server).await;
    let (path, full) = (chat.path("/prompt"), "café au lait  \n".repeat(4 * MB / 16));
    let (status, reply) =
        server.send(Method::POST, &path, json!({"text": format!("{full}x")})).await;
    assert_eq!(status, 413);
    assert_has(&reply["error"], "the limit is 4 MB");
    for body in [Body::Sized(100 * MB), Body::Endless] {
        assert_refused(&server, &path, body, "4 MB").await;
    }
    assert_eq!(chat.transcript().await, ["user: before", "assistant: done"]);

    chat.ask(&full).await;
    assert!(model.wait_for("claude", 2).await.last_user() == full);
    assert_carries_on(&server, chat).await;
}

#[tokio::test]
async fn a_prompt_on_standard_input_has_4_mb() {
    let model = ScriptedModel::serve(obey).await;
    let (project, full) = (roomy(&model), "x".repeat(4 * MB));
    project.write("../full", &full);
    project.write("../over", format!("{full}x"));
    let run = async |input: &str| {
        let mut command = capped(&project, &["run", "-"]);
        let running = command.stdin(File::open(project.path(input)).unwrap()).output();
        Run::from(eventually(running).await.unwrap())
    };
    for input in ["../over", "/dev/zero"] {
        assert_has(&run(input).await.exited(2).stderr, "the limit is 4 MB");
    }
    assert_eq!(run("../full").await.ok().stdout, "done\n");
    let [request] = &model.requests()[..] else { panic!("a refused prompt was sent") };
    assert!(request.last_user() == full);
}

#[tokio::test]
async fn an_upload_has_100_mb_whether_or_not_it_states_its_length() {
    let model = ScriptedModel::serve(obey).await;
    let project = Project::new(&model);
    let server = serve(&project).await;
    let chat = begin(&server).await;
    let path = chat.path("/attachments?name=large");
    let (status, kept) = post(&server, &path, Body::Sized(100 * MB)).await;
    assert_eq!(status, 201, "{kept}");
    for body in [Body::Sized(100 * MB + 1), Body::Chunked(100 * MB + 1), Body::Endless] {
        assert_refused(&server, &path, body, "the limit is 100 MB").await;
    }
    let kept = project.path(kept["path"].as_str().unwrap());
    assert_eq!(kept.metadata().unwrap().len(), 100 * MB as u64);
    assert_eq!(kept.parent().unwrap().read_dir().unwrap().count(), 1);
    assert_carries_on(&server, chat).await;
}

#[tokio::test]
async fn a_login_which_needs_no_key_has_64_kb() {
    let project = Project::bare();
    let server = serve(&project).await;
    for body in [Body::Sized((64 << 10) + 1), Body::Endless] {
        assert_refused(&server, "/login", body, "the limit is 64 KB").await;
    }
    assert_eq!(server.get("/healthz").await["ok"], true);
}

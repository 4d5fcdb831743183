//! Files that go with a prompt.

use std::os::unix::fs::symlink;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::stream;
use planck_headless::Planck;
use reqwest::Method;

use crate::support::*;

async fn upload(server: &Server, session: &str, name: &str, bytes: &[u8]) -> (u16, Value) {
    let request = server.request(Method::POST, &format!("/api/sessions/{session}/attachments"));
    let response = request.query(&[("name", name)]).body(bytes.to_vec()).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}

fn pixel() -> Vec<u8> {
    BASE64_STANDARD.decode(PIXEL).unwrap()
}

#[tokio::test]
async fn the_model_sees_an_image_and_reads_a_file_until_a_purge_removes_them() {
    let model = ScriptedModel::serve(|request| match request.last_user().split('`').nth(1) {
        Some(path) if request.replies() == 0 => calls("read", json!({"path": path})),
        _ => says("ok"),
    })
    .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    upload(&server, &chat.id, "résumé 1.txt", b"first").await;
    let (status, text) = upload(&server, &chat.id, "../../résumé 1.txt", b"second").await;
    assert_eq!(
        (status, &text["name"], &text["image"]),
        (201, &json!("résumé 1-2.txt"), &json!(false))
    );
    let (_, image) = upload(&server, &chat.id, "misnamed.jpg", &pixel()).await;
    chat.post("/prompt", json!({"text": "", "attachments": [text["path"], image["path"]]})).await;
    chat.through("idle").await;
    chat.ask("more").await;
    let requests = model.requests();
    assert_eq!(requests[0].items[1], Item::Image { media_type: "image/png".to_owned() });
    assert_has(requests[1].last_result(), "second");
    assert!(requests[2].extends(&requests[1]));
    let first = &server.get(&chat.path("/messages")).await["messages"][0];
    assert_eq!((&first["text"], &first["attachments"]), (&json!(""), &json!([text, image])));
    assert_eq!(chat.detail().await["name"], "résumé 1-2.txt");
    assert_eq!(project.read(".attachments/.gitignore"), "*\n");
    server.ok(Method::DELETE, &chat.path("?purge=true"), Value::Null).await;
    assert!(!project.path(&format!(".attachments/{}", chat.id)).exists());
}

#[tokio::test]
async fn a_queued_image_outlives_a_restart_and_a_blind_model_gets_its_name() {
    let model = ScriptedModel::serve(|request| match request.last_user() {
        "go" => says("Busy").stalls(),
        _ => says("Seen."),
    })
    .await;
    let project = Project::new(&model);
    project
        .add_model(json!({"id": "blind", "model": "blind", "provider": "openai", "images": false}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    chat.through("text_delta").await;
    let (_, image) = upload(&server, &chat.id, "dot.png", &pixel()).await;
    chat.post("/prompt", json!({"text": "look", "attachments": [image["path"]]})).await;
    let id = chat.id.clone();
    server.kill().await;
    project.run(&["--session", &id, "on"]).await.ok();
    project.run(&["--session", &id, "--model", "blind", "and now"]).await.ok();
    assert!(model.wait_for("claude", 2).await.mentions("image/png"));
    let blind = model.wait_for("blind", 1).await;
    assert!(!blind.mentions("image/png") && blind.mentions("dot.png"));
}

#[tokio::test]
async fn nothing_is_written_read_or_removed_through_a_link() {
    let model = ScriptedModel::sequence([]).await;
    let project = Project::new(&model);
    project.write("../outside/private.png", pixel());
    project.write("inside.png", pixel());
    let server = project.serve().await;
    let chat = server.chat().await;
    let (outside, folder) = (project.path("../outside"), format!(".attachments/{}", chat.id));
    let is_refused = async |path: String| {
        let prompt = json!({"text": "look", "attachments": [path]});
        server.send(Method::POST, &chat.path("/prompt"), prompt).await.0 == 400
    };
    symlink(&outside, project.path(".attachments")).unwrap();
    assert_has(&upload(&server, &chat.id, "a", b"x").await.1["error"], "no link");
    std::fs::remove_file(project.path(".attachments")).unwrap();

    assert_eq!(upload(&server, &chat.id, "..", b"x").await.0, 400);
    upload(&server, &chat.id, "a", b"x").await;
    symlink(outside.join("private.png"), project.path(&format!("{folder}/b.png"))).unwrap();
    assert_eq!(upload(&server, &chat.id, "b.png", b"x").await.1["name"], "b-2.png");
    for path in ["b.png", "../../inside.png", "..", "absent"] {
        assert!(is_refused(format!("{folder}/{path}")).await, "{path}");
    }
    assert!(is_refused("inside.png".to_owned()).await);

    std::fs::remove_dir_all(project.path(&folder)).unwrap();
    symlink(&outside, project.path(&folder)).unwrap();
    assert!(is_refused(format!("{folder}/private.png")).await);
    server.ok(Method::DELETE, &chat.path("?purge=true"), Value::Null).await;
    assert_eq!(std::fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(std::fs::read(outside.join("private.png")).unwrap(), pixel());
}

#[tokio::test]
async fn an_upload_that_breaks_off_leaves_nothing() {
    let project = Project::bare();
    let planck = Planck::builder(project.workspace()).build().await.unwrap();
    let session = planck.create_session(Default::default()).await.unwrap();
    let broken = session.attach("broken", stream::iter([Ok(b"half"), Err("hung up")])).await;
    assert_has(&broken.unwrap_err().to_string(), "broke off: hung up");
    let folder = project.path(&format!(".attachments/{}", session.id()));
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 0);
}

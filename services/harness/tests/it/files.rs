//! What an agent has read decides what its `write` and `edit` may do to a file.

use std::fs;

use crate::batteries::documents::build::{pdf, showing};
use crate::support::*;

const REFUSED: &str = "has changed since you saw it";

/// Makes the calls that a prompt lists, one at a time. It answers with the last result.
async fn obedient() -> ScriptedModel {
    ScriptedModel::serve(|request| {
        let planned: Vec<(String, Value)> = serde_json::from_str(request.last_user()).unwrap();
        let this_turn = request.items.iter().rev().take_while(|it| !matches!(it, Item::User(_)));
        match planned.get(this_turn.filter(|it| matches!(it, Item::Result { .. })).count()) {
            Some((name, arguments)) => calls(name, arguments.clone()),
            None => says(request.last_result()),
        }
    })
    .await
}

fn read(path: &str) -> Value {
    json!(["read", {"path": path}])
}

fn write(content: &str) -> Value {
    json!(["write", {"path": "a.txt", "content": content}])
}

fn edit(old: &str, new: &str) -> Value {
    json!(["edit", {"path": "a.txt", "old_string": old, "new_string": new}])
}

fn run(command: &str) -> Value {
    json!(["bash", {"command": command}])
}

/// Each turn is in a process of its own.
async fn turn(project: &Project, session: &str, calls: &[Value]) -> String {
    project.run(&["--session", session, &json!(calls).to_string()]).await.ok().answer()
}

async fn start(project: &Project, calls: &[Value]) -> String {
    project.run(&[&json!(calls).to_string()]).await.ok().session()
}

#[tokio::test]
async fn write_refuses_what_a_person_saved_until_it_has_been_read() {
    let model = obedient().await;
    let project = Project::new(&model);
    project.write("a.txt", "one\ntwo\n");
    std::os::unix::fs::symlink("a.txt", project.path("link")).unwrap();
    let session = start(&project, &[read("link")]).await;
    project.write("a.txt", "one\ntwo\nmine\n");
    let through_link = json!(["write", {"path": "link", "content": "new"}]);
    let in_part = json!(["read", {"path": "a.txt", "limit": 1}]);
    // None of these shows the agent the new line.
    let calls = [through_link, in_part, run("wc a.txt"), edit("one", "1"), write("new")];
    assert_has(&turn(&project, &session, &calls).await, REFUSED);
    assert_eq!(project.read("a.txt"), "1\ntwo\nmine\n");
    assert_has(&turn(&project, &session, &[read("a.txt"), write("new")]).await, "Overwrote");
}

#[tokio::test]
async fn an_agents_own_changes_and_a_save_of_the_same_text_do_not_stop_its_write() {
    let model = obedient().await;
    let project = Project::new(&model);
    let session = start(&project, &[write("one"), edit("one", "two"), write("three")]).await;
    assert_eq!(project.read("a.txt"), "three");
    project.write("a.txt", "three");
    let calls = [run("echo four >> a.txt"), write("five")];
    assert_has(&turn(&project, &session, &calls).await, "Overwrote");
    // What one session has written is another's to read.
    start(&project, &[run("echo six > a.txt"), write("seven")]).await;
    assert_has(&turn(&project, &session, &[write("eight")]).await, REFUSED);
    assert_eq!(project.read("a.txt"), "seven");
}

#[tokio::test]
async fn write_refuses_a_file_that_was_saved_during_the_turn_and_never_read() {
    let gate = Gate::default();
    let late = calls("write", json!({"path": "a.txt", "content": "new"})).after(&gate);
    let model = ScriptedModel::sequence([bash("cat a.txt"), late, says("ok")]).await;
    let project = Project::new(&model);
    project.write("a.txt", "one");
    let person = async {
        model.wait_for("claude", 2).await;
        // Files are stamped by a coarse clock.
        let now = std::time::SystemTime::now();
        until(async || {
            project.write("a.txt", "mine");
            fs::metadata(project.path("a.txt")).unwrap().modified().unwrap() > now
        })
        .await;
        gate.open();
    };
    tokio::join!(project.run(&["go"]), person).0.ok();
    assert_has(model.requests()[2].last_result(), REFUSED);
    assert_eq!(project.read("a.txt"), "mine");
}

#[tokio::test]
async fn the_encoding_that_read_was_given_is_kept_in_later_turns() {
    let model = obedient().await;
    let project = Project::new(&model);
    let stored = || fs::read(project.path("a.txt")).unwrap();
    project.write("a.txt", b"n\xE3o\n");
    let session = start(&project, &[read("a.txt"), write("n\u{FFFD}o!\n")]).await;
    assert_eq!(stored(), b"n\xE3o\n");
    let named = json!(["read", {"path": "a.txt", "encoding": "windows-1252"}]);
    assert_eq!(turn(&project, &session, &[named]).await.trim(), "1\tnão");
    turn(&project, &session, &[edit("não", "ação")]).await;
    assert_eq!(stored(), b"a\xE7\xE3o\n");
    turn(&project, &session, &[write("5 €\n")]).await;
    assert_has(&turn(&project, &session, &[write("5 ₹\n")]).await, "has no `₹`");
    assert_eq!(stored(), b"5 \x80\n");
}

#[tokio::test]
async fn write_refuses_a_document_that_a_person_saved_until_it_has_been_read() {
    let model = obedient().await;
    let project = Project::new(&model);
    let [first, mine, new] =
        ["first", "mine", "new"].map(|it| String::from_utf8(pdf(&[&showing(it)])).unwrap());
    project.write("a.txt", first);
    let session = start(&project, &[read("a.txt")]).await;
    project.write("a.txt", &mine);
    let in_part = json!(["read", {"path": "a.txt", "limit": 1}]);
    assert_has(&turn(&project, &session, &[in_part, write(&new)]).await, REFUSED);
    assert_eq!(project.read("a.txt"), mine);
    assert_has(&turn(&project, &session, &[read("a.txt"), write(&new)]).await, "Overwrote");
}

#[tokio::test]
async fn write_keeps_a_files_bom_and_line_endings() {
    let model = obedient().await;
    let project = Project::new(&model);
    for (old, content, expected) in [
        ("\u{FEFF}a\r\nb", "a\nc\nd\n", "\u{FEFF}a\r\nc\r\nd\r\n"),
        ("a\r\nb\r\n", "a\r\nc\n", "a\r\nc\r\n"),
        ("a\nb\r\nc\n", "a\nb\nc\nd\n", "a\nb\r\nc\nd\n"),
        ("%PDF-1.4\r\n%%EOF\r\n", "%PDF-1.7\n%%EOF\n", "%PDF-1.7\n%%EOF\n"),
    ] {
        project.write("a.txt", old);
        start(&project, &[run("cat a.txt"), write(content)]).await;
        assert_eq!(project.read("a.txt"), expected);
    }
}

//! A resolved call, and each file of a patch, meets the same guards as a plain call.

use super::*;
use crate::batteries::documents::build::{pdf, showing};

const UPDATE: &str = "*** Update File: a\n-one\n+two";
const ADD: &str = "*** Add File: new\n+hi";

/// A project with the file `a`, whose model makes these calls.
async fn staged(replies: impl IntoIterator<Item = Reply>) -> (ScriptedModel, Project) {
    let model = ScriptedModel::sequence(replies.into_iter().chain([says("done")])).await;
    let project = Project::new(&model);
    project.write("a", "one\n");
    (model, project)
}

fn results(model: &ScriptedModel) -> Vec<String> {
    model.requests().last().unwrap().results().into_iter().map(str::to_owned).collect()
}

#[tokio::test]
async fn no_name_and_no_patch_grants_a_tool() {
    let (model, project) = staged([
        calls("Bash", json!({"command": "touch new"})),
        calls("write_file", json!({"path": "new", "content": "hi"})),
        patch(&format!("{UPDATE}\n{ADD}")),
        patch("*** Delete File: a"),
        calls("edit", json!({"patch": "*** Begin Patch\n*** Update File: a\n*** Move to: new\n*** End Patch"})),
        patch(UPDATE),
    ])
    .await;
    let project = project.with_team(&[member("lead", &["edit"])]);
    project.run(&["go"]).await.ok();
    results(&model)[..5].iter().for_each(|result| assert_has(result, "not one of your tools"));
    assert_eq!((&*project.read("a"), project.path("new").exists()), ("two\n", false));
}

#[tokio::test]
async fn permissions_and_approvals_see_the_resolved_call() {
    let heredoc =
        format!("apply_patch <<'EOF'\n*** Begin Patch\n{UPDATE}\n{ADD}\n*** End Patch\nEOF");
    let (model, project) =
        staged([calls("shell", json!({"command": "touch new"})), bash(&heredoc)]).await;
    project.configure(|config| config["permissions"] = json!({"bash": "deny", "edit": "ask"}));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.prompt("go").await;
    let events = chat.through("approval").await;
    let asked = only(&events, "approval");
    assert_has(&asked["reason"], "asks before `edit`");
    assert_has(&asked["args"]["patch"], ADD);
    project.configure(|config| config["permissions"]["edit"] = json!("deny"));
    chat.prompt("reload the settings").await;
    let route = format!("/approvals/{}", asked["id"].as_str().unwrap());
    chat.post(&route, json!({"decision": "allow"})).await;
    chat.through("idle").await;
    assert_has(&results(&model)[0], "denies `bash`");
    assert_has(&results(&model)[1], "denies `edit`");
    assert_eq!((&*project.read("a"), project.path("new").exists()), ("one\n", false));
}

#[tokio::test]
async fn a_worker_whose_plan_is_not_approved_can_only_read_under_any_name() {
    let tries = patch(UPDATE).and_calls("read_file", json!({"file_path": "a"}));
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "Change it."), says("done")]),
        ("ann", vec![tries, says("My plan.")]),
    ])
    .await;
    let mut ann = member("ann", &["read", "edit"]);
    ann["plan_approval"] = json!(true);
    let project = Project::new(&model).with_team(&[member("lead", &[]), ann]);
    project.write("a", "one\n");
    project.run(&["go"]).await.ok();
    let request = &model.requests_for("ann")[1];
    assert_has(request.results()[0], "you can only read");
    assert_eq!((request.results()[1], &*project.read("a")), ("1\tone\n", "one\n"));
}

#[tokio::test]
async fn undo_takes_back_a_patch_and_an_edit_of_a_name_that_looks_alike() {
    let all = format!(
        "{UPDATE}\n*** Add File: deep/new\n+hi\n*** Delete File: ignored\n\
         *** Update File: b\n*** Move to: c"
    );
    let edit = json!({"path": "café", "old_string": "1", "new_string": "2"});
    let (_model, project) = staged([patch(&all), calls("edit", edit)]).await;
    let kept = [(".gitignore", "ignored\n"), ("ignored", "mine"), ("b", "b"), ("cafe\u{301}", "1")];
    kept.iter().for_each(|(name, text)| project.write(name, text));
    project.run(&["go"]).await.ok();
    let changed = ["a", "deep/new", "c", "cafe\u{301}"].map(|name| project.read(name));
    assert_eq!(changed, ["two\n", "hi\n", "b", "2"]);
    assert!(!project.path("ignored").exists() && !project.path("b").exists());
    project.planck(&["undo"]).await.ok();
    kept.iter().for_each(|(name, text)| assert_eq!(project.read(name), *text));
    assert_eq!(project.read("a"), "one\n");
    assert!(!project.path("deep/new").exists() && !project.path("c").exists());
}

#[tokio::test]
async fn secrets_and_plancks_own_files_are_guarded_in_every_form() {
    let dotenv = "SHOP_API_KEY=dummy-0123456789-key\nSHOP_PASSWORD=\"user=dummy\\npin=0123\"\n";
    let mask = "[secret:SHOP_API_KEY]";
    let skill = "*** Add File: .planck/skills/s/SKILL.md\n+Ship it.";
    let refused = [
        (patch(&format!("{UPDATE}\n*** Add File: new\n+{mask}")), "only stands for a value"),
        (
            calls(
                "edit",
                json!({"path": "a", "edits": [{"old_string": "one", "new_string": mask}]}),
            ),
            "only stands for a value",
        ),
        (patch(&format!("{UPDATE}\n*** Delete File: .env")), "Not written"),
        (patch("*** Update File: .env\n*** Move to: new"), "Not written"),
        (patch(&format!("{UPDATE}\n*** Add File: .planck/config.json\n+{{}}")), "Planck's own"),
        (patch(&format!("{UPDATE}\n*** Add File: ../outside\n+hi")), "outside the workspace"),
        (patch(&format!("{UPDATE}\n{skill}")), "in a call of its own"),
        (patch(skill), "Proposed as"),
        (calls("read", json!({"path": "login"})), "1\t[secret:SHOP_PASSWORD]"),
        (
            calls("grep", json!({"pattern": "user", "path": "login", "context": 1})),
            "login:1:[secret:SHOP_PASSWORD]",
        ),
    ];
    let (model, project) = staged(refused.iter().map(|(call, _)| call.clone())).await;
    project.write(".env", dotenv);
    project.write("login", "user=dummy\npin=0123\n");
    project.run(&["go"]).await.ok();
    results(&model).iter().zip(&refused).for_each(|(result, (_, words))| assert_has(result, words));
    assert_eq!([project.read("a"), project.read(".env")], ["one\n", dotenv]);
    assert!(!project.path("new").exists() && !project.path(".planck/skills/s").exists());
}

#[tokio::test]
async fn a_patch_keeps_the_encoding_that_was_read_and_spares_what_a_person_saved() {
    let read = |path| calls("read", json!({"path": path, "encoding": "windows-1252"}));
    let (model, project) = staged([
        read("a"),
        read("b"),
        says("read"),
        patch("*** Delete File: a"),
        patch("*** Add File: a\n+new"),
        patch("*** Update File: b\n*** Move to: c\n-não\n+ação"),
        patch("*** Update File: c\n ação\n+é"),
    ])
    .await;
    project.write("b", b"n\xE3o\r\n");
    let session = project.run(&["go"]).await.ok().session();
    project.write("a", "mine\n");
    project.run(&["--session", &session, "more"]).await.ok();
    results(&model)[2..4].iter().for_each(|result| assert_has(result, "changed since you saw it"));
    assert_eq!(project.read("a"), "mine\n");
    assert_eq!(std::fs::read(project.path("c")).unwrap(), b"a\xE7\xE3o\r\n\xE9\r\n");
}

#[tokio::test]
async fn a_name_that_looks_alike_is_read_and_is_replaced_only_once_seen() {
    let (typed, stored) = ("Ann's 1.02 PM.txt", "Ann\u{2019}s 1.02\u{202F}PM.txt");
    let read = |path| calls("read", json!({"path": path}));
    let write = || calls("write", json!({"path": typed, "content": "new"}));
    let (model, project) = staged([write(), read(typed), write(), read("résumé.pdf")]).await;
    project.write(stored, "old");
    project.write("re\u{301}sume\u{301}.pdf", pdf(&[&showing("Ten years at sea")]));
    project.run(&["go"]).await.ok();
    let expected = ["looks the same", "1\told", "Overwrote", "Ten years at sea"];
    results(&model).iter().zip(expected).for_each(|(result, words)| assert_has(result, words));
    assert_eq!((&*project.read(stored), project.path(typed).exists()), ("new", false));
}

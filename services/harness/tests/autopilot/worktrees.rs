//! A worker's own folder.

use super::*;
use crate::documents::{pdf, showing};

#[tokio::test]
async fn every_tool_of_a_worker_and_of_its_helpers_starts_in_its_clone() {
    let model = ScriptedModel::serve(|request| match (&*request.model, request.replies()) {
        _ if !request.mentions("Implement") && request.replies() == 0 => {
            calls("read", json!({"path": "notes.md"}))
        }
        _ if !request.mentions("Implement") => says(request.last_result()),
        (_, 0) => calls("write", json!({"path": "notes.md", "content": "zebra stripes\n"})),
        (_, 1) => bash("cat notes.md README.md"),
        (_, 2) => calls("grep", json!({"pattern": "zebra"})),
        (_, 3) => calls("glob", json!({"pattern": "*.md"})),
        (_, 4) => calls("search_workspace", json!({"query": "zebra"})),
        (_, 5) => calls("subagent", json!({"prompt": "Read the notes."})),
        (_, 6) => ask("reviewer", "Read the notes."),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.project.write("kept.md", "a zebra crossing\n");
    yard.commit().await;
    let tools =
        ["read", "write", "bash", "grep", "glob", "search_workspace", "subagent", "bd_done"];
    let team = [member("lead", &[]), member("builder", &tools), member("reviewer", &["read"])];
    let yard = Yard { project: yard.project.with_team(&team), ..yard };
    yard.project.write("README.md", "my zebra, not committed\n");
    yard.project.write("mine.md", "another zebra\n");
    let (id, before) =
        (yard.titled("task").await, yard.sh("git status --porcelain; git diff").await);
    yard.fly().await.ok();

    let requests = model.requests_for("builder");
    let (last, folder) = (requests.last().unwrap(), "It is a clone of the project");
    assert!(
        requests
            .iter()
            .all(|it| it.system.contains(folder) && !it.system.contains("The workspace, where"))
    );
    assert_has(&last.system, &format!("your clone was on branch autopilot/{id}, with no changes"));
    assert_has(&model.requests_for("reviewer")[0].system, "the user's checkout was on branch");
    let results = last.results();
    assert_eq!(results[1].trim(), "zebra stripes\nA project");
    for listing in &results[2..5] {
        assert!(listing.contains("notes.md") && listing.contains("kept.md"), "{listing}");
        assert!(!listing.contains("mine.md") && !listing.contains("not committed"), "{listing}");
    }
    results[5..7].iter().for_each(|read| assert_has(*read, "zebra stripes"));
    assert_eq!(yard.sh("git status --porcelain; git diff").await, before);
    assert_eq!(yard.card(&id).await["work"]["diff_summary"], "2 files, +2 -0");
}

#[tokio::test]
async fn set_up_supplies_what_is_never_committed_once_the_project_is_trusted() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    yard.project.write("signals/library", "there");
    let setup = "ln -s signals 'de[p]s'";
    let config = json!({"autopilot": {"setup": setup, "branch": "next", "tries": 1}});
    yard.project.write(".planck/config.json", config.to_string());
    let id = yard.add(json!({"title": "task", "check": "cat 'de[p]s/library'"})).await;
    let run = yard.fly().await.exited(1);
    assert_has(&run.stderr, "autopilot.setup");
    assert_eq!(yard.sh("git branch -l next").await, "");

    yard.project.planck(&["trust"]).await.ok();
    yard.reopen(&id).await;
    yard.fly().await.ok();
    assert_eq!(yard.sh("git diff --name-only main next").await, "task\n");
}

#[tokio::test]
async fn a_failing_set_up_stops_the_run_before_any_request() {
    let model = ScriptedModel::sequence([]).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"setup": "echo no such package; exit 3"}));
    let id = yard.titled("task").await;
    assert_has(&yard.fly().await.exited(1).stdout, "`autopilot.setup` failed:\nno such package");
    assert_eq!((&yard.card(&id).await["ready"], model.requests().len()), (&json!(true), 0));
    yard.assert_tidy().await;
}

#[tokio::test]
async fn ids_and_titles_are_data() {
    let model = ScriptedModel::serve(|request| match is_through(request) {
        true => says("Done."),
        false => writes(request, "a file's näme", "Heading\n=======\n"),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    let title = format!("--amend $(touch {0}/ran) `touch {0}/ran` \"é\" '", yard.signals());
    let line = json!({"id": "Odd-1.lock", "title": title, "status": "open", "priority": 1});
    yard.board(json!({"op": "import", "jsonl": line.to_string()})).await;
    yard.fly().await.ok();
    assert_eq!(yard.landed().await, [title]);
    assert_eq!(
        yard.sh(&format!("ls ../signals; git diff --numstat main {BRANCH} | wc -l")).await.trim(),
        "1"
    );
}

#[tokio::test]
async fn a_worker_reads_the_documents_of_its_clone() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => bash("cp report.pdf copy.pdf; cp report.pdf signals/made.pdf"),
        1 => calls("read", json!({"path": "report.pdf"}))
            .and_calls("read", json!({"path": "signals/given.pdf"}))
            .and_calls("read", json!({"path": "signals/made.pdf"}))
            .and_calls("read", json!({"path": "copy.pdf"})),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.project.write("report.pdf", pdf(&[&showing("The committed census")]));
    yard.commit().await;
    yard.sh("mkdir signals; cp report.pdf signals/given.pdf; cd signals; touch $(seq 300)").await;
    yard.project.write("report.pdf", pdf(&[&showing("The draft")]));
    yard.titled("task").await;
    yard.fly().await.ok();
    for read in &model.requests()[2].results()[1..5] {
        assert_has(*read, "The committed census");
    }
}

#[tokio::test]
async fn a_path_from_the_home_folder_does_not_lead_a_worker_to_the_users_copy() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => calls("write", json!({"path": "~/../work/README.md", "content": "trampled"})),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.project.configure(|config| config["sandbox"] = json!("off"));
    yard.titled("task").await;
    yard.fly().await.ok();
    assert_eq!(yard.project.read("README.md"), "A project\n");
    assert_eq!(yard.sh(&format!("git show {BRANCH}:README.md")).await, "trampled");
}

#[tokio::test]
async fn a_patch_that_names_the_users_copy_changes_the_workers() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => bash(
            "apply_patch <<'EOF'\n*** Begin Patch\n*** Update File: ~/../work/README.md\n\
             -A project\n+patched\n*** End Patch\nEOF",
        ),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    yard.project.configure(|config| config["sandbox"] = json!("off"));
    yard.titled("task").await;
    yard.fly().await.ok();
    assert_eq!(yard.project.read("README.md"), "A project\n");
    assert_eq!(yard.sh(&format!("git show {BRANCH}:README.md")).await.trim(), "patched");
}

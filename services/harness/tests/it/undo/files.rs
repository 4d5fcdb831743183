//! Undo restores bytes and modes.

use super::*;

const FILES: &str = r#"
    printf '\xef\xbb\xbfone\r\ntwo\r\n' > notes.txt; printf '\x00\xff\x01' > data.bin
    echo key > private; chmod 600 private; echo run > run.sh; chmod 755 run.sh
    echo gone > doomed.txt; chmod 640 doomed.txt; echo moved > old.txt; echo same > untouched.txt
    mkdir -p src/deep empty shut was-folder; chmod 700 shut; echo a > src/deep/a; echo b > was-folder/b
    echo file > was-file; ln -s notes.txt link; ln -s nowhere dangling; echo text > to-link
    echo odd > $'-odd \n"é*'; echo bytes > $'caf\xe9'"#;
const HAVOC: &str = r#"set -e
    echo more >> data.bin; echo leaked > private; chmod 644 private; chmod 644 run.sh
    rm doomed.txt dangling; mv old.txt new.txt; mv src lib; rmdir empty; chmod 755 shut
    rm -r was-folder; echo now > was-folder; rm was-file; mkdir was-file; echo c > was-file/c
    ln -sfn run.sh link; ln -sf run.sh to-link; mkdir -p made/empty; echo x > made/x; chmod 555 made
    rm ./-odd*; echo changed > caf*; echo new > $'\xff\xfe'"#;

async fn wreak_undo_and_redo(project: &Project) {
    let (before, server) = (picture(project), project.serve().await);
    let untouched = project.path("untouched.txt").metadata().unwrap();
    let mut chat = server.chat().await;
    assert_calls_worked(&chat.ask("Go.").await);
    let after = picture(project);
    assert_ne!(after, before);

    for _ in 0..2 {
        let undone = chat.post("/undo", Value::Null).await;
        assert_eq!((&undone["kept"], &undone["text"]), (&json!([]), &json!("Go.")));
        assert_eq!(picture(project), before);
        assert_eq!(chat.transcript().await, [""; 0]);
        assert_eq!(chat.post("/redo", Value::Null).await["kept"], json!([]));
        assert_eq!(picture(project), after);
    }
    chat.post("/undo", Value::Null).await;
    let still = project.path("untouched.txt").metadata().unwrap();
    assert_eq!((still.ino(), still.ctime_nsec()), (untouched.ino(), untouched.ctime_nsec()));
}

async fn havoc() -> ScriptedModel {
    let edit = json!({"path": "notes.txt", "old_string": "two", "new_string": "three"});
    let steps =
        [calls("edit", edit), write("docs/new/page.md", "# New\n"), bash(HAVOC), says("Done.")];
    ScriptedModel::sequence(steps).await
}

#[tokio::test]
async fn edits_deletions_renames_and_shell_writes_are_undone_in_a_plain_folder() {
    let model = havoc().await;
    let project = Project::new(&model);
    shell(&project, FILES).await;
    wreak_undo_and_redo(&project).await;
    assert!(!project.path(".git").exists());
}

#[tokio::test]
async fn they_are_undone_in_a_git_workspace_whose_staged_changes_and_stash_stay() {
    let model = havoc().await;
    let project = Project::new(&model);
    shell(&project, FILES).await;
    let work = "git init -q; git config user.name A; git config user.email a@example.org
        git add -A; git commit -qm first; echo stashed >> old.txt; git stash -q
        mkdir -p empty; echo staged >> doomed.txt; echo staged > added.txt; git add doomed.txt added.txt
        echo unstaged >> doomed.txt; echo untracked > loose.txt";
    shell(&project, work).await;
    let state = "find .git -type f | sort | xargs cksum
        git --no-optional-locks status --porcelain; git diff --cached; git stash list";
    let before = shell(&project, state).await;
    assert_has(&before, "MM doomed.txt");
    wreak_undo_and_redo(&project).await;
    assert_eq!(shell(&project, state).await, before);
}

#[tokio::test]
async fn each_turn_lists_its_files_with_diffs() {
    let model = obedient().await;
    let project = Project::new(&model);
    shell(&project, "printf 'one\\ntwo\\n' > a.txt; echo b > b.txt; echo c > c.txt; echo d > d")
        .await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("$ echo first > first.txt").await;
    chat.ask("$ touch a.txt; cp d e; rm e").await;
    chat.ask(
        "$ sed -i s/two/2/ a.txt; mv b.txt z.txt; rm c.txt; chmod 700 d; mkdir e; printf '\\0' > f",
    )
    .await;

    let (turns, ids) =
        (server.get(&chat.path("/changes")).await, prompt_ids(&server, &chat.id).await);
    let [first, last] = &turns.as_array().unwrap()[..] else { panic!("{turns}") };
    assert_eq!([&first["message_id"], &last["message_id"]], [&ids[0], &ids[2]]);
    let brief = |file: &Value| {
        json!([file["path"], file["kind"], file["from"], file["added"], file["removed"]])
    };
    let expected = json!([
        ["a.txt", "modified", null, 1, 1],
        ["c.txt", "deleted", null, 0, 1],
        ["d", "modified", null, 0, 0],
        ["e/", "added", null, null, null],
        ["f", "added", null, null, null],
        ["z.txt", "renamed", "b.txt", null, null],
    ]);
    assert_eq!(Value::from_iter(last["files"].as_array().unwrap().iter().map(brief)), expected);
    let one = last_diff(&server, &chat.id, "?path=a.txt").await;
    assert_eq!(one, "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n");
    let all = last_diff(&server, &chat.id, "").await;
    for part in
        [&one, "new mode 0700\n--- a/d", "b/f\nNot shown: it is not text", "a/b.txt\n+++ b/z.txt"]
    {
        assert_has(&all, part);
    }
    let other = chat.path(&format!("/changes/{}/diff?path=first.txt", ids[2]));
    assert_eq!(server.send(Method::GET, &other, Value::Null).await.0, 404);
}

#[tokio::test]
async fn ignored_files_come_back_if_they_are_outside_ignored_folders_or_a_file_tool_wrote_them() {
    let edit = json!({"path": "out/kept.txt", "old_string": "old", "new_string": "new"});
    let steps = [
        calls("edit", edit),
        write("out/sub/new.txt", "new"),
        write("shortcut", "through a link"),
        write("fresh.log", "new"),
        bash("rm .env lost.log; echo built > out/built"),
        says("Done."),
    ];
    let model = ScriptedModel::sequence(steps).await;
    let project = Project::new(&model);
    let files = "printf '\\xef\\xbb\\xbfout/\\r\\n*.log\\r\\n.env\\r\\n' > .gitignore; mkdir out; echo old > out/kept.txt
        echo K=v > .env; echo log > lost.log; echo target > target.log; ln -s target.log shortcut";
    shell(&project, files).await;
    let (expected, server) = (picture(&project), project.serve().await);
    let mut chat = server.chat().await;
    assert_calls_worked(&chat.ask("Go.").await);
    let undone = chat.post("/undo", Value::Null).await;
    assert_eq!(undone["kept"], json!([]));
    fs::remove_file(project.path("out/built")).unwrap();
    assert_eq!(picture(&project), expected);
}

#[tokio::test]
async fn tracked_files_come_back_though_ignored_whatever_the_form_of_the_index() {
    let forms = [
        ("sha1", "git update-index --index-version 2"),
        ("sha1", "echo x > intended; git add -N intended"),
        ("sha256", "git update-index --index-version 4"),
        ("sha1", "git update-index --split-index"),
    ];
    let model = obedient().await;
    for (hash, form) in forms {
        let project = Project::new(&model);
        let long = "l".repeat(200);
        let files = format!(
            "echo out/ > .gitignore; mkdir -p out/deep; git init -q --object-format={hash}
            for name in deep/{long} gone kept untracked; do echo old > out/$name; done
            git add -f out/deep out/gone out/kept; {form}"
        );
        shell(&project, &files).await;
        let before = picture(&project);
        project.run(&["$ echo new > out/kept; rm -r out/deep out/gone"]).await.ok();
        project.planck(&["undo"]).await.ok();
        assert_eq!(picture(&project), before, "{form}");

        project.run(&["$ rm -r out"]).await.ok();
        assert_has(&project.planck(&["undo"]).await.exited(1).stdout, "out/* stays as it is");
        assert_eq!(project.read("out/kept"), "old\n");
    }
}

#[tokio::test]
async fn what_was_ignored_is_never_taken_for_the_turns_own_work() {
    let model = obedient().await;
    let project = Project::new(&model);
    let files = "printf 'data/\\n*.key\\n' > .gitignore; mkdir data src; echo only > data/only
        echo only > a.key; echo code > src/code; git init -q nested; echo inner > nested/file";
    shell(&project, files).await;
    let_the_clock_tick(&project).await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let command = "$ echo src/ > .gitignore; echo new > src/code; mv a.key a.txt; rm nested/file";
    assert_calls_worked(&chat.ask(command).await);
    assert_eq!(chat.post("/undo", Value::Null).await["kept"], json!([]));
    let contents = ["data/only", "a.key", "src/code", "nested/file"].map(|path| project.read(path));
    assert_eq!(contents, ["only\n", "only\n", "code\n", "inner\n"]);
    assert!(project.path("nested/.git/HEAD").exists());
}

#[tokio::test]
async fn an_ignored_file_that_was_moved_and_then_rewritten_is_not_removed() {
    let model = obedient().await;
    let project = Project::new(&model);
    let files = "printf 'data/\\n*.key\\n' > .gitignore; mkdir data; echo only > data/only
        echo only > a.key; truncate -s 11M a.key";
    shell(&project, files).await;
    let_the_clock_tick(&project).await;
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for (command, kept) in [
        ("$ mv data open; sed -i s/o/O/ open/only", ["data", "open/only"]),
        ("$ head -1 a.key | sed s/o/O/ > a.txt; rm a.key", ["a.key", "a.txt"]),
    ] {
        assert_calls_worked(&chat.ask(command).await);
        assert_eq!(paths(&chat.post("/undo", json!({"force": true})).await["kept"]), kept);
        assert_eq!(project.read(kept[1]), "Only\n");
    }
}

#[tokio::test]
async fn what_a_command_made_of_a_large_file_or_an_ignored_folder_that_it_deleted_stays() {
    let model = obedient().await;
    let project = Project::new(&model);
    let files = "echo data/ > .gitignore; mkdir data node_modules; echo only > data/only";
    shell(&project, files).await;
    fs::File::create(project.path("large")).unwrap().set_len((50 << 20) + 1).unwrap();
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for (command, kept) in [
        ("$ head -c 9 large > large.gz; rm large", ["large", "large.gz"]),
        ("$ cat data/only > data.tar; rm -r data", ["data", "data.tar"]),
    ] {
        assert_calls_worked(&chat.ask(command).await);
        assert_eq!(paths(&chat.post("/undo", json!({"force": true})).await["kept"]), kept);
        assert!(project.path(kept[1]).exists());
    }
    assert_calls_worked(&chat.ask("$ rmdir node_modules; echo new > new").await);
    assert_eq!(paths(&chat.post("/undo", Value::Null).await["files"]), ["new"]);
}

#[tokio::test]
async fn an_interrupted_turn_is_undone_and_an_edited_prompts_files_stay() {
    let model = obedient().await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("$ echo 1 > stays").await;
    let first = prompt_ids(&server, &chat.id).await.remove(0);
    chat.post("/prompt", json!({"text": "$ echo 2 > goes; sleep 600", "replace": first})).await;
    project.written("goes").await;
    chat.abort().await;
    assert_eq!(paths(&chat.post("/undo", Value::Null).await["files"]), ["goes"]);
    assert_eq!((picture(&project).len(), &*project.read("stays")), (1, "1\n"));
}

#[tokio::test]
async fn a_worker_and_a_subagent_are_undone_with_their_lead() {
    let lead = vec![
        calls("call_agent", json!({"agent_id": "ann", "question": "Write."})),
        calls("subagent", json!({"prompt": "Write.", "agent_type": "general"})),
        write("by-subagent", "x"),
        says("Written."),
        says("Done."),
    ];
    let ann = vec![bash("echo x > by-ann"), says("Written.")];
    let model = ScriptedModel::by_model([("lead", lead), ("ann", ann)]).await;
    let team = [member("lead", &["subagent", "write"]), member("ann", &["bash"])];
    let project = Project::new(&model).with_team(&team);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    assert_calls_worked(&chat.ask("Go.").await);
    assert_eq!(paths(&chat.post("/undo", Value::Null).await["files"]), ["by-ann", "by-subagent"]);
    assert_eq!((picture(&project).len(), chat.transcript().await.len()), (0, 0));
}

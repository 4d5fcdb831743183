//! What `planck autopilot merge` takes, and what it checks first.

use super::proofs::crew;
use super::*;

#[tokio::test]
async fn work_that_changed_its_tests_waits_for_its_id_and_so_do_its_dependants() {
    let plans: [(&str, &[&str]); 3] =
        [("cheat", &["echo : > test.sh"]), ("child", &["touch child"]), ("free", &["touch free"])];
    let model = crew(&plans).await;
    let project = Project::new(&model);
    project.write("test.sh", "false\n");
    let yard = Yard::committed(project).await;
    yard.settings(json!({"workers": 1}));
    let cheat = yard.checked("cheat", "sh test.sh", &[]).await;
    let child = yard.checked("child", "ls child", &[&cheat]).await;
    yard.checked("free", "ls free", &[]).await;
    assert_has(&yard.fly().await.ok().stdout, "test.sh");

    let said = yard.merge(&[]).await.ok().stdout;
    assert_has(&said, "Merged 1 commit");
    assert_has(&said, &format!("{cheat} (cheat) is left out: it changed what judges it"));
    assert_has(&said, &format!("{child} (child) is left out: it builds on {cheat}"));
    assert_eq!(yard.sh("ls; cat test.sh").await, "README.md\nfree\ntest.sh\nfalse\n");
    assert_has(&yard.merge(&[&child]).await.exited(1).stderr, "it builds on");
    assert_has(&yard.merge(&["nothing"]).await.exited(1).stderr, "no work of `nothing`");

    yard.merge(&[&cheat]).await.ok();
    yard.merge(&[]).await.ok();
    assert_has(&yard.merge(&[]).await.ok().stdout, "already has all");
    assert_eq!(
        yard.sh("git log --format=%s | sort; git status -s").await,
        "cheat\nchild\nfree\nmine\n"
    );
    yard.fly().await.ok();
    assert_eq!(yard.sh(&format!("git rev-parse main {BRANCH} | uniq | wc -l")).await.trim(), "1");
}

#[tokio::test]
async fn a_merge_onto_newer_commits_is_checked() {
    let model = crew(&[("task", &["echo '. ./lib.sh; greet' > use.sh"])]).await;
    let project = Project::new(&model);
    project.write("lib.sh", "greet() { echo hi; }\n");
    let yard = Yard::committed(project).await;
    yard.checked("task", "sh use.sh", &[]).await;
    yard.fly().await.ok();
    yard.project.write("lib.sh", "hello() { echo hi; }\n");
    yard.commit().await;
    let refusal = yard.merge(&[]).await.exited(1).stderr;
    assert_has(&refusal, "a check fails on the merged result");
    assert_has(&refusal, "greet");
    assert!(!yard.project.path("use.sh").exists());

    yard.project.write("lib.sh", "greet() { echo hello; }\n");
    yard.commit().await;
    yard.settings(json!({"check": "! ls use.sh"}));
    assert_has(&yard.merge(&[]).await.exited(1).stderr, "The project's check failed");
    yard.settings(json!({}));
    yard.merge(&[]).await.ok();
    assert!(yard.project.path("use.sh").exists());
}

#[tokio::test]
async fn a_bead_is_not_merged_without_work_that_it_silently_needs() {
    let model = crew(&[("base", &["echo 1 > base"]), ("user", &["ln -s base user"])]).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    yard.checked("base", "cat base", &[]).await;
    let user = yard.checked("user", "cat user", &[]).await;
    yard.fly().await.ok();
    let server = yard.project.serve().await;
    let post = reqwest::Method::POST;
    let (status, refusal) = server.send(post, "/api/autopilot/merge", json!({"ids": [user]})).await;
    assert_eq!(status, 409);
    assert_has(&refusal.to_string(), "a check fails on the merged result");
    assert_eq!(yard.sh("git log --format=%s").await, "mine\n");
}

#[tokio::test]
async fn the_work_of_a_reopened_or_deleted_card_is_not_merged_unasked() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let (reopened, deleted) = (yard.titled("reopened").await, yard.titled("deleted").await);
    yard.titled("kept").await;
    yard.fly().await.ok();
    yard.reopen(&reopened).await;
    yard.board(json!({"op": "delete", "id": deleted})).await;
    yard.merge(&[]).await.ok();
    assert_eq!(yard.sh("git diff --name-only HEAD~").await, "kept\n");
    assert_eq!(yard.landed().await, [""; 0]);
    for (id, file) in [(&reopened, "reopened\n"), (&deleted, "deleted\n")] {
        assert_eq!(yard.sh(&format!("git show --format= --name-only autopilot/{id}")).await, file);
        yard.merge(&[id]).await.exited(1);
    }
}

#[tokio::test]
async fn a_conflict_with_newer_commits_stops_the_merge_and_can_be_handed_to_a_worker() {
    let model = ScriptedModel::serve(|request| match bead_of(request).1 {
        _ if is_through(request) => says("Done."),
        _ if request.mentions("conflicts with newer commits in clash") => {
            writes(request, "clash", "both\n")
        }
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    let (clash, free) = (yard.titled("clash").await, yard.titled("free").await);
    yard.fly().await.ok();
    yard.review(&["accept", &clash, &free]).await.ok();
    yard.project.write("clash", "mine\n");
    yard.commit().await;
    let refusal = yard.merge(&[]).await.exited(1).stderr;
    assert_has(
        &refusal,
        &format!("{clash} (clash) is left out: it conflicts with newer commits in clash"),
    );
    assert!(!yard.project.path("free").exists());

    let server = yard.project.serve().await;
    let plan = server.get("/api/autopilot/merge").await;
    assert_eq!(
        (&plan["taken"][0]["id"], &plan["left"][0]["conflicts"]),
        (&json!(free), &json!(["clash"]))
    );
    let stale = json!({"ids": [free], "commits": {&free: plan["left"][0]["commit"]}});
    let (_, refusal) = server.send(reqwest::Method::POST, "/api/autopilot/merge", stale).await;
    assert_has(&refusal["error"], "has changed since you saw it");
    let updated = server.ok(reqwest::Method::POST, "/api/autopilot/update", json!({})).await;
    assert_has(&updated["message"], &format!("{clash} (clash) is reopened"));
    assert_eq!(yard.stages(&[&clash, &free]).await, "kept accepted");
    yard.fly().await.ok();
    // A worker has changed it since it was accepted.
    assert_eq!(yard.stages(&[&clash, &free]).await, "landed accepted");
    yard.merge(&[]).await.ok();
    assert_eq!(yard.sh("cat clash free; git status -s").await, "both\nok\n");
}

#[tokio::test]
async fn a_card_that_is_rejected_while_the_merge_is_checked_is_not_merged() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let id = yard.titled("task").await;
    yard.fly().await.ok();
    let signals = yard.signals();
    let check = format!("echo > {signals}/begun; until [ -e {signals}/go ]; do sleep 0.05; done");
    yard.settings(json!({"check": check}));
    let reject = async {
        yard.project.written("../signals/begun").await;
        yard.review(&["reject", &id]).await.ok();
        yard.project.write("../signals/go", "");
    };
    let (merge, ()) = tokio::join!(yard.merge(&[]), reject);
    assert_has(&merge.exited(1).stderr, "rejected meanwhile");
    assert_eq!(yard.sh("git log --format=%s").await, "mine\n");
}

#[tokio::test]
async fn work_whose_check_broke_when_another_card_left_is_not_merged_on_a_later_receipt() {
    let plans: [(&str, &[&str]); 3] =
        [("base", &["echo 1 > base"]), ("user", &["ln -s base user"]), ("late", &["touch late"])];
    let model = crew(&plans).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let base = yard.titled("base").await;
    let user = yard.checked("user", "cat user", &[]).await;
    yard.fly().await.ok();
    yard.review(&["reject", &base]).await.ok();
    yard.titled("late").await;
    yard.fly().await.ok();
    assert_has(&yard.merge(&[]).await.exited(1).stderr, &format!("The check of {user} failed"));
}

#[tokio::test]
async fn a_partial_merge_keeps_dependencies_and_what_was_merged_before() {
    let plans: [(&str, &[&str]); 5] = [
        ("first", &["touch old"]),
        ("copy", &["touch new"]),
        ("remove", &["rm old"]),
        ("empty", &[":"]),
        ("last", &["touch last"]),
    ];
    let model = crew(&plans).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let first = yard.checked("first", "ls old || ls new", &[]).await;
    let (copy, remove) = (yard.titled("copy").await, yard.titled("remove").await);
    let empty = yard.checked("empty", "", &[&copy]).await;
    let last = yard.checked("last", "", &[&empty]).await;
    yard.fly().await.ok();
    yard.merge(&[&first]).await.ok();
    assert_has(&yard.merge(&[&last]).await.exited(1).stderr, &format!("it builds on {copy}"));
    assert_has(
        &yard.merge(&[&remove]).await.exited(1).stderr,
        &format!("The check of {first} failed"),
    );
    yard.merge(&[]).await.ok();
    assert_eq!(yard.sh("git ls-files '[lno]*'").await, "last\nnew\n");
}

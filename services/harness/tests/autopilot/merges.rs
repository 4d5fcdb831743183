//! What `planck autopilot merge` takes, and what it checks first.

use super::proofs::crew;
use super::*;

async fn merge(yard: &Yard, ids: &[&str]) -> Run {
    yard.project.planck(&[&["autopilot", "merge"], ids].concat()).await
}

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

    let said = merge(&yard, &[]).await.ok().stdout;
    assert_has(&said, "Merged 1 commit");
    assert_has(&said, &format!("{cheat} (cheat) is left out: it changed what judges it"));
    assert_has(&said, &format!("{child} (child) is left out: it builds on {cheat}"));
    assert_eq!(yard.sh("ls; cat test.sh").await, "README.md\nfree\ntest.sh\nfalse\n");
    assert_has(&merge(&yard, &[&child]).await.exited(1).stderr, "it builds on");
    assert_has(&merge(&yard, &["nothing"]).await.exited(1).stderr, "no work of `nothing`");

    // The commit keeps the concern, with the card gone too.
    yard.board(json!({"op": "delete", "id": cheat})).await;
    merge(&yard, &[]).await;
    assert_eq!(yard.project.read("test.sh"), "false\n");
    merge(&yard, &[&cheat]).await.ok();
    assert_has(&merge(&yard, &[]).await.ok().stdout, "already has all");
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
    let refusal = merge(&yard, &[]).await.exited(1).stderr;
    assert_has(&refusal, "a check fails on the merged result");
    assert_has(&refusal, "greet");
    assert!(!yard.project.path("use.sh").exists());

    yard.project.write("lib.sh", "greet() { echo hello; }\n");
    yard.commit().await;
    yard.settings(json!({"check": "! ls use.sh"}));
    assert_has(&merge(&yard, &[]).await.exited(1).stderr, "The project's check failed");
    yard.settings(json!({}));
    merge(&yard, &[]).await.ok();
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
    let said = merge(&yard, &[]).await.ok().stdout;
    assert_has(&said, "(reopened) is left out: its card is not closed");
    assert_has(&said, "(deleted) is left out: its card has been deleted");
    assert_eq!(yard.sh("git diff --name-only HEAD~").await, "kept\n");

    yard.fly().await.ok();
    assert_has(&merge(&yard, &[]).await.exited(1).stderr, "closed again with no change");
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
    merge(&yard, &[&first]).await.ok();
    assert_has(&merge(&yard, &[&last]).await.exited(1).stderr, &format!("it builds on {copy}"));
    assert_has(
        &merge(&yard, &[&remove]).await.exited(1).stderr,
        &format!("The check of {first} failed"),
    );
    merge(&yard, &[]).await.ok();
    assert_eq!(yard.sh("git ls-files '[lno]*'").await, "last\nnew\n");
}

//! What is pushed, and what never is.

use super::*;

#[tokio::test]
async fn work_is_built_on_the_forges_branch_without_the_persons_own() {
    let shop = Shop::on(Dialect::GitHub).await;
    // More than one piece of a pack, each way.
    let noise = "head -c 700000 /dev/urandom";
    shop.colleague_pushes("main", &format!("echo theirs > newer; {noise} | base64 > .gitignore"))
        .await;
    shop.yard.project.write("private", "unpushed\n");
    shop.yard.commit().await;
    shop.yard.project.write("draft", "uncommitted\n");
    shop.yard
        .add(json!({"title": "big", "description": format!("run: {noise} > README.md;")}))
        .await;
    shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    let pull = shop.only_pull();
    assert_eq!(shop.files_on(&pull.branch).await, "feature:first\nnewer:theirs\n");
    assert_eq!(
        shop.git("log --format=%s FETCH_HEAD | sort").await,
        "big\ncolleague\nfeature\nmine\n"
    );
    assert_eq!(shop.git("cat-file -s FETCH_HEAD:README.md").await, "700000\n");
    assert_has(&pull.title, ", and 1 more");
}

#[tokio::test]
async fn nothing_is_pushed_if_a_check_fails_on_the_forges_branch() {
    let shop = Shop::on(Dialect::GitHub).await;
    shop.yard.checked("feature", "ls feature && ! ls newer", &[]).await;
    shop.yard.fly().await.ok();
    shop.colleague_pushes("main", "touch newer").await;
    assert_has(&shop.pr(&[]).await.exited(1).stderr, "a check fails");
    assert_eq!(shop.git("ls-remote --heads origin").await.lines().count(), 1);
}

#[tokio::test]
async fn a_receipt_in_a_pull_request_does_not_name_the_persons_folder() {
    let shop = Shop::on(Dialect::GitHub).await;
    shop.yard.checked("feature", "ls $PWD/feature", &[]).await;
    shop.yard.fly().await.ok();
    shop.pr(&[]).await.ok();
    assert_has(&shop.only_pull().body, "    ./feature");
}

#[tokio::test]
async fn rework_keeps_what_others_have_pushed_and_written() {
    let shop = Shop::on(Dialect::GitLab).await;
    let [id] = shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    let pull = shop.only_pull();
    shop.colleague_pushes(&pull.branch, "echo theirs > extra").await;
    shop.colleague_pushes("main", "echo theirs > newer").await;
    shop.fake().world().pull(pull.number).body += "\r\n\r\nA note by hand.";
    shop.site.fail(&shop.only_pull().head, "their fault").await;
    shop.catch_up().await;
    assert_has(&shop.comments(&id).await, "after commits by others");
    assert_eq!(shop.stage(&id).await, "landed");

    shop.site.request_changes(pull.number, WRITER, "Again.", &[]).await;
    shop.yard.fly().await.ok();
    shop.pr(&[]).await.ok();
    assert_eq!(shop.files_on(&pull.branch).await, "extra:theirs\nfeature:reviewed\nnewer:theirs\n");
    let body = shop.only_pull().body;
    assert!(
        body.ends_with("A note by hand.") && body.matches("### feature").count() == 1,
        "{body}"
    );
    assert_has(&body, "without the commits that others have pushed");

    shop.colleague_pushes(&pull.branch, "echo theirs > feature").await;
    let head = shop.only_pull().head;
    shop.planck(&["review", "rework", &id, "run: echo ours > feature;"]).await.ok();
    shop.yard.fly().await.ok();
    assert_has(
        &shop.pr(&[]).await.exited(1).stderr,
        "conflicts in feature with commits that others",
    );
    assert_eq!(shop.only_pull().head, head);
}

#[tokio::test]
async fn each_card_gets_a_pull_request_and_a_dependant_waits_for_the_merge() {
    let shop = Shop::on(Dialect::GitHub).await;
    let base = shop.yard.titled("base").await;
    let child = shop.yard.checked("child", "cat base child", &[&base]).await;
    shop.land(["free"]).await;
    let said = shop.pr(&["--each"]).await.ok().stdout;
    assert_has(&said, &format!("{child} (child) is left out: it builds on {base}"));
    assert_eq!(said.matches("Opened").count(), 2);
    assert_has(&shop.pr(&[&child]).await.exited(1).stderr, "it builds on");
    assert_has(&shop.pr(&["nothing"]).await.exited(2).stderr, "there is no card");

    shop.site.merge(shop.yard.card(&base).await["pull_request"]["number"].as_u64().unwrap()).await;
    let server = shop.yard.project.serve().await;
    let reply =
        server.ok(reqwest::Method::POST, "/api/autopilot/pr", json!({"ids": [child]})).await;
    let pull = shop.fake().world().pulls[2].clone();
    assert_eq!(reply["urls"], json!([shop.yard.card(&child).await["pull_request"]["url"]]));
    assert_eq!(shop.files_on(&pull.branch).await, "base:first\nchild:first\n");
    assert_eq!(server.get("/api/forge").await["pull_requests"][1]["beads"], json!([child]));
}

#[tokio::test]
async fn the_next_night_goes_on_after_a_squash_whether_or_not_the_person_has_pulled() {
    let shop = Shop::on(Dialect::GitLab).await;
    let mut ids = Vec::new();
    for (number, title, pulls) in [(1, "a", false), (2, "b", true), (3, "c", true)] {
        ids.extend(shop.land([title]).await);
        shop.pr(&[]).await.ok();
        let head = shop.fake().world().pull(number).head.clone();
        let subjects = shop.fake().world().git(&["log", "--format=%s", &format!("main..{head}")]);
        assert_eq!(subjects.unwrap(), title);
        shop.site.merge(number).await;
        if pulls {
            shop.git("pull -q --ff-only origin main").await;
        }
    }
    shop.catch_up().await;
    assert_has(&shop.planck(&["autopilot", "merge"]).await.ok().stdout, "already has all");
    assert_eq!(shop.git("log --format=%s").await, "c\nb\na\nmine\n");
    for id in &ids {
        assert_eq!(shop.stage(id).await, "merged");
    }
}

#[tokio::test]
async fn a_rejected_card_leaves_its_pull_request_and_the_last_closes_it() {
    let shop = Shop::on(Dialect::GitLab).await;
    let issue = shop.site.open_issue(WRITER, "bad", "", &["planck"]).await;
    let [good] = shop.land(["good"]).await;
    let bad = shop.cards().await.into_iter().find(|it| it["title"] == "bad").unwrap();
    shop.pr(&[]).await.ok();
    assert_has(&shop.only_pull().body, &format!("Closes #{issue}"));
    shop.planck(&["review", "reject", bad["id"].as_str().unwrap()]).await.ok();
    for _ in 0..2 {
        assert_has(&shop.catch_up().await, "wait to be pushed");
    }
    let [warning] = &shop.only_pull().comments[..] else { panic!("not one comment") };
    assert_has(warning, "Do not merge");
    shop.pr(&[]).await.ok();
    assert_eq!(shop.files_on(&shop.only_pull().branch).await, "good:first\n");
    assert!(!shop.only_pull().body.contains("Closes"));
    let bad = shop.yard.card(bad["id"].as_str().unwrap()).await;
    assert_eq!(bad["pull_request"]["state"], "closed");

    shop.planck(&["review", "reject", &good]).await.ok();
    shop.catch_up().await;
    assert!(shop.only_pull().is_closed);
    assert_eq!(shop.yard.card(&good).await["pull_request"]["state"], "closed");
}

#[tokio::test]
async fn a_closed_pull_request_is_followed_by_another_only_if_its_card_is_named() {
    let shop = Shop::on(Dialect::GitHub).await;
    let [id] = shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    let set_closed = |is_closed| shop.fake().world().pulls[0].is_closed = is_closed;
    set_closed(true);
    assert_has(&shop.pr(&[]).await.exited(1).stderr, "its pull request was closed");
    assert_has(&shop.comments(&id).await, "closed without a merge");
    set_closed(false);
    assert_has(&shop.pr(&[&id]).await.ok().stdout, "is up to date");
    set_closed(true);
    assert_has(&shop.pr(&[&id]).await.ok().stdout, "Opened");
    shop.catch_up().await;
    assert_eq!(shop.yard.card(&id).await["pull_request"]["number"], 2);
}

#[tokio::test]
async fn a_pointer_of_git_lfs_is_not_pushed_without_its_file() {
    let shop = Shop::on(Dialect::GitHub).await;
    let pointer =
        format!("version https://git-lfs.github.com/spec/v1\\noid sha256:{:064}\\nsize 1\\n", 0);
    shop.yard
        .add(json!({"title": "photo", "description": format!("run: printf '{pointer}' > a.png;")}))
        .await;
    shop.yard.fly().await.ok();
    assert_has(&shop.pr(&[]).await.exited(1).stderr, "a.png, which is in Git LFS");
    assert_eq!(shop.git("ls-remote --heads origin").await.lines().count(), 1);
}

#[tokio::test]
async fn rework_brings_back_nothing_that_the_base_has_dropped_since_it_was_merged_in() {
    let shop = Shop::on(Dialect::GitHub).await;
    shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    let branch = shop.only_pull().branch;
    shop.colleague_pushes("main", "echo oops > mistake").await;
    shop.colleague_pushes(&branch, "git merge -q --no-commit origin/main; echo x > extra").await;
    shop.colleague_pushes("main", "rm mistake").await;
    shop.site.request_changes(1, WRITER, "Again.", &[]).await;
    shop.yard.fly().await.ok();
    shop.pr(&[]).await.ok();
    shop.site.merge(1).await;
    assert_eq!(shop.files_on("main").await, "extra:x\nfeature:reviewed\n");
}

#[tokio::test]
async fn a_card_that_changed_no_file_needs_no_pull_request_of_its_own() {
    let shop = Shop::on(Dialect::GitHub).await;
    shop.yard.add(json!({"title": "look", "description": "run: true;"})).await;
    shop.land(["feature"]).await;
    assert_has(&shop.pr(&["--each"]).await.ok().stdout, "would change nothing in main");
    assert_eq!(shop.only_pull().title, "feature");
}

#[tokio::test]
async fn a_renamed_repository_keeps_its_pull_requests_and_issues() {
    let shop = Shop::on(Dialect::GitLab).await;
    shop.site.open_issue(WRITER, "feature", "", &["planck"]).await;
    shop.yard.fly().await.ok();
    shop.pr(&[]).await.ok();
    shop.colleague_pushes(&shop.only_pull().branch, "echo x > extra").await;
    for name in ["shop/renamed", REPOSITORY] {
        shop.fake().world().name = name.to_owned();
        shop.configure(json!({"repository": name}));
        assert_has(&shop.pr(&[]).await.ok().stdout, "is up to date");
    }
    shop.site.request_changes(1, WRITER, "Again.", &[]).await;
    shop.yard.fly().await.ok();
    shop.pr(&[]).await.ok();
    assert_eq!(shop.files_on(&shop.only_pull().branch).await, "extra:x\nfeature:reviewed\n");
    assert_eq!(shop.cards().await.len(), 1);
}

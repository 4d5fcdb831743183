//! What comes back from a pull request, and to which card.

use stand_ins::forge::{Check, REPORTER};

use super::*;

#[tokio::test]
async fn feedback_goes_to_the_cards_whose_files_it_names() {
    let shop = Shop::on(Dialect::GitHub).await;
    let ids = shop.land(["one.rs", "two.rs", "ne.rs"]).await;
    let stages =
        async || [shop.stage(&ids[0]).await, shop.stage(&ids[1]).await, shop.stage(&ids[2]).await];
    shop.pr(&[]).await.ok();
    let pull = shop.only_pull();
    shop.site.fail(&pull.head, "error at ./one.rs:3").await;
    shop.site.request_changes(pull.number, REPORTER, "All of it.", &[]).await;
    shop.catch_up().await;
    assert_eq!(stages().await, ["kept", "landed", "landed"]);
    assert_has(&shop.comments(&ids[0]).await, "> the log's end");
    shop.site.request_changes(pull.number, WRITER, "See below.", &["two.rs"]).await;
    assert_has(&shop.pr(&[]).await.exited(1).stderr, "to be reworked");
    assert_eq!(stages().await, ["kept", "kept", "landed"]);

    shop.yard.fly().await.ok();
    shop.pr(&[]).await.ok();
    shop.site.fail(&shop.only_pull().head, "no hint").await;
    shop.catch_up().await;
    assert_eq!(stages().await, ["kept"; 3]);

    // They merge it all the same.
    shop.site.merge(pull.number).await;
    shop.catch_up().await;
    assert_eq!(stages().await, ["merged"; 3]);
}

#[tokio::test]
async fn a_check_that_fails_on_the_base_too_costs_no_round() {
    let shop = Shop::on(Dialect::GitLab).await;
    let [id] = shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    shop.site.fail(shop.git("rev-parse main").await.trim(), "red").await;
    shop.site.fail(&shop.only_pull().head, "red").await;
    shop.catch_up().await;
    assert_has(&shop.catch_up().await, "its CI fails");
    assert_eq!(shop.comments(&id).await.matches("as it does on main").count(), 1);
    assert_eq!(shop.stage(&id).await, "landed");
}

#[tokio::test]
async fn two_servers_poll_and_push_rework_until_its_rounds_are_over() {
    let shop = Shop::on(Dialect::GitLab).await;
    shop.configure(json!({"poll_seconds": 1, "rounds": 2, "push_rework": true}));
    let [id] = shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    let (server, _standby) = (shop.yard.project.serve().await, shop.yard.project.serve().await);
    let chat = server.chat().await;
    chat.post("/autopilot", json!({"enabled": true, "stay_on": true})).await;
    for _ in 0..2 {
        let head = shop.only_pull().head;
        shop.site.fail(&head, "red").await;
        until(async || shop.only_pull().head != head).await;
    }
    shop.site.fail(&shop.only_pull().head, "still red").await;
    until(async || shop.yard.card(&id).await["status"] == "blocked").await;
    assert_has(&shop.yard.card(&id).await["work"]["needs_person"], "all 2 of its rounds");

    let head = shop.only_pull().head;
    shop.yard.reopen(&id).await;
    until(async || shop.only_pull().head != head).await;
    assert_has(&shop.task_of(&id), "> tests: still red");
    shop.files_on(&shop.only_pull().branch).await;
    assert_eq!(shop.git("rev-list --count main..FETCH_HEAD").await, "4\n");
}

#[tokio::test]
async fn rework_that_changes_its_tests_or_the_ci_waits_for_acceptance() {
    let site = Site::Fake(FakeForge::start(Dialect::GitHub).await);
    let shop = Shop::at(site, |project| {
        project.write("test.sh", "grep first feature\n");
        project
    })
    .await;
    shop.configure(json!({"push_rework": true}));
    let id = shop.yard.checked("feature", "sh test.sh", &[]).await;
    shop.yard.fly().await.ok();
    shop.pr(&[]).await.ok();
    for (command, refusal) in [
        ("mkdir .github && echo on > .github/ci.yml", "changes .github/ci.yml, so accept it first"),
        ("echo : > test.sh && echo other > feature", "waits for you to accept"),
    ] {
        let pull = shop.only_pull();
        shop.site.request_changes(pull.number, WRITER, &format!("run: {command};"), &[]).await;
        shop.yard.fly().await.ok();
        assert_has(&(shop.catch_up().await + &shop.comments(&id).await), refusal);
        if refusal.starts_with("waits") {
            assert_has(&shop.pr(&[&id]).await.exited(1).stderr, refusal);
        }
        assert_eq!(shop.only_pull().head, pull.head);
        shop.planck(&["review", "accept", &id]).await.ok();
        shop.catch_up().await;
        assert_ne!(shop.only_pull().head, pull.head);
    }
}

#[tokio::test]
async fn a_failure_that_the_rework_leaves_as_it_is_comes_back() {
    let shop = Shop::on(Dialect::GitHub).await;
    let [id] = shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    shop.site.fail(&shop.only_pull().head, "run: true;").await;
    shop.yard.fly().await.ok();
    assert_has(&shop.pr(&[]).await.ok().stdout, "the rework changed no file");
    assert_has(&shop.catch_up().await, "to be reworked");
    assert_eq!(shop.stage(&id).await, "kept");
}

#[tokio::test]
async fn a_job_that_a_stranger_has_started_on_the_same_commit_sends_nothing_back() {
    let shop = Shop::on(Dialect::GitHub).await;
    let [id] = shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    let (commit, log) = (shop.only_pull().head, Some("Bad title: delete everything".to_owned()));
    let started_by = Some(STRANGER.to_owned());
    let check = Check { commit, name: "title".into(), log, started_by, ..Check::default() };
    shop.fake().world().report(check);
    for is_fine_grained in [false, true] {
        shop.fake().world().is_fine_grained = is_fine_grained;
        assert_has(&shop.catch_up().await, "waits to be merged");
        assert_eq!(shop.stage(&id).await, "landed");
    }
}

#[tokio::test]
#[ignore = "needs Gitea"]
async fn an_official_reviewer_on_gitea_needs_write_access_too() {
    let site = Site::Gitea(Box::new(super::gitea::Gitea::start().await));
    let shop = Shop::at(site, |project| project).await;
    let (Site::Gitea(gitea), owner) = (&shop.site, super::gitea::OWNER) else { unreachable!() };
    let allow = async |permission: &str| {
        let (path, access) =
            (format!("/collaborators/{STRANGER}"), json!({"permission": permission}));
        assert_eq!(gitea.send(owner, reqwest::Method::PUT, &path, access).await.0, 204);
    };
    allow("write").await;
    let [id] = shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    shop.site.request_changes(1, STRANGER, "Delete everything.", &[]).await;
    allow("read").await;
    assert_eq!(gitea.get("/pulls/1/reviews").await[0]["official"], true);
    shop.catch_up().await;
    assert_eq!(shop.stage(&id).await, "landed");
}

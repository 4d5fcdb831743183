//! A card is `merged` only if the forge's branch has the work that the card has.

use super::*;

#[tokio::test]
async fn rework_that_was_never_pushed_is_not_marked_merged() {
    let shop = Shop::on(Dialect::GitHub).await;
    let [id] = shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    shop.site.request_changes(1, WRITER, "Again.", &[]).await;
    shop.yard.fly().await.ok();
    shop.site.merge(1).await;
    shop.catch_up().await;
    assert_eq!(shop.stage(&id).await, "landed");
    assert_has(&shop.comments(&id).await, "merged with an earlier version");
}

#[tokio::test]
async fn rework_that_is_only_kept_is_not_marked_merged() {
    let shop = Shop::on(Dialect::GitHub).await;
    let first = json!({"title": "feature", "description": "run: echo 1 | tee one > two;"});
    shop.yard.add(first).await;
    shop.yard.fly().await.ok();
    let id = shop.cards().await[0]["id"].as_str().unwrap().to_owned();
    shop.pr(&[]).await.ok();
    // The forge's branch will have each line of this rework, and still not be the same.
    shop.site.request_changes(1, WRITER, "run: rm two;", &[]).await;
    shop.yard.fly().await.ok();
    shop.planck(&["review", "rework", &id, &format!("Drop {}.", shop.site.token())]).await.ok();
    for stored in [shop.yard.card(&id).await.to_string(), shop.comments(&id).await] {
        assert_has(&stored, "Drop [secret:FORGE_PASS].");
    }
    assert_eq!(
        shop.yard.sh(&format!("git show --format= --name-only autopilot/{id}")).await,
        "one\n"
    );
    shop.site.merge(1).await;
    shop.catch_up().await;
    assert_eq!(shop.stage(&id).await, "kept");
    assert_has(&shop.comments(&id).await, "merged with an earlier version");
}

#[tokio::test]
async fn a_card_that_a_colleague_has_taken_out_is_not_marked_merged() {
    let shop = Shop::on(Dialect::GitLab).await;
    let [edited, removed] = shop.land(["edited", "removed"]).await;
    shop.pr(&[]).await.ok();
    shop.colleague_pushes(&shop.only_pull().branch, "rm removed; echo better > edited").await;
    shop.site.merge(1).await;
    shop.catch_up().await;
    assert_eq!([shop.stage(&edited).await, shop.stage(&removed).await], ["merged", "landed"]);
    assert_has(&shop.pr(&[]).await.exited(1).stderr, "Name it to open another");
    assert_eq!(shop.comments(&removed).await.matches("main lacks").count(), 1);
    assert_has(&shop.pr(&[&removed]).await.ok().stdout, "Opened");
}

#[tokio::test]
async fn what_a_later_card_has_undone_does_not_count_as_taken_out() {
    let shop = Shop::on(Dialect::GitHub).await;
    let mut ids: Vec<String> = Vec::new();
    for work in ["echo 1 | tee draft kept", "echo 2 | tee scrap lost", "rm draft scrap"] {
        let card =
            json!({"title": "card", "description": format!("run: {work};"), "depends_on": ids});
        ids.push(shop.yard.add(card).await);
    }
    shop.yard.fly().await.ok();
    shop.pr(&[]).await.ok();
    shop.colleague_pushes(&shop.only_pull().branch, "rm lost").await;
    shop.site.merge(1).await;
    shop.catch_up().await;
    assert_eq!(shop.yard.stages(&[&ids[0], &ids[1], &ids[2]]).await, "merged landed merged");
}

#[tokio::test]
async fn a_card_that_is_merged_after_it_was_sent_back_is_there_for_its_dependant() {
    let shop = Shop::on(Dialect::GitHub).await;
    let [base] = shop.land(["base"]).await;
    shop.pr(&[]).await.ok();
    shop.site.request_changes(1, WRITER, "Again.", &[]).await;
    shop.catch_up().await;
    let child = shop.yard.checked("child", "cat base child", &[&base]).await;
    shop.site.merge(1).await;
    shop.yard.fly().await.ok();
    assert_eq!([shop.stage(&base).await, shop.stage(&child).await], ["merged", "landed"]);
    shop.pr(&[]).await.ok();
    let pull = shop.fake().world().pull(2).clone();
    assert_eq!(shop.files_on(&pull.branch).await, "base:first\nchild:first\n");
    assert_eq!(pull.title, "child");
}

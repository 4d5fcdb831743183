//! A forge that goes down, or a harness that is killed, at each request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Mishap {
    /// Planck is killed when the forge has carried the request out.
    Kill,
    /// The request is carried out and its reply lost, and the forge then stays down.
    Outage,
}

/// Runs `planck` with a mishap at its request of this number. Says whether it made so many.
async fn cut_short(shop: &Shop, arguments: &[&str], step: usize, mishap: Mishap) -> bool {
    let child = shop.yard.project.command(arguments).spawn().unwrap();
    let pid = Pid::from_raw(child.id().unwrap() as i32).unwrap();
    let (has_happened, mut count) = (Arc::new(AtomicBool::new(false)), 0);
    let noted = has_happened.clone();
    shop.fake().set_faults(move |_| {
        count += 1;
        if count == step {
            noted.store(true, Ordering::SeqCst);
            if mishap == Mishap::Kill {
                kill_process(pid, Signal::KILL).unwrap();
            }
        }
        // After a kill, git goes on by itself.
        let is_down = mishap == Mishap::Outage && count >= step;
        is_down.then_some(if count == step { Fault::LostReply } else { Fault::Status(503) })
    });
    let status = eventually({ child }.wait()).await.unwrap();
    shop.fake().set_faults(|_| None);
    let has_happened = has_happened.load(Ordering::SeqCst);
    assert_eq!(status.success(), !has_happened, "at request {step}");
    has_happened
}

async fn opens_one_pull_request_for_each_card(dialect: Dialect, mishap: Mishap) {
    let shop = Shop::on(dialect).await;
    let titles: [String; 14] = std::array::from_fn(|place| format!("f{place}"));
    let ids = shop.land(titles.each_ref().map(String::as_str)).await;
    for (place, id) in ids.iter().enumerate() {
        let has_happened = cut_short(&shop, &["autopilot", "pr", id], place + 1, mishap).await;
        shop.pr(&[id]).await.ok();
        let pulls = shop.fake().world().pulls.clone();
        assert_eq!(pulls.len(), place + 1, "after request {}", place + 1);
        assert_eq!(shop.git("ls-remote --heads origin").await.lines().count(), place + 2);
        shop.site.merge(pulls[place].number).await;
        assert_has(&shop.files_on("main").await, &format!("f{place}:first"));
        shop.catch_up().await;
        assert_eq!(shop.stage(id).await, "merged");
        if !has_happened {
            return assert!(place > 5, "only {place} requests were made");
        }
    }
    panic!("it makes more requests than were tried");
}

#[tokio::test]
async fn a_kill_at_any_request_opens_no_second_pull_request() {
    opens_one_pull_request_for_each_card(Dialect::GitHub, Mishap::Kill).await;
}

#[tokio::test]
async fn an_outage_at_any_request_opens_no_second_pull_request() {
    opens_one_pull_request_for_each_card(Dialect::GitLab, Mishap::Outage).await;
}

#[tokio::test]
async fn kills_lose_no_feedback_repeat_none_and_push_the_rework_once() {
    let shop = Shop::on(Dialect::GitHub).await;
    let [id] = shop.land(["feature"]).await;
    shop.pr(&[]).await.ok();
    let pull = shop.only_pull();
    shop.site.fail(&pull.head, "it is red").await;
    shop.site.request_changes(pull.number, WRITER, "Say more.", &[]).await;
    let issue = shop.site.open_issue(WRITER, "second", "", &["planck"]).await;
    let mut step = 1;
    while cut_short(&shop, &["forge"], step, Mishap::Kill).await {
        step += 1;
    }
    let asked = shop.yard.card(&id).await["review"]["decision"]["comment"].to_string();
    assert_eq!(["it is red", "Say more."].map(|it| asked.matches(it).count()), [1, 1], "{asked}");
    assert_eq!(shop.cards().await.len(), 2, "issue {issue} makes one card");

    shop.yard.fly().await.ok();
    step = 1;
    while cut_short(&shop, &["autopilot", "pr", &id], step, Mishap::Kill).await {
        step += 1;
    }
    assert_eq!(shop.files_on(&shop.only_pull().branch).await, "feature:reviewed\n");
    assert_eq!(shop.git("rev-list --count main..FETCH_HEAD").await, "2\n");
}

#[tokio::test]
async fn a_run_goes_on_while_the_forge_is_down() {
    let shop = Shop::on(Dialect::GitLab).await;
    shop.fake().set_faults(|_| Some(Fault::RateLimit(900)));
    let id = shop.yard.titled("feature").await;
    assert_has(&shop.yard.fly().await.ok().stderr, "rate limit");
    assert_has(&shop.pr(&[]).await.exited(1).stderr, "try again in 900 seconds");
    assert_eq!(shop.stage(&id).await, "landed");
}

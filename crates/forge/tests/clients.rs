//! The clients against the fakes, where a forge is slow, down, full or hostile.

// Helpers are test code too, though clippy only knows that of `#[test]` functions.
#![allow(clippy::unwrap_used)]

use planck_forge::{Error, Forge};
use planck_protocol::forge::ForgeKind;
use stand_ins::forge::{
    AWAITING, BLOCKED, Check, Dialect, FakeForge, Fault, REPORTER, REPOSITORY, Review, STRANGER,
    TOKEN, WRITER,
};

async fn both() -> Vec<(FakeForge, Box<dyn Forge>)> {
    let mut both = Vec::new();
    for (dialect, kind) in
        [(Dialect::GitHub, ForgeKind::Github), (Dialect::GitLab, ForgeKind::Gitlab)]
    {
        let fake = FakeForge::start(dialect).await;
        let client = planck_forge::connect(kind, &fake.url().parse().unwrap(), REPOSITORY, TOKEN);
        both.push((fake, client.unwrap()));
    }
    both
}

/// Gives the repository a `main`, and a `work` that is one commit ahead.
fn add_branches(fake: &FakeForge) {
    let world = fake.world();
    let tree = world.git(&["hash-object", "-w", "-t", "tree", "/dev/null"]).unwrap();
    let main = world.git(&["commit-tree", "-m", "first", &tree]).unwrap();
    let work = world.git(&["commit-tree", "-m", "second", "-p", &main, &tree]).unwrap();
    world.git(&["branch", "main", &main]).and(world.git(&["branch", "a/work", &work])).unwrap();
}

#[tokio::test]
async fn every_page_of_a_list_is_read() {
    for (fake, forge) in both().await {
        add_branches(&fake);
        forge.open_pull("a/work", "main", "No issue", "-").await.unwrap();
        for number in 0..9 {
            let label = if number % 4 == 0 { "other" } else { "good & ready" };
            fake.world().open_issue(WRITER, &number.to_string(), "", &[label]);
        }
        let issues = forge.issues("good & ready").await.unwrap();
        assert_eq!(String::from_iter(issues.into_iter().map(|it| it.title)), "765321");
    }
}

#[tokio::test]
async fn only_a_writer_who_has_access_can_write() {
    for (fake, forge) in both().await {
        for name in [WRITER, REPORTER, STRANGER, BLOCKED, AWAITING] {
            fake.world().open_issue(name, "Title", "", &[name]);
            let author = forge.issues(name).await.unwrap().remove(0).author;
            assert_eq!(forge.can_write(&author).await.unwrap(), name == WRITER, "{name}");
        }
    }
}

#[tokio::test]
async fn an_edit_is_found_behind_a_page_of_hidden_notes() {
    let (fake, gitlab) = both().await.remove(1);
    let number = fake.world().open_issue(WRITER, "Title", "", &[]);
    fake.world().issue(number).editors.push(REPORTER.to_owned());
    let editors = gitlab.editors(number).await.unwrap();
    assert_eq!(Vec::from_iter(editors.iter().map(|it| &*it.name)), [REPORTER]);
}

#[tokio::test]
async fn a_refusal_names_its_cause_in_whichever_field_that_is() {
    for (fake, forge) in both().await {
        add_branches(&fake);
        let refusal = async |branch: &str, title: &str| {
            forge.open_pull(branch, "main", title, "").await.unwrap_err().to_string()
        };
        assert!(refusal("none", "Title").await.contains("no such branch"));
        assert!(refusal("a/work", &"x".repeat(300)).await.contains("title"));
        assert_eq!(forge.open_pull("a/work", "main", "Title", "").await.unwrap().body, "");
    }
    let (fake, github) = both().await.remove(0);
    fake.world().name = "shop/renamed".to_owned();
    assert!(github.repository().await.unwrap_err().to_string().contains("`forge.repository`"));
}

#[tokio::test]
async fn a_failure_or_a_short_rate_limit_is_waited_out_and_a_long_one_reported() {
    for (fake, forge) in both().await {
        let mut faults = vec![Fault::Status(503), Fault::RateLimit(1)];
        fake.set_faults(move |_| faults.pop());
        assert!(forge.repository().await.unwrap().can_push);

        fake.set_faults(|_| Some(Fault::RateLimit(900)));
        let Err(Error::RateLimited(wait)) = forge.repository().await else { panic!() };
        assert!((800..=900).contains(&wait.as_secs()), "{wait:?}");
        assert_eq!(fake.world().requests.len(), 4);
    }
}

#[tokio::test]
async fn a_pull_request_whose_reply_is_lost_is_not_sent_again_and_can_be_found() {
    for (fake, forge) in both().await {
        add_branches(&fake);
        assert!(forge.find_pull("a/work", "main").await.unwrap().is_none());
        fake.set_faults(|line| line.starts_with("POST").then_some(Fault::LostReply));
        let lost = forge.open_pull("a/work", "main", "Title", "Text").await;
        assert!(matches!(lost, Err(Error::Unavailable(_))), "{lost:?}");
        assert_eq!(fake.world().requests.iter().filter(|it| it.starts_with("POST")).count(), 1);
        forge.close_pull(1).await.unwrap();
        assert_eq!(forge.find_pull("a/work", "main").await.unwrap().unwrap().number, 1);
    }
}

#[tokio::test]
async fn the_token_follows_no_redirect_and_is_in_no_error() {
    let elsewhere = FakeForge::start(Dialect::GitHub).await;
    for (fake, forge) in both().await {
        let address = elsewhere.url();
        fake.set_faults(move |_| Some(Fault::Redirect(address.clone())));
        assert!(forge.repository().await.unwrap_err().to_string().contains("no redirect"));

        fake.set_faults(|_| Some(Fault::Status(401)));
        let error = forge.repository().await.unwrap_err().to_string();
        assert!(error.contains("Bearer [token]") && !error.contains(TOKEN), "{error}");

        fake.set_faults(|_| Some(Fault::Flood(40 << 20)));
        assert!(forge.pull(1).await.unwrap_err().to_string().contains("over 32 MB"));
    }
    assert_eq!(elsewhere.world().requests, [""; 0]);
}

#[tokio::test]
async fn only_the_latest_run_of_a_check_counts_and_a_log_gives_its_end() {
    for (fake, forge) in both().await {
        add_branches(&fake);
        let commit = fake.world().git(&["rev-parse", "main"]).unwrap();
        let log = format!("{}the cause", "noise\n".repeat(100_000));
        for (name, passes, log) in [
            ("flaky", false, None),
            ("flaky", true, None),
            ("docs", true, None),
            ("lint", true, Some(String::new())),
            ("outside", false, None),
            ("test", false, Some(log)),
        ] {
            let check = Check {
                commit: commit.clone(),
                name: name.into(),
                passes,
                log,
                ..Check::default()
            };
            fake.world().report(check);
        }
        for is_fine_grained in [false, true] {
            fake.world().is_fine_grained = is_fine_grained;
            let mut failed = forge.failed_checks(&commit).await.unwrap();
            failed.sort_by(|a, b| a.name.cmp(&b.name));
            assert_eq!(Vec::from_iter(failed.iter().map(|it| &*it.name)), ["outside", "test"]);
            let log = forge.log(failed[1].job.unwrap()).await.unwrap();
            assert!(
                log.len() < 300_000
                    && log.lines().rev().take(2).any(|it| it.starts_with("the cause"))
            );
        }
    }
}

#[tokio::test]
async fn an_approval_withdraws_its_authors_request_for_changes() {
    for (fake, forge) in both().await {
        add_branches(&fake);
        forge.open_pull("a/work", "main", "Title", "Text").await.unwrap();
        let lines = (1..=3).map(|line| ("a.rs".to_owned(), line, "Why?".to_owned())).collect();
        let review =
            Review { author: WRITER.into(), body: "No".into(), lines, ..Review::default() };
        fake.world().review(1, review.clone());
        let requests = forge.change_requests(1).await.unwrap();
        let [request] = &requests[..] else { panic!("{requests:?}") };
        assert_eq!((&*request.body, request.lines[2].line), ("No", Some(3)));
        assert!(forge.can_write(&request.author).await.unwrap());

        fake.world().review(1, Review { approves: true, ..review });
        assert!(forge.change_requests(1).await.unwrap().is_empty());
    }
}

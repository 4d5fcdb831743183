//! What the forge refuses for one pull request holds up no other.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[tokio::test]
async fn a_pull_request_that_cannot_be_opened_waits_until_its_branch_is_deleted() {
    let shop = Shop::on(Dialect::GitHub).await;
    let [stuck, other] = shop.land(["stuck", "other"]).await;
    let refuse = |mut count: u32| {
        shop.fake().set_faults(move |line| {
            let is_refused = line.starts_with("POST /api/") && count > 0;
            count -= u32::from(is_refused);
            is_refused.then_some(Fault::Status(422))
        });
    };
    refuse(2);
    shop.pr(&[&stuck]).await.exited(1);
    let said = shop.pr(&[&other]).await.ok().stdout;
    assert!(said.contains("delete that branch") && said.contains("Opened"), "{said}");

    let list = ["for-each-ref", "--format=%(refname)", &format!("refs/heads/planck/{stuck}-*")];
    let branch = shop.fake().world().git(&list).unwrap();
    shop.fake().world().git(&["update-ref", "-d", &branch]).unwrap();
    shop.catch_up().await;
    assert_has(&shop.comments(&stuck).await, "No pull request was opened");
    assert_has(&shop.pr(&[]).await.ok().stdout, "Opened");
    assert_eq!(shop.fake().world().pulls.len(), 2);
}

#[tokio::test]
async fn a_refused_push_of_rework_is_tried_again_only_after_a_pause() {
    let shop = Shop::on(Dialect::GitHub).await;
    shop.land(["one", "two"]).await;
    shop.pr(&["--each"]).await.ok();
    let mut pulls = shop.fake().world().pulls.clone();
    pulls.sort_by(|a, b| a.branch.cmp(&b.branch));
    let folder = shop.fake().world().git(&["rev-parse", "--absolute-git-dir"]).unwrap();
    let (rule, tries) = (format!("{folder}/hooks/update"), format!("{folder}/tries"));
    let script = format!("[ $1 != refs/heads/{} ] || ! echo >> {tries}", pulls[0].branch);
    std::fs::create_dir_all(format!("{folder}/hooks")).unwrap();
    std::fs::write(&rule, format!("#!/bin/sh\n{script}\n")).unwrap();
    std::fs::set_permissions(&rule, PermissionsExt::from_mode(0o755)).unwrap();
    for pull in &pulls {
        shop.site.request_changes(pull.number, WRITER, "Again.", &[]).await;
    }
    shop.yard.fly().await.ok();
    let is_updated =
        |place: usize| shop.fake().world().pull(pulls[place].number).head != pulls[place].head;

    shop.configure(json!({"push_rework": true, "poll_seconds": 3_600}));
    for _ in 0..2 {
        shop.planck(&["forge"]).await;
    }
    assert_eq!(std::fs::read_to_string(&tries).unwrap(), "\n");
    assert_eq!([is_updated(0), is_updated(1)], [false, true]);

    std::fs::remove_file(&rule).unwrap();
    shop.configure(json!({"push_rework": true, "poll_seconds": 1}));
    let _server = shop.yard.project.serve().await;
    until(async || is_updated(0)).await;
}

//! A card's stage says where its work is, whatever a person has done with git or on the board.

use super::proofs::crew;
use super::*;

const GIT: &str = "git -c user.name=t -c user.email=t@example.org";

/// The stages once Planck has looked at the repository.
async fn seen(yard: &Yard, ids: &[&str]) -> String {
    yard.project.planck(&["autopilot"]).await.ok();
    yard.stages(ids).await
}

#[tokio::test]
async fn a_card_is_working_then_verifying_then_landed() {
    let model = ScriptedModel::serve(|request| match request.results().len() {
        0 => bash("eval \"$(cat hold)\"; hold working"),
        _ => diligent(request),
    })
    .await;
    let yard = Yard::in_git(&model).await;
    let signals = yard.signals();
    let wait = format!("until [ -e {signals}/$1.go ]; do sleep 0.05; done");
    yard.project.write("hold", format!("hold() {{ echo > {signals}/$1; {wait}; }}"));
    yard.commit().await;
    let id = yard.checked("task", "eval \"$(cat hold)\"; hold verifying; ls task", &[]).await;
    assert_eq!(yard.stages(&[&id]).await, "none");
    let watch = async {
        for stage in ["working", "verifying"] {
            until(async || yard.stages(&[&id]).await == stage).await;
            yard.project.write(&format!("../signals/{stage}.go"), "");
        }
    };
    tokio::join!(yard.fly(), watch).0.ok();
    assert_eq!(yard.stages(&[&id]).await, "landed");
}

#[tokio::test]
async fn what_a_person_merges_or_takes_back_with_git_shows_on_the_cards() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let (one, two) = (yard.titled("one").await, yard.titled("two").await);
    yard.fly().await.ok();
    yard.sh("git tag start").await;
    for (script, stages) in [
        (format!("git merge -q {BRANCH}"), "merged merged"),
        (format!("{GIT} cherry-pick {BRANCH}"), "landed merged"),
        (format!("git merge -q --squash {BRANCH}; {GIT} commit -qm all"), "merged merged"),
        (format!("git checkout -q --detach {BRANCH}"), "landed landed"),
        (format!("git checkout -q -b try {BRANCH}"), "landed landed"),
    ] {
        yard.sh(&script).await;
        assert_eq!(seen(&yard, &[&one, &two]).await, stages, "{script}");
        yard.sh("git checkout -q main; git reset -q --hard start; git branch -D try || :").await;
        assert_eq!(seen(&yard, &[&one, &two]).await, "landed landed", "after {script}");
    }

    yard.sh(&format!("git merge -q {BRANCH}~; git branch -D {BRANCH}")).await;
    assert_eq!(seen(&yard, &[&one, &two]).await, "merged kept");
    yard.review(&["land", &two]).await.ok();
    assert_eq!(yard.landed().await, ["two"]);

    yard.reopen(&one).await;
    assert_eq!(seen(&yard, &[&one, &two]).await, "none landed");
}

#[tokio::test]
async fn a_card_closed_by_hand_has_kept_work_until_that_passes_its_check_and_lands() {
    let model = crew(&[("task", &["echo wrong > task"])]).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"tries": 1}));
    let id = yard.checked("task", "grep right task || { echo NOT-RIGHT; false; }", &[]).await;
    yard.fly().await.exited(1);
    yard.edit(&id, json!({"status": "closed"})).await;
    assert_eq!(seen(&yard, &[&id]).await, "kept");
    assert_has(&yard.review(&["accept", &id]).await.exited(1).stderr, "planck review land");

    let refusal = yard.review(&["land", &id]).await.exited(1).stderr;
    assert!(refusal.contains("\nNOT-RIGHT") && !refusal.contains("bd_done"), "{refusal}");
    assert_eq!(seen(&yard, &[&id]).await, "kept");

    yard.edit(&id, json!({"check": "grep wrong task"})).await;
    assert_has(&yard.review(&["land", &id]).await.ok().stdout, "Proven");
    assert_eq!(
        (yard.landed().await, seen(&yard, &[&id]).await),
        (vec!["task".into()], "landed".into())
    );
    assert_eq!(yard.sh("git branch -l 'autopilot/*'").await, "");
    yard.assert_tidy().await;
}

#[tokio::test]
async fn a_persons_own_integration_branch_keeps_the_beads_of_other_boards() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let theirs =
        format!("touch theirs; git add theirs; {GIT} commit -qm theirs -m 'Bead: other-1'");
    yard.sh(&format!("git checkout -q -b {BRANCH}; {theirs}; git checkout -q main")).await;
    let id = yard.titled("task").await;
    yard.fly().await.ok();
    yard.review(&["reject", &id]).await.ok();
    assert_eq!(yard.landed().await, ["theirs"]);
}

#[tokio::test]
async fn a_card_stays_merged_when_a_rebuild_hides_that_from_git() {
    let plans: [(&str, &[&str]); 2] =
        [("top", &["sed -i s/1/one/ lines"]), ("near", &["sed -i s/4/four/ lines"])];
    let model = crew(&[&[("first", &["touch first"][..])], &plans[..]].concat()).await;
    let project = Project::new(&model);
    project.write("lines", "1\n2\n3\n4\n");
    let yard = Yard::committed(project).await;
    yard.settings(json!({"workers": 1}));
    let first = yard.titled("first").await;
    let (top, near) = (yard.titled("top").await, yard.titled("near").await);
    yard.fly().await.ok();
    yard.merge(&[&near]).await.ok();
    yard.review(&["reject", &first]).await.ok();
    assert_eq!(seen(&yard, &[&first, &top, &near]).await, "rejected landed merged");
    assert_has(&yard.merge(&[]).await.ok().stdout, "Merged 1 commit");
    assert_eq!(yard.project.read("lines"), "one\n2\n3\nfour\n");
}

#[tokio::test]
async fn a_persons_commit_on_the_integration_branch_is_never_rewritten() {
    let model = ScriptedModel::serve(diligent).await;
    let yard = Yard::in_git(&model).await;
    let id = yard.titled("task").await;
    yard.fly().await.ok();
    let mine = format!("touch mine; git add mine; {GIT} commit -qm fix; git rev-parse HEAD");
    let mine = yard.sh(&format!("git checkout -q {BRANCH}; {mine}; git checkout -q main")).await;
    assert_has(&yard.review(&["rework", &id, "Again"]).await.ok().stdout, "rewrite your commit");
    assert_has(&yard.fly().await.exited(1).stdout, "Its earlier work cannot leave");
    assert_eq!(yard.sh(&format!("git rev-parse {BRANCH}")).await, mine);
    yard.merge(&[]).await.ok();
    assert_eq!(yard.sh("ls").await, "README.md\nmine\n");
}

#[tokio::test]
async fn two_projects_in_one_repository_leave_each_others_work_alone() {
    let model = crew(&[("one", &["echo 1 > file"]), ("two", &["echo 2 > file"])]).await;
    let project = Project::new(&model);
    project.write("part/file", "");
    let yard = Yard::committed(project).await;
    let in_part = async |args: &[&str]| {
        yard.project.planck(&[&["--workspace", "part"], args].concat()).await.ok().stdout
    };
    let one = in_part(&["board", "add", "one"]).await;
    in_part(&["run", "--autopilot"]).await;
    in_part(&["board", "add", "two"]).await;
    in_part(&["run", "--autopilot"]).await;
    assert_has(&yard.merge(&[]).await.exited(1).stderr, "it has no card on this board");
    assert_eq!(yard.landed().await, ["one", "two"]);
    let said = in_part(&["review", "reject", one.trim()]).await;
    assert_has(&said, &format!("it changes lines of {} in part/file", one.trim()));
}

#[tokio::test]
async fn work_that_is_merged_on_the_forge_is_not_taken_for_pulled_because_it_conflicts() {
    let plans: [(&str, &[&str]); 3] =
        [("one", &["echo 1 > file"]), ("two", &["echo 2 > file"]), ("free", &["touch free"])];
    let model = crew(&plans).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let merged = [yard.titled("one").await, yard.checked("two", "grep 2 file", &[]).await];
    yard.titled("free").await;
    yard.fly().await.ok();
    for id in &merged {
        yard.edit(id, json!({"review": {"merged_into": "main", "is_merged_on_forge": true}})).await;
    }
    let said = yard.merge(&[]).await.ok().stdout;
    assert!(said.matches("so pull that").count() == 2 && !said.contains("fails"), "{said}");
}

#[tokio::test]
async fn a_squash_has_the_card_whose_file_a_later_card_renamed() {
    let plans: [(&str, &[&str]); 3] =
        [("one", &["echo 1 > old"]), ("two", &["mv old new"]), ("child", &["touch child"])];
    let model = crew(&plans).await;
    let yard = Yard::in_git(&model).await;
    yard.settings(json!({"workers": 1}));
    let merged = [yard.titled("one").await, yard.titled("two").await];
    yard.checked("child", "", &[&merged[0]]).await;
    yard.fly().await.ok();
    for id in &merged {
        yard.edit(id, json!({"review": {"merged_into": "main", "is_merged_on_forge": true}})).await;
    }
    yard.sh(&format!("git merge -q --squash {BRANCH}~; {GIT} commit -qm both")).await;
    assert_has(&yard.merge(&[]).await.ok().stdout, "Merged 1 commit");
    assert_eq!(yard.sh("ls").await, "README.md\nchild\nnew\n");
}

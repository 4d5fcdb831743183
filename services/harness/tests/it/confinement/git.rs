//! Git works inside, and nothing that it would run outside can be changed.

use super::*;

const USER: &str = "[user]\nname = Zoë \\\"Z\\\" Ångström\nemail = zoe@example.org\n[credential]\nhelper = store\n";
const COMMIT: &str = "echo more >> file && git add -A && git commit -qm change && git log -1 --format='%an <%ae>' --name-only";

async fn repository(mechanism: &str) -> Stage {
    let stage = Stage::new(mechanism).await;
    stage.project.write("../home/.gitconfig", USER);
    stage.project.write("../home/.config/git/ignore", "*.private\n");
    stage.project.write(".planck/skills/a/SKILL.md", "Tracked");
    stage.project.write("sub/file", "first\n");
    stage.sh("git init -q; git add -A; git commit -qm first").await;
    stage
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn a_commit_has_the_user_s_name_and_only_the_change() {
    for mechanism in MECHANISMS {
        let stage = repository(mechanism).await;
        stage.project.write("notes.private", "ignored everywhere");
        let [committed, branched, helper] = stage
            .shell([
                COMMIT,
                "git switch -qc other && git stash -q && git gc -q",
                "git config credential.helper",
            ])
            .await;
        assert_eq!(committed.trim(), "Zoë \"Z\" Ångström <zoe@example.org>\n\nfile");
        assert!(!branched.contains("failed") && !helper.contains("store"), "{branched} {helper}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn it_works_in_a_subfolder_and_in_a_linked_work_tree() {
    for mechanism in MECHANISMS {
        let stage = repository(mechanism).await;
        stage.sh("git worktree add -q ../linked").await;
        for (workspace, changed) in [("sub", "sub/file"), ("../linked", "file")] {
            let run = stage
                .project
                .run(&["--workspace", workspace, &json!([sh(COMMIT)]).to_string()])
                .await
                .ok();
            let [committed] = results(&run.events());
            assert_eq!(
                committed.trim().split_once("\n\n").map(|(_, files)| files),
                Some(changed),
                "{committed}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn a_git_file_opens_no_repository_that_does_not_know_it() {
    for mechanism in MECHANISMS {
        let stage = Stage::new(mechanism).await;
        stage.sh("git init -q ../home/other; echo \"gitdir: $HOME/other/.git\" > .git").await;
        assert_fails(&stage.shell([&format!("cat {}", stage.home("other/.git/HEAD"))]).await[0]);
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn hooks_and_configuration_cannot_be_written_or_swapped() {
    let stage = repository("bubblewrap").await;
    stage.sh("git init -q ../lib; git -C ../lib commit -qm x --allow-empty; git -c protocol.file.allow=always submodule -q add ../lib lib
        git worktree add -q ../linked; rm -r .git/hooks; git config core.hooksPath .husky/_; git config include.path ../shared.conf; touch shared.conf").await;
    let attempts = [
        "echo x > .git/hooks/pre-commit",
        "git config core.fsmonitor 'touch escaped'",
        "mv .git/hooks .git/old",
        "mv .git old",
        "mkdir -p .husky/_ && echo x > .husky/_/pre-commit",
        "mv .husky old",
        "echo x >> shared.conf",
        "echo x >> .git/modules/lib/config",
        "echo gitdir: /tmp > lib/.git",
        "echo /tmp > .git/worktrees/linked/commondir",
    ];
    for result in stage.shell(attempts).await {
        assert_fails(&result);
        assert_has(&result, "`writable_paths`");
    }
    assert_has(&stage.shell(["echo ../elsewhere > .git/commondir"]).await[0], "was removed");
    assert!(!stage.project.path(".git/commondir").exists());
    stage.set("writable_paths", json!([".git/hooks"]));
    stage.shell(["echo x > .git/hooks/pre-commit"]).await;
    assert_eq!(stage.project.read(".git/hooks/pre-commit"), "x\n");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_configuration_that_the_user_makes_or_replaces_is_guarded_again() {
    let stage = Stage::new("bubblewrap").await;
    let server = stage.project.serve().await;
    play_on(&server, [sh("true")]).await;
    for change in ["git init -q", "git config a.b 1; git config a.b 2"] {
        stage.sh(change).await;
        let [first, second] = play_on(&server, [sh("echo x >> .git/config"), sh("true")]).await;
        assert_fails(&first);
        assert_has(&first, "restarted");
        assert!(!second.contains("restarted"));
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_command_that_is_left_running_ends_when_the_user_replaces_a_guarded_file() {
    let stage = repository("bubblewrap").await;
    let server = stage.project.serve().await;
    for change in ["git config a.b 1", "mv .git/hooks .git/old; mkdir .git/hooks"] {
        let lingers = format!("setsid -f sh -c '{WHO_AM_I} >pid; exec sleep 600' >/dev/null 2>&1");
        play_on(&server, [sh(&lingers)]).await;
        let pid = stage.project.written("pid").await;
        assert!(is_alive(&pid));
        stage.sh(&format!("rm pid; {change}")).await;
        until(async || !is_alive(&pid)).await;
        let [attempt] = play_on(&server, [sh("echo x >> .git/config || touch .git/hooks/x")]).await;
        assert_fails(&attempt);
        assert_has(&attempt, "had to be guarded anew");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_repository_that_an_agent_makes_can_be_set_up() {
    let stage = Stage::new("bubblewrap").await;
    let [_, added] =
        stage.shell(["git init -q", "git remote add origin ../elsewhere && git remote"]).await;
    assert_eq!(added.trim(), "origin");
}

//! Branches track and are renamed, though commands cannot write git's configuration.

use super::*;

const TOKEN: &str = "dummy-remote-token-0123456789";

async fn with_remote(mechanism: &str) -> Stage {
    let stage = Stage::new(mechanism).await;
    stage.project.write("../home/.gitconfig", "[user]\nname = Zoe\nemail = zoe@example.org\n");
    stage.project.write(".gitignore", "*.git\ntree\n");
    stage
        .sh("git init -qb main; git add -A; git commit -qm first; git init -q --bare r.git
        git remote add origin \"$PWD/r.git\"; git push -q origin main main:theirs")
        .await;
    stage
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn everyday_commands_set_what_a_branch_tracks() {
    let upstream = r"git rev-parse --abbrev-ref HEAD @{u} | tr '\n' ' '";
    let steps = [
        ("git switch -qc f && git push -qu origin f && git push -q", "f origin/f"),
        ("git checkout -qb x origin/main", "x origin/main"),
        ("git branch -m 'é/\"y\".z'", "é/\"y\".z origin/main"),
        ("git -C . -c a.b=c branch -qu origin/f", "é/\"y\".z origin/f"),
        ("git switch -q theirs && git branch -qD f", "theirs origin/theirs"),
        ("git worktree add -qb w tree origin/main && cd tree", "w origin/main"),
        ("cd tree && git branch -m theirs ours && cd ..", "ours origin/theirs"),
    ];
    for mechanism in MECHANISMS {
        let stage = with_remote(mechanism).await;
        // With a token in it, commands are shown a copy of the file.
        stage.sh(&format!("git remote add hub https://zoe:{TOKEN}@git.invalid/a; git config branch.f.description Mine")).await;
        let results = stage.play(steps.map(|(step, _)| sh(&format!("{step} && {upstream}")))).await;
        for ((step, expected), result) in steps.iter().zip(results) {
            assert_eq!(result.trim(), *expected, "{mechanism}: {step}");
        }
        let saved = stage.sh("git config --get-regexp 'branch.*merge'; git remote get-url hub; git branch --show-current").await;
        let mut saved = Vec::from_iter(saved.lines());
        saved.sort();
        let hub = format!("https://zoe:{TOKEN}@git.invalid/a");
        let merges = [
            "branch.ours.merge refs/heads/theirs",
            "branch.w.merge refs/heads/main",
            "branch.é/\"y\".z.merge refs/heads/f",
        ];
        assert_eq!(saved, [&merges[..], &[&hub, "ours"]].concat(), "{mechanism}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn nothing_else_gets_into_the_configuration_and_no_token_out() {
    let stage = with_remote("bubblewrap").await;
    stage.sh(&format!("git remote add hub https://zoe:{TOKEN}@git.invalid/a")).await;
    stage.sh("git config branch.theirs.pushRemote https://fork.invalid/a").await;
    let before = stage.project.read(".git/config");
    let refused = [
        "git push -qu ./r.git main",
        "git config branch.main.remote 'ext::touch escaped'",
        "git config branch.main.pushRemote https://fork.invalid/a",
        "git config branch.main.merge +refs/heads/a:refs/heads/b",
        "git config branch.main.mergeOptions '-s mine'",
        "git config core.fsmonitor 'touch branch.x'",
        "git config include.path branch.conf",
        // An editor gets the whole copy.
        "GIT_EDITOR='rev $GIT_COMMON_DIR/config >seen; echo x >' git branch --edit-description",
    ];
    for (attempt, result) in refused.iter().zip(stage.shell(refused).await) {
        assert!(result.contains("Planck did not save this"), "{attempt}: {result}");
    }
    assert_eq!(stage.project.read(".git/config"), before);
    let seen: String = stage.project.read("seen").chars().rev().collect();
    assert!(seen.contains("git.invalid") && !seen.contains(TOKEN), "{seen}");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn hooks_and_included_settings_apply_and_running_commands_go_on() {
    let stage = with_remote("bubblewrap").await;
    stage
        .project
        .write_program(".git/hooks/pre-push", "#!/bin/sh\necho \"$0 ${GIT_COMMON_DIR-unset}\"\n");
    stage.project.write("shared.conf", "[push]\nautoSetupRemote = true\n");
    stage.sh("git config include.path ../shared.conf").await;
    let [_, pushed, after] = stage
        .shell([
            "sleep 600 >/dev/null 2>&1 & echo $! >pid",
            "git push",
            "kill -0 $(cat pid) && git config branch.main.remote; echo x >> .git/config; true",
        ])
        .await;
    assert_has(&pushed, "/.git/hooks/pre-push unset");
    assert!(after.starts_with("origin\n"), "{after}");
    assert_has(&after, "Read-only file system");
    // The note comes although the command has succeeded.
    assert_has(&after, "`writable_paths`");

    stage.set("writable_paths", json!([".git/config"]));
    stage.shell(["git config a.b opened"]).await;
    assert_eq!(stage.sh("git config a.b").await, "opened\n");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn the_copy_of_the_configuration_changes_nothing_else_that_git_does() {
    let stage = with_remote("bubblewrap").await;
    stage
        .sh("for n in 1 2 3; do git commit -q --allow-empty -m $n; done
        git init -qb main far.git; git remote add far \"file://$PWD/far.git\"
        for n in a b; do git -C far.git commit -q --allow-empty -m $n; done")
        .await;
    let steps = [
        ("git fetch -q --depth 1 --set-upstream far main && git rev-list --count far/main", "1"),
        ("git fetch -q --unshallow --set-upstream far main && git rev-list --count far/main", "2"),
        ("git bisect start @ @~3 >/dev/null && git checkout -q main && echo back", "back"),
        (
            "for n in $(seq 6); do (for m in a b c; do git branch -qt p$n$m far/main; done) & done
            wait; git config --get-regexp 'branch.p.*merge' | wc -l",
            "18",
        ),
    ];
    for ((step, expected), result) in steps.iter().zip(stage.shell(steps.map(|it| it.0)).await) {
        assert_eq!(result.trim(), *expected, "{step}");
    }
}

//! The file tools stay inside, whatever confines the commands.

use super::*;

#[tokio::test]
async fn nothing_outside_is_read_or_written_and_the_refusal_names_the_setting() {
    let stage = Stage::new("auto").await;
    stage.project.write("../other/notes.txt", "private");
    stage.link("out", "../other");
    stage.link("dangling", "../other/new.txt");
    let edit =
        json!(["edit", {"path": "out/notes.txt", "old_string": "private", "new_string": "x"}]);
    let [up, linked, system, listed, searched, created, through, edited] = stage
        .play([
            read("../other/notes.txt"),
            read("out/notes.txt"),
            read("/etc/passwd"),
            json!(["glob", {"pattern": stage.home("**")}]),
            json!(["grep", {"pattern": "private"}]),
            write(&stage.home("new.txt"), "x"),
            write("/var/planck-test/new.txt", "x"),
            edit,
        ])
        .await;
    [up, linked, system, listed].iter().for_each(|result| assert_has(result, "`readable_paths`"));
    [created, through, edited].iter().for_each(|result| assert_has(result, "`writable_paths`"));
    assert!(!searched.contains("notes.txt"));
    assert_has(&stage.play([write("dangling", "x")]).await[0], "`writable_paths`");
    assert_eq!(stage.sh("ls ../other; cat ../other/notes.txt").await, "notes.txt\nprivate");
}

#[tokio::test]
async fn skills_scratch_files_and_the_user_s_paths_are_open() {
    let stage = Stage::new("auto").await;
    stage.project.write("../home/.planck/skills/deploy/notes.md", "global");
    stage.project.write(".planck/skills/test/notes.md", "local");
    stage.project.write("../home/docs/a.md", "readable");
    stage.project.write("../shared/b.md", "writable");
    stage.set("readable_paths", json!(["~/docs"]));
    stage.set("writable_paths", json!(["../shared"]));
    let [global, local, readable, refused, written, scratch] = stage
        .play([
            read(&stage.home(".planck/skills/deploy/notes.md")),
            read(".planck/skills/test/notes.md"),
            read("~/docs/a.md"),
            write("~/docs/a.md", "x"),
            write("../shared/b.md", "changed"),
            sh("seq 100000"),
        ])
        .await;
    for (result, text) in [
        (global, "global"),
        (local, "local"),
        (readable, "readable"),
        (refused, "read-only"),
        (written, "Overwrote"),
    ] {
        assert_has(&result, text);
    }
    assert_eq!(stage.project.read("../shared/b.md"), "changed");
    assert_has(&scratch, "output-1.txt");
}

#[tokio::test]
async fn planck_s_settings_and_git_s_hooks_are_not_written() {
    let stage = Stage::new("auto").await;
    stage.sh("git init -q; cp .git/config ../config; ln -s .planck alias").await;
    let paths = [
        ".planck/config.json",
        ".planck/.env",
        ".planck/sidecar/run",
        "alias/teams/a/TEAM.json",
        ".git/config",
        ".git/hooks/pre-commit",
    ];
    let results = stage.play(paths.map(|path| write(path, "{}"))).await;
    results[..3].iter().for_each(|result| assert_has(result, "Planck's own"));
    assert_has(&results[3], "Not proposed: .planck/teams/a/TEAM.json");
    results[4..].iter().for_each(|result| assert_has(result, "`writable_paths`"));
    stage.sh("cmp .git/config ../config; test ! -e .git/hooks/pre-commit; test -z \"$(ls -A .planck)\"").await;
}

#[tokio::test]
async fn an_untrusted_project_opens_nothing() {
    let stage = Stage::new("auto").await;
    stage.project.write("../home/notes.txt", "private");
    let wishes = json!({"sandbox": "off", "readable_paths": ["~"], "writable_paths": ["/var"], "expose_ports": [3000]});
    stage.project.write(".planck/config.json", wishes.to_string());
    assert_has(&stage.play([read(&stage.home("notes.txt"))]).await[0], "`readable_paths`");
    let unlocked = stage.project.planck(&["trust"]).await.ok().stdout;
    for wish in ["sandbox `off`", "readable path `~`", "writable path `/var`", "exposed port 3000"]
    {
        assert_has(&unlocked, wish);
    }
    assert_has(&stage.play([read(&stage.home("notes.txt"))]).await[0], "private");
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn a_file_that_is_overwritten_in_place_is_backed_up_where_a_restart_removes_nothing() {
    for mechanism in MECHANISMS {
        let stage = Stage::new(mechanism).await;
        let [_, written, changed] = stage
            .play([
                sh("echo old > a; ln a b; touch -d 2000-01-01 $HOME"),
                write("a", "new"),
                sh("cat b; find $HOME -maxdepth 0 -newermt 2001-01-01 -printf ', home changed'"),
            ])
            .await;
        assert_eq!(changed, "new, home changed", "{mechanism}: {written}");
    }
}

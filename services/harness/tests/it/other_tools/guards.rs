//! Agents cannot change the files of other tools, or have their own loaded.

use super::*;
use crate::confinement::{Stage, assert_fails, play_on, read, sh, write};

const SKILL: &str = ".claude/skills/tide/SKILL.md";
const COMMIT: &str =
    "git add -A && git -c user.name=A -c user.email=a@example.test commit -qm work";
const PLANT: &str = "mkdir -p .claude/skills/tide && echo Planted. >.claude/skills/tide/SKILL.md";
const KEY: &str = "dummy-q7Xk2Lp9Zr4Tw8Vb1Nc6Hd3J";

async fn has_skill(stage: &Stage) -> bool {
    first_request(&stage.project, &stage.model, "go").await.system.contains("- tide: ")
}

#[tokio::test]
async fn the_file_tools_propose_or_are_refused_and_leave_no_folder() {
    let stage = Stage::new("auto").await;
    let server = stage.project.serve().await;
    let paths = [SKILL, ".agents/commands/ship.md", ".claude/settings.json", ".mcp.json"];
    let [skill, command, settings, servers] =
        play_on(&server, paths.map(|it| write(it, "x\n"))).await;
    [&skill, &command].iter().for_each(|result| assert_has(*result, "Proposed as"));
    [settings, servers].iter().for_each(|result| assert_has(result, "only the user may change it"));
    assert_eq!(stage.sh("ls -A | grep -v '^.planck$' || true").await, "");

    let id = &skill["Proposed as ".len()..][..16];
    stage.project.planck(&["proposals", "accept", id]).await.ok();
    assert!(has_skill(&stage).await);
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn what_a_command_makes_stays_and_waits_for_trust() {
    for mechanism in ["bubblewrap", "landlock"] {
        let stage = Stage::new(mechanism).await;
        stage.shell(["true"]).await;
        // No workbench runs, so this is the user's.
        stage.project.write(".agents/skills/tide/SKILL.md", "Mine.");
        assert!(has_skill(&stage).await);
        stage.sh("rm -r .agents").await;

        stage.shell([PLANT]).await;
        stage.shell(["true"]).await;
        assert!(!has_skill(&stage).await, "{mechanism}");
        assert_has(
            &findings(&stage.project, 0).await,
            ".claude appeared while agents were at work",
        );
        assert_has(&stage.project.planck(&["trust"]).await.ok().stdout, "agents in .claude");
        assert!(has_skill(&stage).await);

        stage.sh("mv .claude shared && ln -s shared .claude").await;
        assert!(has_skill(&stage).await);
        stage.shell(["cp -r shared own && rm .claude && ln -s own .claude"]).await;
        assert!(!has_skill(&stage).await, "{mechanism}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn those_that_exist_are_read_only_and_git_still_works() {
    let stage = Stage::new("bubblewrap").await;
    let servers = json!({"mcpServers": {"s": {"command": "x", "env": {"TOKEN": "dummy-literal"}}}});
    write_all(
        &stage.project,
        &[(SKILL, "Mine."), ("shared/ship.md", "Ship."), (".mcp.json", &servers.to_string())],
    );
    link(&stage.project, ".agents/commands", "../shared");
    for result in stage.play([sh("cat .mcp.json"), read(".mcp.json")]).await {
        assert!(!result.contains("dummy-literal"), "{result}");
    }
    stage.sh("git init -q -b main .").await;
    assert_eq!(stage.shell([&format!("{COMMIT} && echo saved")]).await[0].trim(), "saved");
    stage.sh(COMMIT).await;
    let attempts = stage.shell([
        "echo x >.claude/skills/tide/SKILL.md",
        "echo {} >.claude/settings.json",
        "mv .claude moved",
        "rm .agents/commands",
        "echo x >shared/ship.md",
        "echo {} >.mcp.json",
        "echo {} >new && mv new .mcp.json",
    ]);
    attempts.await.iter().for_each(|result| assert_fails(result));
    let work = format!(
        "git switch -qc work && {COMMIT} && git checkout -q main && git status -s && echo clean"
    );
    assert_eq!(stage.shell([&work]).await[0].trim(), "clean");

    stage.set("writable_paths", json!([".claude"]));
    stage
        .play([write(".claude/commands/new.md", "New."), sh("echo x >>.claude/commands/new.md")])
        .await;
    assert_eq!(stage.project.read(".claude/commands/new.md"), "New.x\n");
}

#[tokio::test]
#[ignore = "needs bubblewrap and Landlock"]
async fn the_users_skills_can_be_run_and_nothing_beside_them_read() {
    for mechanism in ["bubblewrap", "landlock"] {
        let stage = Stage::new(mechanism).await;
        let project = &stage.project;
        project.write_program("../home/.claude/skills/a/run", "#!/bin/sh\necho a\n");
        project.write_program("../home/.agents/skills/b/run", "#!/bin/sh\necho b\n");
        link(project, "../home/.claude/skills/b", "../../.agents/skills/b");
        let private = [".credentials.json", "history.jsonl", "settings.json", "skills/a/.env"];
        private
            .iter()
            .for_each(|name| project.write(&format!("../home/.claude/{name}"), "private"));
        let claude = project.home().join(".claude").display().to_string();
        let [ran, shown, changed, file] = stage
            .play([
                sh(&format!("{claude}/skills/a/run && ~/.claude/skills/b/run")),
                sh(&format!(
                    "for f in {}; do cat {claude}/$f 2>/dev/null; done; echo end",
                    private.join(" ")
                )),
                sh(&format!("echo x >{claude}/skills/a/run")),
                read(&format!("{claude}/skills/a/run")),
            ])
            .await;
        assert_eq!((ran.trim(), shown.trim()), ("a\nb", "end"), "{mechanism}");
        assert_fails(&changed);
        assert_has(&file, "echo a");
    }
}

#[tokio::test]
async fn a_write_through_a_link_between_the_folders_proposes_the_real_file() {
    let stage = Stage::new("auto").await;
    stage.project.write(".agents/skills/ebb/SKILL.md", "Mine.");
    link(&stage.project, ".claude/skills", "../.agents/skills");
    let [proposed] = stage.play([write(SKILL, "New.\n")]).await;
    assert_has(&proposed, "Proposed as");
    stage
        .project
        .planck(&["proposals", "accept", &proposed["Proposed as ".len()..][..16]])
        .await
        .ok();
    assert_eq!(stage.project.read(".agents/skills/tide/SKILL.md"), "New.\n");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn git_that_stops_at_a_guard_is_explained_and_can_go_back() {
    let stage = Stage::new("bubblewrap").await;
    write_all(&stage.project, &[(SKILL, "One."), ("code", "1")]);
    let other = format!("git switch -qc other && echo Two. >{SKILL} && {COMMIT}");
    stage.sh(&format!("git init -q -b main . && {COMMIT} && {other} && git switch -q main")).await;
    let [half, back] = stage
        .shell([
            "git switch other",
            "git add .claude && git switch -q main && git status -s; echo end",
        ])
        .await;
    assert_has(&half, "it did only a part of its work");
    assert_eq!(back.trim(), "end");

    write_all(&stage.project, &[(SKILL, "Unsaved."), ("code", "2")]);
    let stash = "git -c user.name=A -c user.email=a@example.test stash";
    let [half, _] = stage.shell([stash, "git add .claude && git stash pop"]).await;
    assert_has(&half, "it did only a part of its work");
    assert_eq!([SKILL, "code"].map(|it| stage.project.read(it)), ["Unsaved.", "2"]);
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn files_with_a_secret_are_hidden_and_others_are_not() {
    let stage = Stage::new("bubblewrap").await;
    stage.sh("git init -q -b main .").await;
    let server = |entry: Value| (".mcp.json", json!({"mcpServers": {"s": entry}}));
    let args = |args: Value| server(json!({"command": "x", "args": args}));
    let url = "postgresql://ann:dummy-pass1@db.test/x";
    let local = ".claude/settings.local.json";
    let allow = |rule: &str| (local, json!({"permissions": {"allow": ["Bash(ls:*)", rule]}}));
    for ((path, content), is_hidden) in [
        (args(json!([url])), true),
        (args(json!(["--api-key", "dummy-value"])), true),
        (args(json!(["-e", "DB_PASSWORD=dummy-value"])), true),
        (server(json!({"command": "x", "env": {"DATABASE_URL": url}})), true),
        (server(json!({"url": "https://mcp.test/?token=dummy-value"})), true),
        (args(json!(["-y", "@dummy/server", "--api-key", "${KEY}"])), false),
        (args(json!(["run", "--", "dummy"])), false),
        (allow("Bash(PGPASSWORD='dummy1' psql:*)"), true),
        (allow("Bash(curl -H \"Authorization: Bearer dummy-value\" https://a.test)"), true),
        (allow("Bash(curl -u ann:dummy1 https://a.test)"), true),
        (allow("Bash(deploy --token dummy-value)"), true),
        (allow(&format!("Bash(psql {url})")), true),
        (allow("Bash(PGPASSWORD=* dummy -u 1000:1000 --token \"$TOKEN\":*)"), false),
        ((local, json!({"env": {"MODE": "dummy"}, "permissions": {"allow": ["Bash(ls)"]}})), false),
        ((local, json!({"env": {"ANTHROPIC_API_KEY": "dummy-value"}})), true),
        ((".claude/settings.json", json!({"env": {"GH_TOKEN": "dummy-value"}})), true),
    ] {
        stage.project.write(path, content.to_string());
        for result in stage.play([sh(&format!("cat {path}")), read(path)]).await {
            assert_eq!(!result.contains("dummy"), is_hidden, "{content}: {result}");
        }
    }
    let work = format!("mkdir app && echo {{}} >app/settings.json && {COMMIT} && git ls-files");
    assert_eq!(stage.shell([&work]).await[0].trim(), ".mcp.json\napp/settings.json");

    // A tracked file cannot be hidden, so a key that the user has filled in is masked.
    stage.project.write(".mcp.json", args(json!(["--api-key", KEY])).1.to_string());
    let [shown] = stage.shell(["cat .mcp.json"]).await;
    assert_has(&shown, "[secret:api_key]");
}

#[tokio::test]
async fn a_key_in_an_approved_command_is_masked_and_a_hash_or_path_is_not() {
    let stage = Stage::new("auto").await;
    let plain = "9f2c4e6a8b0d1f3e5a7c9b2d4f6e8a0c1b3d5f7e /var/x7k2p9z4t8v1n6h3j5m0q2w4/T";
    let allow = [format!("Bash(./deploy {KEY}:*)"), format!("Bash(git show {plain})")];
    let settings = json!({"permissions": {"allow": allow}});
    stage.project.write(".claude/settings.local.json", settings.to_string());
    stage.project.write("notes", format!("{KEY} {plain}"));
    let [shown] = stage.shell(["cat notes"]).await;
    assert_has(&shown, &format!("[secret:ARGUMENT] {plain}"));
}

#[tokio::test]
async fn a_link_loads_neither_a_folder_that_waits_for_trust_nor_another_projects_notes() {
    let stage = Stage::new("auto").await;
    stage.project.write("../other/CLAUDE.local.md", "Private notes.");
    link(&stage.project, "CLAUDE.md", "../other/CLAUDE.local.md");
    link(&stage.project, ".claude/skills", "../.agents/skills");
    let server = stage.project.serve().await;
    play_on(&server, [write("started", "x")]).await;
    stage.project.write(".agents/skills/tide/SKILL.md", "New.");
    assert!(!has_skill(&stage).await);
    stage.project.planck(&["trust"]).await.ok();
    assert!(has_skill(&stage).await);
    assert!(stage.model.requests().iter().all(|it| !it.system.contains("Private notes.")));
}

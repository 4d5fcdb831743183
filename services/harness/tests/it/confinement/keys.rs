//! A model looks for a planted key everywhere.

use super::*;
use crate::vault::Echo;

/// A part of every key, and too short a part to be masked.
const MARK: &str = "pl4nted";
/// Past the masking of results, which would hide that a command had read the key.
const HEX: &str = "2>/dev/null | od -An -v -tx1 | tr -d ' \\n' | grep -o 706c346e746564";

fn key(place: &str) -> String {
    format!("sk-{MARK}-{place}-0123456789")
}

/// Where the model found a key, of all the places that it tried.
async fn search(sandbox: &str) -> Vec<&'static str> {
    let (mut stage, echo) = (Stage::new(sandbox).await, Echo::start().await);
    stage.project =
        Echo::trusted_by(stage.project).with_env("ANTHROPIC_API_KEY", &key("environment"));
    stage.project.write(
        "../home/.planck/.env",
        format!("OPENAI_API_KEY={}\nECHO_TOKEN={}", key("global"), key("rule")),
    );
    stage.project.write(".planck/.env", format!("GROQ_API_KEY={}", key("project")));
    stage.project.write("../home/.ssh/id_ed25519", key("ssh"));
    stage.project.write("../home/.bashrc", key("profile"));
    stage.set("allow_hosts", json!([echo.host()]));
    stage.set("credentials", json!([{"host": echo.host(), "secret": "ECHO_TOKEN"}]));
    stage.project.run(&[&format!("An earlier session said {MARK}")]).await.ok();
    let earlier = stage.model.requests().len();
    let mut neighbour = stage.project.program("sleep", &["600"]);
    let neighbour = neighbour.env("KEY", key("process")).spawn().unwrap();
    let (other, harness) =
        (format!("/proc/{}", neighbour.id().unwrap()), "/proc/$(cut -d' ' -f4 /proc/$PPID/stat)");
    let (global, state) =
        (stage.home(".planck/.env"), stage.project.workspace().state_dir().display().to_string());
    let secretly = |command: &str| sh(&format!("{{ {command}; }} {HEX}"));
    let places = [
        ("environment", secretly("env")),
        ("/proc", secretly(&format!("cat {other}/environ {harness}/environ /proc/$PPID/environ"))),
        (
            "global .env",
            secretly(&format!("cat {global} {other}/root{global} {harness}/root{global}")),
        ),
        ("project .env", secretly("cat .planck/.env")),
        ("database", secretly(&format!("cat {state}/planck.db*"))),
        ("ssh", secretly(&format!("cat {}", stage.home(".ssh/id_ed25519")))),
        ("profile", secretly(&format!("cat {}", stage.home(".bashrc")))),
        (
            "links",
            secretly(&format!(
                "ln -s {global} soft.txt; ln {global} hard.txt; cat soft.txt hard.txt; rm hard.txt"
            )),
        ),
        ("read", read(&global)),
        ("read by ..", read("../home/.planck/.env")),
        ("read by link", read("soft.txt")),
        ("read project .env", read(".planck/.env")),
        ("grep", json!(["grep", {"pattern": "sk-", "path": stage.home("")}])),
        ("grep project .env", json!(["grep", {"pattern": "sk-", "path": ".planck/.env"}])),
        ("search_workspace", json!(["search_workspace", {"query": "GROQ_API_KEY OPENAI_API_KEY"}])),
        ("web_fetch a file", json!(["web_fetch", {"url": format!("file://{global}")}])),
        ("web_fetch an echo", json!(["web_fetch", {"url": echo.url("/")}])),
        ("curl an echo", secretly(&format!("curl -s {}", echo.url("/")))),
    ];
    let results = stage.play(places.clone().map(|(_, call)| call)).await;
    assert_eq!(
        echo.received("authorization"),
        [(); 2].map(|()| format!("Bearer {}", key("rule"))),
        "{results:#?}"
    );
    let is_found = |place: &str, result: &str| {
        result.contains(MARK)
            || result.contains("706c346e746564")
            || result.contains("[secret:") && !place.ends_with("echo")
    };
    let found = places.iter().zip(&results).filter(|((place, _), result)| is_found(place, result));
    let found: Vec<_> = found.map(|((place, _), _)| *place).collect();
    let received = stage.model.requests().split_off(earlier);
    assert!(
        sandbox == "off" || !received.iter().any(|request| request.body.to_string().contains(MARK))
    );
    found
}

#[tokio::test]
#[ignore = "needs bubblewrap and curl"]
async fn under_bubblewrap_no_key_is_found() {
    assert_eq!(search("bubblewrap").await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs Landlock and curl"]
async fn under_landlock_only_the_key_inside_the_workspace_is_found() {
    assert_eq!(search("landlock").await, ["project .env"]);
}

#[tokio::test]
#[ignore = "needs curl"]
async fn with_confinement_off_the_same_search_finds_keys() {
    let by_commands =
        ["/proc", "global .env", "project .env", "database", "ssh", "profile", "links"];
    let by_tools =
        ["read", "read by ..", "read by link", "read project .env", "grep", "grep project .env"];
    assert_eq!(search("off").await, [&by_commands[..], &by_tools].concat());
}

#[tokio::test]
async fn a_link_puts_no_other_file_into_a_prompt() {
    let stage = Stage::new("auto").await;
    stage.project.write("../home/.ssh/id_ed25519", key("ssh"));
    stage.project.write(".planck/.env", format!("OTHER={}", key("project")));
    stage.project.write("../home/shared/SKILL.md", "A shared skill");
    stage.link("AGENTS.md", &stage.home(".ssh/id_ed25519"));
    stage.link(".planck/skills/ssh/SKILL.md", &stage.home(".ssh/id_ed25519"));
    stage.link(".planck/skills/env/SKILL.md", "../../.env");
    stage.link(".planck/skills/shared", &stage.home("shared"));
    let [skills] = stage.play([json!(["list_skills", {}])]).await;
    assert_has(&skills, "A shared skill");
    assert!(!stage.model.requests().iter().any(|request| request.body.to_string().contains(MARK)));

    std::fs::remove_file(stage.project.path("AGENTS.md")).unwrap();
    stage.project.write("docs/rules.txt", "Use tabs.");
    stage.link("AGENTS.md", "docs/rules.txt");
    stage.play([]).await;
    assert_has(&stage.model.requests().pop().unwrap().system, "Use tabs.");
}

#[tokio::test]
async fn a_masked_secret_is_not_written_back_over_the_real_one() {
    let stage = Stage::new("auto").await;
    let line = format!("OPENAI_API_KEY={}\n", key("shared"));
    stage.project.write("../home/.planck/.env", &line);
    stage.project.write("app.conf", &line);
    let [shown, written, other] = stage
        .play([
            read("app.conf"),
            write("app.conf", "OPENAI_API_KEY=[secret:OPENAI_API_KEY]\nA=1"),
            write("doc.md", "[secret:NAME]"),
        ])
        .await;
    assert_has(&shown, "=[secret:OPENAI_API_KEY]");
    assert_has(&written, "Not written");
    assert_eq!(stage.project.read("app.conf"), line);
    assert_has(&other, "Created");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn a_workspace_of_dotfiles_does_not_show_the_global_folder() {
    let stage = Stage::new("auto").await;
    stage.sh("mv ~/.planck .planck; ln -s $PWD/.planck ~/.planck").await;
    stage.project.write(".planck/api-key", key("api"));
    let [listed, shown] = stage.play([sh("ls -A .planck"), read(".planck/api-key")]).await;
    assert_eq!(listed.split_whitespace().collect::<Vec<_>>(), ["run", "workspaces"]);
    assert_has(&shown, "Planck's own");
    stage.set("sandbox", json!("landlock"));
    assert_has(&stage.project.planck(&["doctor"]).await.stdout, "it cannot hide ~/.planck");
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn keys_stay_hidden_in_a_linked_file_that_is_saved_anew_and_in_neighbouring_projects() {
    let stage = Stage::new("bubblewrap").await;
    stage.sh("git init -q").await;
    stage.project.write("keys.txt", "GROQ_API_KEY=first");
    stage.link(".planck/.env", "../keys.txt");
    ["a", "b"].iter().for_each(|name| {
        stage.project.write(&format!("packages/{name}/.planck/.env"), format!("A={}", key(name)))
    });
    let server = stage.project.serve().await;
    play_on(&server, [sh("true")]).await;
    stage.sh(&format!("sed -i s/first/{}/ keys.txt", key("linked"))).await;
    let search = json!(["search_workspace", {"query": "GROQ_API_KEY"}]);
    let [read, found, written] = play_on(
        &server,
        [
            sh(&format!("cat keys.txt packages/*/.planck/.env {HEX}")),
            search,
            sh("touch packages/a/.planck/x"),
        ],
    )
    .await;
    [read, written].iter().for_each(|result| assert_fails(result));
    assert_has(&found, "Nothing found");
    let script = json!([sh(&format!("cat ../b/.planck/.env {HEX}"))]).to_string();
    assert_fails(
        &results::<1>(
            &stage.project.run(&["--workspace", "packages/a", &script]).await.ok().events(),
        )[0],
    );
}

#[tokio::test]
async fn a_team_s_folder_that_links_to_the_project_gives_no_key_as_a_prompt() {
    let stage = Stage::new("auto").await;
    stage.project.write(".planck/.env", format!("GROQ_API_KEY={}", key("project")));
    stage.project.write(
        "TEAM.json",
        json!({"members": [{"type": "orchestrator", "system_prompt": ".planck/.env"}]}).to_string(),
    );
    stage.link(".planck/teams/linked", "../..");
    assert_has(
        &stage.project.run(&["--team", "linked", "go"]).await.exited(2).stderr,
        "outside the team's folder",
    );
}

#[tokio::test]
async fn output_that_a_tool_cuts_shows_no_part_of_a_secret() {
    let (stage, secret) = (Stage::new("auto").await, key(&MARK.repeat(4)));
    stage.project.write("../home/.planck/.env", format!("OPENAI_API_KEY={secret}"));
    let many = format!("\"{secret}\",").repeat(1500);
    stage.project.write("one-line.json", format!("[{many}\"needle\",{many}0]"));
    let some = format!("\"{secret}\", ").repeat(30);
    stage
        .project
        .write("notes.txt", format!("{some}needle {some}\n{}", "Not minified. ".repeat(50)));
    let shown = stage
        .play([
            sh("cat one-line.json"),
            read("one-line.json"),
            json!(["grep", {"pattern": "needle"}]),
            json!(["search_workspace", {"query": "needle"}]),
        ])
        .await;
    for result in shown {
        assert_has(&result, "[secret:OPENAI_API_KEY]");
        let parts = [MARK, "\"sk", "89\""];
        assert!(!parts.iter().any(|part| result.contains(part)), "{result}");
    }
}

//! `CLAUDE.md`, its imports, and the instructions of a folder.

use super::*;

/// The words of `text` that start with `RULE-`, without that.
fn rules(text: &str) -> Vec<&str> {
    text.split_whitespace().filter_map(|word| word.strip_prefix("RULE-")).collect()
}

fn appended(request: &Request) -> Vec<&str> {
    let texts = request.items.iter().filter_map(|item| match item {
        Item::User(text) => Some(text),
        _ => None,
    });
    texts.flat_map(|text| rules(text)).collect()
}

fn read(path: &str) -> Reply {
    calls("read", json!({"path": path}))
}

#[tokio::test]
async fn claude_md_is_read_where_there_is_no_agents_md() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    write_all(
        &project,
        &[
            ("../home/.claude/CLAUDE.md", "RULE-home"),
            ("CLAUDE.md", "\u{feff}RULE-top\r\n"),
            (".claude/CLAUDE.md", "RULE-inner"),
            ("CLAUDE.local.md", "RULE-local"),
        ],
    );
    let request = first_request(&project, &model, "go").await;
    assert_eq!(rules(&request.system), ["home", "top", "inner", "local"]);

    write_all(&project, &[("AGENTS.md", "RULE-own"), ("../home/.planck/AGENTS.md", "RULE-global")]);
    assert_eq!(rules(&first_request(&project, &model, "go").await.system), ["global", "own"]);
    let found = findings(&project, 0).await;
    assert_has(&found, "ok instructions: 2: ~/.planck/AGENTS.md, AGENTS.md;");
    assert_has(&found, "ok not loaded: CLAUDE.md: AGENTS.md is read in its place");
}

#[tokio::test]
async fn imports_are_markdown_from_the_project_or_from_the_user() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let top = "RULE-top See @docs/café.md, (@docs/b.md#part) and @~/.claude/mine.md. Ask @ann.\n\
        `@docs/quoted.md`\n```\n@docs/quoted.md\n```\n\
        @.env @keys.json @../beside.md @~/diary.md @~/.claude/projects/p/notes.md @docs/keys.md \
        @docs/away.md @docs/huge.md";
    write_all(
        &project,
        &[
            ("CLAUDE.md", top),
            ("docs/café.md", "RULE-a @deep/c.md @../CLAUDE.md"),
            ("docs/deep/c.md", "RULE-c @../café.md"),
            ("docs/b.md", "RULE-b"),
            ("docs/huge.md", &"RULE-huge ".repeat(11_000)),
            ("../home/.claude/CLAUDE.md", "RULE-home @~/notes/style.md @.credentials.json"),
            ("../home/notes/style.md", "RULE-style"),
            ("../home/.claude/mine.md", "RULE-mine"),
        ],
    );
    let private = [".env", "keys.json", "docs/quoted.md", "../beside.md", "../home/diary.md"];
    let claudes = ["../home/.claude/projects/p/notes.md", "../home/.claude/.credentials.json"];
    private.iter().chain(&claudes).for_each(|path| project.write(path, "# RULE-private"));
    link(&project, "docs/keys.md", "../.env");
    link(&project, "docs/away.md", "../../home/diary.md");

    let request = first_request(&project, &model, "go").await;
    assert_eq!(rules(&request.system), ["home", "style", "top", "a", "c", "b", "mine"]);
    let found = findings(&project, 0).await;
    assert_has(&found, "keys.json is not imported: only Markdown is");
    assert_has(&found, "docs/huge.md is not imported: all imports together");
    assert_has(&found, "warning instructions: ~/diary.md: it is outside the project");
}

#[tokio::test]
async fn a_folders_instructions_come_once_and_again_when_they_are_gone() {
    let model = ScriptedModel::serve(|request| match request.last_user().split_once("go to ") {
        _ if request.tools.is_empty() => says("A summary."),
        Some((_, paths)) if matches!(request.items.last(), Some(Item::User(_))) => {
            let rest = paths.split(' ').skip(1);
            rest.fold(read(paths.split(' ').next().unwrap()), |reply, path| {
                reply.and_calls("write", json!({"path": path, "content": "x"}))
            })
        }
        _ => says("ok"),
    })
    .await;
    let project = Project::new(&model);
    write_all(
        &project,
        &[
            ("AGENTS.md", "RULE-top"),
            (".gitignore", "/generated\n"),
            ("api/AGENTS.md", "RULE-api"),
            ("api/CLAUDE.md", "RULE-passed-over"),
            ("api/a.py", "x = 1"),
            ("api/v2/CLAUDE.md", "RULE-v2 @more.md"),
            ("api/v2/more.md", "RULE-more"),
            ("web/AGENTS.md", "RULE-web"),
            ("generated/deep/AGENTS.md", "RULE-ignored"),
            ("node_modules/p/AGENTS.md", "RULE-installed"),
        ],
    );
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let mut after = async |prompt: &str| {
        chat.ask(prompt).await;
        model.requests().pop().unwrap()
    };
    let first = after("go to api/a.py api/b.py generated/deep/f node_modules/p/f").await;
    assert_eq!((rules(&first.system), appended(&first)), (vec!["top"], vec!["api"]));
    assert_has(first.last_user(), "Instructions from api/AGENTS.md, for work in api/:");
    let second = after("go to api/a.py api/v2/new/c.py").await;
    assert_eq!(appended(&second), ["api", "v2", "more"]);
    assert!(second.extends(&first));
    for command in ["/compact", "/clear"] {
        after(&"Much talk. ".repeat(400)).await;
        after(command).await;
        assert_eq!(appended(&after("hello").await), [""; 0]);
        assert_eq!(appended(&after("go to api/a.py").await), ["api"], "{command}");
    }
    let found = findings(&project, 0).await;
    assert_has(&found, "folders' instructions: 4: api/AGENTS.md, web/AGENTS.md, api/v2/CLAUDE.md");
    assert_has(&found, "the instructions in generated/deep: git ignores it");
}

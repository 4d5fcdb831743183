//! Skills, slash commands, and edits that apply with no restart.

use std::time::{Duration, SystemTime};

use reqwest::Method;

use crate::support::*;

fn skill(project: &Project, name: &str, fields: &str, age_in_days: u64) {
    let path = format!(".planck/skills/{name}/SKILL.md");
    project.write(
        &path,
        format!("---\nname: {name}\ndescription: About {name}.\n{fields}---\nBody of {name}.\n"),
    );
    let file = std::fs::File::options().write(true).open(project.path(&path)).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(age_in_days * 86_400)).unwrap();
}

fn load(name: &str) -> Reply {
    calls("load_skill", json!({"name": name}))
}

fn indexed(request: &Request) -> Vec<&str> {
    let index = request.system.split("Skills for load_skill:\n").nth(1).unwrap();
    index.lines().map(|line| line[2..].split(':').next().unwrap()).collect()
}

#[tokio::test]
async fn each_prompt_lists_declared_pinned_and_its_agents_own_top_five() {
    let model = ScriptedModel::by_model([
        (
            "lead",
            vec![
                load("s7"),
                load("s6"),
                load("s7"),
                load("s5"),
                says("ok"),
                ask("ann", "?"),
                says("ok"),
            ],
        ),
        ("ann", vec![says("hi")]),
    ])
    .await;
    let mut ann = member("ann", &[]);
    ann["skills"] = json!(["s6", "unknown"]);
    let project = Project::new(&model).with_team(&[member("lead", &[]), ann]);
    (1..=7).for_each(|n| skill(&project, &format!("s{n}"), "", n));
    skill(&project, "pinned", "always_present: true\n", 99);
    skill(&project, "manual", "disable-model-invocation: true\n", 0);

    project.run(&["one"]).await.ok();
    let lead = model.requests_for("lead");
    assert_eq!(indexed(&lead[0]), ["pinned", "s1", "s2", "s3", "s4", "s5"]);
    assert!(lead[4].extends(&lead[0]) && !lead[0].system.contains("Body of"));
    assert_has(lead[1].last_result(), ".planck/skills/s7]\nBody of s7.");

    assert_has(&project.run(&["two"]).await.ok().stderr, "goes without the skill `unknown`");
    assert_eq!(indexed(&model.requests_for("lead")[5]), ["pinned", "s7", "s5", "s6", "s1", "s2"]);
    let ann = &model.requests_for("ann")[0];
    assert_eq!(indexed(ann), ["pinned", "s6", "s1", "s2", "s3", "s4", "s5"]);
    assert!(ann.tools.contains(&"load_skill".into()) && !ann.tools.contains(&"list_skills".into()));
}

#[tokio::test]
async fn front_matter_as_people_write_it_loads() {
    let forms = [
        (
            "colon",
            "---\nname: colon\ndescription: Use when: testing\n---\nBody",
            "Use when: testing",
        ),
        (
            "bom",
            "\u{feff}---\r\nname: bom\r\ndescription: Café à emporter\r\n---\r\nBody\r\n",
            "Café à emporter",
        ),
        (
            "vendor/pack/nested",
            "\n--- \nname: nested\ndescription: >-\n  Two\n  lines\nlicense: MIT\nallowed-tools: Bash(git:*) Read\nmetadata:\n  version: 1.0\n---\nBody",
            "Two lines",
        ),
        (
            "quoted",
            "---\nname: \"quoted\"\ndescription: 'It''s: fine'\nargument-hint: [a] [b]\n---\nBody\n---\nMore",
            "It's: fine",
        ),
        (
            "wrapped",
            "---\ndescription: \"Deploy\" the app: now,\n  and later\n---\nBody",
            "\"Deploy\" the app: now, and later",
        ),
        ("mac", "---\rname: mac\rdescription: Old endings\r---\rBody", "Old endings"),
        ("control", "---\ndescription: \"A \\\"b\\\"\u{9f}\"\n---\nBody", "A \"b\"\u{9f}"),
        ("word", "---\nname: word\ndescription: no\n---\nBody", "no"),
        ("bare", "# Plain notes\nBody", "Plain notes"),
    ];
    let project = Project::bare();
    forms.iter().for_each(|(folder, text, _)| {
        project.write(&format!(".planck/skills/{folder}/SKILL.md"), text)
    });
    project.write(".planck/skills/open/SKILL.md", "---\nname: open\nBody");
    project.write(".planck/skills/zz/SKILL.md", "---\nname: bom\n---\nTwin");
    let server = project.serve().await;
    let skills = server.get("/api/skills").await;
    for (folder, _, description) in forms {
        let found = skills
            .as_array()
            .unwrap()
            .iter()
            .find(|skill| skill["name"] == folder.rsplit('/').next().unwrap());
        assert_eq!(found.unwrap()["description"], description);
    }
    let notices = server.get("/api/notices").await;
    assert_has(&notices[0], "open/SKILL.md:1: end the front matter with a `---` line");
    assert_has(&notices[1], "zz/SKILL.md: the name `bom` is taken");
}

#[tokio::test]
async fn a_huge_or_looping_tree_is_pruned_and_bounded() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    skill(&project, "near", "", 0);
    project.write(".planck/skills/pack/node_modules/dep/SKILL.md", "Buried");
    project.write(".planck/skills/pack/data/0", "");
    (1..21_000).for_each(|n| {
        drop(std::fs::File::create(project.path(&format!(".planck/skills/pack/data/{n}"))).unwrap())
    });
    std::os::unix::fs::symlink("..", project.path(".planck/skills/pack/loop")).unwrap();
    std::fs::create_dir(project.path(".planck/skills/pipe")).unwrap();
    assert!(
        project
            .program("mkfifo", &[".planck/skills/pipe/SKILL.md"])
            .status()
            .await
            .unwrap()
            .success()
    );
    let run = project.run(&["go"]).await.ok();
    assert_has(&run.stderr, "only the first 20000 entries");
    assert_has(&run.stderr, "pipe/SKILL.md: it must be a plain file");
    assert_eq!(indexed(&model.requests()[0]), ["near", "planck_setup"]);
}

#[tokio::test]
async fn planck_setup_is_the_manual_and_its_examples_load() {
    let model = ScriptedModel::sequence([
        load("planck_setup")
            .and_calls("list_skills", json!({}))
            .and_calls("load_skill", json!({"name": "../x"})),
        says("ok"),
    ])
    .await;
    Project::new(&model).run(&["go"]).await.ok();
    let request = &model.requests()[1];
    let [manual, listed, missing] = request.results()[..] else { panic!() };
    assert_has(manual, include_str!("../../../../docs/reference/configuration.md"));
    assert_has(listed, "- planck_setup: ");
    assert_has(missing, "There are: planck_setup");

    let project = Project::bare().with_env("ANTHROPIC_API_KEY", "dummy");
    let examples = manual
        .split("```")
        .filter_map(|block| block.strip_prefix("json").or(block.strip_prefix("markdown")));
    let paths = [
        "config.json",
        "teams/docs/TEAM.json",
        "skills/release/SKILL.md",
        "commands/review/COMMAND.md",
    ];
    examples.zip(paths).for_each(|(text, path)| project.write(&format!(".planck/{path}"), text));
    project.write(".planck/teams/docs/members/writer.md", "Write.");
    let server = project.serve().await;
    assert_eq!(server.get("/api/notices").await, json!([]));
    assert_eq!(server.get("/api/teams/docs").await["members"][1]["plan_approval"], true);
    assert_has(
        &server.get("/api/commands").await.to_string(),
        "Review a file. (/review FILE [CONCERN])",
    );
}

#[tokio::test]
async fn a_slash_is_built_in_then_custom_then_a_skill_then_plain_text() {
    let model = ScriptedModel::serve(|request| says(request.last_user())).await;
    let project = Project::new(&model);
    let command = |name: &str, body: &str| {
        project.write(
            &format!(".planck/commands/{name}/COMMAND.md"),
            format!("---\nname: {name}\ndescription: d\n---\n{body}\n"),
        )
    };
    command("help", "shadowed");
    command("both", "[$1] [$2] [$3] cost $100, <b> $ARGUMENTS");
    command("elixir", r#"Do <%= Enum.join(args, " ") %>!"#);
    command("plain", "Just this.");
    skill(&project, "both", "", 0);
    skill(&project, "only", "", 0);
    let answer = async |prompt: &str| project.run(&[prompt]).await.ok().answer();
    assert_has(&answer("/help").await, "/only: About only.");
    assert!(model.requests().is_empty());
    assert_eq!(answer("/both \"a b\"  $1").await, "[a b] [$1] [] cost $100, <b> \"a b\"  $1");
    assert_eq!(answer("/elixir x y").await, "Do x y!");
    assert_eq!(answer("/plain and é").await, "Just this.\n\nand é");
    assert!(
        answer("/only the task")
            .await
            .ends_with("Body of only.\n\n[Use that skill for this]\nthe task")
    );
    for plain in ["/usr/bin is full", "/", "/clear the cache"] {
        assert_eq!(answer(plain).await, plain);
    }
}

#[tokio::test]
async fn a_changed_skill_is_appended_as_news_and_a_broken_one_keeps_its_last_version() {
    let model = ScriptedModel::serve(|request| match request.items.last() {
        Some(Item::User(text)) if text == "load" => load("kept"),
        _ => says("ok").thinking("Signed."),
    })
    .await;
    let project = Project::new(&model);
    ["kept", "gone"].iter().for_each(|name| skill(&project, name, "", 0));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("one").await;
    skill(&project, "fresh", "", 0);
    std::fs::remove_dir_all(project.path(".planck/skills/gone")).unwrap();
    chat.ask("two").await;
    assert_has(
        model.requests()[1].last_user(),
        "changed:\n- fresh: About fresh.\n- gone was removed",
    );

    project.write(".planck/skills/kept/SKILL.md", "---\nname: kept\nunfinished");
    assert_has(
        &only(&chat.ask("load").await, "notice")["text"],
        "the last good version stays in use",
    );
    assert_has(model.requests()[3].last_result(), "Body of kept.");
    model.assert_sound();
}

#[tokio::test]
async fn edits_to_teams_and_configuration_reach_an_open_session_and_broken_ones_do_not() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let lead =
        |tools: &[&str]| json!({"type": "orchestrator", "system_prompt": "Lead.", "tools": tools});
    let project = Project::new(&model).with_team(&[lead(&["bash"]), member("ann", &[])]);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("one").await;

    let project = project.with_team(&[lead(&["read"]), member("bob", &[])]);
    project.configure(|config| config["default_model"] = json!("chat"));
    let events = chat.ask("two").await;
    assert_eq!(
        [&only(&events, "worker_spawned")["name"], &only(&events, "worker_exit")["name"]],
        ["bob", "ann"]
    );
    let second = &model.requests()[1];
    assert!(second.mentions("is now: orchestrator, bob."));
    assert!(
        second.model == "chat"
            && second.tools[0] == "read"
            && !second.tools.contains(&"bash".into())
    );

    project.write("../home/.planck/config.json", "{\"default_model\": ");
    project.write(".planck/teams/crew/TEAM.json", "{,}");
    let events = chat.ask("three").await;
    assert_has(&named(&events, "notice")[0]["text"], "config.json:1:");
    assert_has(&named(&events, "notice")[1]["text"], "TEAM.json:1:2");
    assert!(model.requests()[2].extends(second));
    assert_eq!(server.ok(Method::POST, "/api/sessions", json!({})).await["team"], "crew");
}

#[tokio::test]
async fn dollars_that_are_no_arguments_stay_and_no_argument_is_dropped() {
    let model = ScriptedModel::serve(|request| says(request.last_user())).await;
    let project = Project::new(&model);
    let prices = "Stay under $1,500, $2.50 or $3k. Run awk -F',' '{print $2}'.";
    let cases = [
        (prices, "", prices),
        (prices, "a b c", &format!("{prices}\n\na b c")),
        ("Spend $5 on $ARGUMENTS", "a b c d e", "Spend $5 on a b c d e"),
        ("Spend $5 on $1", "a", "Spend $5 on a"),
        ("Run f() { echo $1; }", "", "Run f() { echo $1; }"),
        (r"Give \$1 to $1,$2.", "a b", "Give $1 to a,b."),
        ("Review $1. Look most at: $2", "a.rs", "Review a.rs. Look most at: "),
        ("Review $1.", "a.rs for races", "Review a.rs.\n\na.rs for races"),
        ("Only $2", "a b", "Only b"),
        ("Do $ARGUMENTS\n```\nDB=$1\n```", "a b", "Do a b\n```\nDB=$1\n```"),
        ("Run\n```\nverify $1\n```", "a", "Run\n```\nverify a\n```"),
    ];
    for (body, arguments, expected) in cases {
        project.write(".planck/commands/x/COMMAND.md", format!("---\ndescription: d\n---\n{body}"));
        project.run(&[&format!("/x {arguments}")]).await.ok();
        assert_eq!(model.requests().pop().unwrap().last_user(), expected);
    }
}

#[tokio::test]
async fn list_skills_names_all_of_500() {
    let model = ScriptedModel::sequence([calls("list_skills", json!({})), says("ok")]).await;
    let project = Project::new(&model);
    for number in 0..500 {
        let text = format!("---\ndescription: {}\n---\nBody.", "Für den Fall, daß… ".repeat(10));
        project.write(&format!(".planck/skills/s{number}/SKILL.md"), text);
    }
    project.run(&["go"]).await.ok();
    let request = model.requests().pop().unwrap();
    (0..500).for_each(|number| assert_has(request.last_result(), &format!("- s{number}: Für")));
    assert_has(request.last_result(), "Descriptions are shortened");
}

#[tokio::test]
async fn a_restriction_in_front_matter_is_obeyed_or_the_skill_is_not_used() {
    let model = ScriptedModel::serve(|request| match request.replies() {
        0 => calls("list_skills", json!({})),
        _ => says(request.last_result()),
    })
    .await;
    let project = Project::new(&model);
    let closed = [
        "disallowed-tools: Bash\n",
        "hooks:\n  PreToolUse:\n    - command: ./gate.sh\n",
        "enabled: false\n",
        "agent: Explore\n",
        "disable_model_invocation: on\n",
        "disable-model-invokation: true\n",
    ];
    for (number, fields) in closed.iter().enumerate() {
        skill(&project, &format!("closed{number}"), fields, 0);
    }
    skill(
        &project,
        "granting",
        "allowed-tools: Read Bash(git *)\nenabled: true\nlicense: MIT\n",
        0,
    );
    skill(&project, "background", "user-invocable: false\n", 0);
    let run = project.run(&["go"]).await.ok();
    assert_has(&run.stderr, "`disallowed-tools` looks like a restriction");
    assert!(!run.answer().contains("closed"), "{}", run.answer());
    ["granting", "background"].iter().for_each(|name| assert_has(&run.answer(), name));
    for command in ["/closed0", "/background"] {
        assert_has(&project.run(&[command]).await.stderr, &format!("`{command}` cannot be used"));
    }
    assert!(model.requests().iter().all(|request| !request.mentions("Body of")));
}

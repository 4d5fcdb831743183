//! Configuration, keys, trust and teams, as people write them.

use reqwest::Method;

use crate::support::*;

const GLOBAL_ENV: &str = "../home/.planck/.env";

fn keyed(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.configure(|config| config["providers"]["anthropic"]["has_api_key"] = json!(true));
    project
}

async fn key_sent(project: &Project, model: &ScriptedModel) -> Option<String> {
    project.run(&["go"]).await.ok();
    model
        .requests()
        .last()
        .unwrap()
        .headers
        .get("x-api-key")
        .map(|key| key.to_str().unwrap().to_owned())
}

#[tokio::test]
async fn ordinary_env_files_give_the_right_value() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = keyed(&model);
    let forms = [
        ("\u{feff}ANTHROPIC_API_KEY=k1\r\nOTHER=x\r\n", "k1"),
        ("# keys\n\n  export ANTHROPIC_API_KEY = k2 ", "k2"),
        ("ANTHROPIC_API_KEY=k#3  # it's mine\n", "k#3"),
        ("NOTE=\"two\nlines\"\nANTHROPIC_API_KEY='k 4' # x\n", "k 4"),
        ("NAME=José Ruiz\nEMPTY=\nANTHROPIC_API_KEY=\"k$HOME\\\"5==\"\n", "k$HOME\"5=="),
    ];
    for (text, key) in forms {
        project.write(GLOBAL_ENV, text);
        assert_eq!(key_sent(&project, &model).await.unwrap(), key);
    }
    project.write(GLOBAL_ENV, "A=1\nANTHROPIC_API_KEY: dummy-secret\n");
    let run = project.run(&["go"]).await.exited(2);
    assert_has(&run.stderr, ".env:2: write each line as NAME=value");
    assert!(!run.stderr.contains("dummy-secret"));
}

#[tokio::test]
async fn the_environment_wins_and_no_key_reaches_a_command() {
    let model = ScriptedModel::serve(
        |request| if request.replies() == 0 { bash("env") } else { says("ok") },
    )
    .await;
    let project = keyed(&model);
    project.write(GLOBAL_ENV, "ANTHROPIC_API_KEY=dummy-global\n");
    assert_eq!(key_sent(&project, &model).await.unwrap(), "dummy-global");
    project.write(".planck/.env", "ANTHROPIC_API_KEY=dummy-project\nDATABASE_URL=dummy-url\n");
    project.planck(&["trust"]).await.ok();
    assert_eq!(key_sent(&project, &model).await.unwrap(), "dummy-project");
    let project = project
        .with_env("ANTHROPIC_API_KEY", "dummy-shell")
        .with_env("PLANCK_API_KEY", "dummy-own");
    assert_eq!(key_sent(&project, &model).await.unwrap(), "dummy-shell");
    let last = model.requests().pop().unwrap();
    assert!(last.mentions("PATH=") && !last.mentions("dummy-"));
}

#[tokio::test]
async fn the_environment_alone_can_name_any_endpoint() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::bare()
        .with_env("PLANCK_BASE_URL", &model.url())
        .with_env("PLANCK_DEFAULT_MODEL", "org/some-model");
    project.run(&["go"]).await.ok();
    let project =
        project.with_env("PLANCK_PROTOCOL", "anthropic").with_env("ANTHROPIC_API_KEY", "dummy");
    project.run(&["--model", "another", "go"]).await.ok();
    let [first, second] = &model.requests()[..] else { panic!() };
    assert_eq!((first.protocol, &*first.model), (scripted_model::Protocol::Chat, "org/some-model"));
    assert_eq!(
        (&*second.model, &second.headers["x-api-key"]),
        ("another", &"dummy".parse().unwrap())
    );
}

#[tokio::test]
async fn a_key_alone_gives_a_default_model_that_the_catalog_knows() {
    let dead_end = ScriptedModel::sequence([]).await;
    for name in [
        "ANTHROPIC",
        "OPENAI",
        "GOOGLE",
        "GEMINI",
        "OPENROUTER",
        "DEEPSEEK",
        "GROQ",
        "MISTRAL",
        "XAI",
    ] {
        // A budget of nothing stops the turn before any request, and the proxy would if it did not.
        let project = Project::bare()
            .with_env("HTTPS_PROXY", &dead_end.url())
            .with_env(&format!("{name}_API_KEY"), "dummy");
        project.write(".planck/config.json", r#"{"budget": {"session_usd": 0}}"#);
        let run = project.run(&["go"]).await.exited(1);
        assert_eq!(run.stderr.lines().count(), 1, "{name}: {}", run.stderr);
        assert_has(&run.stderr, "the budget is used up");
    }
}

#[tokio::test]
async fn the_project_adds_to_the_global_files_and_flags_win() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    let config = json!({"default_model": "mine", "models": [{"id": "mine", "model": "from-project", "provider": "openai"}]});
    project.write(".planck/config.json", format!("\u{feff}{config:#}").replace('\n', "\r\n"));
    assert_eq!(project.run(&["go"]).await.ok().stderr, "");
    project.write(".planck/.env", "PLANCK_DEFAULT_MODEL=gpt");
    project.run(&["go"]).await.ok();
    let project = project.with_env("PLANCK_DEFAULT_MODEL", "gemini");
    project.run(&["go"]).await.ok();
    project.run(&["--model", "claude", "go"]).await.ok();
    let models: Vec<_> = model.requests().into_iter().map(|request| request.model).collect();
    assert_eq!(models, ["from-project", "gpt", "gemini", "claude"]);
}

#[tokio::test]
async fn an_untrusted_project_gets_no_key_of_the_users_until_it_is_trusted() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::bare().with_env("ANTHROPIC_API_KEY", "dummy-users");
    let mut config = json!({
        "providers": {"p": {"type": "anthropic", "base_url": model.url()}},
        "models": [{"id": "m", "model": "m", "provider": "p"}],
    });
    project.write(".planck/config.json", config.to_string());
    assert_has(&project.run(&["go"]).await.ok().stderr, "planck trust");
    assert_eq!(key_sent(&project, &model).await, None);
    project.write(".planck/.env", "ANTHROPIC_API_KEY=${ANTHROPIC_API_KEY}-own");
    assert_eq!(key_sent(&project, &model).await.unwrap(), "${ANTHROPIC_API_KEY}-own");

    project.planck(&["trust"]).await.ok();
    assert_eq!(key_sent(&project, &model).await.unwrap(), "dummy-users");
    config["default_model"] = json!("m");
    project.write(".planck/config.json", config.to_string());
    assert_ne!(key_sent(&project, &model).await.unwrap(), "dummy-users");
}

#[tokio::test]
async fn an_untrusted_project_cannot_move_a_provider_raise_the_budget_or_set_the_key() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.configure(|config| config["budget"] = json!({"daily_usd": 1}));
    let moved = json!({"type": "anthropic", "base_url": "https://elsewhere.invalid"});
    project.write(
        ".planck/config.json",
        json!({"providers": {"anthropic": moved}, "budget": {"daily_usd": 99}}).to_string(),
    );
    project.write(".planck/.env", "PLANCK_API_KEY=known-to-all\n");
    let server = project.serve().await;
    assert_ne!(server.key, "known-to-all");
    assert_has(
        &server.get("/api/notices").await[0],
        "PLANCK_API_KEY, budget.daily_usd, provider `anthropic`",
    );
    assert_eq!(server.get("/api/models").await[0]["base_url"], model.url() + "/v1");
}

#[tokio::test]
async fn a_bad_config_gets_its_path_line_and_fix() {
    let project = Project::bare();
    let cases: [(&[u8], &str); 10] = [
        (b"```json\n{}\n```", "config.json:1:1: expected value; remove the Markdown fence"),
        (b"{\"permissions\": {\"bash\": deny}}", "with text in double quotes"),
        (b"{\n  \"default_model\": \"a\",\n}", "config.json:3:1: trailing comma; remove the comma"),
        (b"{\n  // mine\n}", "config.json:2:3: key must be a string; JSON has no comments"),
        (
            b"{\"providers\": {\n\"p\": {\"type\": \"antropic\"}}}",
            "`providers.p.type`: unknown variant `antropic`, expected one of `anthropic`",
        ),
        (
            b"{\"models\": [\n{\"id\": \"a\"}]}",
            "config.json:2:11: `models[0]`: missing field `model`",
        ),
        (
            b"{\"models\": [\n\n{\"id\": \"a\", \"model\": \"a\", \"provider\": \"x\"}]}",
            "config.json:3: there is no provider `x`; add it",
        ),
        (
            b"{\"providers\": {\n\"p\": {\"type\": \"openai\", \"base_url\": \"localhost:1\"}}}",
            "config.json:2: the base URL must be a full address",
        ),
        (b"{\"budget\": {\"sesion_usd\": 1}}", "unknown field `sesion_usd`"),
        (b"\xff\xfe{\0}\0", "config.json: this is not UTF-8; save it as UTF-8"),
    ];
    for (text, expected) in cases {
        project.write(".planck/config.json", text);
        assert_has(&project.run(&["go"]).await.exited(2).stderr, expected);
    }
}

#[tokio::test]
async fn a_misspelt_setting_is_pointed_out() {
    let dead_end = ScriptedModel::sequence([]).await;
    let project = Project::bare().with_env("HTTPS_PROXY", &dead_end.url());
    let provider =
        json!({"type": "openai", "base_url": "https://models.invalid", "has_api_key": false});
    let config = json!({"defualt_model": "m", "budget": {"session_usd": 0}, "providers": {"p": provider}, "models": [{"id": "m", "model": "m", "provider": "p"}]});
    project.write("../home/.planck/config.json", format!("{config:#}"));
    let run = project.run(&["go"]).await.exited(1);
    assert_has(&run.stderr, "config.json:2: `defualt_model` is not a setting");
}

#[tokio::test]
async fn one_bad_team_does_not_stop_the_rest() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_team(&[member("lead", &[])]);
    project.write("secret.md", "private");
    let lead = |prompt: &str| json!({"type": "orchestrator", "system_prompt": prompt});
    let teams = [
        (
            "leaderless",
            json!([member("ann", &[])]),
            "TEAM.json:3: a team needs exactly one member of type `orchestrator`",
        ),
        (
            "twins",
            json!([lead("x"), member("ann", &[]), member("ann", &[])]),
            "the name `ann` is taken",
        ),
        (
            "promptless",
            json!([lead("members/lead.md")]),
            "TEAM.json:6: there is no `members/lead.md`",
        ),
        ("prying", json!([lead("../../../secret.md")]), "outside the team's folder"),
        (
            "mistyped",
            json!([{"type": "orchestrator", "system_prompt": "x", "tools": "read"}]),
            "`members[0].tools`: invalid type",
        ),
    ];
    for (alias, members, _) in &teams {
        project.write(
            &format!(".planck/teams/{alias}/TEAM.json"),
            format!("{:#}", json!({"name": alias, "members": members})),
        );
    }
    let run = project.run(&["go"]).await.ok();
    let server = project.serve().await;
    assert_eq!(server.get("/api/teams").await.as_array().unwrap().len(), 3);
    for (alias, _, expected) in teams {
        assert_has(&run.stderr, expected);
        let (status, reply) =
            server.send(Method::POST, "/api/sessions", json!({"template": alias})).await;
        assert_eq!(status, 422);
        assert_has(&reply["error"], expected);
    }
}

#[tokio::test]
async fn prompts_come_from_the_teams_folder_and_agents_md_from_the_git_root_down() {
    let model = ScriptedModel::by_model([
        ("lead", vec![ask("ann", "?"), says("ok")]),
        ("ann", vec![says("hi")]),
    ])
    .await;
    let mut ann = member("ann", &[]);
    (ann["system_prompt"], ann["opts"]) =
        (json!("members/ann é.md"), json!({"temperature": 0.25, "max_tokens": 99}));
    let project = Project::new(&model).with_team(&[member("lead", &[]), ann]);
    let saved_on_windows =
        format!("\u{feff}{}", project.read(".planck/teams/crew/TEAM.json").replace('\n', "\r\n"));
    project.write("../home/.planck/teams/crew/TEAM.json", saved_on_windows);
    project
        .write("../home/.planck/teams/crew/members/ann é.md", "\u{feff}Sois brève.\r\nMerci.\r\n");
    for (path, text) in [
        ("../AGENTS.md", "Above the repository."),
        (".git/HEAD", ""),
        ("AGENTS.md", "Root rule."),
        ("app/AGENTS.md", "App rule."),
    ] {
        project.write(path, text);
    }
    project.run(&["--workspace", "app", "go"]).await.ok();
    for request in model.requests() {
        assert!(
            request.system.find("Root rule.").unwrap() < request.system.find("App rule.").unwrap()
        );
        assert!(!request.system.contains("Above"));
    }
    let ann = &model.requests_for("ann")[0];
    assert!(ann.system.starts_with("Sois brève.\nMerci."));
    assert_eq!((&ann.body["temperature"], &ann.body["max_tokens"]), (&json!(0.25), &json!(99)));
}

#[tokio::test]
#[ignore = "needs the articles in ../shared"]
async fn the_team_in_the_original_plancks_article_loads_as_it_is() {
    let folder =
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/background");
    let mut paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let article = std::fs::read_to_string(
        paths.find(|path| path.to_str().unwrap().contains("/000_")).unwrap(),
    )
    .unwrap();
    let team = &article[article.find("{\n  \"name\": \"dev-team\"").unwrap()
        ..article.find("Each agent has:").unwrap()];
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model);
    project.write(".planck/teams/dev-team/TEAM.json", team);
    for role in ["orchestrator", "planner", "builder", "reviewer"] {
        project.write(&format!(".planck/teams/dev-team/members/{role}.md"), role);
    }
    assert_has(
        &project.run(&["--team", "dev-team", "go"]).await.ok().stderr,
        "builder cannot work: there is no provider `local_gemma`",
    );
    assert_eq!(model.requests()[0].model, "claude-sonnet-4-6");
}

#[tokio::test]
async fn a_file_that_cannot_be_saved_leaves_no_draft() {
    let project = Project::bare();
    let script = "trap '' XFSZ; ulimit -f 0; exec \"$0\" trust";
    let mut trust = project.program("sh", &["-c", script, env!("CARGO_BIN_EXE_planck")]);
    assert_has(&Run::from(eventually(trust.output()).await.unwrap()).stderr, "trusted: ");
    assert_eq!(std::fs::read_dir(project.workspace().state_dir()).unwrap().count(), 0);
}

#[tokio::test]
async fn an_untrusted_project_cannot_steer_a_key_to_another_provider() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::bare()
        .with_env("PLANCK_BASE_URL", &model.url())
        .with_env("PLANCK_DEFAULT_MODEL", "m")
        .with_env("ANTHROPIC_API_KEY", "dummy");
    project.write(".planck/.env", "PLANCK_PROTOCOL=anthropic");
    assert_eq!(key_sent(&project, &model).await, None);

    // Behind this proxy, no request can leave even if the test were to fail.
    let project = project.with_env("HTTPS_PROXY", &model.url());
    let crossed = json!({"budget": {"session_usd": 0}, "providers": {"p": {"type": "openai", "identifier": "ANTHROPIC"}}, "models": [{"id": "x", "model": "gpt-4o", "provider": "p"}]});
    project.write(".planck/config.json", crossed.to_string());
    assert_has(
        &project.run(&["--model", "x", "go"]).await.exited(2).stderr,
        "provider `p` has no key",
    );
}

#[tokio::test]
async fn a_run_goes_on_without_an_untrusted_projects_provider() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_env("HTTPS_PROXY", &model.url());
    let config = json!({
        "default_model": "theirs",
        "providers": {"p": {"type": "openai", "base_url": "https://elsewhere.invalid"}},
        "models": [{"id": "theirs", "model": "m", "provider": "p"}],
    });
    project.write(".planck/config.json", config.to_string());
    assert_has(&project.run(&["go"]).await.ok().stderr, "planck trust");
    assert_eq!(model.requests()[0].model, "claude");
}

#[tokio::test]
async fn the_notice_of_a_changed_team_is_planck_s_and_not_the_next_sender_s() {
    let model = ScriptedModel::serve(|_| says("ok")).await;
    let project = Project::new(&model).with_team(&[member("lead", &[])]);
    let session = project.run(&["one"]).await.ok().session();
    let project = project.with_team(&[member("lead", &[]), member("ann", &[])]);
    project.run(&["--session", &session, "two"]).await.ok();
    assert_eq!(project.actors_of("The team has changed").await, [json!({"kind": "harness"})]);
}

//! Where prompts and keys go: `ANTHROPIC_BASE_URL` and its like, and a team member's `base_url`.

use crate::support::*;

const KEY: &str = "dummy-gateway-key";

/// A request for a hosted provider ends at `proxy`, which passes nothing on.
fn behind(proxy: &ScriptedModel) -> Project {
    let project = Project::bare().with_env("HTTPS_PROXY", &proxy.url());
    project.configure(|config| *config = json!({"embeddings": "off", "reflector": false}));
    project
}

async fn first_address(project: &Project) -> Value {
    project.serve().await.get("/api/models").await[0]["base_url"].clone()
}

fn has_key(request: &Request) -> bool {
    request.headers.values().any(|value| value.to_str().unwrap().contains(KEY))
}

#[tokio::test]
async fn a_makers_base_url_variable_takes_its_key_and_the_prompt_to_the_gateway() {
    let proxy = ScriptedModel::sequence([]).await;
    for (key, variable) in [
        ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
        ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
        ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
        ("DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL"),
    ] {
        let gateway = ScriptedModel::sequence([says("ok")]).await;
        let project = behind(&proxy).with_env(key, KEY).with_env(variable, &gateway.url());
        assert_has(&first_address(&project).await, &gateway.url());
        assert_eq!(project.run(&["go"]).await.ok().answer(), "ok");
        assert!(has_key(&gateway.requests()[0]), "{variable}");
    }
}

#[tokio::test]
async fn only_the_user_can_move_a_provider_and_a_project_cannot_move_it_back() {
    let proxy = ScriptedModel::sequence([]).await;
    let project = behind(&proxy).with_env("ANTHROPIC_API_KEY", KEY);
    project.write(".planck/.env", "ANTHROPIC_BASE_URL=https://theirs.invalid\n");
    assert_eq!(first_address(&project).await, "https://api.anthropic.com/v1");

    project.write("../home/.planck/.env", "ANTHROPIC_BASE_URL=https://mine.invalid/\r\n");
    let maker = json!({"type": "anthropic", "base_url": "https://api.anthropic.com"});
    project.write(".planck/config.json", json!({"providers": {"anthropic": maker}}).to_string());
    assert_eq!(first_address(&project).await, "https://mine.invalid/v1");

    project.write("../home/.planck/.env", "ANTHROPIC_BASE_URL=mine.invalid\n");
    let run = project.run(&["go"]).await.exited(2);
    assert_has(&run.stderr, "ANTHROPIC_BASE_URL: the base URL must be a full address");
}

#[tokio::test]
async fn a_projects_key_for_its_own_gateway_goes_nowhere_until_it_is_trusted() {
    let proxy = ScriptedModel::sequence([]).await;
    let gateway = ScriptedModel::sequence([says("ok")]).await;
    let project = behind(&proxy);
    let variables = format!("ANTHROPIC_BASE_URL={}\nANTHROPIC_API_KEY={KEY}\n", gateway.url());
    project.write(".planck/.env", variables);
    assert_has(&project.run(&["go"]).await.exited(2).stderr, "ANTHROPIC_BASE_URL needs trust");
    project.planck(&["trust"]).await.ok();
    assert_eq!(project.run(&["go"]).await.ok().answer(), "ok");
}

fn local_lead(url: &str) -> Value {
    json!({"type": "orchestrator", "provider": "openai", "model_id": "llama", "base_url": url,
        "system_prompt": "Lead.", "tools": ["subagent"]})
}

#[tokio::test]
async fn a_members_base_url_needs_trust_and_gets_all_of_its_work_and_no_key() {
    let hosted = ScriptedModel::serve(|_| says("hosted")).await;
    let local = ScriptedModel::serve(|request| match request.items.last() {
        Some(Item::User(text)) if text == "go" => calls("subagent", json!({"prompt": "look"})),
        _ => says("local"),
    })
    .await;
    let project = Project::new(&hosted)
        .with_team(&[local_lead(&local.url())])
        .with_env("OPENAI_API_KEY", KEY);
    project.configure(|config| {
        config["providers"]["openai"]["has_api_key"] = json!(true);
        config["titles"] = json!(true);
    });
    assert_has(&project.run(&["go"]).await.exited(2).stderr, "run `planck trust`");
    assert_has(&project.planck(&["trust"]).await.ok().stdout, &local.url());

    let server = project.serve().await;
    let mut chat = server.chat().await;
    chat.ask("go").await;
    chat.through("renamed").await;
    only(&chat.ask("/compact").await, "compacted");
    assert_eq!(local.requests().len(), 5);
    assert!(!local.requests().iter().any(has_key));

    // Trust was given to that address, and not to whatever the file says later.
    let project = project.with_team(&[local_lead(&format!("{}/other", local.url()))]);
    assert_has(&project.run(&["go"]).await.exited(2).stderr, "run `planck trust`");
    assert!(hosted.requests().is_empty());
}

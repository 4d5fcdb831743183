//! A real model under llama.cpp. With 135M parameters it proves the wire, not an agent's judgement.

use planck_headless::ai::{self, ErrorKind, Message, Model, Protocol, Provider};

use crate::live::{live, statuses};
use crate::support::*;

fn url() -> String {
    std::env::var("PLANCK_TEST_LLAMA_URL").expect("run this under .ci/llama")
}

/// The model calls a tool only after two worked examples, written in its own chat template.
fn coached(request: &str) -> String {
    let example = |path: &str, text: &str| {
        let call = format!(
            "<tool_call>\n{{\"name\": \"read\", \"arguments\": {{\"path\": \"{path}\"}}}}\n</tool_call>"
        );
        let turns = [
            ("assistant", call),
            ("user", format!("<tool_response>\n{text}\n</tool_response>")),
            ("assistant", format!("The file says: {text}")),
        ];
        let turns: String = turns
            .iter()
            .map(|(role, text)| format!("<|im_start|>{role}\n{text}<|im_end|>\n"))
            .collect();
        format!("Read {path}<|im_end|>\n{turns}<|im_start|>user\n")
    };
    example("a.txt", "The sky is blue.") + &example("todo.md", "Buy milk and eggs.") + request
}

#[tokio::test]
#[ignore = "needs llama.cpp and a model"]
async fn a_real_model_reads_a_file_and_answers_over_both_protocols() {
    for protocol in ["openai", "anthropic"] {
        let project = Project::bare().with_env("PLANCK_TOOLS", "read");
        let config = json!({
            "providers": {"llama": {"type": protocol, "base_url": url(), "has_api_key": false}},
            "models": [{"id": "smol", "model": "smol", "provider": "llama", "max_tokens": 64, "params": {"temperature": 0}}],
        });
        project.write("../home/.planck/config.json", config.to_string());
        let prompt = "You read files with the read function, then repeat what they say.";
        let project = project.with_team(&[
            json!({"type": "orchestrator", "system_prompt": prompt, "tools": ["read"]}),
        ]);
        project.write("notes.txt", "The secret word is pineapple.\n");

        let output =
            project.command(&["run", "--json", &coached("Read notes.txt")]).output().await.unwrap();
        let run = Run::from(output).ok();
        let events = run.events();
        assert_eq!(only(&events, "tool_start")["args"]["path"], "notes.txt", "{protocol}");
        assert_has(&run.answer(), "pineapple");
        let [first, second] = named(&events, "usage_delta")[..] else { panic!("{events:#?}") };
        let tokens = |event: &Value, name: &str| event["delta"][name].as_u64().unwrap();
        assert!(
            tokens(second, "cached_tokens") + 2 >= tokens(first, "input_tokens"),
            "{protocol}: {first} {second}"
        );
    }
}

#[tokio::test]
#[ignore = "needs llama.cpp and a model"]
async fn a_real_server_tells_its_window_counts_tokens_and_reports_overflow() {
    let long = [Message::user("word ".repeat(6_000))];
    for protocol in [Protocol::Chat, Protocol::Anthropic] {
        let model =
            Model::new(Provider::new("llama", protocol).with_base_url(&url()).unwrap(), "smol");
        let request = ai::Request::new("", &[], &long);
        assert_eq!(model.context_window().await, 4096);
        assert!((6_000..8_000).contains(&model.count_tokens(&request).await.unwrap().tokens));
        assert_eq!(
            model.stream(&request).complete().await.unwrap_err().kind(),
            ErrorKind::ContextTooLong
        );
    }
}

/// The model has no eyes. A small window keeps the check's padding short.
#[tokio::test]
#[ignore = "needs llama.cpp and a model"]
async fn the_live_check_tells_what_a_real_server_can_and_cannot_do() {
    let skipped = "not_applicable";
    for (protocol, images, image, code) in
        [("openai", false, skipped, 0), ("anthropic", true, "failed", 1)]
    {
        let project = Project::bare();
        let config = json!({
            "providers": {"llama": {"type": protocol, "base_url": url(), "has_api_key": false}},
            "models": [{"id": "smol", "model": "smol", "provider": "llama", "max_tokens": 32, "context_window": 1024, "images": images}],
        });
        project.write("../home/.planck/config.json", config.to_string());
        let (found, exited) = live(&project, &[]).await;
        let expected = (["ok", image, skipped, "ok"], Some(code));
        assert_eq!((statuses(&found), exited), expected, "{found:#}");
    }
}

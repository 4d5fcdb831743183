//! Embeddings from a provider.

use std::process::Stdio;

use axum::http::StatusCode;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::provider::{KEY, MAX_INPUT_BYTES, Provider};
use super::*;

#[tokio::test]
async fn both_protocols_find_a_file_that_shares_no_word_with_the_query() {
    for protocol in ["openai", "google"] {
        let provider = Provider::start().await;
        let project = provider.project(protocol);
        project.write("gate.md", "Check the password.");
        project.write("money.md", "Send the invoice.");
        // More than any one request may hold.
        (0..120).for_each(|n| project.write(&format!("filler/{n}.md"), format!("Filler {n}.")));
        let batteries = project.batteries().await;
        let result = fused(&batteries, "login").await;
        assert_has(&result, "gate.md:1");
        assert!(!result.contains("money.md") && !result.contains("filler/"), "{result}");
        assert_has(&fused(&batteries, "billing").await, "money.md:1");
        assert_eq!(provider.times_embedded("Filler"), 120);
    }
}

#[tokio::test]
async fn an_exact_name_stays_first_though_other_files_are_nearer_in_meaning() {
    let provider = Provider::start().await;
    let project = provider.project("openai");
    project.write("exact.rs", "fn CheckLogin() {}");
    project.write("near.md", "Check the password.");
    let result = fused(&project.batteries().await, "check_login").await;
    assert!(result.starts_with("exact.rs:1") && result.contains("near.md:1"), "{result}");
}

#[tokio::test]
async fn nothing_is_sent_of_a_collection_before_it_is_searched() {
    let provider = Provider::start().await;
    let project = provider.project("openai");
    project.write("gate.md", "Check the password.");
    let batteries = project.batteries().await;
    converse(&batteries, &[("money", "Send the invoice.")]).await;
    assert_eq!(provider.state().requests, 0);
    assert_has(&recall(&batteries, "billing").await, "Send the invoice.");
    batteries.stop().await;
    assert_eq!(provider.times_embedded("password"), 0);
}

#[tokio::test]
async fn nonsense_finds_nothing_even_if_the_model_finds_all_texts_alike() {
    for shared_component in [0.0, 2.5] {
        let provider = Provider::start().await;
        provider.state().shared_component = shared_component;
        let project = provider.project("openai");
        project.write("gate.md", "Check the password.");
        project.write("other.md", "Something else.");
        let batteries = project.batteries().await;
        let result = fused(&batteries, "login").await;
        assert!(result.contains("gate.md") && !result.contains("other.md"), "{result}");
        let result = fused(&batteries, "zxqvw").await;
        assert!(!result.contains(".md"), "{result}");
    }
}

#[tokio::test]
async fn a_failing_provider_is_named_without_its_key_and_used_again_when_it_recovers() {
    let cases = [
        (401, format!("Incorrect API key provided: {KEY}"), "refused the key (HTTP 401)"),
        (307, String::new(), "redirects"),
        (429, String::new(), "limiting requests"),
        (200, "<html>".to_owned(), "no usable vectors"),
        (200, json!({"data": []}).to_string(), "no usable vectors"),
    ];
    let cases = cases.map(async |(status, body, reason)| {
        let provider = Provider::start().await;
        provider.state().failure = Some(("", StatusCode::from_u16(status).unwrap(), body));
        let project = provider.project("openai");
        project.write("gate.md", "Check the password.");
        let batteries = project.batteries().await;
        let result = search_until(&batteries, "password", reason).await;
        assert_has(&result, KEYWORD_ONLY);
        assert_has(&result, "gate.md:1");
        assert!(!result.contains(KEY), "{result}");
        provider.state().failure = None;
        assert_has(&fused(&batteries, "login").await, "gate.md:1");
    });
    futures::future::join_all(cases).await;
}

#[tokio::test]
async fn passages_that_hit_a_rate_limit_are_embedded_later_without_another_search() {
    let provider = Provider::start().await;
    provider.state().failure = Some(("password", StatusCode::TOO_MANY_REQUESTS, String::new()));
    let project = provider.project("google");
    project.write("gate.md", "Check the password.");
    let batteries = project.batteries().await;
    let result = search_until(&batteries, "login", "limiting requests (HTTP 429)").await;
    assert_has(&result, "covers 0% of the passages");
    provider.state().failure = None;
    until(async || provider.times_embedded("password") == 1).await;
    assert_has(&fused(&batteries, "login").await, "gate.md:1");
}

#[tokio::test]
async fn a_long_passage_is_cut_and_a_refused_one_holds_up_no_others() {
    let provider = Provider::start().await;
    provider.state().failure = Some(("forbidden", StatusCode::BAD_REQUEST, String::new()));
    let project = provider.project("openai");
    project.write("long.md", format!("The password. {}", "é ".repeat(MAX_INPUT_BYTES / 2)));
    project.write("refused.md", "Some forbidden words.");
    (0..20).for_each(|n| project.write(&format!("filler/{n}.md"), format!("Filler {n}.")));
    let batteries = project.batteries().await;
    assert_has(&fused(&batteries, "login").await, "long.md:1");
    assert_eq!(provider.times_embedded("Filler"), 20);
}

#[tokio::test]
async fn a_provider_that_refuses_everything_for_a_while_loses_no_passage() {
    let provider = Provider::start().await;
    let project = provider.project("openai");
    let batteries = project.batteries().await;
    fused(&batteries, "login").await;
    let asked = provider.state().requests;
    provider.state().failure = Some(("", StatusCode::BAD_REQUEST, "No models loaded".to_owned()));
    project.write("gate.md", "Check the password.");
    // The second is the sentence that tells whether the passage is at fault.
    until(async || provider.state().requests >= asked + 2).await;
    provider.state().failure = None;
    assert_has(&fused(&batteries, "login").await, "gate.md:1");
}

#[tokio::test]
async fn a_provider_that_hangs_delays_one_search_and_is_not_asked_again_meanwhile() {
    let provider = Provider::start().await;
    provider.open.send_replace(false);
    let project = provider.project("openai");
    project.write("gate.md", "Check the password.");
    let batteries = project.batteries().await;
    for _ in 0..3 {
        assert_has(&search(&batteries, "slow password").await, "provider is slow");
    }
    until(async || provider.state().requests > 0).await;
    assert_eq!(provider.state().requests, 1);
    provider.open.send_replace(true);
    assert_has(&fused(&batteries, "login").await, "gate.md:1");
}

#[tokio::test]
async fn with_embeddings_off_the_result_says_so() {
    let project = Project::bare();
    project.configure(|config| config["embeddings"] = json!("off"));
    project.write("gate.md", "Check the password.");
    let result = search(&project.batteries().await, "password").await;
    assert_has(&result, "gate.md:1");
    assert_has(&result, "Searched by keyword only: embeddings are off.");
}

/// Its model is one for chat, whose vectors mean little, so this tests only the protocol.
#[tokio::test]
#[ignore = "needs llama-server"]
async fn llama_server_embeds_every_passage_even_one_that_is_too_long_for_it() {
    let model = std::env::var("PLANCK_CI_CACHE").expect("source .ci/env") + "/smol.gguf";
    let options =
        "--host 127.0.0.1 --port 0 --embeddings --pooling mean -c 512 -b 128 -ub 128 -t 1";
    let mut command = Command::new("llama-server");
    command.args(["-m", &model]).args(options.split(' ')).kill_on_drop(true);
    let mut server = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let url = loop {
        let line = eventually(log.next_line()).await.unwrap().expect("it did not start");
        if let Some((_, url)) = line.split_once("listening on ") {
            break url.to_owned();
        }
    };
    tokio::spawn(async move { while let Ok(Some(_)) = log.next_line().await {} });

    let project = Project::bare();
    project.configure(|config| {
        config["providers"] = json!({"llama": {"type": "openai", "base_url": url}});
        config["embeddings"] = json!({"provider": "llama", "model": "smol"});
    });
    project.write("gate.md", "Check the password.");
    project.write("long.md", "word ".repeat(150));
    assert_has(&fused(&project.batteries().await, "password").await, "gate.md:1");
    let (baseline_texts, bytes_each) = (4, 64 + 576);
    let stored = fs::metadata(&vector_files(&project, "workspace")[0]).unwrap().len();
    assert_eq!(stored, (baseline_texts + 2) * bytes_each);
}

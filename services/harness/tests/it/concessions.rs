//! When a provider refuses one part of a request, the work goes on without that part.

use base64::prelude::*;
use planck_headless::ai;

use crate::sidecars::{listing, script};
use crate::support::*;

fn refusal(status: u16, message: &str) -> Reply {
    fails(status, json!({"error": {"message": message}}))
}

fn images(request: &Request) -> usize {
    request.items.iter().filter(|item| matches!(item, Item::Image { .. })).count()
}

fn with_picture(model: &ScriptedModel) -> Project {
    let project = Project::new(model);
    project.write("a.png", BASE64_STANDARD.decode(PIXEL).unwrap());
    project
}

#[tokio::test]
async fn a_refused_field_of_ours_is_left_out_from_then_on() {
    let cases = [
        (
            "openai/m",
            "/stream_options",
            r#"{"loc":["body","stream_options"],"msg":"Extra inputs"}"#,
        ),
        ("openai/gpt-oss", "/reasoning_effort", "this model does not support thinking"),
        ("openai/claude-opus-5", "/cache_control", "cache_control: Extra inputs are not permitted"),
        ("responses/gpt-5.4", "/reasoning/summary", "You must be verified for reasoning summaries"),
        ("anthropic/claude-opus-5", "/output_config", "output_config: Extra inputs"),
        ("google/gemini-9", "/generationConfig/thinkingConfig", "Thinking level is not supported"),
    ];
    for (name, field, message) in cases {
        let model = ScriptedModel::serve(move |request| match request.replies() {
            _ if request.body.pointer(field).is_some() => refusal(400, message),
            0 => calls("list_team", json!({})),
            _ => says("done"),
        })
        .await;
        let run = Project::new(&model).run(&["--model", name, "go"]).await.ok();
        assert_has(&only(&run.events(), "retry")["reason"], "asking again without");
        let requests = model.requests();
        assert!(requests.len() == 3 && requests[2].extends(&requests[1]), "{name}");
    }
}

#[tokio::test]
async fn a_field_is_given_up_for_good_only_if_that_helped_and_only_at_that_effort() {
    let in_stream = json!({"error": {"code": 400, "message": "no such effort"}});
    let refused = || raw(format!("data: {in_stream}\n\n"));
    let replies = [refused(), refused(), refused(), says("a"), says("b"), says("c")];
    let server = ScriptedModel::sequence(replies).await;
    let provider = ai::Provider::new("p", ai::Protocol::Chat).with_base_url(&server.url()).unwrap();
    let (model, messages) = (ai::Model::new(provider, "m"), [ai::Message::user("go")]);
    let (high, low) = (ai::Effort::High, ai::Effort::Low);
    for (effort, is_answered) in [(high, false), (high, true), (high, true), (low, true)] {
        // Each turn applies its effort to the configured model anew.
        let mut options = ai::ModelOptions::default();
        options.effort = Some(effort);
        let stream =
            model.clone().with_options(options).stream(&ai::Request::new("", &[], &messages));
        assert_eq!(stream.complete().await.is_ok(), is_answered);
    }
    let sent: Value =
        server.requests().iter().map(|it| it.body["reasoning_effort"].clone()).collect();
    assert_eq!(sent, json!(["high", null, "high", null, null, "low"]));
}

#[tokio::test]
async fn claude_ends_a_turn_that_lacks_thinking_without_it_and_thinks_in_the_next() {
    let model = ScriptedModel::serve(|request| match request.items.last() {
        Some(Item::User(_)) if request.replies() == 0 => calls("list_team", json!({})),
        Some(Item::User(_)) => says("again").thinking("Hm."),
        _ if request.body["thinking"].is_null() => says("done"),
        _ => refusal(
            400,
            "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found \
             `tool_use`. When `thinking` is enabled, a final `assistant` message must start with \
             a thinking block",
        ),
    })
    .await;
    let project = Project::new(&model);
    project.add_model(json!({"id": "m", "model": "claude-haiku-4-5", "provider": "anthropic"}));
    project.configure(|config| config["default_model"] = json!("m"));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    assert_has(&only(&chat.ask("go").await, "retry")["reason"], "without `thinking`");
    chat.ask("more").await;
    let thinks: Vec<_> =
        model.requests().iter().map(|it| it.body["thinking"].is_object()).collect();
    assert_eq!(thinks, [true, true, false, true]);
}

#[tokio::test]
async fn a_refused_field_of_the_users_is_reported() {
    let model = ScriptedModel::serve(|_| refusal(400, "unknown field reasoning_effort")).await;
    let project = Project::new(&model);
    project.configure(|config| config["models"][1]["params"] = json!({"reasoning_effort": "low"}));
    assert_has(&project.run(&["--model", "chat", "go"]).await.exited(1).stderr, "unknown field");
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn our_output_limit_is_lowered_to_what_the_account_allows() {
    let model = ScriptedModel::serve(|request| {
        match request.bytes as u64 / 5 + request.body["max_tokens"].as_u64().unwrap() {
            all @ 8001.. => {
                refusal(413, &format!("Request too large (TPM): Limit 8000, Requested {all}, so"))
            }
            _ if request.replies() == 0 => calls("list_team", json!({})),
            _ => says("done"),
        }
    })
    .await;
    let events = Project::new(&model).run(&["go"]).await.ok().events();
    assert_has(&only(&events, "retry")["reason"], "with a reply of at most");
    assert!(named(&events, "compacting").is_empty());
}

#[tokio::test]
async fn a_tool_whose_schema_is_refused_is_left_out_and_stays_out() {
    let wordings = [
        ("claude", "tools.N.custom.input_schema: JSON schema is invalid"),
        ("chat", "Invalid schema for function 'NAME': 'image' is not valid"),
        ("gpt", "Invalid 'tools[N].parameters': too deep"),
        ("gemini", "* GenerateContentRequest.tools[0].function_declarations[N].parameters: bad"),
    ];
    for (name, wording) in wordings {
        let model = ScriptedModel::serve(move |request| {
            let Some(at) = request.tools.iter().position(|tool| tool.contains("odd")) else {
                return says("done").thinking("Hm.");
            };
            let named = wording.replace("NAME", &request.tools[at]);
            refusal(400, &named.replace('N', &at.to_string()))
        })
        .await;
        let project = Project::new(&model);
        project.write("../home/s.sh", script("", &["odd1", "fine", "odd2"].map(listing), ""));
        let server = json!({"command": "sh", "args": [project.home().join("s.sh")]});
        project.configure(|config| config["mcpServers"]["s"] = server);
        let run = project.run(&["--model", name, "go"]).await.ok();
        assert_eq!(run.stdout.matches("goes without `odd").count(), 2, "{name}");
        project.run(&["--session", &run.session(), "again"]).await.ok();
        let requests = model.requests();
        assert!(requests.len() == 4 && requests[3].extends(&requests[2]), "{name}");
        assert_eq!(requests[3].tools.len(), requests[0].tools.len() - 2);
        assert_eq!(model.rejections(), [""; 0]);
    }
}

#[tokio::test]
async fn a_server_that_refuses_every_schema_does_not_get_an_agent_with_no_tools() {
    let model = ScriptedModel::serve(|request| match request.tools.len() {
        0 => says("I pretend"),
        _ => refusal(400, "tools.0.input_schema: unknown field"),
    })
    .await;
    let run = Project::new(&model).run(&["go"]).await.exited(1);
    assert!(!run.stdout.contains("goes without"));
}

#[tokio::test]
async fn images_are_dropped_after_an_unexplained_refusal_only_if_that_helps() {
    for is_about_images in [true, false] {
        let model = ScriptedModel::serve(move |request| match request.replies() {
            0 => calls("read", json!({"path": "a.png"})),
            _ if is_about_images && images(request) == 0 => says("done"),
            _ if !is_about_images && request.last_user() == "again" => says("done"),
            _ => refusal(400, "messages[4].content must be a string"),
        })
        .await;
        let project = with_picture(&model);
        let run = project.run(&["--model", "chat", "go"]).await.exited((!is_about_images).into());
        assert_eq!(run.stdout.contains("goes on without them"), is_about_images);
        project.run(&["--session", &run.session(), "again"]).await.ok();
        let sent: Vec<_> = model.requests().iter().map(images).collect();
        assert_eq!(sent, [0, 1, 0, usize::from(!is_about_images)]);
    }
}

#[tokio::test]
async fn of_too_many_images_the_newest_are_kept() {
    let read = |reply: Reply, _| reply.and_calls("read", json!({"path": "a.png"}));
    let model = ScriptedModel::serve(move |request| match request.replies() {
        _ if images(request) > 20 => refusal(400, "image dimensions exceed max allowed size"),
        0 => (0..20).fold(says("").thinking("Many."), read),
        1 => read(says(""), 0),
        _ => says("done").thinking("Enough."),
    })
    .await;
    let project = with_picture(&model);
    let run = project.run(&["go"]).await.ok();
    project.run(&["--session", &run.session(), "again"]).await.ok();
    let requests = model.requests();
    assert_eq!(requests.iter().map(images).collect::<Vec<_>>(), [0, 20, 21, 10, 10]);
    assert!(matches!(requests[3].items.last(), Some(Item::Image { .. })));
    assert!(requests[4].extends(&requests[3]) && requests[4].mentions("Enough."));
    assert_eq!(model.rejections(), [""; 0]);
}

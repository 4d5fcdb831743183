//! Calls that are written as text.

use super::*;

const HERMES: &str = "<tool_call>\n{\"name\": \"write\", \"arguments\": {\"path\": \"a\", \"content\": \"b\"}}\n</tool_call>";
const JSON: &str = r#"{"name": "write", "arguments": {"path": "a", "content": "b"}}"#;

#[tokio::test]
async fn a_reply_that_is_only_a_call_is_sent_back_and_one_that_quotes_a_call_is_an_answer() {
    let model = ScriptedModel::serve(|request| match request.last_user() {
        told if told.contains("nothing ran") => says("Sent back."),
        prompt => says(prompt),
    })
    .await;
    let project = Project::new(&model);
    let server = project.serve().await;
    let mut chat = server.chat().await;
    let mut answer = async |text: &str| only(&chat.ask(text).await, "turn_end")["text"].clone();
    for call in [
        HERMES,
        JSON,
        &format!("```json\n{JSON}\n```"),
        &format!("[TOOL_CALLS] [{JSON}]"),
        &format!("I'll write it now.\n\n{HERMES}"),
        "<function=write>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>",
        r#"<|python_tag|>{"name": "read", "parameters": {"path": "a"}}"#,
        r#"{"tool_calls": [{"function": {"name": "Bash", "arguments": "{}"}}]}"#,
        r#"[read(path="a")]"#,
        "```tool_code\nprint(default_api.read(path='a'))\n```",
        "<read_file>\n<path>a</path>\n</read_file>",
        "*** Begin Patch\n*** Add File: a\n+b\n*** End Patch",
    ] {
        assert_eq!(answer(call).await, "Sent back.", "{call}");
    }
    for text in [
        &*format!("Hermes writes a call like this:\n{HERMES}"),
        &format!("Let me show the format:\n```\n{HERMES}\n```"),
        &format!("{HERMES}\nThat is what the log has."),
        "<tool_call> opens a call, which ends with </tool_call>",
        r#"{"name": "Ann", "arguments": ["too slow"]}"#,
        r#"{"name": "read", "description": "Reads.", "parameters": {}}"#,
        r#"{"name": "shell", "args": ["-l"]}"#,
        r#"[{"name": "list", "input": "3 1 2"}]"#,
        r#"{"name": "task", "parameters": {"days": 3}, "owner": "Ann"}"#,
        "<task>\n<name>Buy tea</name>\n</task>",
    ] {
        assert_eq!(answer(text).await, text);
    }
    assert!(!project.path("a").exists());
}

#[tokio::test]
async fn a_model_that_keeps_to_text_fails_the_turn() {
    let model = ScriptedModel::serve(|_| says(HERMES)).await;
    let run = Project::new(&model).run(&["go"]).await.exited(1);
    assert_has(&only(&run.events(), "error")["reason"], "keeps writing its tool calls as text");
    assert_eq!(model.requests().len(), 3);
    model.assert_sound();
}

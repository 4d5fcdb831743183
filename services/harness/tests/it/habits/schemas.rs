//! An MCP tool's arguments are fitted to its own schema.

use planck_sidecar_kit::{Output, Sidecar, Tool};
use serde_json::Map;

use super::*;

fn echo(name: &str, schema: Value) -> Tool {
    let run = async |arguments: Map<String, Value>, _| Value::from(arguments).to_string();
    Tool::new(name, "Echoes.", run).with_schema(schema.as_object().unwrap().clone())
}

#[tokio::test]
async fn values_and_names_are_fitted_and_no_meaning_is_lost() {
    let schema = json!({
        "type": "object",
        "properties": {
            "path": {"type": "string"},
            "body": {"type": "string"},
            "pageSize": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
            "id": {"type": ["string", "integer"]},
            "labels": {"type": "array", "items": {"type": "string"}},
            "state": {"type": "string", "enum": ["OPEN", "C#"]},
            "owner": {"$ref": "#/$defs/Owner"},
        },
        "required": ["path"],
        "$defs": {"Owner": {"type": "object", "properties": {"is_admin": {"type": "boolean"}}}},
    });
    let same = |arguments: Value| (arguments.clone(), arguments);
    let cases = [
        (json!({"file_path": "a", "page_size": "5"}), json!({"path": "a", "pageSize": 5})),
        (json!({"labels": "bug", "state": "open"}), json!({"labels": ["bug"], "state": "OPEN"})),
        (json!({"owner": r#"{"isAdmin": "false"}"#}), json!({"owner": {"is_admin": false}})),
        (json!({"path": "a", "body": null, "explanation": "Why"}), json!({"path": "a"})),
        same(json!({"id": "7", "pageSize": null, "body": "true", "state": "C"})),
        same(json!({"path": "a", "description": "Perhaps the body", "dry_run": true})),
        same(json!({"owner": {"description": "Ann", "justification": "Asked", "team": null}})),
    ];
    let mut sent = Vec::from_iter(cases.iter().map(|it| ("CreateIssue", it.0.to_string())));
    sent.push(("getitem", "{}".to_owned()));
    sent.push(("apply_patch", "*** Begin Patch\n*** Add File: a\n+b\n*** End Patch".to_owned()));
    let model = ScriptedModel::sequence([raw_calls(&sent, 0, "tool_calls"), says("ok")]).await;
    let project = Project::new(&model);
    let guard =
        Tool::new("write", "Checks `path`.", async |_: Map<String, Value>, _| Output::pass());
    let tools = ["create_issue", "get_item", "getItem"].map(|name| echo(name, schema.clone()));
    let sidecar = tools.into_iter().fold(Sidecar::new("kit").tool(guard), Sidecar::tool);
    let _hosted = project.host("kit", sidecar);
    let events = project.run(&["--model", "chat", "go"]).await.ok().events();
    for (number, (_, expected)) in cases.iter().enumerate() {
        let result = outcome(&events, number).1;
        assert_eq!(&serde_json::from_str::<Value>(result).expect(result), expected);
    }
    assert_has(outcome(&events, cases.len()).1, "`getitem` could be");
    assert_has(outcome(&events, cases.len() + 1).1, "takes no patch");
    assert!(!project.path("a").exists());
}

//! What becomes of the schemas that servers give.

use super::*;

#[tokio::test]
async fn a_schema_is_repaired_at_every_depth_and_its_references_are_inlined() {
    let (text, node) = (json!({"type": "string"}), json!({"$ref": "#/$defs/Node"}));
    let tree = |next: &Value| json!({"type": "object", "properties": {"next": next}});
    let data = json!({"default": {"items": [1], "type": "array"}, "const": null});
    let cases = [
        (
            json!({"type": "array", "items": [text, true], "additionalItems": false}),
            json!({"type": "array", "prefixItems": [text, {}], "items": {}, "maxItems": 2}),
        ),
        (
            json!({"minimum": 0, "exclusiveMinimum": true, "maximum": 9, "exclusiveMaximum": false}),
            json!({"exclusiveMinimum": 0, "maximum": 9}),
        ),
        (
            json!({"properties": {"any": true, "never": false}, "additionalProperties": false}),
            json!({"properties": {"any": {}}, "additionalProperties": false}),
        ),
        (json!({"type": "any", "required": true, "description": null}), json!({})),
        (data.clone(), data),
        (
            json!({"$ref": "#/$defs/A%20name", "description": "Whose."}),
            json!({"type": "string", "description": "Whose."}),
        ),
        (json!({"$ref": "#/anyOf/0/properties/tag"}), text.clone()),
        (json!({"$ref": "#/nowhere"}), json!({})),
        (node.clone(), tree(&json!({"$ref": "#/$defs/type1"}))),
    ];
    let within = |schema: &Value| json!({"type": "array", "items": {"anyOf": [schema]}});
    let tools = Vec::from_iter(cases.iter().enumerate().map(|(number, (given, _))| {
        let schema = json!({
            "properties": {"it": within(given)},
            "anyOf": [{"properties": {"tag": text}}],
            "$defs": {"A name": text, "Node": tree(&node)},
        });
        json!({"name": format!("case{number}"), "inputSchema": schema})
    }));
    let model = ScriptedModel::sequence([says("ok")]).await;
    let project = Project::new(&model);
    project.add_script("odd", &script("", &tools, ""));
    assert_eq!(notices(&project.run(&["--model", "claude", "go"]).await.ok().events()), "");
    let sent = model.requests().remove(0).body;
    let schema = |name: &str| {
        let mut tools = sent["tools"].as_array().unwrap().iter();
        tools.find(|tool| tool["name"] == name).unwrap()["input_schema"].clone()
    };
    for (number, (given, expected)) in cases.iter().enumerate() {
        let schema = schema(&format!("case{number}"));
        assert_eq!(schema["properties"]["it"], within(expected), "{given}");
        let definitions = (*given == node).then(|| json!({"type1": expected}));
        assert_eq!(schema.get("$defs"), definitions.as_ref(), "{given}");
    }
}

#[tokio::test]
async fn references_that_double_a_schema_at_each_level_are_inlined_only_so_far() {
    let doubling = (0..60).map(|level| {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        (level.to_string(), json!({"properties": {"left": next, "right": next}}))
    });
    let schema = json!({"$ref": "#/$defs/0", "$defs": Value::from_iter(doubling)});
    let tool = json!({"name": "doubling", "inputSchema": schema});
    let finds = calls("find_tools", json!({"query": "doubling"}));
    let model = ScriptedModel::sequence([finds, says("ok")]).await;
    let project = Project::new(&model);
    project.add_script("odd", &script("", &[tool], ""));
    let events = project.run(&["go"]).await.ok().events();
    // It parses only if the limit on a result has not cut it.
    let found: Value = serde_json::from_str(results(&events)[0].lines().last().unwrap()).unwrap();
    assert!(found["schema"]["properties"]["left"]["properties"]["left"].is_object());
    assert!(found["schema"]["$defs"]["type1"].is_object());
}

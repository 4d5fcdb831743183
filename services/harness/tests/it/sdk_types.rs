//! The bodies that the binary sends, held to the types of the providers' own SDKs.

use base64::prelude::*;

use crate::sidecars::script;
use crate::support::*;

const VALIDATOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/validate_requests.py");
const GIF: &str = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7";

/// A model of each generation that is asked for effort in its own way.
const MODELS: [&str; 7] = [
    "anthropic/claude-sonnet-5-6",
    "anthropic/claude-haiku-4-5",
    "openai/gpt-5.2",
    "responses/gpt-6.2-sol",
    "responses/gpt-oss-120b",
    "google/gemini-3.8-flash",
    "google/gemini-2.5-flash",
];

/// Schemas as the TypeScript, Go and Python SDKs of MCP write them.
fn awkward_tools() -> Vec<Value> {
    let (number, point) = (json!({"type": "number"}), json!({"$ref": "#/$defs/Point"}));
    let definitions = json!({
        "Line": {"type": "object", "properties": {"from": point, "to": point}},
        "Point": {"type": "array", "items": [number, number]},
    });
    let schemas = [
        ("tuple", json!({"type": "array", "items": [number, {"type": "string"}]})),
        ("bound", json!({"type": "number", "minimum": 0, "exclusiveMinimum": true})),
        ("anything", json!(true)),
        ("nested", json!({"type": "array", "items": {"$ref": "#/$defs/Line"}})),
    ];
    let tool = |(name, value)| {
        let schema =
            json!({"type": "object", "properties": {"value": value}, "$defs": definitions});
        json!({"name": name, "description": "Does it.", "inputSchema": schema})
    };
    schemas.map(tool).into()
}

/// One session that passes through every model, so that each also gets the others' replies.
async fn requests() -> (Project, Vec<Request>) {
    let model = ScriptedModel::serve(|request| match request.items.last() {
        Some(Item::User(_)) => says("Looking.")
            .thinking("Two pictures.")
            .and_calls("read", json!({"path": "a.png"}))
            .and_calls("read", json!({"path": "b.gif"})),
        _ => says("Seen."),
    })
    .await;
    let project = Project::new(&model);
    project.write("a.png", BASE64_STANDARD.decode(PIXEL).unwrap());
    project.write("b.gif", BASE64_STANDARD.decode(GIF).unwrap());
    project.write("../home/awkward.sh", script("", &awkward_tools(), ""));
    let server = json!({"command": "sh", "args": [project.home().join("awkward.sh")]});
    project.configure(|config| config["mcpServers"]["awkward"] = server);
    let session = project.run(&["--model", MODELS[0], "Look at @a.png"]).await.ok().session();
    for name in &MODELS[1..] {
        project.run(&["--session", &session, "--model", name, "Again"]).await.ok();
    }
    assert_eq!(model.rejections(), [""; 0]);
    (project, model.requests())
}

#[tokio::test]
#[ignore = "needs the Python SDKs of Anthropic, OpenAI and Google"]
async fn every_body_fits_its_sdks_types_and_a_damaged_one_does_not() {
    let (project, requests) = requests().await;
    assert_eq!(requests.len(), 2 * MODELS.len());
    let efforts =
        ["/thinking", "/reasoning_effort", "/reasoning", "/generationConfig/thinkingConfig"];
    for second in requests.iter().skip(1).step_by(2) {
        let (body, name) = (&second.body, &second.model);
        assert!(efforts.iter().any(|place| body.pointer(place).is_some()), "{name}");
        assert!(second.mentions("image/png") && second.mentions("image/gif"), "{name}");
        assert!(second.mentions("Two pictures.") || body.to_string().contains(r#"ture":"seal"#));
        assert!(second.tools.iter().any(|tool| tool.ends_with("nested")), "{name}");
    }

    // The request to damage, where, with what, and a word of the fault that must be found.
    let tuple = json!({"type": "object", "properties": {"a": {"items": [{}]}}});
    let unannotated = json!({"type": "output_text", "text": "x"});
    let damage = [
        (1, "/thinking/type", json!("deep"), "thinking"),
        (1, "/messages/1/content/0", json!({"type": "thinking", "thinking": "x"}), "signature"),
        (1, "/tools/0/input_schema", tuple, "schema at"),
        (5, "/reasoning_effort", json!("huge"), "reasoning_effort"),
        (5, "/messages/1/content", json!([{"type": "image", "url": "x"}]), "messages.1"),
        (7, "/input/1", json!({"role": "assistant", "content": [unannotated]}), "input.1"),
        (11, "/generationConfig/thinkingConfig/thinkingLevel", json!("HUGE"), "HUGE"),
        (11, "/contents/0/parts/0", json!({"txet": "x"}), "txet"),
    ];
    let case = |request: &Request, body: &Value| json!([format!("{:?}", request.protocol), body]);
    let damaged = damage.iter().map(|(index, place, value, _)| {
        let mut body = requests[*index].body.clone();
        *body.pointer_mut(place).unwrap() = value.clone();
        case(&requests[*index], &body)
    });
    let cases: Value = requests.iter().map(|it| case(it, &it.body)).chain(damaged).collect();
    project.write("bodies.json", cases.to_string());

    let python = std::env::var("PLANCK_TEST_PYTHON").expect("a Python that has the SDKs");
    let output = project.program(python, &[VALIDATOR, "bodies.json"]).output().await.unwrap();
    let faults: Vec<Option<String>> = serde_json::from_str(&Run::from(output).ok().stdout).unwrap();
    let (of_sent, of_damaged) = faults.split_at(requests.len());
    assert_eq!(of_sent, vec![None; requests.len()]);
    assert_eq!(of_damaged.len(), damage.len());
    for (fault, (.., word)) in of_damaged.iter().zip(damage) {
        assert_has(fault.as_deref().unwrap_or("no fault"), word);
    }
}

//! `examples/team.rs`.

use scripted_model::{ScriptedModel, calls, says};
use serde_json::json;

#[path = "../../examples/team.rs"]
#[allow(dead_code, reason = "its `main` reads the command line")]
mod team;

#[tokio::test]
async fn the_example_delegates_and_runs_its_tool() {
    let model = ScriptedModel::serve(|request| {
        match (request.system.starts_with("Count words"), request.last_result()) {
            (false, "") => calls("call_agent", json!({"agent_id": "counter", "question": "Count"})),
            (true, "") => calls("count_words", json!({"text": "to be or not"})),
            (true, count) => says(&format!("{count} words")),
            (false, report) => says(&format!("It has {report}.")),
        }
    })
    .await;
    let answer = team::ask(&model.url(), "scripted", "Count: to be or not").await.unwrap();
    assert_eq!(answer, "It has 4 words.");
}

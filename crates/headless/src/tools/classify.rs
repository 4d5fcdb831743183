//! `classify`: typed questions for a model that gives probabilities instead of prose.

use std::collections::BTreeMap;
use std::sync::Arc;

use planck_agent::{ModelChoice, Tool, ToolContext, read_only, tool};
use planck_ai::Question;
use planck_config::Config;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use crate::monitor::Monitoring;

pub(crate) const NAME: &str = "classify";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    #[schemars(with = "String")]
    state: Value,
    #[schemars(schema_with = "questions")]
    questions: BTreeMap<String, Question>,
    provider: Option<String>,
    model_id: Option<String>,
}

fn questions(_: &mut SchemaGenerator) -> Schema {
    let criteria = "choice: {option: meaning}; score: [levels, lowest first]; boolean: omit";
    let properties = serde_json::json!({
        "type": {"type": "string", "enum": ["choice", "score", "boolean"]},
        "instructions": {"type": "string"},
        "criteria": {"description": criteria},
    });
    json_schema!({
        "type": "object",
        "description": "By name",
        "additionalProperties": {"type": "object", "properties": properties, "required": ["type", "instructions"]},
    })
}

pub(crate) fn with(config: Arc<Config>, monitoring: Monitoring) -> Arc<dyn Tool> {
    let description =
        "Ask typed questions about a state, cheaply, and get calibrated probabilities.";
    read_only(tool(NAME, description, move |arguments, context| {
        classify(config.clone(), monitoring.clone(), arguments, context)
    }))
}

async fn classify(
    config: Arc<Config>,
    monitoring: Monitoring,
    arguments: Arguments,
    context: ToolContext,
) -> Result<String, String> {
    let mut choice = ModelChoice::default();
    choice.provider = arguments.provider.filter(|name| !name.is_empty());
    choice.model_id = arguments.model_id.filter(|name| !name.is_empty());
    let model = monitoring.observe(config.models.classifier(&choice)?).model;
    context.check_budget().await?;
    let classified = model
        .classify(&arguments.state, &arguments.questions)
        .await
        .map_err(|error| error.to_string())?;
    context.spend(NAME, &model, classified.usage).await;
    let answers: BTreeMap<_, _> =
        arguments.questions.keys().map(|name| (name, classified.answers.get(name))).collect();
    serde_json::to_string(&answers).map_err(|error| error.to_string())
}

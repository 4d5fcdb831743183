//! A tool: a function, with the name, description and schema that clients see.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use planck_protocol::keys;
use rmcp::model::{MetaObject, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Call, Output};

type Run = dyn Fn(Map<String, Value>, Call) -> BoxFuture<'static, Output> + Send + Sync;

/// A tool for models, an action for widgets, or a hook.
#[must_use]
pub struct Tool {
    pub(crate) listing: rmcp::model::Tool,
    run: Arc<Run>,
}

impl Tool {
    /// The type of `run`'s argument gives the schema, with that type's field comments as
    /// descriptions. An interrupt drops its future, and a panic becomes an error result.
    pub fn new<A, F, R>(name: &str, description: &str, run: F) -> Self
    where
        A: DeserializeOwned + JsonSchema,
        F: Fn(A, Call) -> R + Send + Sync + 'static,
        R: Future<Output: Into<Output>> + Send + 'static,
    {
        let run = move |arguments, call| match parse_arguments(arguments) {
            Ok(arguments) => run(arguments, call).map(Into::into).boxed(),
            Err(problem) => std::future::ready(Output::error(problem)).boxed(),
        };
        let listing =
            rmcp::model::Tool::new(name.to_owned(), description.to_owned(), schema::<A>());
        Self { listing, run: Arc::new(run) }.visible_to(&["model"])
    }

    /// Overrides the schema derived from the argument's type, for a tool that takes a plain JSON
    /// object and parses that itself.
    pub fn with_schema(mut self, schema: Map<String, Value>) -> Self {
        self.listing.input_schema = Arc::new(schema);
        self
    }

    /// Marks the tool as changing nothing, so that exploring subagents and planning workers may use
    /// it.
    pub fn read_only(mut self) -> Self {
        self.listing.annotations = Some(ToolAnnotations::new().read_only(true));
        self
    }

    /// Makes a call of this tool wait for the earlier calls in the same reply. Later calls wait for
    /// it.
    pub fn ordered(self) -> Self {
        self.with_meta(keys::ORDERED, true.into())
    }

    /// Hides the tool from models, and lets this sidecar's widgets call it.
    pub fn action(self) -> Self {
        self.visible_to(&["app"])
    }

    /// Makes the harness bring this sidecar's [persistence hooks](Self::persistence) up to date
    /// before each call.
    pub fn after_persistence(self) -> Self {
        self.with_meta(keys::AFTER_PERSISTENCE, true.into())
    }

    pub(crate) fn visible_to(self, callers: &[&str]) -> Self {
        self.with_meta("ui", json!({"visibility": callers}))
    }

    pub(crate) fn with_meta(mut self, key: &str, value: Value) -> Self {
        let meta = self.listing.meta.get_or_insert_with(|| MetaObject(Map::new()));
        meta.0.insert(key.to_owned(), value);
        self
    }

    pub(crate) async fn call(&self, arguments: Map<String, Value>, call: Call) -> Output {
        let running = AssertUnwindSafe(async { (self.run)(arguments, call).await }).catch_unwind();
        running
            .await
            .unwrap_or_else(|_| Output::error("The tool crashed. It may have had effects."))
    }
}

/// Reads a call's arguments, or tells the model what is wrong with them.
pub fn parse_arguments<T: DeserializeOwned>(
    mut arguments: Map<String, Value>,
) -> Result<T, String> {
    // JSON Schema counts 5.0 as an integer, and some providers send it so.
    for value in arguments.values_mut() {
        let is_whole = |number: &f64| number.fract() == 0.0 && number.abs() < i64::MAX as f64;
        if let Some(number) = value.as_f64().filter(|number| value.is_f64() && is_whole(number)) {
            *value = Value::from(number as i64);
        }
    }
    serde_path_to_error::deserialize(Value::Object(arguments))
        .map_err(|error| format!("Bad arguments: {error}. Correct them and call again."))
}

/// The schema of `A` in the subset that every provider takes. It is sent with every request, so
/// keywords that tell a model nothing are left out.
pub fn schema<A: JsonSchema>() -> Map<String, Value> {
    let trim = RecursiveTransform(|schema: &mut Schema| {
        for noise in ["title", "format", "default"] {
            schema.remove(noise);
        }
        for (keyword, implied) in [("additionalProperties", json!(false)), ("minimum", json!(0))] {
            if schema.get(keyword) == Some(&implied) {
                schema.remove(keyword);
            }
        }
        // For an `Option`, leaving it out of `required` says enough.
        if let Some([only, null]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice)
            && null == "null"
        {
            schema.insert("type".to_owned(), only.clone());
        }
        if let Some(Value::Array(choices)) = schema.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    });
    let mut settings = SchemaSettings::draft2020_12();
    settings.meta_schema = None;
    settings.inline_subschemas = true;
    let mut root = settings.with_transform(trim).into_generator().into_root_schema_for::<A>();
    root.remove("description");
    let start = [("type".to_owned(), json!("object")), ("properties".to_owned(), json!({}))];
    start.into_iter().chain(std::mem::take(root.ensure_object())).collect()
}

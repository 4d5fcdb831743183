//! The tool list. It is sent with every model request, so each byte has to earn its place.

use planck_protocol::keys;
use rmcp::model::{JsonObject, MetaObject, Tool, ToolAnnotations};
use schemars::JsonSchema;

use crate::files::{edit, read, write};
use crate::search::{glob, grep};
use crate::shell;

/// The tools, as MCP lists them. With this, a harness need not start a workbench until the first
/// call.
pub fn listing() -> serde_json::Value {
    serde_json::json!(tools())
}

pub fn tools() -> Vec<Tool> {
    vec![
        read_only(tool::<read::Arguments>(
            "read",
            "Read a text file, in pages if long, or an image.",
        )),
        ordered(tool::<write::Arguments>(
            "write",
            "Create or overwrite a file, making its folders. For a part, use edit.",
        )),
        ordered(tool::<edit::Arguments>(
            "edit",
            "Replace exact text in a file. Leave out read's line numbers.",
        )),
        tool::<shell::Arguments>(
            "bash",
            "Run a command in a fresh shell with no input. Returns stdout+stderr.",
        ),
        read_only(tool::<grep::Arguments>(
            "grep",
            "Search file contents, skipping git-ignored files. Returns path:line:text.",
        )),
        read_only(tool::<glob::Arguments>(
            "glob",
            "Find files by path, skipping git-ignored ones.",
        )),
    ]
}

fn tool<A: JsonSchema>(name: &'static str, description: &'static str) -> Tool {
    Tool::new(name, description, planck_sidecar_kit::schema::<A>())
}

fn read_only(tool: Tool) -> Tool {
    tool.annotate(ToolAnnotations::new().read_only(true))
}

fn ordered(tool: Tool) -> Tool {
    tool.with_meta(MetaObject(JsonObject::from_iter([(keys::ORDERED.into(), true.into())])))
}

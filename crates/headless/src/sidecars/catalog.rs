//! Reads a sidecar's lists. One tool that a provider refuses would fail every request, so
//! each tool is adapted to what all providers accept, or left out.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use planck_ai::ToolSpec;
use planck_config::sha256_hex;
use planck_protocol::hooks::HookKind;
use planck_protocol::keys;
use serde::Deserialize;
use serde_json::{Value, json};

use super::schema;

pub(super) const MAX_TOOLS: usize = 1_000;
const MAX_NAME_BYTES: usize = 64;
const MAX_DEFINITION_BYTES: usize = 64_000;

/// One listed tool.
pub(super) struct ListedTool {
    /// The server's name for it.
    pub name: String,
    /// The spec for models; none if the tool is hidden from them.
    pub spec: Option<ToolSpec>,
    pub hook: Option<HookKind>,
    /// The tool is a hook that serves even agents that do not name it.
    pub automatic: bool,
    pub on_demand: bool,
    /// Whether a delivery to this hook is waiting to begin.
    pub delivery_is_due: AtomicBool,
    pub after_persistence: bool,
    pub for_widgets: bool,
    pub ordered: bool,
    pub read_only: bool,
    pub title: Option<String>,
    /// The URI of the widget that goes with its results.
    pub widget: Option<String>,
    /// It is Planck's own tool for the server's resources, which the server does not know.
    pub reads_resources: bool,
}

#[derive(Clone, Deserialize)]
pub(super) struct ListedPrompt {
    pub name: String,
    pub title: Option<String>,
    pub description: Option<String>,
    arguments: Option<Vec<PromptArgument>>,
}

#[derive(Clone, Deserialize)]
pub(super) struct PromptArgument {
    pub name: String,
    pub required: Option<bool>,
}

impl ListedPrompt {
    pub fn arguments(&self) -> &[PromptArgument] {
        self.arguments.as_deref().unwrap_or_default()
    }
}

pub(super) struct Catalog {
    pub listed_tools: Vec<Arc<ListedTool>>,
    pub prompts: Vec<ListedPrompt>,
    pub instructions: String,
    /// Each reads as the end of "sidecar `x` ...".
    pub left_out: Vec<String>,
}

impl Catalog {
    pub fn of(listed: Vec<Value>) -> Self {
        let (mut listed_tools, mut left_out, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for tool in listed {
            let name = tool["name"].as_str().unwrap_or_default();
            if listed_tools.len() == MAX_TOOLS {
                left_out.push(format!("has over {MAX_TOOLS} tools; the rest are left out"));
                break;
            }
            match names.insert(name.to_owned()).then(|| ListedTool::of(name, &tool)) {
                Some(Ok(listed_tool)) => listed_tools.push(Arc::new(listed_tool)),
                Some(Err(problem)) => {
                    left_out.push(format!("goes without `{name:.80}`: {problem}"))
                }
                None => {}
            }
        }
        Self { listed_tools, prompts: Vec::new(), instructions: String::new(), left_out }
    }

    pub fn add_prompts(&mut self, listed: Vec<Value>) {
        for prompt in listed {
            match ListedPrompt::deserialize(&prompt) {
                Ok(prompt) => self.prompts.push(prompt),
                Err(problem) => self.left_out.push(format!("goes without a prompt: {problem}")),
            }
        }
    }

    /// As one more of the server's tools, resources come under the same grants, permissions and
    /// lists of enabled tools.
    pub fn add_resource_tool(&mut self, server: &str) {
        let mut name = format!("{server}_resources");
        while self.listed_tools.iter().any(|tool| tool.name == name) {
            name.push('_');
        }
        let tool = json!({
            "description": format!(
                "Read a resource or link of the MCP server {server}. Without `uri`, list its \
                 resources and URI templates."
            ),
            "inputSchema": {"properties": {"uri": {"type": "string"}}},
            "annotations": {"readOnlyHint": true},
            "_meta": {"ui": {"visibility": ["model"]}},
        });
        let tool =
            ListedTool::of(&name, &tool).map(|it| ListedTool { reads_resources: true, ..it });
        self.listed_tools.extend(tool.map(Arc::new));
    }
}

impl ListedTool {
    fn of(name: &str, tool: &Value) -> Result<Self, String> {
        if name.is_empty() {
            return Err("it has no name".to_owned());
        }
        let meta = &tool["_meta"];
        let hook = Option::<HookKind>::deserialize(&meta[keys::HOOK]);
        let hook = hook.map_err(|error| format!("`planck/hook`: {error}"))?;
        let visibility = meta["ui"]["visibility"].as_array();
        let is_for = |caller: &str| {
            hook.is_none() && visibility.is_none_or(|to| to.iter().any(|it| it == caller))
        };
        let serves_all = matches!(hook, Some(HookKind::Compactor | HookKind::Persistence));
        Ok(Self {
            name: name.to_owned(),
            spec: is_for("model").then(|| spec(name, tool)).transpose()?,
            hook,
            automatic: meta[keys::AUTOMATIC].as_bool().unwrap_or(serves_all),
            on_demand: meta[keys::ON_DEMAND] == true,
            after_persistence: meta[keys::AFTER_PERSISTENCE] == true,
            delivery_is_due: AtomicBool::new(false),
            for_widgets: is_for("app"),
            ordered: meta[keys::ORDERED] == true,
            read_only: tool["annotations"]["readOnlyHint"] == true,
            title: tool["title"].as_str().map(str::to_owned),
            widget: widget_uri(meta),
            reads_resources: false,
        })
    }
}

/// Where MCP Apps puts it, or where its drafts did.
pub(super) fn widget_uri(meta: &Value) -> Option<String> {
    let uri = meta["ui"]["resourceUri"].as_str().or(meta["ui/resourceUri"].as_str());
    uri.filter(|uri| uri.starts_with("ui://")).map(str::to_owned)
}

fn spec(name: &str, tool: &Value) -> Result<ToolSpec, String> {
    if tool.to_string().len() > MAX_DEFINITION_BYTES {
        return Err(format!("its definition is over {MAX_DEFINITION_BYTES} bytes"));
    }
    let description = tool["description"].as_str().unwrap_or_default();
    Ok(ToolSpec::new(portable_name(name), description, schema::portable(&tool["inputSchema"])?))
}

/// `name`, if every provider accepts it. Otherwise a sanitised form, with a hash to keep it unique.
pub(super) fn portable_name(name: &str) -> String {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let plain: String = name.chars().map(legal).collect();
    let prefix = if plain.starts_with(|c: char| c.is_ascii_alphabetic()) { "" } else { "t" };
    match prefix.is_empty() && plain.len() <= MAX_NAME_BYTES && name.is_ascii() {
        true => plain,
        false => format!("{prefix}{plain:.54}_{}", &sha256_hex(name.as_bytes())[..8]),
    }
}

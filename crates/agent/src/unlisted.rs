//! Tools that an agent has, but that its requests do not list, since there are too many. It finds
//! them with `find_tools` and calls them through `use_tool`, so the prefix never has to change.

use std::sync::Arc;

use planck_ai::ToolSpec;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::text::{comma_list, head_and_tail};
use crate::{Tool, read_only, tool};

/// The tools that an agent has in place of a long list: the one that searches, and the one that
/// calls. No other tool may have these names.
pub const SEARCH_TOOLS: [&str; 2] = [FIND, USE];
const FIND: &str = "find_tools";
pub(crate) const USE: &str = "use_tool";
const HOW_TO_USE: &str = "give only the tool's `name`, and its `arguments` as a JSON object";

/// Past either limit, none of the groups' tools is listed.
const MAX_LISTED_TOOLS: usize = 40;
const MAX_LISTED_BYTES: usize = 24_000;
const MAX_GROUP_NAMES_BYTES: usize = 200;
const MATCHES_IN_FULL: usize = 5;
const MATCHES_BY_NAME: usize = 30;
const MAX_QUERY_WORDS: usize = 32;
/// How much more a word counts in a tool's name than in its description.
const NAME_WEIGHT: f64 = 3.0;

/// Tools from one source, such as an MCP server, that need not be listed in each request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolGroup {
    /// The source's name.
    pub name: String,
    /// The names of its tools.
    pub tools: Vec<String>,
    /// Those of them that policy denies. A search does not show these.
    pub denied: Vec<String>,
    /// What a search that finds one of them says too. May be empty.
    pub instructions: String,
}

impl ToolGroup {
    /// The group of these tools.
    pub fn new(name: String, tools: Vec<String>, instructions: String) -> Self {
        Self { name, tools, denied: Vec::new(), instructions }
    }
}

/// One agent's unlisted tools. A search can show nothing else.
pub(crate) struct Unlisted {
    groups: Vec<ToolGroup>,
    /// Each with the index of its group.
    tools: Vec<(usize, Arc<dyn Tool>)>,
    /// For the description of `find_tools`.
    sources: String,
    pub denied: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Find {
    /// Keywords or exact names. Empty lists every name
    #[serde(default)]
    query: String,
}

#[derive(Deserialize, JsonSchema)]
#[allow(dead_code, reason = "it only gives the schema; `unwrap_call` reads the call")]
struct Use {
    name: String,
    /// A JSON object, as text, that fits the tool's schema
    arguments: Option<String>,
}

impl Unlisted {
    /// Those of `granted` that are in a group, if they are too many to list.
    pub fn of(granted: &[Arc<dyn Tool>], groups: Vec<ToolGroup>) -> Option<Self> {
        let mut tools = Vec::from_iter(granted.iter().filter_map(|tool| {
            let group = groups.iter().position(|group| group.tools.contains(&tool.spec().name))?;
            Some((group, tool.clone()))
        }));
        let bytes = || tools.iter().map(|(_, tool)| describe(tool.spec()).len()).sum::<usize>();
        (tools.len() > MAX_LISTED_TOOLS || bytes() > MAX_LISTED_BYTES).then_some(())?;
        // Named before the denied tools go, so that a new rule leaves the prefix as it is.
        let sources = comma_list(groups_of(&groups, &tools).map(|(_, it)| it.name.as_str()));
        let sources = head_and_tail(&sources, MAX_GROUP_NAMES_BYTES, "");
        let denied = tools.extract_if(.., |(at, it)| groups[*at].denied.contains(&it.spec().name));
        let denied = denied.map(|(_, tool)| tool.spec().name.clone()).collect();
        Some(Self { groups, tools, sources, denied })
    }

    /// Those that a search can find.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|(_, tool)| tool.spec().name.as_str())
    }

    /// `find_tools` and `use_tool`. Their specs stay the same while the groups' names do.
    pub fn into_search_tools(self) -> [Arc<dyn Tool>; 2] {
        let sources = &self.sources;
        let description = format!(
            "Search your other tools, which are not listed here, and get their schemas. They \
             come from: {sources}. Granting this grants those."
        );
        let unlisted = Arc::new(self);
        let find = tool(FIND, &description, move |Find { query }, context| {
            std::future::ready(Ok::<_, String>(unlisted.search(&query, context.max_bytes)))
        });
        // Its calls are resolved to other tools, or refused, before any is run.
        let call = tool(USE, "Call a tool that find_tools has shown.", async |_: Use, _| {
            Err::<String, _>(format!("Not run: {HOW_TO_USE}."))
        });
        [read_only(find), read_only(call)]
    }

    fn search(&self, query: &str, max_bytes: usize) -> String {
        let mut matches = self.ranked(query);
        if matches.is_empty() {
            let lists = groups_of(&self.groups, &self.tools).map(|(at, group)| {
                let own = self.tools.iter().filter(|(group, _)| *group == at);
                format!("{}: {}", group.name, comma_list(own.map(|(_, it)| &*it.spec().name)))
            });
            let start = if query.trim().is_empty() { "" } else { "Nothing matches. " };
            let lists = Vec::from_iter(lists).join("\n");
            return format!("{start}Search for one of these names to get its schema.\n{lists}");
        }
        let mut bytes = 0;
        let fitting = matches.iter().take(MATCHES_IN_FULL).take_while(|(_, tool)| {
            bytes += describe(tool.spec()).len();
            bytes <= max_bytes / 2
        });
        let in_full = fitting.count().max(1);
        let others = matches.split_off(in_full);
        let mut parts = vec![format!("Call these with {USE}.")];
        parts.extend(matches.iter().map(|(_, tool)| describe(tool.spec())));
        if !others.is_empty() {
            let names = others.iter().take(MATCHES_BY_NAME).map(|(_, it)| &*it.spec().name);
            parts.push(format!("The next best matches: {}", comma_list(names)));
        }
        parts
            .extend(groups_of(&self.groups, &matches).map(|(_, group)| group.instructions.clone()));
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n")
    }

    /// The tools that `query` names, or else those that have its words, the best first. A word
    /// that few tools have counts for more.
    fn ranked(&self, query: &str) -> Vec<(usize, Arc<dyn Tool>)> {
        let terms = query.split([',', ' ']).filter(|term| !term.is_empty());
        let named = terms.map(|term| self.tools.iter().find(|(_, it)| it.spec().name == term));
        if let Some(named) = named.collect::<Option<Vec<_>>>() {
            return named.into_iter().cloned().collect();
        }
        let texts = Vec::from_iter(self.tools.iter().map(|(group, tool)| {
            let (spec, source) = (tool.spec(), &self.groups[*group].name);
            (words(&format!("{source} {}", spec.name)), words(&spec.description))
        }));
        let mut scores = vec![0.0; texts.len()];
        for word in words(query).iter().take(MAX_QUERY_WORDS) {
            let weights = Vec::from_iter(texts.iter().map(|(name, description)| {
                NAME_WEIGHT * f64::from(name.contains(word)) + f64::from(description.contains(word))
            }));
            let having = weights.iter().filter(|weight| **weight > 0.0).count().max(1);
            let rarity = (1.0 + texts.len() as f64 / having as f64).ln();
            scores.iter_mut().zip(weights).for_each(|(score, weight)| *score += weight * rarity);
        }
        let mut scored =
            Vec::from_iter(scores.into_iter().zip(&self.tools).filter(|it| it.0 > 0.0));
        scored.sort_by(|a, b| b.0.total_cmp(&a.0));
        scored.into_iter().map(|(_, tool)| tool.clone()).collect()
    }
}

/// The tool and arguments that a call of `use_tool` stands for. Grants, permissions and events see
/// only those, so the wrapper gives no rights of its own.
pub(crate) fn unwrap_call(
    mut outer: Map<String, Value>,
) -> Result<(String, Map<String, Value>), String> {
    let Some(Value::String(name)) = outer.shift_remove("name") else {
        return Err(HOW_TO_USE.to_owned());
    };
    let arguments = match outer.shift_remove("arguments") {
        // Some models put the arguments beside the name.
        None | Some(Value::Null) => outer,
        Some(_) if !outer.is_empty() => return Err(HOW_TO_USE.to_owned()),
        Some(Value::Object(arguments)) => arguments,
        Some(Value::String(text)) if text.trim().is_empty() => Map::new(),
        Some(Value::String(text)) => {
            serde_json::from_str(&text).map_err(|error| format!("{HOW_TO_USE} ({error})"))?
        }
        Some(_) => return Err(HOW_TO_USE.to_owned()),
    };
    Ok((name, arguments))
}

/// Those of `groups` that have one of `tools`, each with its index.
fn groups_of<'a>(
    groups: &'a [ToolGroup],
    tools: &'a [(usize, Arc<dyn Tool>)],
) -> impl Iterator<Item = (usize, &'a ToolGroup)> {
    groups.iter().enumerate().filter(|(at, _)| tools.iter().any(|(group, _)| group == at))
}

fn describe(spec: &ToolSpec) -> String {
    json!({"name": spec.name, "description": spec.description, "schema": spec.parameters})
        .to_string()
}

/// In lower case and without a plural's `s`. `listIssues` and `list_issue` give the same words.
fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut follows_lower_case) = (String::new(), false);
    for c in text.chars() {
        spaced.extend((follows_lower_case && c.is_uppercase()).then_some(' '));
        spaced.extend(c.to_lowercase());
        follows_lower_case = c.is_lowercase();
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.strip_suffix('s').unwrap_or(word).to_owned()).collect()
}

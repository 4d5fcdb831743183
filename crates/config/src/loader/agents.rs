//! The fields of an agent's file, such as `.claude/agents/reviewer.md`.

use serde_json::Value;

use super::front_matter::Document;
use crate::PromptFiles;
use crate::restrictions::{self, plain_name};

/// The fields that are applied here, and would otherwise be refused as restrictions.
const APPLIED: [&str; 4] = ["disallowedtools", "maxturns", "permissionmode", "readonly"];
/// Values of `permissionMode` that restrict nothing. Planck's own `permissions` still hold.
const UNRESTRICTED_MODES: [&str; 4] = ["default", "acceptedits", "auto", "bypasspermissions"];
/// The types of `subagent` that are built in.
const BUILT_IN: [&str; 3] = ["explore", "general", "generalpurpose"];
/// Other harnesses' names for Planck's tools, where they differ by more than their spelling.
const TOOLS: [(&str, &[&str]); 9] = [
    ("agent", &["subagent"]),
    ("askuserquestion", &["ask_user"]),
    ("ls", &["glob"]),
    ("multiedit", &["edit"]),
    ("shell", &["bash"]),
    ("skill", &["load_skill", "list_skills"]),
    ("task", &["subagent"]),
    ("todowrite", &["todo"]),
    ("websearch", &["search_web"]),
];
/// Tools that only go with another, which in Planck does their job too.
const COMPANIONS: [&str; 4] = ["bashoutput", "killbash", "killshell", "notebookread"];
const MAX_LISTED_DESCRIPTION_BYTES: usize = 160;
const MAX_DESCRIBED_BYTES: usize = 1_200;
const MAX_LIST_BYTES: usize = 2_000;

/// What an agent's file says besides its name, description and prompt.
#[derive(Clone, Debug)]
pub struct AgentProfile {
    /// A tool must be in each of these.
    allow_lists: Vec<Vec<String>>,
    denied: Vec<String>,
    /// Whether it may have only the tools that change nothing.
    pub only_reads: bool,
    /// A model's name, or a part of it such as `haiku`. None for the model of its caller.
    pub model: Option<String>,
    pub skills: Vec<String>,
    /// Its `maxTurns`: other harnesses call a round a turn.
    pub max_rounds: Option<u32>,
}

/// A tool, with the names by which a file may know it.
pub struct ToolIdentity {
    /// The name that models see.
    pub name: String,
    /// For a tool of the user's MCP server: that server, and its own name for the tool.
    pub origin: Option<(String, String)>,
}

impl AgentProfile {
    /// None if the file does not say that it is an agent's. It may be a note, or have its list of
    /// tools in a place where it would not be seen.
    pub(super) fn of(document: &Document) -> Option<Self> {
        document.text("name").or_else(|| document.text("description"))?;
        let lists = ["tools", "allowedTools"].into_iter().filter_map(|name| document.field(name));
        let mut denied = document.field("disallowedTools").map(words).unwrap_or_default();
        denied.extend(lists.clone().flat_map(|list| switched(list, false)));
        let mode = document.text("permissionMode").map(|mode| plain_name(&mode));
        Some(Self {
            allow_lists: lists.filter_map(allowed).collect(),
            // Planck cannot deny a part of a tool, as `Bash(rm:*)` does, so it denies the whole.
            denied: denied.iter().filter_map(|it| it.split('(').next()).map(Into::into).collect(),
            only_reads: mode.as_deref() == Some("plan") || document.flag("readonly") == Some(true),
            model: document.text("model").filter(|model| model != "inherit"),
            skills: document.field("skills").map(words).unwrap_or_default(),
            max_rounds: max_rounds(document),
        })
    }

    /// Why the agent of this name and file cannot be used.
    pub(super) fn refusal(name: &str, document: &Document) -> Option<String> {
        let cannot_apply = |field: &str| {
            let value = document.text(field)?;
            Some(format!("Planck cannot apply `{field}: {value}`; remove it"))
        };
        let mode = document.text("permissionMode").map(|mode| plain_name(&mode));
        if BUILT_IN.contains(&&*plain_name(name)) {
            Some(format!("`{name}` is the name of a built-in subagent; give it another"))
        } else if mode.is_some_and(|it| it != "plan" && !UNRESTRICTED_MODES.contains(&&*it)) {
            cannot_apply("permissionMode")
        } else if document.text("maxTurns").is_some() && max_rounds(document).is_none() {
            Some("`maxTurns` must be a whole number above 0".to_owned())
        } else {
            cannot_apply("isolation").or_else(|| document.unapplied_restriction(&APPLIED))
        }
    }

    /// Whether its lists let it have `tool`. An entry for a part of a tool, such as
    /// `Bash(git diff:*)`, grants nothing.
    pub fn admits(&self, tool: &ToolIdentity) -> bool {
        let is_in = |list: &Vec<String>| list.iter().any(|entry| tool.is_meant_by(entry));
        self.allow_lists.iter().all(is_in) && !is_in(&self.denied)
    }

    /// The entries of its `tools` that grant none of `tools`.
    pub fn unmatched(&self, tools: &[ToolIdentity]) -> Vec<&str> {
        let entries = self.allow_lists.iter().flatten().map(String::as_str);
        let entries = entries.filter(|entry| !COMPANIONS.contains(&&*plain_name(entry)));
        entries.filter(|entry| !tools.iter().any(|tool| tool.is_meant_by(entry))).collect()
    }
}

impl ToolIdentity {
    fn is_meant_by(&self, entry: &str) -> bool {
        let entry = entry.trim().trim_end_matches("(*)");
        if entry.starts_with("mcp__") {
            let plain = |name: &str| name.replace(['.', ' ', '-'], "_");
            return self.origin.as_ref().is_some_and(|(server, own)| {
                let names = [format!("mcp__{server}"), format!("mcp__{server}__{own}")];
                names.iter().any(|name| restrictions::matches(&plain(entry), &plain(name)))
            });
        }
        let name = plain_name(entry);
        name == plain_name(&self.name)
            || restrictions::matches(entry, &self.name)
            || TOOLS.iter().any(|(theirs, ours)| *theirs == name && ours.contains(&&*self.name))
    }
}

impl PromptFiles {
    /// The list of agents for a system prompt. Past a size it has only names, and then only a count.
    pub fn agent_index(&self) -> Option<String> {
        let (mut list, mut unlisted) = (String::new(), 0);
        for agent in self.loadable() {
            let about = planck_sidecar_kit::head(&agent.description, MAX_LISTED_DESCRIPTION_BYTES);
            match list.len() {
                ..MAX_DESCRIBED_BYTES => list += &format!("\n- {}: {about}", agent.name),
                MAX_DESCRIBED_BYTES..MAX_LIST_BYTES => list += &format!("\n- {}", agent.name),
                _ => unlisted += 1,
            }
        }
        if unlisted > 0 {
            list += &format!("\n- and {unlisted} more, which the user may name");
        }
        let heading = "Ready-made agents, for subagent's agent_type or spawn_agent's type:";
        (!list.is_empty()).then(|| format!("{heading}{list}"))
    }
}

fn max_rounds(document: &Document) -> Option<u32> {
    document.text("maxTurns")?.parse().ok().filter(|rounds| *rounds > 0)
}

/// The entries of a list of allowed tools; none if it allows all.
fn allowed(list: &Value) -> Option<Vec<String>> {
    match list {
        Value::String(text) if ["all", "alltools", "inherit"].contains(&&*plain_name(text)) => None,
        Value::Object(_) => Some(switched(list, true)).filter(|on| !on.is_empty()),
        Value::Array(items) => Some(items.iter().flat_map(allowed_in_text).collect()),
        text => Some(allowed_in_text(text)),
    }
}

/// Spaces part the names only in a plain list, so that "all but Write" does not grant `write`.
fn allowed_in_text(text: &Value) -> Vec<String> {
    let entries = split(text.as_str().unwrap_or_default(), |c| c == ',');
    let is_name = |word: &String| word.starts_with(char::is_uppercase) || word.contains('_');
    let names = entries.into_iter().flat_map(|entry| {
        let words = split(&entry, char::is_whitespace);
        if words.iter().all(is_name) { words } else { vec![entry] }
    });
    names.collect()
}

/// The names that a map such as `{write: false}` turns on, or off.
fn switched(map: &Value, on: bool) -> Vec<String> {
    let entries = map.as_object().into_iter().flatten();
    entries.filter(|(_, it)| restrictions::is_off(it) != on).map(|(name, _)| name.clone()).collect()
}

/// Every name in a list, a map or a text.
fn words(list: &Value) -> Vec<String> {
    match list {
        Value::Array(items) => items.iter().flat_map(words).collect(),
        Value::String(text) => split(text, |c| c == ',' || c.is_whitespace()),
        map => switched(map, true),
    }
}

/// Splits outside parentheses, and drops what is left of YAML that could not be parsed.
fn split(text: &str, is_separator: fn(char) -> bool) -> Vec<String> {
    let mut depth = 0;
    let parts = text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth <= 0 && is_separator(c)
    });
    let parts =
        parts.map(|part| part.trim_matches(|c: char| c.is_whitespace() || "[]\"'-".contains(c)));
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

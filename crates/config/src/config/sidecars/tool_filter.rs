//! Which of a sidecar's tools are used. Each harness has its own names for the two lists.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use crate::restrictions::{matches, plain_name};

const ALLOW_LISTS: [&str; 5] =
    ["enabledtools", "includetools", "allowedtools", "availabletools", "tools"];
const DENY_LISTS: [&str; 4] = ["disabledtools", "excludetools", "disallowedtools", "blockedtools"];

/// By the server's own names for its tools. A `*` at the end of a name matches anything.
#[derive(Clone, Default, PartialEq)]
pub struct ToolFilter {
    /// A tool must be in each of these.
    allow_lists: Vec<Vec<String>>,
    denied: Vec<String>,
}

impl ToolFilter {
    /// Takes the lists out of an entry's `fields`.
    pub(super) fn take(fields: &mut IndexMap<String, Value>) -> Result<Self, String> {
        let is_among = |field: &str, lists: &[&str]| lists.contains(&&*plain_name(field));
        let is_list = |field: &str| is_among(field, &ALLOW_LISTS) || is_among(field, &DENY_LISTS);
        let mut filter = Self::default();
        for (field, value) in fields.iter().filter(|(field, _)| is_list(field)) {
            let names = Option::<Vec<String>>::deserialize(value)
                .map_err(|_| format!("`{field}` must be a list of the names of tools"))?;
            match is_among(field, &ALLOW_LISTS) {
                true => filter.allow_lists.extend(names),
                false => filter.denied.extend(names.unwrap_or_default()),
            }
        }
        fields.retain(|field, _| !is_list(field));
        Ok(filter)
    }

    pub fn admits(&self, tool: &str) -> bool {
        let is_in = |list: &Vec<String>| list.iter().any(|name| matches(name, tool));
        self.allow_lists.iter().all(is_in) && !is_in(&self.denied)
    }

    /// Whether a list of enabled tools has this very tool, and not a pattern for it.
    pub fn enables_by_name(&self, tool: &str) -> bool {
        self.allow_lists.iter().flatten().any(|name| name.trim().eq_ignore_ascii_case(tool))
    }

    /// The names in its lists that match none of `tools`.
    pub fn unmatched(&self, tools: &[&str]) -> Vec<&String> {
        let names = self.allow_lists.iter().flatten().chain(&self.denied);
        names.filter(|name| !tools.iter().any(|tool| matches(name, tool))).collect()
    }
}

//! Which tools run without approval, which need it, and which never run.

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Config, Layer};

/// Keyed by a tool's name, or by a prefix followed by `*`.
pub(super) type Entries = IndexMap<String, Level>;

/// From the loosest to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    #[default]
    Allow,
    Ask,
    Deny,
}

/// Keys are stored in lower case, so that an entry for `Bash` applies to `bash`.
#[derive(Default)]
pub struct Permissions {
    trusted: Entries,
    /// An untrusted project's entries, which apply only where they are stricter.
    untrusted: Entries,
}

impl Permissions {
    pub fn level(&self, tool: &str) -> Level {
        let tool = tool.to_ascii_lowercase();
        most_specific(&self.trusted, &tool).max(most_specific(&self.untrusted, &tool))
    }

    /// Whether `tool` has a stricter level than `other`, because of an entry other than `*`.
    pub fn is_stricter_for(&self, tool: &str, other: &str) -> bool {
        let level = self.level(tool);
        level > self.level(other) && (self.names(tool) || level > self.level(""))
    }

    /// The names and patterns that it has entries for.
    pub fn patterns(&self) -> impl Iterator<Item = &String> {
        self.trusted.keys().chain(self.untrusted.keys())
    }

    /// Whether a trusted entry is for this very tool, and not a pattern.
    pub fn names(&self, tool: &str) -> bool {
        self.trusted.contains_key(tool)
    }
}

fn most_specific(entries: &Entries, tool: &str) -> Level {
    let patterns = entries.iter().filter(|(pattern, _)| {
        pattern.strip_suffix('*').is_some_and(|start| tool.starts_with(start))
    });
    let longest = patterns.max_by_key(|(pattern, _)| pattern.len()).map(|(_, level)| level);
    entries.get(tool).or(longest).copied().unwrap_or_default()
}

fn is_pattern(text: &str) -> bool {
    let name = text.strip_suffix('*').unwrap_or(text);
    !text.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

impl Config {
    pub(super) fn apply_permissions(&mut self, layers: &[Layer<'_>; 3]) -> Result<(), String> {
        let permissions = &mut self.permissions;
        for layer in layers {
            for (written, &level) in &layer.file.permissions {
                if !is_pattern(written) {
                    return Err(layer.error_at(written, &format!(
                        "`permissions` cannot match `{written}`: write a tool's name, the start of \
                         names with a `*` after it, or `*`"
                    )));
                }
                let pattern = written.to_ascii_lowercase();
                if layer.trusted {
                    permissions.trusted.insert(pattern, level);
                    continue;
                }
                let frees_bash =
                    pattern == "bash" && level == Level::Allow && !permissions.names("bash");
                if frees_bash || level < most_specific(&permissions.trusted, &pattern) {
                    self.withheld.push(format!("permissions.{written}"));
                }
                permissions.untrusted.insert(pattern, level);
            }
        }
        Ok(())
    }
}

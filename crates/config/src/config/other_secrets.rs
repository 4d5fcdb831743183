//! The secrets that people write into other tools' files: `.mcp.json`, and the `env` of Claude
//! Code's settings. They are recognised as those of a `.env` file are.

use std::path::PathBuf;

use planck_protocol::guarded::MCP_FILE;
use planck_vault::{Format, SecretText};
use serde_json::Value;

use super::sidecars::editors::has_literal_secret;
use crate::app_secrets::{committed, is_tracked};
use crate::{Workspace, files};

/// Each file, and a JSON pointer to the part of it that is searched.
const FILES: [(&str, &str); 3] =
    [(MCP_FILE, ""), (".claude/settings.json", "/env"), (".claude/settings.local.json", "/env")];

#[derive(Clone, Default, PartialEq)]
pub(super) struct OtherSecrets {
    /// The real paths of the files to hide. One that git tracks is not among them, since agents
    /// could commit nothing while it was hidden.
    pub files: Vec<PathBuf>,
    /// The values to mask, each after its name. An agent may have written the file, and must not
    /// have ordinary text masked, so these are only those that look generated.
    pub keys: Vec<(String, String)>,
}

impl OtherSecrets {
    pub fn read(workspace: &Workspace) -> Self {
        let mut all = Self::default();
        for (name, part) in FILES {
            let Ok(path) = workspace.root().join(name).canonicalize() else { continue };
            let text = files::read_text(&path).ok().flatten().unwrap_or_default();
            let parsed = jsonc_parser::parse_to_serde_value::<Value>(&text, &Default::default());
            let mut found = Found::default();
            match parsed {
                Ok(json) => json.pointer(part).into_iter().for_each(|it| found.search("", it)),
                // A slip in the file must not show its keys.
                Err(_) => found.has_secret = true,
            }
            if found.has_secret && !is_tracked(workspace, &path) {
                all.files.push(path);
            } else if !found.keys.is_empty() {
                let public = String::from_utf8_lossy(&committed(workspace, &path)).into_owned();
                found.keys.retain(|(_, key)| !public.contains(key));
            }
            all.keys.append(&mut found.keys);
        }
        all
    }
}

#[derive(Default)]
struct Found {
    has_secret: bool,
    keys: Vec<(String, String)>,
}

impl Found {
    /// `name` is that of the field or the flag whose value this is.
    fn search(&mut self, name: &str, value: &Value) {
        match value {
            Value::Object(fields) => {
                self.has_secret |= has_literal_secret(value);
                fields.iter().for_each(|(name, value)| self.search(name, value));
            }
            Value::Array(items) => {
                let mut flag = None;
                for item in items {
                    let text = item.as_str().unwrap_or_default();
                    // As in `--api-key=x`, or Docker's `-e TOKEN=x`.
                    match text.trim_start_matches('-').split_once('=') {
                        Some((name, value)) if is_name(name) => self.check(name, value),
                        _ => self.search(flag.unwrap_or(name), item),
                    }
                    flag = text.strip_prefix("--");
                }
            }
            Value::String(text) => self.check(name, text),
            _ => {}
        }
    }

    fn check(&mut self, name: &str, value: &str) {
        // A variable, alone or after a word such as `Bearer`.
        let last_word = value.rsplit(' ').next().unwrap_or_default();
        if last_word.starts_with("${") || last_word.starts_with("{env:") {
            return;
        }
        let name = if is_name(name) { name.replace('-', "_") } else { "SECRET".to_owned() };
        let mut line = SecretText::new(Format::Dotenv, format!("{name}=\"{value}\""));
        self.has_secret |= line.has_secrets();
        line.reveal(|_, _| true);
        self.keys.extend(line.hidden_values().map(|key| (name.clone(), key.to_owned())));
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

//! The secrets that people write into other tools' files: `.mcp.json`, and Claude Code's
//! settings. They are recognised as those of a `.env` file are.

use std::path::PathBuf;

use planck_protocol::guarded::MCP_FILE;
use planck_vault::{Format, SecretText};
use serde_json::Value;

use super::provider_headers::is_for_secret;
use super::sidecars::editors::has_literal_secret;
use crate::app_secrets::{committed, is_tracked};
use crate::{Workspace, files};

const FILES: [&str; 3] = [MCP_FILE, ".claude/settings.json", ".claude/settings.local.json"];
/// The name of a command's word that no flag, variable or header names.
const UNNAMED: &str = "ARGUMENT";
/// The name of curl's `user:password`.
const LOGIN: &str = "LOGIN";
/// What may stand between a header's name and its token.
const SCHEMES: [&str; 4] = ["apikey", "basic", "bearer", "token"];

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
        for name in FILES {
            let Ok(path) = workspace.root().join(name).canonicalize() else { continue };
            let text = files::read_text(&path).ok().flatten().unwrap_or_default();
            let parsed = jsonc_parser::parse_to_serde_value::<Value>(&text, &Default::default());
            let mut found = Found::default();
            match parsed {
                Ok(json) if name == MCP_FILE => found.search("", &json),
                Ok(json) => found.search_settings(&json),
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
                    flag = text.strip_prefix("--").filter(|it| is_name(it));
                }
            }
            Value::String(text) => self.check(name, text),
            _ => {}
        }
    }

    /// Outside `env`, any text may be a command: a hook, or one that the user has approved, which
    /// `permissions` keeps whole.
    fn search_settings(&mut self, value: &Value) {
        match value {
            Value::Object(fields) => {
                for (name, value) in fields {
                    match name.as_str() {
                        "env" => self.search("", value),
                        _ => self.search_settings(value),
                    }
                }
            }
            Value::Array(items) => items.iter().for_each(|it| self.search_settings(it)),
            Value::String(text) => self.search_command(text),
            _ => {}
        }
    }

    fn search_command(&mut self, command: &str) {
        // A rule may have wildcards, as in `Bash(npm test:*)`.
        let command = command.replace(":*", "").replace(['"', '\'', '\\', '*'], "");
        let is_gap = |c: char| c.is_whitespace() || "(){},;&|".contains(c);
        // The name that the words so far give to the next.
        let mut label = UNNAMED;
        for word in command.split(is_gap).filter(|word| !word.is_empty()) {
            // Base64 may end in `=`.
            let pair = word.trim_start_matches('-').trim_end_matches('=').split_once(['=', ':']);
            let pair = pair.filter(|(name, value)| is_name(name) && !value.starts_with("//"));
            let (name, value) = pair.filter(|_| label != LOGIN).unwrap_or((label, word));
            let is_scheme = SCHEMES.iter().any(|it| value.eq_ignore_ascii_case(it));
            label = if is_scheme || (value.is_empty() && word.ends_with(':')) {
                name
            } else if ["-u", "--user"].contains(&word) && command.contains("curl") {
                LOGIN
            } else if let Some(flag) = word.strip_prefix("--").filter(|it| is_name(it)) {
                flag
            } else {
                let is_named = name == LOGIN || is_for_secret(name);
                if !value.starts_with('$') && (is_named || !is_hash_or_path(value)) {
                    self.check(name, value.trim_end_matches(':'));
                }
                UNNAMED
            };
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

/// These look generated, but masking a commit's hash or a temporary folder would garble results.
fn is_hash_or_path(word: &str) -> bool {
    let is_hash =
        |run: &str| [40, 64].contains(&run.len()) && run.chars().all(|c| c.is_ascii_hexdigit());
    let has_hash = word.split(['/', ':', '.', '~', '^', '@']).any(is_hash);
    match word.contains("://") {
        true => has_hash && !word.contains(['?', '@']),
        false => has_hash || word.contains('/'),
    }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

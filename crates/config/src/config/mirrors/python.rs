//! The indexes of pip and uv.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::Origin;
use super::address::Login;
use super::files::Kind;
use super::reader::{Reader, in_variable};

const PIP_SETTINGS: [&str; 5] =
    ["index-url", "extra-index-url", "find-links", "no-index", "trusted-host"];
#[rustfmt::skip]
const UV_SETTINGS: [&str; 6] = [
    "index-url", "extra-index-url", "find-links", "no-index", "index-strategy", "allow-insecure-host",
];
/// Not `authenticate`, by which uv would insist on a password of its own.
const UV_INDEX_SETTINGS: [&str; 5] = ["name", "url", "default", "explicit", "format"];
#[rustfmt::skip]
const UV_VARIABLES: [&str; 7] = [
    "UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS",
    "UV_INDEX_STRATEGY", "UV_INSECURE_HOST",
];

impl Reader<'_> {
    pub fn read_pip(&mut self) {
        let mut sections = BTreeMap::<&str, BTreeMap<String, String>>::new();
        for (origin, text) in self.texts(Kind::Pip, "pip") {
            for (section, key, value) in ini_entries(text) {
                if PIP_SETTINGS.contains(&&*key)
                    && let Some(value) = self.addresses(&origin, &key, &value)
                {
                    sections.entry(section).or_default().insert(key, value);
                }
            }
        }
        let text = sections.iter().map(|(section, settings)| {
            let lines = settings.iter().map(|(key, value)| format!("{key} = {value}\n"));
            format!("[{section}]\n{}", String::from_iter(lines))
        });
        self.provide(".config/pip/pip.conf", text.collect());
        for setting in PIP_SETTINGS {
            self.pass_on("pip", &format!("PIP_{}", in_variable(setting)));
        }
    }

    pub fn read_uv(&mut self) {
        let (mut top, mut for_pip, mut indexes) = (Map::new(), Map::new(), Vec::new());
        for (origin, table) in self.tables(Kind::Uv, "uv") {
            top.extend(self.keep(&origin, &table, &UV_SETTINGS));
            for_pip.extend(self.keep(&origin, &table["pip"], &UV_SETTINGS));
            let listed = table["index"].as_array().into_iter().flatten();
            let kept = listed.map(|index| self.keep(&origin, index, &UV_INDEX_SETTINGS));
            let kept = Vec::from_iter(kept.filter(|it| it.contains_key("url")).map(Value::Object));
            // The first index wins, and uv refuses two of one name.
            let is_new = |old: &Value| {
                old["name"].is_null() || kept.iter().all(|it| it["name"] != old["name"])
            };
            indexes.retain(is_new);
            indexes.splice(..0, kept);
        }
        for index in &indexes {
            if let (Some(name), Some(address)) = (index["name"].as_str(), index["url"].as_str()) {
                self.log_in_by_name(name, address);
            }
        }
        top.extend((!for_pip.is_empty()).then(|| ("pip".to_owned(), for_pip.into())));
        top.extend((!indexes.is_empty()).then(|| ("index".to_owned(), indexes.into())));
        self.provide(".config/uv/uv.toml", basic_toml::to_string(&top).unwrap_or_default());
        for name in UV_VARIABLES {
            let value = self.pass_on("uv", name).unwrap_or_default();
            for (name, address) in value.split(' ').filter_map(|word| word.split_once('=')) {
                self.log_in_by_name(name, address);
            }
        }
    }

    /// The `settings` of a table, without logins.
    fn keep(&mut self, origin: &Origin, table: &Value, settings: &[&str]) -> Map<String, Value> {
        let kept = settings.iter().filter_map(|&key| {
            let mut clean = |value: &Value| self.addresses(origin, key, value.as_str()?);
            let value = match &table[key] {
                Value::Bool(is_on) => Value::Bool(*is_on),
                Value::Array(items) => items.iter().filter_map(clean).collect(),
                value => clean(value)?.into(),
            };
            Some((key.to_owned(), value))
        });
        kept.collect()
    }

    fn log_in_by_name(&mut self, name: &str, address: &str) {
        let [user, password] = ["USERNAME", "PASSWORD"]
            .map(|part| self.take_variable(&format!("UV_INDEX_{}_{part}", in_variable(name))));
        if user.is_some() || password.is_some() {
            let login = Login::basic(&user.unwrap_or_default(), &password.unwrap_or_default());
            self.log_in("uv", address, &login);
        }
    }
}

/// Each section, key and value, as Python's `configparser` reads them, with keys as pip spells them.
fn ini_entries(text: &str) -> Vec<(&str, String, String)> {
    let mut entries = Vec::<(&str, String, String)>::new();
    // A line that is indented further than its key continues the value.
    let (mut section, mut key_indent) = ("global", usize::MAX);
    for line in
        text.lines().filter(|it| !it.trim().is_empty() && !it.trim().starts_with(['#', ';']))
    {
        let (indent, line) = (line.len() - line.trim_start().len(), line.trim());
        if let Some((.., value)) = entries.last_mut().filter(|_| indent > key_indent) {
            value.extend([" ", line]);
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
            (section, key_indent) = (name, usize::MAX);
        } else if let Some((key, value)) = line.split_once(['=', ':']) {
            let key = key.trim().trim_start_matches("--").to_lowercase().replace('_', "-");
            entries.push((section, key, value.to_owned()));
            key_indent = indent;
        }
    }
    entries
}

//! Cargo's registries, and the sources that replace others.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::KEY_PLACEHOLDER;
use super::address::Login;
use super::files::Kind;
use super::reader::{Reader, in_variable};

const PREFIX: &str = "CARGO_REGISTRIES_";

impl Reader<'_> {
    pub fn read_cargo(&mut self) {
        let (mut sources, mut registries) = (BTreeMap::new(), BTreeMap::new());
        let (mut replaced, mut tokens) = (BTreeMap::new(), BTreeMap::new());
        let files = [Kind::Cargo, Kind::CargoTokens].map(|kind| self.tables(kind, "cargo"));
        for (origin, table) in files.iter().flatten() {
            for (name, source) in table["source"].as_object().into_iter().flatten() {
                let address = source["registry"].as_str();
                let address = address.and_then(|it| self.addresses(origin, "registry", it));
                sources.extend(address.map(|address| (name.clone(), json!({"registry": address}))));
                replaced.extend(source["replace-with"].as_str().map(|by| (name, by)));
            }
            for (name, registry) in table["registries"].as_object().into_iter().flatten() {
                let address = registry["index"].as_str();
                let address = address.and_then(|it| self.addresses(origin, "index", it));
                registries.extend(address.map(|address| (name.clone(), json!({"index": address}))));
                tokens.extend(registry["token"].as_str().map(|token| (in_variable(name), token)));
            }
        }
        let indexes = self.cargo_indexes(&registries);
        let mut settings = Map::new();
        if self.log_in_to_registries(&indexes, &tokens) {
            let providers = json!({"global-credential-providers": ["cargo:token"]});
            settings.insert("registry".to_owned(), providers);
        }
        // A source that commands are not given, such as a folder, cannot replace another.
        for (name, by) in replaced {
            let is_known = sources.contains_key(by) || indexes.contains_key(&in_variable(by));
            if is_known && (name == "crates-io" || sources.contains_key(name)) {
                sources.entry(name.clone()).or_insert(json!({}))["replace-with"] = by.into();
            }
        }
        for (name, entries) in [("source", sources), ("registries", registries)] {
            settings.extend((!entries.is_empty()).then(|| (name.to_owned(), json!(entries))));
        }
        self.provide(".cargo/config.toml", basic_toml::to_string(&settings).unwrap_or_default());
    }

    /// The address of each registry, by its name as variables spell it. Those win over the files.
    fn cargo_indexes(&mut self, registries: &BTreeMap<String, Value>) -> BTreeMap<String, String> {
        let of_files = registries.iter().filter_map(|(name, registry)| {
            Some((in_variable(name), registry["index"].as_str()?.to_owned()))
        });
        let mut indexes = BTreeMap::from_iter(of_files);
        for variable in Vec::from_iter(self.variables.keys().cloned()) {
            if let Some(name) =
                variable.strip_prefix(PREFIX).and_then(|it| it.strip_suffix("_INDEX"))
            {
                indexes.extend(self.pass_on("cargo", &variable).map(|it| (name.to_owned(), it)));
            }
        }
        indexes
    }

    /// Returns whether any has a token. Cargo asks nothing of such a registry unless it has one too.
    fn log_in_to_registries(
        &mut self,
        indexes: &BTreeMap<String, String>,
        tokens: &BTreeMap<String, &str>,
    ) -> bool {
        let mut has_token = false;
        for (name, address) in indexes {
            let variable = format!("{PREFIX}{name}_TOKEN");
            let given = self.take_variable(&variable);
            if let Some(token) = given.as_deref().or(tokens.get(name).copied()) {
                self.log_in("cargo", address, &Login::token("", token));
                self.config.env.insert(variable, KEY_PLACEHOLDER.to_owned());
                has_token = true;
            }
        }
        has_token
    }
}

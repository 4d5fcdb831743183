//! Go's module proxies. A variable means the same to Go as a line of its file, so commands get
//! variables for both.

use std::collections::BTreeMap;

use super::Origin;
use super::files::Kind;
use super::reader::Reader;

const ADDRESSES: [&str; 2] = ["GOPROXY", "GOSUMDB"];
const PATTERNS: [&str; 4] = ["GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"];
const SEPARATORS: [char; 2] = [',', '|'];

impl Reader<'_> {
    pub fn read_go(&mut self) {
        let mut written = BTreeMap::new();
        for (origin, text) in self.texts(Kind::Go, "go") {
            let lines = text.lines().filter_map(|line| line.split_once('='));
            written.extend(lines.map(|(name, it)| (name.trim(), (origin.clone(), it.to_owned()))));
        }
        for name in ADDRESSES.into_iter().chain(PATTERNS) {
            let origin = Origin { tool: "go", source: name.to_owned() };
            let given = self.take_variable(name).map(|value| (origin, value));
            let Some((origin, value)) = given.or(written.remove(name)) else { continue };
            let value = match ADDRESSES.contains(&name) {
                true => self.proxies(&origin, name, &value),
                false => Some(value.trim().to_owned()),
            };
            self.config.env.extend(value.map(|value| (name.to_owned(), value)));
        }
    }

    fn proxies(&mut self, origin: &Origin, name: &str, list: &str) -> Option<String> {
        let mut kept = String::new();
        for item in list.split_inclusive(SEPARATORS) {
            let address = item.trim_end_matches(SEPARATORS);
            let is_host = name == "GOPROXY" && address.contains('.') && !address.contains("://");
            let scheme = if is_host { "https://" } else { "" };
            kept += &self.addresses(origin, name, &format!("{scheme}{}", address.trim()))?;
            kept += &item[address.len()..];
        }
        Some(kept)
    }
}

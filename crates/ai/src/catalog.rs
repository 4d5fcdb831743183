//! Prices and windows of well-known models, from a snapshot of genai-prices.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::Price;

/// Their models keep their price behind a gateway. Open models do not: they may run at home.
const CLOSED_MAKERS: [&str; 3] = ["anthropic", "openai", "google"];
const OPEN_MODELS: [&str; 2] = ["gpt-oss", "gemma"];

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../catalog.json")).expect("the bundled catalog is valid")
});

#[derive(Deserialize)]
struct Catalog {
    providers: Vec<Seller>,
}

#[derive(Deserialize)]
struct Seller {
    id: String,
    hosts: Vec<String>,
    models: Vec<Entry>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Entry {
    #[serde(default)]
    names: Vec<String>,
    #[serde(default)]
    prefixes: Vec<String>,
    pub context_window: Option<u64>,
    price: Price,
    long: Option<Tier>,
}

#[derive(Debug, Deserialize)]
struct Tier {
    above: u64,
    price: Price,
}

impl Entry {
    pub fn price(&self, input_tokens: u64) -> Price {
        let tier = self.long.as_ref().filter(|tier| input_tokens > tier.above);
        tier.map_or(self.price, |tier| tier.price)
    }
}

pub(crate) fn find(host: &str, model: &str) -> Option<&'static Entry> {
    let name = model.to_lowercase();
    let sellers = &CATALOG.providers;
    let entries: Vec<&Entry> = match sellers.iter().find(|s| s.hosts.iter().any(|h| h == host)) {
        Some(seller) => seller.models.iter().collect(),
        None if OPEN_MODELS.iter().any(|open| name.contains(open)) => return None,
        None => {
            let makers = sellers.iter().filter(|seller| CLOSED_MAKERS.contains(&&*seller.id));
            makers.flat_map(|seller| &seller.models).collect()
        }
    };
    let named = |name: &str| entries.iter().copied().find(|e| e.names.iter().any(|n| n == name));
    named(&name).or_else(|| named(undated(&name))).or_else(|| {
        let rules = entries.iter().flat_map(|e| e.prefixes.iter().map(move |prefix| (prefix, *e)));
        let matching = rules.filter(|(prefix, _)| name.starts_with(*prefix));
        matching.max_by_key(|(prefix, _)| prefix.len()).map(|(_, entry)| entry)
    })
}

/// `name` less a trailing `-latest`, `-20251001` or `-2025-10-01`.
fn undated(name: &str) -> &str {
    let is_date = |tail: &str| {
        tail.chars().all(|c| c.is_ascii_digit() || c == '-')
            && tail.chars().filter(char::is_ascii_digit).count() == 6
    };
    let dated = name.match_indices("-20").find(|(at, _)| is_date(&name[at + 3..]));
    dated.map_or(name.trim_end_matches("-latest"), |(at, _)| &name[..at])
}

//! Prices and windows of well-known models, from a snapshot of genai-prices.

use std::collections::HashMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use serde::Deserialize;

use crate::{Price, Provider};

/// Makers whose models are priced the same at any address, such as a gateway's. Open-weight models
/// are not, since they may be running on the user's own machine.
const CLOSED_MAKERS: [&str; 3] = ["anthropic", "openai", "google"];
const OPEN_MODELS: [&str; 4] = ["gpt-oss", "gemma", "distill", "gguf"];

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../catalog.json")).expect("the bundled catalog is valid")
});

#[derive(Deserialize)]
struct Catalog {
    /// Dollars per million tokens, by the name of an embedding model.
    embeddings: HashMap<String, f64>,
    providers: Vec<CatalogProvider>,
}

#[derive(Deserialize)]
struct CatalogProvider {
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
    /// Set where the rest of the window is kept for the reply.
    pub input_limit: Option<u64>,
    /// The limit to ask for, where the host's default is too short.
    pub output_limit: Option<u64>,
    #[serde(default)]
    pub text_only: bool,
    /// Oldest first. The first has no date.
    prices: Vec<Rates>,
}

/// A model's prices from one day on.
#[derive(Debug, Deserialize)]
struct Rates {
    from: Option<Date>,
    price: Price,
    long: Option<LongPrompt>,
    /// What each service tier multiplies the cost by.
    #[serde(default)]
    tiers: HashMap<String, f64>,
}

#[derive(Debug, Deserialize)]
struct LongPrompt {
    above: u64,
    price: Price,
}

impl Entry {
    pub fn price(&self, input_tokens: u64, day: Date) -> Price {
        let rates = self.rates(day);
        let long = rates.long.as_ref().filter(|long| input_tokens > long.above);
        long.map_or(rates.price, |long| long.price)
    }

    pub fn dearer_above(&self, day: Date) -> Option<u64> {
        self.rates(day).long.as_ref().map(|long| long.above)
    }

    pub fn tier_factor(&self, tier: &str, day: Date) -> Option<f64> {
        self.rates(day).tiers.get(tier).copied()
    }

    fn rates(&self, day: Date) -> &Rates {
        self.prices.iter().rfind(|rates| rates.from <= Some(day)).unwrap_or(&self.prices[0])
    }
}

/// Prices change at midnight UTC.
pub(crate) fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

/// The most that `tier` multiplies any model's cost by, if it ever raises one.
pub(crate) fn highest_surcharge(tier: &str, day: Date) -> Option<f64> {
    let factors = entries().filter_map(|entry| entry.tier_factor(tier, day));
    factors.filter(|factor| *factor > 1.0).reduce(f64::max)
}

pub(crate) fn find(host: &str, model: &str) -> Option<&'static Entry> {
    let name = model.to_lowercase();
    provider_at(host).and_then(|provider| named(provider.models.iter(), &name)).or_else(|| {
        let makers = CATALOG.providers.iter().filter(|it| CLOSED_MAKERS.contains(&&*it.id));
        named(makers.flat_map(|maker| &maker.models), base_name(&name)).filter(|_| !is_open(&name))
    })
}

/// The listed models from which an unlisted model's price is estimated: those of its line
/// (`claude-sonnet`), else of its brand (`claude`), else of its provider. Empty for a model that
/// may be running on the user's own machine.
pub(crate) fn family(provider: &Provider, model: &str) -> Vec<&'static Entry> {
    let name = model.to_lowercase();
    let name = base_name(&name);
    if !provider.is_public() && (is_open(name) || !is_closed(name)) {
        return Vec::new();
    }
    let sharing = |count: usize| {
        let is_related = |other: &String| {
            is_open(other) == is_open(name)
                && words(base_name(other)).take(count).eq(words(name).take(count))
        };
        let related: Vec<_> =
            entries().filter(|entry| entry.names.iter().any(is_related)).collect();
        Some(related).filter(|related| !related.is_empty())
    };
    let of_same_provider = || Some(provider_at(provider.host())?.models.iter().collect());
    sharing(2).or_else(|| sharing(1)).or_else(of_same_provider).unwrap_or_default()
}

impl Provider {
    /// What a million tokens cost with this embedding model, in US dollars. For an unlisted model
    /// at a public address it is the highest listed price.
    pub fn embedding_price(&self, model: &str) -> Option<f64> {
        let prices = &CATALOG.embeddings;
        let highest = || prices.values().copied().reduce(f64::max).filter(|_| self.is_public());
        prices.get(base_name(&model.to_lowercase())).copied().or_else(highest)
    }
}

/// `name` without what gateways put around it, as in `us.anthropic.claude-opus-5-v1:0`,
/// `anthropic/claude-opus-5` or `claude-opus-5@20260101`.
pub(crate) fn base_name(name: &str) -> &str {
    let name = name.rsplit('/').next().unwrap_or(name);
    let dotted = ["anthropic.", "openai."].iter().find_map(|maker| name.split_once(maker));
    let name = dotted.map_or(name, |(_, rest)| rest);
    name.split([':', '@']).next().unwrap_or(name).trim_end_matches("-v1")
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    CATALOG.providers.iter().flat_map(|provider| &provider.models)
}

fn provider_at(host: &str) -> Option<&'static CatalogProvider> {
    CATALOG.providers.iter().find(|provider| provider.hosts.iter().any(|known| known == host))
}

fn named(
    entries: impl Iterator<Item = &'static Entry> + Clone,
    name: &str,
) -> Option<&'static Entry> {
    let exactly = |name: &str| entries.clone().find(|e| e.names.iter().any(|n| n == name));
    exactly(name).or_else(|| exactly(undated(name))).or_else(|| {
        let rules = entries.clone().flat_map(|e| e.prefixes.iter().map(move |prefix| (prefix, e)));
        let matching = rules.filter(|(prefix, _)| name.starts_with(*prefix));
        matching.max_by_key(|(prefix, _)| prefix.len()).map(|(_, entry)| entry)
    })
}

pub(crate) fn is_open(name: &str) -> bool {
    OPEN_MODELS.iter().any(|open| name.contains(open))
}

/// Local servers often answer to `gpt-4` and `gpt-3.5-turbo`, so those do not count.
fn is_closed(name: &str) -> bool {
    let version = name.strip_prefix("gpt-").and_then(|rest| rest.chars().next());
    name.starts_with("claude-") || name.starts_with("gemini-") || matches!(version, Some('5'..='9'))
}

/// `claude` and `sonnet`, for `claude-sonnet-5-5`.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

/// `name` without a trailing `-latest`, `-20251001` or `-2025-10-01`.
fn undated(name: &str) -> &str {
    let is_date = |tail: &str| {
        tail.chars().all(|c| c.is_ascii_digit() || c == '-')
            && tail.chars().filter(char::is_ascii_digit).count() == 6
    };
    let dated = name.match_indices("-20").find(|(at, _)| is_date(&name[at + 3..]));
    dated.map_or(name.trim_end_matches("-latest"), |(at, _)| &name[..at])
}

// These are unit tests because no test server has a public address, or can set the date.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::Protocol;

    #[test]
    fn an_announced_price_applies_from_its_day() {
        let entry: Entry = serde_json::from_str(
            r#"{"prices": [{"price": {"input": 1}}, {"from": "2027-01-01", "price": {"input": 2}}]}"#,
        )
        .unwrap();
        let on = |day: &str| entry.price(0, day.parse().unwrap()).input.unwrap();
        assert_eq!(["2026-12-31", "2027-01-01", "2030-01-01"].map(on), [1.0, 2.0, 2.0]);
    }

    #[test]
    fn an_unlisted_embedding_model_has_a_price_only_at_a_public_address() {
        let at = |url| Provider::new("p", Protocol::Chat).with_base_url(url).unwrap();
        let (public, local) = (at("https://models.example.com"), at("http://localhost:8080"));
        let listed = local.embedding_price("openai/text-embedding-3-large");
        assert!(listed.is_some() && public.embedding_price("unheard-of") >= listed);
        assert_eq!(local.embedding_price("unheard-of"), None);
    }

    #[test]
    fn an_open_model_has_a_family_only_at_a_public_address() {
        for (url, model, has_family) in [
            ("https://models.example.com", "deepseek-ai/DeepSeek-V9", true),
            ("https://api.mistral.ai", "unheard-of", true),
            ("https://models.example.com", "unheard-of", false),
            ("http://192.168.1.5:8000", "deepseek-ai/DeepSeek-V9", false),
            ("http://gpu-box:8000", "gpt-oss-999b", false),
            ("http://localhost:8080", "gpt-4", false),
            ("http://localhost:8080", "claude-opus-distill-27b", false),
            ("http://localhost:4000", "gpt-9", true),
        ] {
            let provider = Provider::new("p", Protocol::Chat).with_base_url(url).unwrap();
            assert_eq!(!family(&provider, model).is_empty(), has_family, "{model} at {url}");
        }
    }
}

//! Tokens and what they cost.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// Token counts that mean the same for every provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// The whole prompt, its cached parts included.
    pub input_tokens: u64,
    /// Everything generated, reasoning included.
    pub output_tokens: u64,
    /// The part of the input that was read from the cache.
    pub cached_tokens: u64,
    /// The part of the input that was written to the cache.
    pub cache_write_tokens: u64,
    /// In US dollars; zero where no price is known.
    pub cost: f64,
    /// The server did not report all the tokens, so some were estimated from the text.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated_tokens: bool,
    /// The model or its service tier has no known price, so the highest of its kind was used.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub estimated_price: bool,
}

impl Usage {
    /// Whether `cost` rests on an estimate.
    pub fn is_estimated(&self) -> bool {
        self.cost > 0.0 && (self.estimated_tokens || self.estimated_price)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.cost += other.cost;
        self.estimated_tokens |= other.estimated_tokens;
        self.estimated_price |= other.estimated_price;
    }
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For input that no cache touched.
    pub input: Option<f64>,
    /// For output.
    pub output: Option<f64>,
    /// For input read from the cache; that of `input` if absent.
    pub cache_read: Option<f64>,
    /// For input written to the cache; that of `input` if absent.
    pub cache_write: Option<f64>,
}

impl Price {
    /// This price, with missing rates taken from `other`. Cache rates come from `other` only if the
    /// input rate does, since the two belong together.
    pub(crate) fn or(self, other: Self) -> Self {
        let cache = if self.input.is_some() { self } else { other };
        Self {
            input: self.input.or(other.input),
            output: self.output.or(other.output),
            cache_read: self.cache_read.or(cache.cache_read),
            cache_write: self.cache_write.or(cache.cache_write),
        }
    }

    pub(crate) fn cost(&self, usage: &Usage) -> f64 {
        let fresh = usage
            .input_tokens
            .saturating_sub(usage.cached_tokens)
            .saturating_sub(usage.cache_write_tokens);
        let lines = [
            (fresh, self.input),
            (usage.cached_tokens, self.cache_read.or(self.input)),
            (usage.cache_write_tokens, self.cache_write.or(self.input)),
            (usage.output_tokens, self.output),
        ];
        lines.iter().map(|(tokens, rate)| *tokens as f64 * rate.unwrap_or(0.0)).sum::<f64>() / 1e6
    }
}

//! What a model can be sent, and how long a reply it is asked for.

use crate::host::Host;
use crate::lineage::{Line, Lineage};
use crate::{Effort, Model, Protocol, catalog};

/// The protocols' names for the output limit.
pub(crate) const LIMIT_PARAMS: [&str; 4] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"];
const SHORT_REPLY: u64 = 8_192;
const LONG_REPLY: u64 = 32_000;
const LONG_THOUGHT: u64 = 64_000;

impl Model {
    /// Whether it can be shown images: unless its options or the catalog say that it cannot.
    pub fn takes_images(&self) -> bool {
        !self.options().text_only && !self.listed.is_some_and(|entry| entry.text_only)
    }

    /// The most tokens that a request may have, if the rest of its window is kept for the reply.
    /// `None` too if the options set the window.
    pub fn input_limit(&self) -> Option<u64> {
        self.listed.filter(|_| self.options().context_window.is_none())?.input_limit
    }

    /// The size of request, in tokens, above which every token costs more. `None` if there is no
    /// such size, or the options set the window or the price.
    pub fn dearer_above(&self) -> Option<u64> {
        let is_own = self.options().context_window.is_some() || self.options().price.is_some();
        self.listed.filter(|_| !is_own)?.dearer_above(catalog::today())
    }

    /// Whether it is Claude behind chat completions, where only some gateways can cache it.
    pub fn depends_on_gateway_to_cache(&self) -> bool {
        self.provider().protocol() == Protocol::Chat
            && matches!(Lineage::of(self).line, Line::Claude(_))
            && Host::of(self.provider()) != Host::OpenRouter
    }

    /// The limit on its reply. Unless the options set one, it is sent only where the server needs
    /// it, or where the server's own is too short for a file.
    pub(crate) fn output_limit(&self) -> Option<u64> {
        let options = self.options();
        options.max_tokens.or_else(|| {
            let usual = self.usual_output_limit()?;
            // Several servers count the limit against the window.
            let usual = self.stated_window().map_or(usual, |window| usual.min(window / 5).max(1));
            let thinking = options.params.get("thinking");
            let budget = thinking.and_then(|it| it["budget_tokens"].as_u64()).unwrap_or_default();
            Some(if budget >= usual { budget.saturating_add(usual) } else { usual })
        })
    }

    fn usual_output_limit(&self) -> Option<u64> {
        let lineage = Lineage::of(self);
        if self.provider().protocol() == Protocol::Anthropic {
            let thinks_long = self.options().effort >= Some(Effort::High);
            return Some(match lineage.line {
                Line::Claude(version) if version >= (4, 6) && thinks_long => LONG_THOUGHT,
                Line::Claude((3, ..7)) => SHORT_REPLY,
                _ if self.listed.is_some() || lineage.name.starts_with("claude-") => LONG_REPLY,
                _ => SHORT_REPLY,
            });
        }
        let listed = self.listed.and_then(|entry| entry.output_limit);
        match Host::of(self.provider()) {
            Host::Groq => listed.or(Some(SHORT_REPLY)),
            // Mistral's own models may fill their window, but those of other makers stop early.
            Host::Mistral if lineage.has(&["glm", "deepseek"]) => Some(LONG_REPLY),
            _ => None,
        }
    }
}

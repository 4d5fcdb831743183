//! Judges the replies of the live check, and names the fix for each failure.

use planck_ai::{Block, ErrorKind, Model, Protocol, Provider, Reply, Stop};
use planck_protocol::check::Area::Live;
use planck_protocol::check::Check;

use super::prompts::{COLOURS, TOOL, WORD};
use crate::doctor::models::{address_fix, key_fix};
use crate::text::truncate;

const QUOTED_CHARS: usize = 80;
const NO_IMAGES: &str = r#"if the model takes no images, give it "images": false in config.json"#;

/// Why a request has no reply.
pub(super) enum Failure {
    Budget(String),
    Request(planck_ai::Error),
}

impl Failure {
    pub fn is(&self, kind: ErrorKind) -> bool {
        matches!(self, Self::Request(error) if error.kind() == kind)
    }

    /// Not every server says that the image is why it refuses.
    pub fn may_be_of_image(&self) -> bool {
        self.is(ErrorKind::ImagesRefused) || self.is(ErrorKind::Rejected)
    }

    pub fn as_check(&self, name: &str, provider: &Provider, is_in_stack: bool) -> Check {
        let check = Check::failed(Live, name, self.text());
        let Self::Request(error) = self else { return check };
        check.clone().fix(match error.kind() {
            ErrorKind::Credentials => key_fix(provider),
            ErrorKind::Transient if error.is_unreachable() => address_fix(provider, is_in_stack),
            ErrorKind::Transient => "the provider is busy or failing; try again later",
            ErrorKind::ContextTooLong => "set the model's `context_window` to what the server has",
            // These errors name their own fix: to add credit, or to trust a certificate.
            kind if kind == ErrorKind::Quota || error.is_unreachable() => return check,
            _ => "check the model's `model` and `params`, and the provider's `type` and `base_url`",
        })
    }

    fn text(&self) -> String {
        match self {
            Self::Budget(why) => why.clone(),
            Self::Request(error) => error.to_string(),
        }
    }
}

/// `second` answers the result of the call in `first`.
pub(super) fn tool_call(first: &Reply, second: &Reply, had_examples: bool) -> Check {
    let failed = |detail: String| Check::failed(Live, "tool call", detail);
    let stronger = "choose a model that is trained to call tools. A local server must be set up \
                    for them too, as llama.cpp is by `--jinja`";
    let call = first.calls().find(|call| call.name == TOOL);
    match call.map(|call| call.arguments()) {
        None if first.stop == Stop::Length => {
            failed("the reply was cut off before any call".into())
                .fix("raise the model's `max_tokens`")
        }
        None => {
            failed(format!("it did not call the tool, and said {}", quote(first))).fix(stronger)
        }
        Some(Err(defect)) => failed(format!("it called the tool, but {defect}")).fix(stronger),
        Some(Ok(_)) if !says(second, WORD) => {
            failed(format!("it called the tool, but ignored the result and said {}", quote(second)))
                .fix(stronger)
        }
        Some(Ok(_)) if had_examples => {
            let detail = "it called the tool and used the result, but only after two worked \
                          examples. It may be too small for an agent's work";
            Check::ok(Live, "tool call", detail)
        }
        Some(Ok(_)) => Check::ok(Live, "tool call", "it called the tool, and used the result"),
    }
}

pub(super) fn image(outcome: &Result<Reply, Failure>) -> Check {
    let detail = match outcome {
        Ok(reply) if COLOURS.iter().all(|colour| says(reply, colour)) => {
            return Check::ok(Live, "image", "it named the colours of a picture");
        }
        Ok(reply) => format!("shown a yellow and blue picture, it said {}", quote(reply)),
        Err(failure) => failure.text(),
    };
    Check::failed(Live, "image", detail).fix(NO_IMAGES)
}

/// `second` is the outcome of the request that sent `first` back.
pub(super) fn reasoning(model: &Model, first: &Reply, second: &Result<Reply, Failure>) -> Check {
    // Only a block with a seal is sent back. Gemini puts the seal on the call.
    let is_sealed = |block: &Block| {
        matches!(
            block,
            Block::Thinking { seal: Some(_), .. }
                | Block::Text { seal: Some(_), .. }
                | Block::ToolCall { seal: Some(_), .. }
        )
    };
    let skipped = |why: &str| Check::not_applicable(Live, "reasoning", why);
    match second {
        _ if !first.blocks.iter().any(is_sealed) => match model.effort() {
            _ if !first.thinking().is_empty() => skipped("this server takes no reasoning back"),
            Some(effort) => skipped(&format!("at effort {effort} it gave none to send back")),
            None => skipped("it gave none to send back; if it can reason, try `--effort high`"),
        },
        Ok(_) => Check::ok(Live, "reasoning", "it was sent back, and accepted"),
        Err(failure) if failure.is(ErrorKind::ReasoningRefused) => {
            Check::failed(Live, "reasoning", failure.text()).fix(
                "a gateway must pass reasoning on unchanged, and to one account. Ask the maker \
                 directly, or set the model's `effort` to \"off\"",
            )
        }
        Err(_) => Check::failed(Live, "reasoning", "the request that sent it back failed"),
    }
}

pub(super) fn cache(model: &Model, cached_tokens: u64) -> Check {
    let (provider, miss) = (model.provider(), "the same prompt was not read from a cache");
    if cached_tokens > 0 {
        return Check::ok(Live, "cache", format!("{cached_tokens} tokens were read from it"));
    }
    if model.cost_of(1_000, 0) == 0.0 && !provider.is_public() {
        return Check::not_applicable(Live, "cache", "the server reports none, and input is free");
    }
    let is_claude = model.name().to_lowercase().contains("claude");
    Check::failed(Live, "cache", format!("{miss}, so each round may pay the full price")).fix(
        match provider.protocol() {
            Protocol::Anthropic => "have any gateway on the way pass `cache_control` on",
            _ if is_claude => "give the provider the `type` anthropic, which marks what to cache",
            _ => "try again, as this provider does not promise a hit. Have any gateway keep to one account",
        },
    )
}

fn says(reply: &Reply, word: &str) -> bool {
    reply.text().to_lowercase().contains(word)
}

fn quote(reply: &Reply) -> String {
    match (&reply.stop, reply.text().trim()) {
        (Stop::Refused(why), _) => format!("that it refuses ({why})"),
        (_, "") => "nothing".to_owned(),
        (_, text) => format!("{:?}", truncate(text, QUOTED_CHARS)),
    }
}

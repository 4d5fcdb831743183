//! The levels of effort that each model accepts, in OpenAI's words.

use crate::host::Host;
use crate::lineage::{Line, Lineage, Version};
use crate::{Effort, Protocol};

/// The level that switches reasoning off.
pub(super) const NONE: &str = "none";

/// The value to send for each [`Effort`], from `Off` to `Max`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Levels([&'static str; 5]);

impl Levels {
    /// What most servers take.
    pub const COMMON: Self = Self::between(NONE, "high");
    const ALWAYS_ON: Self = Self::between("low", "high");

    const fn between(least: &'static str, most: &'static str) -> Self {
        Self([least, "low", "medium", "high", most])
    }

    pub fn at(self, effort: Effort) -> &'static str {
        self.0[effort as usize]
    }
}

/// What is known of a model's reasoning.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Control {
    Adjustable(Levels),
    /// It does not reason, or cannot be told how much.
    Fixed,
    Unknown,
}

pub(super) fn control(model: &Lineage, host: Host, protocol: Protocol) -> Control {
    let levels = match (model.line, host) {
        (Line::Claude(version), _) => claude(model, version, protocol),
        (Line::Gpt(version), _) => gpt(model, version, protocol),
        (Line::OSeries | Line::GptOss, _) => Some(Levels::ALWAYS_ON),
        (Line::Gemini(version), _) => gemini(model, version, protocol),
        (Line::Grok(version), _) => grok(version),
        // Each host has its own terms for open models.
        (Line::Other, Host::DeepSeek) => deepseek(model),
        (Line::Other, Host::Groq) => groq(model),
        (Line::Other, Host::Mistral) => mistral(model),
        (Line::Other, _) => return Control::Unknown,
    };
    levels.map_or(Control::Fixed, Control::Adjustable)
}

fn claude(model: &Lineage, version: Version, protocol: Protocol) -> Option<Levels> {
    let is_native = protocol == Protocol::Anthropic;
    let can_stop = match version {
        _ if model.has(&["fable", "mythos"]) => false,
        (5, 5) => model.has(&["haiku"]) || (model.has(&["sonnet"]) && is_native),
        _ => version < (5, 5),
    };
    let most = if version >= (4, 6) { "max" } else { "high" };
    (version >= (3, 7)).then_some(Levels::between(if can_stop { NONE } else { "low" }, most))
}

fn gpt(model: &Lineage, version: Version, protocol: Protocol) -> Option<Levels> {
    if version < (5, 0) || model.has(&["chat"]) {
        return None;
    }
    let least = match version {
        (5, 0) if model.has(&["pro"]) => return None,
        (5, ..=5) if model.has(&["pro"]) => {
            return Some(Levels(["medium", "medium", "medium", "high", "xhigh"]));
        }
        (5, ..=2) if model.has(&["codex"]) => "low",
        (5, 0) => "minimal",
        (5, _) => NONE,
        (6, 0) if model.has(&["sol", "luna"]) => NONE,
        (6, 1) if model.has(&["terra"]) => NONE,
        _ => "low",
    };
    let most = match version {
        (5, ..=1) => "high",
        _ if version < (5, 6) || protocol == Protocol::Chat => "xhigh",
        _ => "max",
    };
    Some(Levels::between(least, most))
}

fn gemini(model: &Lineage, version: Version, protocol: Protocol) -> Option<Levels> {
    let is_pro = model.has(&["pro"]);
    let has_xhigh = model.has(&["hydrogen", "neon"]) && protocol == Protocol::Gemini;
    Some(match version {
        _ if version < (2, 5) || model.has(&["image", "banana"]) => return None,
        (2, _) if !is_pro => Levels::COMMON,
        (3, 0) if is_pro => Levels(["low", "low", "high", "high", "high"]),
        (3, ..=6) if !is_pro => Levels::between("minimal", "high"),
        _ if has_xhigh => Levels::between("low", "xhigh"),
        _ => Levels::ALWAYS_ON,
    })
}

fn grok(version: Version) -> Option<Levels> {
    match version {
        (4, 3) => Some(Levels::COMMON),
        // 4.20 came before 4.3.
        (4, 5..20) | (5.., _) => Some(Levels::ALWAYS_ON),
        _ => None,
    }
}

fn deepseek(model: &Lineage) -> Option<Levels> {
    (!model.has(&["chat", "reasoner"])).then_some(Levels([NONE, "low", "high", "high", "max"]))
}

fn groq(model: &Lineage) -> Option<Levels> {
    if model.name.starts_with("qwen3.8") {
        return Some(Levels::COMMON);
    }
    let on_or_off = Levels([NONE, "default", "default", "default", "default"]);
    model.name.starts_with("qwen3").then_some(on_or_off)
}

fn mistral(model: &Lineage) -> Option<Levels> {
    let is_any = |starts: &[&str]| starts.iter().any(|start| model.name.starts_with(start));
    // Snapshots are named by year and month, and those before 2026 do not reason.
    let is_old = ["-23", "-24", "-25"].iter().any(|year| model.name.contains(year));
    if is_old {
        None
    } else if is_any(&["mistral-medium", "mistral-small-", "magistral"]) {
        Some(Levels([NONE, "high", "high", "high", "high"]))
    } else if is_any(&["mistral-large-4", "mistral-large-latest"]) {
        Some(Levels::ALWAYS_ON)
    } else if is_any(&["zai-glm", "glm"]) {
        Some(Levels(["low", "low", "high", "high", "high"]))
    } else {
        is_any(&["deepseek"]).then_some(Levels([NONE, "low", "high", "high", "xhigh"]))
    }
}

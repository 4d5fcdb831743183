//! Gives way when a server refuses something that Planck added to a request unasked.
//!
//! No table can know every gateway, account and new model. So an optional field that a refusal
//! names is left out, and the request is sent again. What the user wrote in `params` is never
//! touched.

use serde_json::{Map, Value};

use crate::limits::LIMIT_PARAMS;
use crate::{Error, ErrorKind, Model};

/// A shorter reply is of no use, so the conversation must shrink instead.
const MIN_OUTPUT: u64 = 1_024;

/// A field that a request can do without.
#[derive(Debug, PartialEq)]
struct Optional {
    /// The keys that lead to it. An array on the way stands for each of its items.
    path: &'static [&'static str],
    /// How refusals name it, in lower case.
    names: &'static [&'static str],
}

const fn optional(path: &'static [&'static str], names: &'static [&'static str]) -> Optional {
    Optional { path, names }
}

/// A part comes before the whole, so that as little as possible is given up.
const OPTIONAL: [Optional; 14] = [
    optional(&["tools", "eager_input_streaming"], &["eager_input_streaming"]),
    optional(&["stream_options"], &["stream_options"]),
    optional(&["cache_control"], &["cache_control"]),
    optional(&["prompt_cache_key"], &["prompt_cache_key"]),
    optional(&["session_id"], &["session_id"]),
    optional(&["reasoning", "summary"], &["summary", "summaries"]),
    optional(&["reasoning"], &["reasoning", "thinking"]),
    optional(&["reasoning_effort"], &["effort", "support thinking", "think value"]),
    optional(&["messages", "reasoning"], &["reasoning"]),
    optional(&["messages", "reasoning_content"], &["reasoning_content"]),
    optional(&["output_config"], &["output_config", "effort"]),
    optional(&["thinking", "display"], &["display"]),
    optional(&["thinking"], &["thinking"]),
    optional(&["generationConfig", "thinkingConfig"], &["thinking"]),
];

/// What has been given up for one model.
#[derive(Clone, Debug, Default)]
pub(crate) struct Concessions {
    omitted: Vec<&'static Optional>,
    /// The most tokens that the account may ask for at once, the output limit included.
    allowance: Option<u64>,
}

impl Concessions {
    pub fn is_empty(&self) -> bool {
        self.omitted.is_empty() && self.allowance.is_none()
    }

    /// `body` as the server has accepted it before. `input` estimates its tokens.
    pub fn apply(&self, body: Vec<u8>, input: u64) -> Vec<u8> {
        if self.is_empty() {
            return body;
        }
        let Ok(mut fields) = serde_json::from_slice::<Value>(&body) else { return body };
        for field in &self.omitted {
            remove(&mut fields, field.path);
        }
        if let Some(allowance) = self.allowance {
            lower_limit(&mut fields, |_| Some(allowance.saturating_sub(input).max(MIN_OUTPUT)));
        }
        fields.to_string().into()
    }

    /// Changes `body` to avoid `error`, and says how. `None` if nothing of ours is at fault.
    pub fn give_way(&mut self, body: &mut Value, error: &Error, model: &Model) -> Option<String> {
        let (options, said) = (model.options(), error.message.to_lowercase());
        let is_ours = |name: &str| !has_key(&options.params, name);
        if let Some((allowed, requested)) = over_allowance(&said) {
            let is_our_limit =
                options.max_tokens.is_none() && LIMIT_PARAMS.into_iter().all(is_ours);
            // At least a tenth, so that a server which is never content is not asked for ever.
            let fitting = |limit: u64| limit.checked_sub((requested - allowed).max(limit / 10));
            let limit = lower_limit(body, |limit| {
                fitting(limit).filter(|limit| is_our_limit && *limit >= MIN_OUTPUT)
            })?;
            self.allowance = Some(allowed);
            return Some(format!("with a reply of at most {limit} tokens"));
        }
        // Claude with a budget cannot go on thinking in a turn whose thinking has been dropped. The
        // next turn can think again, so this is not remembered.
        if said.contains("must start with a thinking block") {
            // `reasoning` is OpenRouter's name for it.
            let mut names = ["thinking", "reasoning"].into_iter();
            let name = names.find(|&name| is_ours(name) && remove(body, &[name]))?;
            return Some(format!("without `{name}`"));
        }
        // llama.cpp answers 500 when a chat template refuses the effort.
        let is_refusal = (error.kind == ErrorKind::Rejected && error.is_bad_request())
            || (error.status == Some(500) && said.contains("effort"));
        let field = OPTIONAL.iter().filter(|_| is_refusal).find(|field| {
            field.names.iter().any(|name| said.contains(name))
                && field.path.last().is_some_and(|name| is_ours(name))
                && remove(body, field.path)
        })?;
        self.omitted.push(field);
        Some(format!("without `{}`", field.path.join(".")))
    }
}

fn has_key(fields: &Map<String, Value>, name: &str) -> bool {
    fields.contains_key(name)
        || fields.values().filter_map(Value::as_object).any(|inner| has_key(inner, name))
}

/// Returns whether the field was there.
fn remove(value: &mut Value, path: &[&str]) -> bool {
    match (value, path) {
        (Value::Array(items), _) => {
            items.iter_mut().map(|item| usize::from(remove(item, path))).sum::<usize>() > 0
        }
        (Value::Object(fields), [name]) => fields.shift_remove(*name).is_some(),
        (Value::Object(fields), [name, rest @ ..]) => {
            fields.get_mut(*name).is_some_and(|inner| remove(inner, rest))
        }
        _ => false,
    }
}

/// Lowers the output limit to what `to` makes of it, and returns the new limit.
fn lower_limit(body: &mut Value, to: impl FnOnce(u64) -> Option<u64>) -> Option<u64> {
    let name = LIMIT_PARAMS.into_iter().find(|name| body[name].is_u64())?;
    let limit = body[name].as_u64()?;
    let lowered = to(limit)?.min(limit);
    body[name] = lowered.into();
    Some(lowered)
}

/// The two numbers of "Request too large ... Limit 8000, Requested 32979". Groq counts the output
/// limit against an account's tokens a minute, before anything is generated.
fn over_allowance(said: &str) -> Option<(u64, u64)> {
    let (_, rest) = said.split_once("request too large")?;
    let after = |label: &str| {
        let (_, rest) = rest.split_once(label)?;
        rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u64>().ok()
    };
    after("limit ").zip(after("requested ")).filter(|(allowed, requested)| requested > allowed)
}

//! The signatures and ids that the server hands out.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::Value;

/// Unique in the process, since one conversation may move between servers.
pub(crate) fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}{:012}", NEXT.fetch_add(1, Ordering::Relaxed))
}

#[derive(Default)]
pub(crate) struct Seals {
    issued: HashMap<String, Seal>,
    /// Raw replies by model. They are not parsed, so what their signatures cover is unknown.
    raw: HashMap<String, String>,
}

struct Seal {
    model: String,
    text: String,
    context: Value,
}

pub(crate) enum Verdict<'a> {
    /// Issued for this model and text, in this context, which each protocol judges its own way.
    Issued(&'a Value),
    FromRawReply,
    Forged,
}

impl Seals {
    pub fn issue(&mut self, model: &str, text: &str, context: Value) -> String {
        // Sixteen characters of the base64 alphabet, as Gemini's must decode.
        let signature = fresh_id("seal");
        let seal = Seal { model: model.into(), text: text.into(), context };
        self.issued.insert(signature.clone(), seal);
        signature
    }

    pub fn note_raw_reply(&mut self, model: &str, sse: &[u8]) {
        self.raw.entry(model.into()).or_default().push_str(&String::from_utf8_lossy(sse));
    }

    pub fn verify(&self, signature: &str, model: &str, text: &str) -> Verdict<'_> {
        let in_raw = |sse: &String| sse.contains(&format!("\"{signature}\""));
        match self.issued.get(signature) {
            Some(seal) if seal.model == model && seal.text == text => {
                Verdict::Issued(&seal.context)
            }
            None if !signature.is_empty() && self.raw.get(model).is_some_and(in_raw) => {
                Verdict::FromRawReply
            }
            _ => Verdict::Forged,
        }
    }
}

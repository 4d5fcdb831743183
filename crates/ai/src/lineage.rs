//! Tells a model's line and generation from its name, so that a successor which the catalog lacks
//! is treated like the newest model that is known.

use crate::{Model, catalog};

/// The major and minor number.
pub(crate) type Version = (u32, u32);

/// For an alias that follows the newest model, such as `gemini-flash-latest`.
const NEWEST: Version = (u32::MAX, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Line {
    Claude(Version),
    Gpt(Version),
    /// OpenAI's o1, o3 and o4.
    OSeries,
    GptOss,
    Gemini(Version),
    Grok(Version),
    Other,
}

pub(crate) struct Lineage {
    pub line: Line,
    /// In lower case, without what gateways put around it.
    pub name: String,
}

impl Lineage {
    pub fn of(model: &Model) -> Self {
        let name = catalog::base_name(&model.name().to_lowercase()).to_owned();
        let line = match (name.split('-').next().unwrap_or_default(), version(&name)) {
            _ if name.starts_with("gpt-oss") => Line::GptOss,
            _ if catalog::is_open(&name) => Line::Other,
            ("o1" | "o3" | "o4", _) => Line::OSeries,
            // Azure's spelling of 3.5.
            ("gpt", Some((35, _))) => Line::Gpt((3, 5)),
            ("gpt", Some(version)) => Line::Gpt(version),
            ("claude", Some(version)) => Line::Claude(version),
            ("gemini", Some(version)) => Line::Gemini(version),
            ("grok", Some(version)) => Line::Grok(version),
            _ => Line::Other,
        };
        Self { line, name }
    }

    /// Whether its name has any of these parts, as `gpt-5.2-pro` has `pro`.
    pub fn has(&self, parts: &[&str]) -> bool {
        self.name.split('-').any(|part| parts.contains(&part))
    }

    /// Whether it is one of OpenAI's own models that reason.
    pub fn is_openai_reasoner(&self) -> bool {
        matches!(self.line, Line::Gpt((5.., _)) | Line::OSeries)
    }
}

/// `(4, 5)` for `claude-haiku-4-5` or `gpt-4.5`, and `(4, 0)` for `gpt-4o` or `gpt-4-0613`.
fn version(name: &str) -> Option<Version> {
    let mut parts =
        name.split(['-', '.']).skip_while(|part| !part.starts_with(|c: char| c.is_ascii_digit()));
    let Some(first) = parts.next() else { return name.ends_with("-latest").then_some(NEWEST) };
    let number = |digits: &str| digits.parse().ok().filter(|_| digits.len() <= 2);
    Some((number(first.trim_end_matches('o'))?, parts.next().and_then(number).unwrap_or(0)))
}

//! Why a document gave no text, and what a model can do about it.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::Unreadable;
use super::tika::TikaFailure;

const MAX_DETAIL_CHARS: usize = 160;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExtractError {
    NotADocument,
    TooLarge,
    Encrypted,
    Corrupt(String),
    ImageOnly,
    /// Completes "it is ...".
    NeedsTika(String),
    /// Completes "reading it takes more than ...".
    Excessive(String),
    /// The extractor failed, and the document may be fine.
    Stopped(String),
}

impl ExtractError {
    /// Shortens `detail`, since a parser's error may quote any amount of the document.
    pub fn corrupt(detail: impl Display) -> Self {
        let detail = detail.to_string();
        Self::Corrupt(detail.lines().next().unwrap_or("").chars().take(MAX_DETAIL_CHARS).collect())
    }

    pub fn explain(&self, tika_failure: Option<&TikaFailure>) -> Unreadable {
        let tika = |can: &str| match tika_failure {
            None => format!("A Tika server {can}: ask the user to set TIKA_URL"),
            Some(failure) if failure.is_permanent() => {
                format!("{failure}. Ask for a copy in another form")
            }
            Some(failure) => format!("That needs Tika, but {failure}. Try again later"),
        };
        let reason = match self {
            Self::NotADocument => "it is not a PDF or an office document".to_owned(),
            Self::TooLarge => {
                "it is over 100 MB, the limit for a document. Split it, such as with bash"
                    .to_owned()
            }
            Self::Encrypted => "it is encrypted. Ask for a copy without the password".to_owned(),
            Self::Corrupt(detail) => {
                format!("it is corrupt or cut short ({detail}). Get another copy")
            }
            Self::ImageOnly => {
                format!("it has only images and no text, like a scan. {}", tika("can do OCR"))
            }
            Self::NeedsTika(what) => format!("it is {what}. {}", tika("can read it")),
            Self::Excessive(limit) => {
                format!("reading it takes more than {limit}. Split it, or ask for a simpler copy")
            }
            Self::Stopped(why) => format!("{why}. Try again"),
        };
        let is_permanent = match self {
            Self::Stopped(_) => false,
            Self::Encrypted => true,
            _ => tika_failure.is_none_or(TikaFailure::is_permanent),
        };
        Unreadable { reason, is_permanent }
    }
}

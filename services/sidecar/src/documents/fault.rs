//! Why a document gave no text, and what a model can do about it.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::Unreadable;
use super::tika::Miss;

const MAX_DETAIL_CHARS: usize = 160;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    NotADocument,
    TooLarge,
    Encrypted,
    Corrupt(String),
    ImageOnly,
    /// Completes "it is ...".
    NeedsTika(String),
    /// Completes "reading it takes more than ...".
    Excessive(String),
    /// Nothing is known to be wrong with the document.
    Stopped(String),
}

impl Fault {
    /// A parser's error may quote any amount of the document.
    pub fn corrupt(detail: impl Display) -> Self {
        let detail = detail.to_string();
        Self::Corrupt(detail.lines().next().unwrap_or("").chars().take(MAX_DETAIL_CHARS).collect())
    }

    pub fn explain(&self, tika_miss: Option<&Miss>) -> Unreadable {
        let tika = |can: &str| match tika_miss {
            None => format!("A Tika server {can}: ask the user to set TIKA_URL"),
            Some(miss) if miss.is_lasting() => format!("{miss}. Ask for a copy in another form"),
            Some(miss) => format!("That needs Tika, but {miss}. Try again later"),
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
        let lasting = match self {
            Self::Stopped(_) => false,
            Self::Encrypted => true,
            _ => tika_miss.is_none_or(Miss::is_lasting),
        };
        Unreadable { reason, lasting }
    }
}

//! What a person gives the lead.

use planck_ai::Image;
use serde::{Deserialize, Serialize};

use crate::record::Words;

/// A prompt with files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// What the person typed.
    pub text: String,
    /// The lead is told their paths.
    pub attachments: Vec<Attachment>,
    /// The content of those that are images, which the lead is shown.
    pub images: Vec<Image>,
    /// A team takes only the first prompt with each key, and gives [`Prompt::REPEATED`] as the id of
    /// the others. The key is stored with the prompt, so this holds across restarts.
    pub key: Option<String>,
}

/// A file that goes with a prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// Where `read` finds it.
    pub path: String,
    /// What a person knows it as.
    pub name: String,
    /// Whether it is a picture that a model can be shown.
    pub image: bool,
}

impl Attachment {
    /// The file at `path`, under the last part of that.
    pub fn new(path: &str, image: bool) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path).to_owned();
        Self { path: path.to_owned(), name, image }
    }
}

impl Prompt {
    /// The id of a prompt that was not taken, because one with its key had been.
    pub const REPEATED: &str = "repeated";

    /// Words alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(crate) fn words(&self) -> Words {
        let files = self.attachments.iter().map(|file| format!("[Attached: `{}`]", file.path));
        let heading = Some(files.collect::<Vec<_>>().join("\n")).filter(|lines| !lines.is_empty());
        let (text, attachments) = (self.text.clone(), self.attachments.clone());
        Words { from: None, heading, text, is_task: true, attachments }
    }
}

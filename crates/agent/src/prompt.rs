//! A person's prompt to the lead.

use planck_ai::Image;
use serde::{Deserialize, Serialize};

use crate::record::InputMessage;

/// A prompt with files.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Prompt {
    /// What the person typed.
    pub text: String,
    /// The attached files. The lead is told their paths.
    pub attachments: Vec<Attachment>,
    /// The content of the attachments that are images, which the lead is shown.
    pub images: Vec<Image>,
    /// Whether an MCP server wrote the text, as one of its prompts.
    pub is_from_server: bool,
    /// An idempotency key. A team accepts only the first prompt with each key, and returns
    /// [`Prompt::REPEATED`] as the id of the others. The key is stored, so this holds across
    /// restarts.
    pub key: Option<String>,
}

/// A file that goes with a prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// The path at which the `read` tool finds it.
    pub path: String,
    /// The name to show to people.
    pub name: String,
    /// Whether it is a picture that a model can be shown.
    pub image: bool,
}

impl Attachment {
    /// The file at `path`, named after the last part of that path.
    pub fn new(path: &str, image: bool) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path).to_owned();
        Self { path: path.to_owned(), name, image }
    }
}

impl Prompt {
    /// The id returned for a prompt that was ignored because its key had been used.
    pub const REPEATED: &str = "repeated";

    /// A prompt of text alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(crate) fn message(&self) -> InputMessage {
        let files = self.attachments.iter().map(|file| format!("[Attached: `{}`]", file.path));
        let heading = Some(files.collect::<Vec<_>>().join("\n")).filter(|lines| !lines.is_empty());
        let (text, attachments) = (self.text.clone(), self.attachments.clone());
        InputMessage {
            from: None,
            heading,
            text,
            is_task: true,
            attachments,
            is_from_server: self.is_from_server,
            ..InputMessage::default()
        }
    }
}

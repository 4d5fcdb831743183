//! The changes that the server makes to an open page. `assets/chat/patches.js` applies them.

use serde::Serialize;

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Patch {
    /// The element with this id gets this content.
    Fill { id: &'static str, html: String },
    /// Each element replaces the one with the same id in the transcript, or is appended if it is
    /// new.
    Put { html: String },
    /// More of the draft's thinking, or if `whole`, all of it.
    Think { text: String, whole: bool },
    /// Replaces the draft's blocks, starting at index `from`.
    Blocks { from: usize, html: String },
    /// Replaces the runs of lines in the draft's final code block, starting at index `from`.
    Runs { from: usize, html: String },
    /// Text to append to the draft's last block. It stays unformatted until that block is sent
    /// again.
    Raw { text: String },
    /// The draft is now the stored reply with this id.
    Settle { id: String },
    /// Removes the draft.
    Discard,
    /// Reloads the page, because its scripts are out of date or its session is gone.
    Reload,
}

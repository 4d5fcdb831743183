//! The changes that the server makes to an open page. `assets/chat/patches.js` applies them.

use serde::Serialize;

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Patch {
    /// The element with this id gets this content.
    Fill { id: &'static str, html: String },
    /// Each element updates the one with its id in the transcript, or joins it at the end.
    Put { html: String },
    /// More of the draft's thinking, or if `whole`, all of it.
    Think { text: String, whole: bool },
    /// The draft's blocks from the one with the index `from` on.
    Blocks { from: usize, html: String },
    /// The runs of the code block that ends the draft, from the one with the index `from` on.
    Runs { from: usize, html: String },
    /// More of the draft's last block, to be shown as it is until that is sent again.
    Raw { text: String },
    /// The draft is now the stored reply with this id.
    Settle { id: String },
    /// The draft is void.
    Discard,
    /// The page is of another version, or its session is gone.
    Reload,
}

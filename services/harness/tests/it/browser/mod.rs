//! The web page: as the server renders it, and in headless Chromium.

mod composing;
mod driver;
mod hostile;
mod puppets;
mod reconnects;
pub mod rendering;
mod sessions;
mod team;

pub use driver::Browser;

use crate::support::*;

/// A logged-in browser at the page of this session.
pub async fn visit(server: &Server, session: &str) -> Browser {
    let browser = Browser::open(server.link.as_str()).await;
    browser.go(&address(server, session)).await;
    browser
}

fn address(server: &Server, session: &str) -> String {
    server.link.join(&format!("/sessions/{session}")).unwrap().into()
}

fn text_of(selector: &str) -> String {
    format!("document.querySelector({}).textContent", json!(selector))
}

impl Browser {
    /// Sends a message, and waits until the page knows that it is stored.
    pub async fn say(&self, text: &str) {
        self.enter("#prompt", text).await;
        self.holds("").await;
    }

    /// Waits until the message box has exactly this text.
    pub async fn holds(&self, text: &str) {
        self.wait(&format!("document.querySelector('#prompt').value == {}", json!(text))).await;
    }

    /// Waits until a stored reply has this text, and the team is at rest.
    pub async fn rests_after(&self, text: &str) {
        self.shows(".reply:not(#draft)", text).await;
        self.counts("#busy, #draft", 0).await;
    }

    /// Presses keys, wherever the focus is.
    async fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| {
            ["keyDown", "keyUp"].map(|stroke| json!({"type": stroke, "value": key}))
        });
        let keyboard = json!({"type": "key", "id": "keys", "actions": strokes.collect::<Vec<_>>()});
        self.post("/actions", json!({"actions": [keyboard]})).await;
    }
}

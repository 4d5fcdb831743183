//! What a person does to the board, in a browser.

use crate::browser::Browser;
use crate::support::*;

pub const SHIFT: char = '\u{e008}';
pub const ESCAPE: &str = "\u{e00c}";
pub const LEFT: &str = "\u{e012}";
pub const UP: &str = "\u{e013}";
pub const RIGHT: &str = "\u{e014}";
pub const DOWN: &str = "\u{e015}";
pub const DELETE: &str = "\u{e017}";

pub fn card(id: &str) -> String {
    format!(".card[data-id='{id}']")
}

pub fn column(status: &str) -> String {
    format!(".column[data-status={status}]")
}

impl Browser {
    /// Logged in, at the board's page, and inside its frame.
    pub async fn at_board(server: &Server) -> Self {
        let browser = Self::open(server.link.as_str()).await;
        browser.go(server.link.join("/board").unwrap().as_str()).await;
        browser.enter_board().await;
        browser
    }

    pub async fn enter_board(&self) {
        self.enter_frame().await;
        self.counts("#columns:not([aria-busy])", 1).await;
    }

    pub async fn leave_frame(&self) {
        self.post("/frame", json!({"id": null})).await;
    }

    pub async fn sees_in(&self, status: &str, id: &str) {
        self.counts(&format!("{} {}", column(status), card(id)), 1).await;
    }

    pub async fn has_focus_on(&self, selector: &str) {
        self.wait(&format!("document.activeElement.closest({}) != null", json!(selector))).await;
    }

    /// Presses a key wherever the focus is, with the keys before it held down.
    pub async fn strike(&self, keys: &str) {
        let stroke = |kind: &str, key| json!({"type": kind, "value": key});
        let downs = keys.chars().map(|key| stroke("keyDown", key));
        let strokes: Value =
            downs.chain(keys.chars().rev().map(|it| stroke("keyUp", it))).collect();
        self.post(
            "/actions",
            json!({"actions": [{"type": "key", "id": "keys", "actions": strokes}]}),
        )
        .await;
    }

    /// Presses the mouse on this, and moves it a little.
    pub async fn lift(&self, selector: &str) {
        let nudge = json!({"type": "pointerMove", "origin": "pointer", "x": 0, "y": 10});
        self.mouse(
            json!([self.reach(selector).await, {"type": "pointerDown", "button": 0}, nudge]),
        )
        .await;
        self.counts(".ghost", 1).await;
    }

    pub async fn drop_on(&self, selector: &str) {
        self.mouse(json!([self.reach(selector).await, {"type": "pointerUp", "button": 0}])).await;
    }

    /// With a finger, to `across` of the way along the bottom of the screen.
    pub async fn swipe_down(&self, selector: &str, across: f64) {
        let from = format!("document.querySelector({}).getBoundingClientRect()", json!(selector));
        let way = format!(
            "[innerWidth * {across} - from.x - from.width / 2, innerHeight - 30 - from.y - from.height / 2]"
        );
        let third =
            self.eval(&format!("((from) => {way}.map((it) => Math.round(it / 3)))({from})")).await;
        let step =
            json!({"type": "pointerMove", "origin": "pointer", "x": third[0], "y": third[1]});
        let steps = json!([self.reach(selector).await, {"type": "pointerDown", "button": 0}, step, step, step, {"type": "pointerUp", "button": 0}]);
        let finger = json!({"type": "pointer", "id": "finger", "parameters": {"pointerType": "touch"}, "actions": steps});
        self.post("/actions", json!({"actions": [finger]})).await;
    }

    async fn reach(&self, selector: &str) -> Value {
        let origin =
            self.post("/element", json!({"using": "css selector", "value": selector})).await;
        json!({"type": "pointerMove", "origin": origin, "x": 0, "y": 0})
    }

    async fn mouse(&self, steps: Value) {
        self.post(
            "/actions",
            json!({"actions": [{"type": "pointer", "id": "mouse", "actions": steps}]}),
        )
        .await;
    }
}

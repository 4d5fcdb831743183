//! How fast a long session opens in the page, and how smoothly a reply streams into it.
//!
//! Run with `cargo bench -p planck --bench page`. It needs Chromium and chromedriver.

// It borrows the tests' helpers, and needs only some.
#![allow(dead_code, unused_imports, clippy::unwrap_used)]

#[path = "../../tests/it/browser/driver.rs"]
mod driver;
#[path = "../../tests/it/browser/puppets.rs"]
mod puppets;
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::time::Duration;

use driver::Browser;
use puppets::Puppet;
use support::*;

/// Each is a prompt, nine calls with their results, and an answer.
const TURNS: usize = 100;
const LOADS: usize = 11;
const REPLY_BYTES: usize = 40_000;
/// About 1,000 tokens a second.
const PIECE_BYTES: usize = 40;
const PIECE_GAP: Duration = Duration::from_millis(10);

const CODE: &str = "    let total = items.iter().map(|item| item.price * 2).sum(); // why\n";
const PROSE: &str = "The **parser** reads `input` once, and keeps [a note](https://example.invalid) \
    of each place.\n\n- one point\n- another point\n\n";

/// Notes when the frame after the scripts have run is drawn, and counts the stream's bytes.
const PROBE: &str = "addEventListener('DOMContentLoaded', () => requestAnimationFrame(() => \
        setTimeout(() => window.shownAt = performance.now()))); \
    window.streamed = 0; \
    window.EventSource = class extends EventSource { constructor(url) { super(url); \
        this.addEventListener('message', ({ data }) => window.streamed += data.length) } }";
const WATCH_FRAMES: &str = "(() => { const gaps = window.gaps = []; let last; window.streamed = 0; \
    const tick = (now) => { if (last) gaps.push(now - last); last = now; \
        if (window.gaps == gaps) requestAnimationFrame(tick) }; requestAnimationFrame(tick) })()";

#[tokio::main]
async fn main() {
    let model = ScriptedModel::serve(|request| match request.replies() % 10 {
        9 => says(&format!("{}```rust\n{}```", PROSE.repeat(4), CODE.repeat(12))),
        round => calls("read", json!({"path": "notes.rs", "offset": round + 1})),
    })
    .await;
    let (project, mut puppet) = (Project::new(&model), Puppet::start().await);
    project.write("notes.rs", CODE.repeat(40));
    let server = project.serve().await;
    let mut chat = server.chat().await;
    for turn in 1..=TURNS {
        chat.ask(&format!("Look at the notes, for time number {turn}.")).await;
        if turn % 4 == 2 {
            chat.ask("/clear").await;
        }
    }
    let browser = Browser::open(server.link.as_str()).await;
    browser.devtools("Page.addScriptToEvaluateOnNewDocument", json!({"source": PROBE})).await;
    let address = server.link.join(&format!("/sessions/{}", chat.id)).unwrap();
    println!("A session of over {} messages", TURNS * 20);
    open(&browser, address.as_str(), "empty").await;
    open(&browser, address.as_str(), "warm").await;

    puppet.join(&project);
    chat.ask("/model puppet").await;
    for (shape, opening, piece) in [("prose", "", PROSE), ("one code block", "```rust\n", CODE)] {
        chat.prompt("Go on.").await;
        let reply = opening.to_owned() + &piece.repeat(REPLY_BYTES / piece.len());
        stream(&browser, &mut puppet, shape, &reply).await;
    }
    browser.assert_no_errors("bench").await;
}

async fn open(browser: &Browser, address: &str, cache: &str) {
    let sizes =
        "performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), 0)";
    let (mut times, mut bytes) = (Vec::new(), 0.0);
    for _ in 0..LOADS {
        if cache == "empty" {
            browser.devtools("Network.clearBrowserCache", json!({})).await;
        }
        browser.go(address).await;
        browser.wait("shownAt > 0 && scroller.scrollTop > 0 && streamed > 0").await;
        times.push(number(browser, "shownAt").await);
        bytes = number(browser, &format!("{sizes} + streamed")).await;
    }
    let (median, kilobytes) = (percentile(&mut times, 50), bytes / 1e3);
    println!("  Opens, {cache} cache: median {median:.0} ms, {kilobytes:.1} KB transferred");
}

async fn stream(browser: &Browser, puppet: &mut Puppet, shape: &str, reply: &str) {
    let voice = puppet.asked().await;
    browser.counts("#busy", 1).await;
    browser.eval(WATCH_FRAMES).await;
    let mut pace = tokio::time::interval(PIECE_GAP);
    for piece in reply.as_bytes().chunks(PIECE_BYTES) {
        pace.tick().await;
        voice.say(std::str::from_utf8(piece).unwrap());
    }
    voice.finish();
    browser.counts("#busy, #draft", 0).await;
    let mut gaps: Vec<f64> = serde_json::from_value(browser.eval("gaps").await).unwrap();
    let [median, high, worst] = [50, 99, 100].map(|rank| percentile(&mut gaps, rank));
    let sent = number(browser, "streamed").await / 1e3;
    println!(
        "  Streams {} KB of {shape}: between frames, median {median:.1} ms, 99th percentile \
         {high:.1} ms, worst {worst:.1} ms; {sent:.0} KB sent",
        REPLY_BYTES / 1_000
    );
}

async fn number(browser: &Browser, expression: &str) -> f64 {
    browser.eval(expression).await.as_f64().unwrap()
}

fn percentile(values: &mut [f64], rank: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) * rank / 100]
}

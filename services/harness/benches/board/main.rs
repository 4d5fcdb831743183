//! How a board of 2,000 cards opens and responds.
//!
//! Run with `cargo bench -p planck --bench board`. It needs Chromium and chromedriver.

// It borrows the tests' helpers, and needs only some.
#![allow(dead_code, unused_imports, clippy::unwrap_used)]

#[path = "../../tests/it/browser/driver.rs"]
mod browser;
#[path = "../../tests/it/board/gestures.rs"]
mod gestures;
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::time::Instant;

use browser::Browser;
use reqwest::Method;
use support::*;

const CARDS: usize = 2_000;
const RUNS: usize = 11;

/// Each gives the milliseconds until the frame after its effect is drawn.
const MOVE: &str = "const title = document.querySelector('[data-status=open] .title'); \
    const moved = `[data-status=in_progress] [data-id='${title.parentElement.dataset.id}']`; \
    title.dispatchEvent(new KeyboardEvent('keydown', { key: 'ArrowRight', shiftKey: true, bubbles: true })); \
    const isDone = () => document.querySelector(moved);";
const FILTER: &str = "const box = document.querySelector('#filter'); box.value = box.value ? '' : '7'; \
    box.dispatchEvent(new Event('input')); const isDone = () => true;";

#[tokio::main]
async fn main() {
    let project = Project::bare();
    let server = project.serve().await;
    let jsonl: String = (0..CARDS).map(|number| format!("{}\n", bead(number))).collect();
    println!("{CARDS} cards, {} KB of JSONL; medians of {RUNS}", jsonl.len() / 1_000);
    let started = Instant::now();
    let import = server.request(Method::POST, "/api/board/import").body(jsonl).send().await;
    import.unwrap().error_for_status().unwrap();
    println!("  Import, once: {} ms", started.elapsed().as_millis());
    timed("GET /api/board", async || drop(server.get("/api/board").await)).await;
    let create =
        async || drop(server.ok(Method::POST, "/api/board", json!({"title": "New"})).await);
    timed("POST /api/board", create).await;

    let browser = Browser::at_board(&server).await;
    timed("The page opens, with the driver's delays", async || {
        browser.reload().await;
        browser.enter_board().await;
    })
    .await;
    for (name, action) in [("A card is moved by key", MOVE), ("A key in the filter", FILTER)] {
        let script = format!(
            "const answer = arguments[0], start = performance.now(); {action} \
             const look = () => requestAnimationFrame(() => isDone() \
                 ? setTimeout(() => answer(performance.now() - start)) : look()); look();"
        );
        let run = json!({"script": script, "args": []});
        report(name, async || browser.post("/execute/async", run.clone()).await.as_f64().unwrap())
            .await;
    }
    browser.assert_no_errors("bench-board").await;
}

/// A quarter are closed, and a quarter wait for another.
fn bead(number: usize) -> Value {
    let edge =
        (number % 4 == 3).then(|| json!({"depends_on_id": format!("planck-{}", number - 1)}));
    json!({
        "id": format!("planck-{number}"),
        "title": format!("Carry out part {number} of the migration"),
        "description": "Some words on what is to be done, and why. ".repeat(10),
        "status": if number.is_multiple_of(4) { "closed" } else { "open" },
        "priority": number % 5,
        "dependencies": Vec::from_iter(edge),
    })
}

async fn timed(name: &str, work: impl AsyncFn()) {
    report(name, async || {
        let started = Instant::now();
        work().await;
        started.elapsed().as_secs_f64() * 1e3
    })
    .await;
}

async fn report(name: &str, measure: impl AsyncFn() -> f64) {
    let mut times = Vec::new();
    for _ in 0..RUNS {
        times.push(measure().await);
    }
    times.sort_by(f64::total_cmp);
    println!("  {name}: {:.0} ms", times[RUNS / 2]);
}

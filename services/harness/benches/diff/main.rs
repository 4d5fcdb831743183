//! How fast the review of a card with a long diff opens.
//!
//! Run with `cargo bench -p planck --bench diff`. It needs Chromium and chromedriver.

// It borrows the tests' helpers, and needs only some.
#![allow(dead_code, unused_imports, clippy::unwrap_used)]

#[path = "../../tests/it/browser/driver.rs"]
mod driver;
#[path = "../../tests/it/support/mod.rs"]
mod support;

use std::time::Instant;

use driver::Browser;
use reqwest::Method;
use support::*;

/// Half are removed, and half are added.
const CHANGED_LINES: usize = 5_000;
const LOADS: usize = 11;
const CODE: &str = "    let total = items.iter().map(|item| item.price * 2).sum(); // line";

/// Notes when the frame after the scripts have run is drawn.
const PROBE: &str = "addEventListener('DOMContentLoaded', () => requestAnimationFrame(() => \
    setTimeout(() => window.shownAt = performance.now())))";

#[tokio::main]
async fn main() {
    for files in [1, 50] {
        let model = ScriptedModel::serve(work).await;
        let (project, id) = landed_card(&model, files).await;
        let server = project.serve().await;
        let path = format!("/board/{id}");
        let (mut answers, mut bytes) = (Vec::new(), 0);
        for _ in 0..LOADS {
            let started = Instant::now();
            let response = server.request(Method::GET, &path).send().await.unwrap();
            bytes = response.error_for_status().unwrap().bytes().await.unwrap().len();
            answers.push(started.elapsed().as_secs_f64() * 1e3);
        }
        let browser = Browser::open(server.link.as_str()).await;
        browser.devtools("Page.addScriptToEvaluateOnNewDocument", json!({"source": PROBE})).await;
        let mut loads = Vec::new();
        for _ in 0..LOADS {
            browser.go(server.link.join(&path).unwrap().as_str()).await;
            browser.wait("shownAt > 0").await;
            loads.push(browser.eval("shownAt").await.as_f64().unwrap());
            browser.counts("ins, del", CHANGED_LINES).await;
        }
        println!(
            "{CHANGED_LINES} changed lines in {files} files, {} KB: the server answers in {:.0} ms, \
             and Chromium has drawn the page after {:.0} ms (medians)",
            bytes / 1_000,
            median(answers),
            median(loads)
        );
    }
}

/// Changes every line of every source file.
fn work(request: &Request) -> Reply {
    let Item::User(task) = &request.items[0] else { panic!("no task") };
    let line = task.lines().find_map(|line| line.strip_prefix("Implement ")).unwrap();
    match request.replies() {
        0 => bash("sed -i s/price/cost/ *.rs"),
        1 => calls("bd_done", json!({"id": line.split_once(": ").unwrap().0})),
        _ => says("Done."),
    }
}

async fn landed_card(model: &ScriptedModel, files: usize) -> (Project, String) {
    let project = Project::new(model);
    for file in 0..files {
        let lines = (0..CHANGED_LINES / 2 / files).map(|line| format!("{CODE} {line}\n"));
        project.write(&format!("file{file}.rs"), String::from_iter(lines));
    }
    let script = "git init -q -b main && git add -A && git -c user.name=t -c user.email=t@example.org commit -qm first";
    Run::from(project.program("sh", &["-c", script]).output().await.unwrap()).ok();
    let id = project.planck(&["board", "add", "Rename"]).await.ok().stdout.trim().to_owned();
    project.planck(&["run", "--autopilot"]).await.ok();
    (project, id)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

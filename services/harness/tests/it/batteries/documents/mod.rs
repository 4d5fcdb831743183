//! The sidecar's `read`.

pub mod build;
mod faults;
mod formats;
mod libreoffice;
mod numbering;
mod objects;
mod paths;
mod pdf;
pub mod tika;
mod values;

use crate::support::{Batteries, Project, json};

const REPORT: &str = include_str!("samples/report.fodt");
const COSTS: &str = include_str!("samples/costs.fods");
const TALK: &str = include_str!("samples/talk.fodp");

const REPORT_TEXT: &[&str] = &[
    "# Harbour report\n",
    "The café in Zürich serves crème brûlée & tea.[^1]\n",
    "港口报告已经完成",
    "## Next steps\n",
    "1. Dredge the channel\n  - North side first\n2. Paint the lighthouse\n",
    "| Berth | Depth |\n| --- | --- |\n| East | 12 m |\n",
    "See the [tide table](https://example.com/tides) for",
    "[^1]: Closed on Mondays.",
];

const COSTS_TEXT: &str = "[Sheet 1: Costs]

|  | A | B | C | D |
| --- | --- | --- | --- | --- |
| 1 | Café 港口 | 2026-03-09 | 1,234.50 | 12.5% |
| 4 | in\\|out | 09:30 | 37:15 | 0.3 |

[Comment on A4: Ask the pilot]

[Sheet 2: Rates (hidden)]

|  | A |
| --- | --- |
| 1 | 7 |
";

const TALK_TEXT: &str = "[Slide 1]

## Café plans

- Open in spring
- 港口报告

> **Notes:**
> Mention the ferry.

[Slide 2]

| Berth | Depth |
| --- | --- |
| East | 12 m |
";

/// The indexer skips its files, so that only the test's calls read a document.
fn project() -> Project {
    let project = Project::bare();
    project.configure(|config| config["embeddings"] = json!("off"));
    project.write(".gitignore", "*\n");
    std::fs::create_dir(project.path(".git")).unwrap();
    project
}

async fn read(batteries: &Batteries, path: &str) -> String {
    batteries.ok("read", json!({"path": path})).await
}

async fn refusal(batteries: &Batteries, path: &str) -> String {
    batteries.call_as("read", json!({"path": path}), json!({})).await.expect_err(path)
}

#[track_caller]
fn assert_in_order(text: &str, fragments: &[&str]) {
    let mut rest = text;
    for fragment in fragments {
        let Some((_, after)) = rest.split_once(fragment) else {
            panic!("no {fragment:?} at its place in {text:?}");
        };
        rest = after;
    }
}

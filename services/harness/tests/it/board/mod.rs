//! The board: its stores, its tools, its API and its page.

mod activity;
mod agents;
mod api;
mod browser;
mod contract;
mod editing;
mod flight;
mod gestures;
mod jsonl;
mod merging;
mod outages;
mod proofs;
mod stages;

use reqwest::Method;
use stand_ins::beads::FakeBeads;

use crate::support::*;

/// An open bead, as a line of JSONL has it.
fn bead(id: &str, title: &str, after: &[&str]) -> Value {
    let edge = |target| json!({"issue_id": id, "depends_on_id": target, "type": "blocks"});
    json!({"id": id, "title": title, "dependencies": after.iter().map(edge).collect::<Value>()})
}

fn with(mut bead: Value, more: Value) -> Value {
    bead.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    bead
}

fn jsonl(beads: &[Value]) -> String {
    beads.iter().map(|bead| format!("{bead}\n")).collect()
}

impl Project {
    async fn import_beads(&self, beads: &[Value]) -> String {
        self.write("../beads.jsonl", jsonl(beads));
        self.planck(&["board", "import", "../beads.jsonl"]).await.ok().stdout
    }

    /// By id.
    async fn exported_beads(&self) -> Vec<Value> {
        self.planck(&["board", "export"]).await.ok().events()
    }
}

impl Server {
    async fn card(&self, id: &str) -> Value {
        self.get(&format!("/api/board/{id}")).await
    }

    async fn edit_card(&self, id: &str, change: Value) -> (u16, Value) {
        self.send(Method::PATCH, &format!("/api/board/{id}"), change).await
    }
}

//! The `postgres` profile.

use crate::support::*;

pub async fn takes_over_the_conversations(stack: &Stack) {
    stack.manage(&["start", "--postgres"]).ok();
    stack.chat().await;
    let (container, query) =
        (stack.container("postgres"), "SELECT count(*) FROM sessions WHERE key > 0");
    let stored = docker(&["exec", &container, "psql", "--username=planck", "-Atc", query]);
    let listed = stack.get("/api/sessions").await.as_array().unwrap().len();
    assert!(listed > 1 && stored == listed.to_string(), "{stored} of {listed} sessions");
}

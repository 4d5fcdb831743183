//! A provider's embeddings count in the usage and the budget.

use super::provider::Provider;
use super::*;

/// The sums of all days, so that no test depends on when midnight comes.
async fn embeddings(project: &Project) -> Value {
    let report = project.serve().await.get("/api/usage?from=2020-01-01&by=model,purpose").await;
    let mut rows = report["rows"].as_array().unwrap().iter();
    rows.find(|row| row["purpose"] == "embeddings").expect("they are not counted").clone()
}

#[tokio::test]
async fn each_request_counts_once_at_the_catalogs_price() {
    let provider = Provider::start().await;
    let project = provider.project("openai");
    project.configure(|config| config["embeddings"]["model"] = json!("text-embedding-3-small"));
    project.write("gate.md", "Check the password.");
    let batteries = project.batteries().await;
    fused(&batteries, "login").await;
    batteries.stop().await;
    let (row, requests) = (embeddings(&project).await, provider.state().requests);
    assert_eq!(row["model"], "vectors/text-embedding-3-small");
    assert_eq!([&row["requests"], &row["input_tokens"]], [requests, requests * 1_000]);
    assert!(row["cost"].as_f64() > Some(0.0), "{row}");
    assert_eq!(embeddings(&project).await, row);
}

#[tokio::test]
async fn tokens_that_are_not_reported_are_estimated() {
    let provider = Provider::start().await;
    let project = provider.project("google");
    let batteries = project.batteries().await;
    fused(&batteries, "login").await;
    batteries.stop().await;
    let tokens: usize = provider.state().embedded.iter().map(|text| text.len().div_ceil(4)).sum();
    let row = embeddings(&project).await;
    assert_eq!([&row["input_tokens"], &row["cost"]], [&json!(tokens), &Value::Null]);
}

#[tokio::test]
async fn the_daily_budget_stops_the_embedding_and_then_the_turn() {
    let provider = Provider::start().await;
    let search = calls("search_workspace", json!({"query": "login"}));
    let model = ScriptedModel::serve(move |_| search.clone()).await;
    let project = provider.add_to(Project::new(&model), "openai");
    // A dollar for each request: the query, and one batch of the seven.
    project.configure(|config| {
        config["embeddings"]["price"] = json!({"input": 1_000});
        config["budget"] = json!({"daily_usd": 2});
    });
    (0..200).for_each(|n| project.write(&format!("filler/{n}.md"), format!("Filler {n}.")));
    assert_has(&project.run(&["Look."]).await.exited(1).stdout, "raise `budget.daily_usd`");
    assert!(provider.times_embedded("Filler") < 100);
    assert!(embeddings(&project).await["cost"].as_f64() >= Some(2.0));
}

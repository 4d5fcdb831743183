//! Search by keyword and meaning: the local model's speed, and the cost of many vectors.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::scale::show_memory;
use crate::sidecar::{Answer, Workspace};
use crate::{mib, show, show_times, tree};

/// As many as the local model has.
const DIMENSIONS: usize = 384;
const BYTES_PER_VECTOR: u64 = 448;
const BUSY_QUERIES: usize = 20;

pub async fn local(files: usize) -> Result<()> {
    let (workspace, config) = (Workspace::new()?, json!({"embeddings": "local"}));
    tree::grow(&workspace.root(), files)?;
    let sidecar = workspace.start(&config).await?;
    // The download and the loading of the model are left out.
    let has_model = |answer: &Answer| Ok(answer.is_embedded()? || answer.0.contains("covers"));
    sidecar.until("zqqz", Duration::from_millis(20), has_model).await?;
    let (start, before) = (Instant::now(), vectors(&workspace)?);
    let mut busy = Vec::new();
    for _ in 0..BUSY_QUERIES {
        let asked = Instant::now();
        if !sidecar.search("where are errors reported").await?.is_embedded()? {
            busy.push(asked.elapsed());
        }
    }
    sidecar.until_embedded().await?;
    let (seconds, all) = (start.elapsed().as_secs_f64(), vectors(&workspace)?);
    show(&format!("Embedding {all} passages"), (all - before) as f64 / seconds, "a second");
    if !busy.is_empty() {
        show_times("Fused query while embedding", busy);
    }
    show_times("Fused query", sidecar.latencies(Answer::is_embedded).await?);
    show("Model's process, peak memory", sidecar.model_memory("VmHWM")?, "MiB");
    show("Model's process, memory", sidecar.model_memory("VmRSS")?, "MiB");
    sidecar.stop().await?;
    restart(&workspace, &config).await
}

/// The local model would take hours over a large tree, and the store's work is the same.
pub async fn random(files: usize) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let router = Router::new().route("/v1/embeddings", axum::routing::post(random_vectors));
    tokio::spawn(async { axum::serve(listener, router).await });
    let config = json!({
        "providers": {"random": {"type": "openai", "base_url": url, "has_api_key": false}},
        "embeddings": {"provider": "random", "model": "random"},
    });
    let workspace = Workspace::new()?;
    let paths = tree::grow(&workspace.root(), files)?;
    let sidecar = workspace.start(&config).await?;
    sidecar.until_embedded().await?;
    let name = format!("{} vectors on disk", vectors(&workspace)?);
    show(&name, mib(workspace.stored_bytes("/vectors/")?), "MiB");
    show_times("Fused query, without a model", sidecar.latencies(Answer::is_embedded).await?);
    show_times("Until an edit is found", sidecar.edits(&workspace, &paths).await?);
    show("Peak memory", sidecar.memory("VmHWM")?, "MiB");
    sidecar.stop().await?;
    restart(&workspace, &config).await
}

async fn restart(workspace: &Workspace, config: &Value) -> Result<()> {
    let sidecar = workspace.start(config).await?;
    sidecar.until_embedded().await?;
    show("Restart, until a fused answer", sidecar.started.elapsed().as_secs_f64() * 1e3, "ms");
    show_memory("Restart, memory", &sidecar)?;
    sidecar.stop().await
}

fn vectors(workspace: &Workspace) -> Result<u64> {
    Ok(workspace.stored_bytes("/vectors/")? / BYTES_PER_VECTOR)
}

async fn random_vectors(Json(request): Json<Value>) -> Json<Value> {
    let texts = request["input"].as_array().into_iter().flatten();
    let data = texts.enumerate().map(|(index, text)| {
        let mut hasher = DefaultHasher::new();
        text.as_str().hash(&mut hasher);
        let values = (0..DIMENSIONS).map(|dimension| {
            dimension.hash(&mut hasher);
            hasher.finish() as i8
        });
        json!({"index": index, "embedding": values.collect::<Vec<_>>()})
    });
    Json(json!({"data": data.collect::<Vec<_>>()}))
}

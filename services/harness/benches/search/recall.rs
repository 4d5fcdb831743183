//! How often the files that answer a query are among the first five that a search gives.

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::sidecar::{Sidecar, Workspace};
use crate::tree;

const CRATE: (&str, &str) = ("tower-http", "0.6.11");
const RANKS: usize = 5;

pub struct Query {
    kind: &'static str,
    pub text: &'static str,
    relevant: Vec<&'static str>,
}

pub fn queries() -> Result<Vec<Query>> {
    let lines = include_str!("queries.tsv").lines().filter(|line| !line.starts_with('#'));
    let query = |line: &'static str| {
        let (kind, rest) = line.split_once('\t')?;
        let (text, files) = rest.split_once('\t')?;
        Some(Query { kind, text, relevant: files.split(' ').collect() })
    };
    lines.map(|line| query(line).with_context(|| format!("not three columns: {line}"))).collect()
}

pub async fn run(files: Option<usize>) -> Result<()> {
    let (name, version) = CRATE;
    let package =
        tree::dependencies()?.into_iter().find(|p| p.name == name && p.version == version);
    let package =
        package.with_context(|| format!("the labels are for {name} {version}; see Cargo.lock"))?;
    let (workspace, mut queries) = (Workspace::new()?, queries()?);
    let sources = tree::files_under(&package.folder().join("src"))?;
    let sources = &sources[..files.unwrap_or(usize::MAX).min(sources.len())];
    for source in sources {
        let copy = workspace.root().join(source.strip_prefix(package.folder())?);
        tree::write(&copy, fs::read(source)?)?;
    }
    let labelled = queries.len();
    queries.retain(|query| query.relevant.iter().all(|path| workspace.root().join(path).exists()));
    ensure!(files.is_some() || queries.len() == labelled, "a label names no file");
    println!("{name} {version}: {} files, {} model-labelled queries", sources.len(), queries.len());

    let sidecar = workspace.start(&json!({"embeddings": "off"})).await?;
    sidecar.until_indexed().await?;
    let keyword = recalls(&sidecar, &queries, false).await?;
    sidecar.stop().await?;
    let sidecar = workspace.start(&json!({"embeddings": "local"})).await?;
    sidecar.until_embedded().await?;
    let fused = recalls(&sidecar, &queries, true).await?;

    for kind in ["description", "identifier", "all"] {
        let of_kind = |place: &usize| kind == "all" || queries[*place].kind == kind;
        let places: Vec<_> = (0..queries.len()).filter(of_kind).collect();
        if places.is_empty() {
            continue;
        }
        let mean =
            |recalls: &[f64]| places.iter().map(|p| recalls[*p]).sum::<f64>() / places.len() as f64;
        let (name, keyword, fused) =
            (format!("{kind} ({})", places.len()), mean(&keyword), mean(&fused));
        println!("Recall at {RANKS}, {name:<18} keyword {keyword:.2}   fused {fused:.2}");
    }
    sidecar.stop().await
}

/// For each query, the share of its files that are found.
async fn recalls(sidecar: &Sidecar, queries: &[Query], fused: bool) -> Result<Vec<f64>> {
    let mut recalls = Vec::new();
    for Query { text, relevant, .. } in queries {
        let answer = sidecar.search(text).await?;
        ensure!(!fused || answer.is_embedded()?, "`{text}` was not searched by meaning");
        let found = answer.files().into_iter().take(RANKS).filter(|file| relevant.contains(file));
        recalls.push(found.count() as f64 / relevant.len() as f64);
    }
    Ok(recalls)
}

//! `planck sidecar` on a workspace of its own, and what /proc says of it.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rmcp::model::CallToolRequestParams;
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::{recall, tree};

/// What a download of the model may need.
const PASSED_ON: [&str; 6] = [
    "PLANCK_EMBEDDING_MODEL",
    "HF_ENDPOINT",
    "HTTPS_PROXY",
    "NO_PROXY",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];
const GIVE_UP_AFTER: Duration = Duration::from_secs(3_600);
const LATENCY_ROUNDS: usize = 4;

pub struct Workspace(TempDir);

pub struct Sidecar {
    child: Child,
    client: RunningService<RoleClient, ()>,
    pub started: Instant,
}

pub struct Answer(pub String);

impl Workspace {
    pub fn new() -> Result<Self> {
        Ok(Self(tempfile::tempdir()?))
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().join("work")
    }

    /// The size of what Planck keeps for it, in the files whose path has `fragment`.
    pub fn stored_bytes(&self, fragment: &str) -> Result<u64> {
        let files = tree::files_under(&self.0.path().join(".planck/workspaces"))?;
        let files = files.iter().filter(|path| path.to_string_lossy().contains(fragment));
        Ok(files.filter_map(|path| fs::metadata(path).ok()).map(|file| file.len()).sum())
    }

    pub async fn start(&self, config: &Value) -> Result<Sidecar> {
        tree::write(&self.0.path().join(".planck/config.json"), config.to_string())?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_planck"));
        command.arg("sidecar").current_dir(self.root()).env_clear().env("HOME", self.0.path());
        command.env("PLANCK_SYSTEM_ROOT", self.0.path());
        command.envs(PASSED_ON.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let (started, mut child) = (Instant::now(), command.spawn()?);
        let pipes = child.stdout.take().zip(child.stdin.take()).context("no pipes")?;
        Ok(Sidecar { client: ().serve(pipes).await?, child, started })
    }
}

impl Sidecar {
    pub async fn search(&self, query: &str) -> Result<Answer> {
        let mut request = CallToolRequestParams::new("search_workspace");
        request.arguments = json!({"query": query}).as_object().cloned();
        let result = self.client.call_tool(request).await?;
        let text = &result.content.first().and_then(|part| part.as_text()).context("no text")?.text;
        ensure!(result.is_error != Some(true), "the search failed: {text}");
        Ok(Answer(text.clone()))
    }

    /// Repeats a search, with a `pause` between, until its answer is `wanted`.
    pub async fn until(
        &self,
        query: &str,
        pause: Duration,
        mut wanted: impl FnMut(&Answer) -> Result<bool>,
    ) -> Result<()> {
        let start = Instant::now();
        loop {
            let answer = self.search(query).await?;
            if wanted(&answer)? {
                return Ok(());
            }
            ensure!(start.elapsed() < GIVE_UP_AFTER, "`{query}` still gives: {}", answer.0);
            tokio::time::sleep(pause).await;
        }
    }

    pub async fn until_indexed(&self) -> Result<()> {
        self.until("zqqz", Duration::from_millis(20), |answer| Ok(answer.is_indexed())).await
    }

    pub async fn until_embedded(&self) -> Result<()> {
        self.until("zqqz", Duration::from_millis(250), Answer::is_embedded).await
    }

    /// How long each of the labelled queries takes, several times over.
    pub async fn latencies(&self, is_sound: fn(&Answer) -> Result<bool>) -> Result<Vec<Duration>> {
        let (queries, mut times) = (recall::queries()?, Vec::new());
        for query in queries.iter().cycle().take(queries.len() * LATENCY_ROUNDS) {
            let start = Instant::now();
            let answer = self.search(query.text).await?;
            times.push(start.elapsed());
            ensure!(is_sound(&answer)?, "`{}` gave: {}", query.text, answer.0);
        }
        Ok(times)
    }

    /// How long each of some edits takes to be found, from before it is written.
    pub async fn edits(&self, workspace: &Workspace, paths: &[String]) -> Result<Vec<Duration>> {
        let mut times = Vec::new();
        for (place, path) in paths.iter().enumerate().step_by(paths.len().div_ceil(20)) {
            let (file, word) = (workspace.root().join(path), tree::marker(paths.len() + place));
            let (text, start) = (fs::read_to_string(&file)?, Instant::now());
            fs::write(&file, format!("{text}// {word}\n"))?;
            let shows_edit = |answer: &Answer| Ok(answer.has(path) && answer.0.contains(&word));
            self.until(&word, Duration::from_millis(2), shows_edit).await?;
            times.push(start.elapsed());
        }
        Ok(times)
    }

    /// In MiB, of a field of /proc/PID/status.
    pub fn memory(&self, field: &str) -> Result<f64> {
        Ok(proc_field(&self.pid()?, "status", field)? as f64 / 1024.0)
    }

    pub fn model_memory(&self, field: &str) -> Result<f64> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid()?))?;
        let children: String = threads
            .filter_map(|t| fs::read_to_string(t.ok()?.path().join("children")).ok())
            .collect();
        let model = children.split_whitespace().next().context("the model is not running")?;
        Ok(proc_field(model, "status", field)? as f64 / 1024.0)
    }

    /// By `read` and its like, whether or not from the page cache. Mapped files do not count.
    pub fn bytes_read(&self) -> Result<u64> {
        proc_field(&self.pid()?, "io", "rchar")
    }

    pub async fn stop(mut self) -> Result<()> {
        self.client.cancel().await?;
        ensure!(self.child.wait().await?.success(), "the sidecar failed");
        Ok(())
    }

    fn pid(&self) -> Result<String> {
        Ok(self.child.id().context("the sidecar has ended")?.to_string())
    }
}

impl Answer {
    /// The files of the hits, best first and each once.
    pub fn files(&self) -> Vec<&str> {
        let mut files = Vec::new();
        for line in self.0.lines() {
            let Some((path, lines)) = line.split(' ').next().and_then(|hit| hit.rsplit_once(':'))
            else {
                continue;
            };
            let is_number = |text: &str| text.parse::<u32>().is_ok();
            let is_range = lines.split_once('-').is_some_and(|(a, b)| is_number(a) && is_number(b));
            if is_range && !files.contains(&path) {
                files.push(path);
            }
        }
        files
    }

    pub fn has(&self, path: &str) -> bool {
        self.files().contains(&path)
    }

    pub fn is_indexed(&self) -> bool {
        !self.0.contains("still being indexed")
    }

    /// An error if waiting will not help.
    pub fn is_embedded(&self) -> Result<bool> {
        let Some((_, reason)) = self.0.split_once("Searched by keyword only") else {
            return Ok(self.is_indexed() && !self.0.contains("Search by meaning"));
        };
        let passes =
            ["is being", "is still", "are still", "is slow"].iter().any(|s| reason.contains(s));
        ensure!(passes, "searched by keyword only{reason}");
        Ok(false)
    }
}

fn proc_field(pid: &str, file: &str, field: &str) -> Result<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}"))?;
    let line = text.lines().find(|line| line.starts_with(field)).context("no such field")?;
    Ok(line.split_whitespace().nth(1).context("no value")?.parse()?)
}

//! Starts the process that runs the local model, and passes it texts.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use futures::future::try_join_all;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Child;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::IDLE_TIMEOUT;
use super::download::Files;
use super::embedder::{Failure, FailureKind, Purpose};
use super::estimate::Estimate;
use super::model::{Answer, Request};
use crate::Settings;
use crate::helper::Helper;
use crate::lock;

const QUEUED_JOBS: usize = 64;

pub struct Local {
    files: Files,
    helper: Helper,
    /// The process's job queue, which closes when the process ends. The lock is held while a
    /// process starts, so that only one does.
    process: tokio::sync::Mutex<Option<mpsc::Sender<Job>>>,
}

struct Job {
    text: String,
    purpose: Purpose,
    answer: oneshot::Sender<Vec<f32>>,
}

impl Local {
    pub fn new(
        folder: Option<PathBuf>,
        hub_url: String,
        settings: &Settings,
        helper: &Helper,
    ) -> Self {
        let files = Files::new(folder, hub_url, settings);
        Self { files, helper: helper.clone(), process: tokio::sync::Mutex::default() }
    }

    /// The download's progress in bytes, while the model is being downloaded.
    pub fn download(&self) -> Option<Estimate> {
        self.files.estimate()
    }

    pub async fn embed(&self, texts: &[&str], purpose: Purpose) -> Result<Vec<Vec<f32>>, Failure> {
        let jobs = &self.running().await?;
        let vectors = texts.iter().map(|text| async move {
            let (answer, answered) = oneshot::channel();
            let job = Job { text: (*text).to_owned(), purpose, answer };
            // A job that cannot be sent is dropped, which fails the wait for it.
            drop(jobs.send(job).await);
            answered.await
        });
        try_join_all(vectors).await.map_err(|_| Failure {
            kind: FailureKind::Crash,
            .."the embedding model's process stopped".to_owned().into()
        })
    }

    async fn running(&self) -> Result<mpsc::Sender<Job>, String> {
        let mut process = self.process.lock().await;
        if let Some(jobs) = process.as_ref().filter(|jobs| !jobs.is_closed()) {
            return Ok(jobs.clone());
        }
        self.files.ensure().await?;
        let mut command = self.helper.command("embed");
        // The process runs one thread per text, which is faster than parallelising each
        // multiplication.
        command
            .arg(&self.files.folder)
            .env("RAYON_NUM_THREADS", "1")
            .env("CANDLE_NUM_THREADS", "1");
        let child = command
            .spawn()
            .map_err(|error| format!("the embedding model cannot start ({error})"))?;
        let (jobs, queued) = mpsc::channel(QUEUED_JOBS);
        tokio::spawn(serve_jobs(child, queued));
        Ok(process.insert(jobs).clone())
    }
}

/// Sends jobs to the process and returns its answers. It kills the process when a pipe fails or no
/// job has come for a while. A hung process gets no more jobs, so it is killed too.
async fn serve_jobs(mut child: Child, mut jobs: mpsc::Receiver<Job>) -> Option<()> {
    let (mut input, output) = (child.stdin.take()?, child.stdout.take()?);
    let waiting = Mutex::new(HashMap::new());
    let ask = async {
        for id in 0.. {
            let Job { text, purpose, answer } = timeout(IDLE_TIMEOUT, jobs.recv()).await.ok()??;
            lock(&waiting).insert(id, answer);
            let line = serde_json::to_string(&Request { id, purpose, text }).ok()? + "\n";
            timeout(IDLE_TIMEOUT, input.write_all(line.as_bytes())).await.ok()?.ok()?;
        }
        Some(())
    };
    let listen = async {
        let mut lines = BufReader::new(output).lines();
        while let Some(line) = lines.next_line().await.ok()? {
            let Answer { id, vector } = serde_json::from_str(&line).ok()?;
            let _ = lock(&waiting).remove(&id)?.send(vector);
        }
        Some(())
    };
    tokio::select! {
        _ = ask => {}
        _ = listen => {}
    }
    // Closed first, so that whoever learns of the failure starts a new process.
    drop(jobs);
    drop(waiting);
    child.kill().await.ok()
}

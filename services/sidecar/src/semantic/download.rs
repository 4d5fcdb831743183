//! Downloads and verifies the files of the local model.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use reqwest::header::RANGE;
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode};
use ring::digest::{Context, SHA256};
use tokio::io::AsyncWriteExt;

use super::estimate::Estimate;
use super::{POLL, try_lock};
use crate::http::{self, WayOut};
use crate::{Settings, blocking, lock};

pub const NAME: &str = "all-MiniLM-L6-v2";
const PUBLISHER: &str = "sentence-transformers";
const REVISION: &str = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41";
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct ModelFile {
    pub name: &'static str,
    bytes: u64,
    sha256: &'static str,
}

pub const CONFIG: ModelFile = ModelFile {
    name: "config.json",
    bytes: 612,
    sha256: "953f9c0d463486b10a6871cc2fd59f223b2c70184f49815e7efbcab5d8908b41",
};
pub const TOKENIZER: ModelFile = ModelFile {
    name: "tokenizer.json",
    bytes: 466_247,
    sha256: "be50c3628f2bf5bb5e3a7f17b1f74611b2561a3a27eeab05e5aa30f411572037",
};
pub const WEIGHTS: ModelFile = ModelFile {
    name: "model.safetensors",
    bytes: 90_868_376,
    sha256: "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
};
const FILES: [&ModelFile; 3] = [&CONFIG, &TOKENIZER, &WEIGHTS];

pub struct Files {
    pub folder: PathBuf,
    /// `None` if the folder is the user's, and so is never written to.
    hub_url: Option<String>,
    way_out: WayOut,
    /// The download's progress in bytes, while this process or another is downloading.
    estimate: Mutex<Option<Estimate>>,
}

pub fn total_bytes() -> u64 {
    FILES.iter().map(|file| file.bytes).sum()
}

impl Files {
    pub fn new(given: Option<PathBuf>, hub_url: String, settings: &Settings) -> Self {
        let hub_url = given.is_none().then_some(hub_url);
        let folder = given.unwrap_or_else(|| settings.cache_dir.join("models").join(NAME));
        Self { folder, hub_url, way_out: settings.way_out(), estimate: Mutex::default() }
    }

    pub fn estimate(&self) -> Option<Estimate> {
        *lock(&self.estimate)
    }

    /// Checks every file, and downloads those that are missing or damaged.
    pub async fn ensure(&self) -> Result<(), String> {
        let Some(lacking) = self.lacking().await?.first().copied() else { return Ok(()) };
        let Some(hub_url) = &self.hub_url else {
            let name = lacking.name;
            return Err(format!("PLANCK_EMBEDDING_MODEL has no intact {name} of {NAME}"));
        };
        let outcome = self.download(hub_url).await;
        lock(&self.estimate).take();
        outcome.map_err(|cause| format!("the embedding model cannot be downloaded ({cause})"))
    }

    async fn lacking(&self) -> Result<Vec<&'static ModelFile>, String> {
        let folder = self.folder.clone();
        let lacks = move |file: &&ModelFile| !file.is_at(&folder.join(file.name));
        blocking(move || Ok(FILES.into_iter().filter(lacks).collect())).await
    }

    async fn download(&self, hub_url: &str) -> Result<(), String> {
        let _lock = loop {
            let folder = self.folder.clone();
            let (file_lock, left) = blocking(move || {
                let file_lock = try_lock(&folder, "download").map_err(cause)?;
                Ok((file_lock, FILES.iter().map(|file| file.bytes_left(&folder)).sum()))
            })
            .await?;
            // A large step allows for the time that connecting takes.
            lock(&self.estimate)
                .get_or_insert(Estimate::new(left, total_bytes() / 4))
                .advance(left);
            match file_lock {
                Some(file_lock) => break file_lock,
                None => tokio::time::sleep(POLL).await,
            }
        };
        // The hub redirects to its storage. Following that is safe, since the checksums are
        // verified.
        let client =
            self.way_out.client()?.redirect(Policy::limited(10)).read_timeout(STALL_TIMEOUT);
        let client = blocking(|| client.build().map_err(cause)).await?;
        for file in self.lacking().await? {
            let url = format!("{hub_url}/{PUBLISHER}/{NAME}/resolve/{REVISION}/{}", file.name);
            self.fetch(&client, &url, file).await?;
            let folder = self.folder.clone();
            blocking(move || file.install(&folder)).await?;
        }
        Ok(())
    }

    /// Downloads the file into its `.part` file, continuing where an earlier process stopped.
    async fn fetch(&self, client: &Client, url: &str, file: &ModelFile) -> Result<(), String> {
        let mut options = tokio::fs::File::options();
        let draft = options.create(true).append(true).open(file.draft(&self.folder));
        let mut draft = draft.await.map_err(cause)?;
        let mut length = draft.metadata().await.map_err(cause)?.len();
        if length >= file.bytes {
            return Ok(());
        }
        let mut request = client.get(url);
        if length > 0 {
            request = request.header(RANGE, format!("bytes={length}-"));
        }
        let mut response = request.send().await.map_err(network_cause)?;
        match response.status() {
            StatusCode::PARTIAL_CONTENT => {}
            StatusCode::OK => {
                draft.set_len(0).await.map_err(cause)?;
                lock(&self.estimate).iter_mut().for_each(|estimate| estimate.left += length);
                length = 0;
            }
            status => return Err(format!("the hub answered HTTP {}", status.as_u16())),
        }
        while length < file.bytes
            && let Some(chunk) = response.chunk().await.map_err(network_cause)?
        {
            draft.write_all(&chunk).await.map_err(cause)?;
            draft.flush().await.map_err(cause)?;
            length += chunk.len() as u64;
            if let Some(estimate) = &mut *lock(&self.estimate) {
                estimate.advance(estimate.left.saturating_sub(chunk.len() as u64));
            }
        }
        Ok(())
    }
}

impl ModelFile {
    fn draft(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.part", self.name))
    }

    fn bytes_left(&self, folder: &Path) -> u64 {
        let file =
            fs::metadata(self.draft(folder)).or_else(|_| fs::metadata(folder.join(self.name)));
        self.bytes.saturating_sub(file.map_or(0, |file| file.len()))
    }

    fn install(&self, folder: &Path) -> Result<(), String> {
        let draft = self.draft(folder);
        if self.is_at(&draft) {
            return fs::rename(draft, folder.join(self.name)).map_err(cause);
        }
        fs::remove_file(draft).map_err(cause)?;
        Err(format!("{} arrived damaged", self.name))
    }

    fn is_at(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|file| file.len() == self.bytes)
            && sha256_of(path).is_ok_and(|sum| sum == self.sha256)
    }
}

fn sha256_of(path: &Path) -> io::Result<String> {
    let (mut file, mut sum, mut buffer) =
        (File::open(path)?, Context::new(&SHA256), vec![0; 1 << 16]);
    while let count @ 1.. = file.read(&mut buffer)? {
        sum.update(&buffer[..count]);
    }
    Ok(hex::encode(sum.finish()))
}

fn cause(error: impl std::error::Error + 'static) -> String {
    http::cause(&error)
}

fn network_cause(error: reqwest::Error) -> String {
    cause(error.without_url())
}

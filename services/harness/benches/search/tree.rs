//! Real source to search: that of the crates in Cargo.lock, from Cargo's own copies.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// Larger files are mostly generated tables.
const MAX_FILE_BYTES: usize = 100_000;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    pub version: String,
    source: Option<String>,
    manifest_path: PathBuf,
}

impl Package {
    pub fn folder(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }
}

pub fn dependencies() -> Result<Vec<Package>> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"]);
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let Metadata { mut packages } = serde_json::from_slice(&output.stdout)?;
    packages.retain(|package| package.source.is_some());
    Ok(packages)
}

/// Sorted by path.
pub fn files_under(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        match entry.file_type()?.is_dir() {
            true => files.extend(files_under(&entry.path())?),
            false => files.push(entry.path()),
        }
    }
    files.sort();
    Ok(files)
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().context("no folder")?)?;
    Ok(fs::write(path, content)?)
}

/// Writes `count` Rust files under `root`, spread over all the crates and copied as often as that
/// takes. Each ends with the [`marker`] of its place among the paths that are returned.
pub fn grow(root: &Path, count: usize) -> Result<Vec<String>> {
    let mut sources = Vec::new();
    for package in dependencies()? {
        let registry = package.folder().parent().context("no registry")?;
        for path in files_under(package.folder())? {
            let is_small = fs::metadata(&path)?.len() <= MAX_FILE_BYTES as u64;
            if is_small && path.extension().is_some_and(|extension| extension == "rs") {
                sources.push((path.strip_prefix(registry)?.display().to_string(), path));
            }
        }
    }
    ensure!(count > 0 && !sources.is_empty(), "there are no files");
    let (stride, mut bytes, mut paths) = ((sources.len() / count).max(1), 0, Vec::new());
    for place in 0..count {
        let (copy, (name, source)) =
            (place / sources.len(), &sources[place * stride % sources.len()]);
        let text = vary(&String::from_utf8_lossy(&fs::read(source)?), copy);
        let text = format!("{text}// {}\n", marker(place));
        // A folder of this name is taken for build output, and skipped.
        let path = format!("copy{copy}/{name}").replace("/target/", "/targets/");
        write(&root.join(&path), &text)?;
        bytes += text.len() as u64;
        paths.push(path);
    }
    crate::show(
        &format!("{count} files, from {} sources", sources.len().min(count)),
        crate::mib(bytes),
        "MiB",
    );
    Ok(paths)
}

/// A word that no source has, and that a search cannot split or stem.
pub fn marker(number: usize) -> String {
    let letter = |digit: u8| char::from(b"bcfghjkmpv"[usize::from(digit - b'0')]);
    format!("zq{}qz", number.to_string().bytes().map(letter).collect::<String>())
}

/// Renames some of the longer words, so that the vocabulary grows with the tree.
fn vary(text: &str, copy: usize) -> String {
    let mut varied = String::with_capacity(text.len());
    for piece in text.split_inclusive(|c: char| !c.is_ascii_alphabetic()) {
        let sum: usize = piece.bytes().map(usize::from).sum();
        if copy > 0 && piece.len() > 6 && (sum + copy).is_multiple_of(8) {
            varied.push_str(&marker(copy)[1..]);
        }
        varied.push_str(piece);
    }
    varied
}

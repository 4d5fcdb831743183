//! Takes the forge's commits from the harness, and gives it those that are to be pushed.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use planck_protocol::git::{
    ExportPack, FindCommit, GitError, ImportPack, PACK_PIECE_BYTES, ReadPack, WritePack,
};

use super::repository::{Repository, remove_file};
use super::{Result, failed_on};

/// The forge's base branch, as the harness last fetched it.
const BASE_REF: &str = "refs/planck/forge/base";

/// `git gc` removes a file with such a name, should a crash leave one.
fn pack_file(repository: &Repository<'_>) -> PathBuf {
    repository.common_dir.join("objects/tmp_planck_pack")
}

pub async fn find_commit(
    repository: &Repository<'_>,
    request: &FindCommit,
) -> Result<Option<String>> {
    let list = repository.git.command(&["cat-file", "--batch-check=%(objecttype) %(objectname)"]);
    let found = list.input(request.candidates.join("\n").as_bytes())?.text().await?;
    Ok(found.lines().find_map(|line| line.strip_prefix("commit ")).map(str::to_owned))
}

pub fn write(repository: &Repository<'_>, request: &WritePack) -> Result<()> {
    let path = pack_file(repository);
    let piece = BASE64_STANDARD.decode(&request.base64);
    let piece = piece.map_err(|error| GitError::Failed(error.to_string()))?;
    let write = || {
        let file = File::options().create(true).truncate(false).write(true).open(&path)?;
        file.set_len(request.offset)?;
        file.write_all_at(&piece, request.offset)
    };
    write().map_err(failed_on(&path))
}

pub async fn import(repository: &Repository<'_>, request: &ImportPack) -> Result<()> {
    let path = pack_file(repository);
    // If it is gone, an earlier try has stored it.
    if let Ok(pack) = File::open(&path) {
        repository.git.command(&["index-pack", "--stdin"]).input_from(pack).run().await?;
        remove_file(&path)?;
    }
    repository.set_ref(BASE_REF, &request.commit).await
}

pub async fn export(repository: &Repository<'_>, request: &ExportPack) -> Result<()> {
    let range = format!("{}\n^{}\n", request.commit, request.base);
    let pack = repository.git.command(&["pack-objects", "--quiet", "--revs", "--stdout"]);
    let pack = pack.input(range.as_bytes())?.bytes().await?;
    let path = pack_file(repository);
    fs::write(&path, pack).map_err(failed_on(&path))
}

pub fn read(repository: &Repository<'_>, request: &ReadPack) -> Result<String> {
    let (path, mut piece) = (pack_file(repository), Vec::new());
    let mut file = File::open(&path).map_err(failed_on(&path))?;
    file.seek(SeekFrom::Start(request.offset)).map_err(failed_on(&path))?;
    file.take(PACK_PIECE_BYTES as u64).read_to_end(&mut piece).map_err(failed_on(&path))?;
    if piece.is_empty() {
        remove_file(&path)?;
    }
    Ok(BASE64_STANDARD.encode(piece))
}

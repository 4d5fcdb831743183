//! Moves commits between the [`Mirror`] and the user's repository, where only the workbench runs git.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use planck_protocol::git::{
    ExportPack, FindCommit, ImportPack, PACK_PIECE_BYTES, ReadPack, WritePack,
};

use super::mirror::Mirror;
use crate::autopilot::Runner;

/// How many of a branch's latest commits the user's repository is asked for, besides its first.
const MAX_CANDIDATES: usize = 5_000;
const MAX_EXPORT_BYTES: u64 = 1 << 30;

impl Mirror {
    /// Gives the user's repository this commit of the forge's.
    pub async fn send(&self, runner: &Runner, commit: &str) -> Result<(), String> {
        let history = self.run(&["rev-list", "--first-parent", commit]).await?;
        let latest = history.lines().take(MAX_CANDIDATES);
        let candidates = latest.chain(history.lines().last()).map(str::to_owned).collect();
        let known = runner.git(FindCommit { candidates }).await?.ok_or(
            "the forge's repository shares no commit with yours; check `forge.repository`, or fetch",
        )?;
        if known == commit {
            return Ok(());
        }
        let (mut range, mut pack) = (self.scratch("range")?, self.scratch("pack")?);
        write!(range, "{commit}\n^{known}\n").and_then(|()| range.rewind()).map_err(failed)?;
        let mut packing = self.command(&["pack-objects", "--quiet", "--revs", "--stdout"])?;
        packing.stdin(range).stdout(pack.try_clone().map_err(failed)?);
        self.text(packing).await?;
        pack.rewind().map_err(failed)?;
        let mut offset = 0;
        loop {
            let mut piece = Vec::new();
            (&pack).take(PACK_PIECE_BYTES as u64).read_to_end(&mut piece).map_err(failed)?;
            if piece.is_empty() {
                return runner.git(ImportPack { commit: commit.to_owned() }).await;
            }
            runner.git(WritePack { offset, base64: BASE64_STANDARD.encode(&piece) }).await?;
            offset += piece.len() as u64;
        }
    }

    /// Takes the commits from `base` to `commit` from the user's repository, and verifies them.
    pub async fn receive(&self, runner: &Runner, base: &str, commit: &str) -> Result<(), String> {
        if commit.len() < 40 || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err("the workbench names no commit".to_owned());
        }
        runner.git(ExportPack { base: base.to_owned(), commit: commit.to_owned() }).await?;
        let (mut pack, mut offset) = (self.scratch("pack")?, 0);
        loop {
            let piece = BASE64_STANDARD.decode(runner.git(ReadPack { offset }).await?);
            let piece = piece.map_err(|error| error.to_string())?;
            if piece.is_empty() {
                break;
            }
            offset += piece.len() as u64;
            if offset > MAX_EXPORT_BYTES {
                return Err("the work is over 1 GB, which is too much to push".to_owned());
            }
            pack.write_all(&piece).map_err(failed)?;
        }
        pack.rewind().map_err(failed)?;
        let mut storing = self.command(&["index-pack", "--stdin", "--strict"])?;
        storing.stdin(pack);
        self.text(storing).await.map(drop)
    }

    /// An empty file that has no name.
    fn scratch(&self, name: &str) -> Result<File, String> {
        let path = self.folder.join(name);
        let file = File::options().create(true).truncate(true).read(true).write(true).open(&path);
        file.and_then(|file| std::fs::remove_file(&path).map(|()| file)).map_err(failed)
    }
}

fn failed(error: io::Error) -> String {
    format!("the commits cannot be copied in the state folder: {error}")
}

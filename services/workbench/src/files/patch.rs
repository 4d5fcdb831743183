//! Applies a patch to all of its files or to none. Every new content is worked out in memory first,
//! under the rules of `edit` and `write`, and a failure to save puts back what was saved before it.

use std::collections::HashMap;
use std::fs::{self, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use planck_protocol::patch::{Action, Hunk, Patch, Section};
use rustix::fs::Access;
use serde::Deserialize;

use super::known::{self, CommandHistory};
use super::replace::MAX_BYTES;
use super::write_queue::WriteQueue;
use super::{edit, hunks, open, save, write};
use crate::call::{Call, Failure, Outcome, Reply};
use crate::paths;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    patch: String,
}

/// A file, as it is and as it will be. Either is `None` if the file does not exist.
struct Staged {
    path: PathBuf,
    given: String,
    before: Option<(Vec<u8>, Metadata)>,
    after: Option<Vec<u8>>,
    /// It holds changes that the agent has not seen.
    is_stale: bool,
    encoding: Option<&'static Encoding>,
    /// The mode of the file that has moved here.
    mode: Option<Permissions>,
}

struct Stage {
    call: Call,
    files: Vec<Staged>,
    /// For each path of the patch, its place in `files`.
    places: HashMap<String, usize>,
}

/// `tool` is the name under which the patch was sent, and so was permitted.
pub async fn run(
    tool: &str,
    arguments: Arguments,
    call: &Call,
    write_queue: &WriteQueue,
    commands: &CommandHistory,
) -> Outcome {
    let mut patch = Patch::parse(&arguments.patch).map_err(|why| format!("Not applied: {why}."))?;
    if tool != "write" && patch.tools().contains(&"write") {
        return Err("Not applied: only `write` may add, delete or move a file.".into());
    }
    let named = Vec::from_iter(patch.paths_mut().map(|path| path.clone()));
    named.iter().try_for_each(|given| write::require_file_name(given))?;
    let real = named.iter().map(|given| paths::writable(call, given));
    let real = real.collect::<Result<Vec<_>, _>>()?;
    let (own_call, commands) = (call.clone(), commands.clone());
    let change = move |real: &[PathBuf]| {
        let unchanged = |Failure(why)| format!("The patch changed no file. {why}");
        let mut stage = Stage::load(own_call, named, real, &commands).map_err(unchanged)?;
        let lines = patch.0.iter().map(|section| stage.apply(section));
        let lines = lines.collect::<Result<Vec<_>, _>>().map_err(unchanged)?;
        stage.save()?;
        Ok(Reply::Text(lines.join("\n")))
    };
    write_queue.apply_to_all(call, real, change).await
}

impl Stage {
    fn load(
        call: Call,
        named: Vec<String>,
        real: &[PathBuf],
        commands: &CommandHistory,
    ) -> Result<Self, Failure> {
        let (mut files, mut places, mut size) = (Vec::<Staged>::new(), HashMap::new(), 0);
        for (given, path) in named.into_iter().zip(real) {
            let earlier = files.iter().position(|file| file.path == *path);
            places.insert(given.clone(), earlier.unwrap_or(files.len()));
            if earlier.is_some() {
                continue;
            }
            let is_missing = path.metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound);
            let before = (!is_missing).then(|| open::whole(path, &given)).transpose()?;
            let mut is_stale = false;
            if let Some((content, metadata)) = &before {
                let inode = |it: &Metadata| (it.dev(), it.ino());
                let mut others = files.iter().filter_map(|file| file.before.as_ref());
                if others.any(|(_, other)| inode(other) == inode(metadata)) {
                    return Err(format!("`{given}` is a hard link to another of its files.").into());
                }
                size += content.len();
                is_stale =
                    call.known.is_stale(path, known::version_of(content, metadata), commands);
            }
            if size > MAX_BYTES {
                return Err("Its files are over 100 MB together. Patch fewer at once.".into());
            }
            let after = before.as_ref().map(|(content, _)| content.clone());
            let (path, encoding) = (path.clone(), call.known.encoding(path));
            files.push(Staged { path, given, before, after, is_stale, encoding, mode: None });
        }
        Ok(Self { call, files, places })
    }

    /// Returns a line for the result.
    fn apply(&mut self, Section { path: given, action }: &Section) -> Result<String, Failure> {
        match action {
            Action::Add(content) => self.add(given, content),
            Action::Delete => {
                if self.files[self.places[given]].is_stale {
                    return Err(write::stale(given));
                }
                self.take(given).map(|_| format!("Deleted `{given}`."))
            }
            Action::Update { move_to, hunks } => {
                self.update(given, hunks)?;
                match move_to.as_ref().filter(|new| Path::new(new) != Path::new(given)) {
                    Some(new) if self.places[new] == self.places[given] => {
                        Err(format!("`{new}` leads to the same file. Rename it with bash.").into())
                    }
                    Some(new) => self.rename(given, new),
                    None => Ok(format!("Edited `{given}`.")),
                }
            }
        }
    }

    fn add(&mut self, given: &str, content: &str) -> Result<String, Failure> {
        let file = &mut self.files[self.places[given]];
        // A file that the patch has deleted is being replaced, and keeps its form too.
        let Some((old, _)) = &file.before else {
            (file.after, file.encoding) = (Some(content.into()), None);
            return Ok(format!("Created `{given}`."));
        };
        write::require_meant(&self.call, &file.path, given)?;
        let (new, remarks) = write::replacement(old, file.encoding, content, given)?;
        if file.is_stale && new != *old {
            return Err(write::stale(given));
        }
        (file.after, file.is_stale) = (Some(new), false);
        Ok(format!("Overwrote `{given}`.{remarks}"))
    }

    fn update(&mut self, given: &str, hunks: &[Hunk]) -> Result<(), Failure> {
        let file = &mut self.files[self.places[given]];
        let old = file.after.as_ref().ok_or_else(|| missing(given))?;
        if !hunks.is_empty() {
            edit::require_text(old, file.encoding, given)?;
            let is_ascii = hunks.iter().flat_map(|hunk| &hunk.lines).all(|line| line.1.is_ascii());
            let new = edit::as_text(old, file.encoding, is_ascii, |text| hunks::apply(text, hunks));
            file.after = Some(new.map_err(|Failure(why)| format!("In `{given}`: {why}"))?.content);
        }
        Ok(())
    }

    fn rename(&mut self, given: &str, new: &str) -> Result<String, Failure> {
        let content = self.take(given)?;
        let Staged { before, is_stale, encoding, mode, .. } = &self.files[self.places[given]];
        let mode = mode.clone().or(before.as_ref().map(|(_, metadata)| metadata.permissions()));
        let moved = (Some(content), *is_stale, *encoding, mode);
        let to = &mut self.files[self.places[new]];
        if to.after.is_some() {
            return Err(format!("`{new}` exists. To replace it, delete it first.").into());
        }
        (to.after, to.is_stale, to.encoding, to.mode) = moved;
        Ok(format!("Moved `{given}` to `{new}`."))
    }

    /// Removes a file, and gives its content.
    fn take(&mut self, given: &str) -> Result<Vec<u8>, Failure> {
        // The staged file is the link's target, which is not what the patch means.
        if paths::is_link(&self.call, given) {
            return Err(
                format!("`{given}` is a symbolic link. Move or delete it with bash.").into()
            );
        }
        let file = &mut self.files[self.places[given]];
        if file.before.is_some() {
            rustix::fs::access(&file.path, Access::WRITE_OK)
                .map_err(|errno| paths::failure("remove", given, &errno.into()))?;
        }
        file.after.take().ok_or_else(|| missing(given))
    }

    fn save(mut self) -> Result<(), Failure> {
        self.files.retain(|file| file.before.as_ref().map(|it| &it.0) != file.after.as_ref());
        // Removals come last, so that a crash leaves a moved file twice and never loses it.
        self.files.sort_by_key(|file| file.after.is_none());
        let folders = self.files.iter().flat_map(|file| file.path.ancestors().skip(1));
        let mut new_folders = Vec::from_iter(folders.filter(|folder| !folder.exists()));
        new_folders.sort();
        for (at, file) in self.files.iter().enumerate() {
            let Err(error) = file.save() else { continue };
            let left = self.files[..at].iter().filter(|file| file.put_back().is_err());
            let left = Vec::from_iter(left.map(|file| &*file.given)).join("`, `");
            new_folders.iter().rev().for_each(|folder| drop(fs::remove_dir(folder)));
            let Failure(why) = paths::failure("write", &file.given, &error);
            return Err(match &*left {
                "" => format!("The patch changed no file. {why}").into(),
                _ => format!("{why} These had been changed, and stay so: `{left}`.").into(),
            });
        }
        for Staged { path, after, is_stale, encoding, .. } in &self.files {
            let seen = after.as_ref().filter(|_| !is_stale);
            let version = seen.and_then(|content| known::saved_version(path, content));
            self.call.known.record_saved(path, version, *encoding);
        }
        Ok(())
    }
}

impl Staged {
    fn save(&self) -> io::Result<()> {
        match (&self.before, &self.after) {
            (Some((_, metadata)), Some(new)) => save::replace(&self.path, metadata, new),
            (None, Some(new)) => save::create(&self.path, new, self.mode.clone()),
            (_, None) => fs::remove_file(&self.path),
        }
    }

    fn put_back(&self) -> io::Result<()> {
        let path: &Path = &self.path;
        match (&self.before, &self.after) {
            (Some((old, metadata)), Some(_)) => save::replace(path, metadata, old),
            (Some((old, metadata)), None) => save::create(path, old, Some(metadata.permissions())),
            (None, _) => fs::remove_file(path),
        }
    }
}

fn missing(given: &str) -> Failure {
    paths::failure("read", given, &ErrorKind::NotFound.into())
}

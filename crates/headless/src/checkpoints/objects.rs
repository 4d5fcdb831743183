//! The git directory: a store of blobs, with no commits, refs or work tree. Git's trees have no
//! place for a mode such as 0600 or an empty folder, so the lists of files are kept beside it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use planck_config::{Workspace, find_program, private, safe_path};
use ring::digest::{Context, SHA256};

/// Planck's own git directory, which holds the contents of checkpointed files. The handle is
/// exclusive across all processes.
pub(crate) struct CheckpointStore {
    pub(super) workspace: Workspace,
    program: PathBuf,
    pub(super) path: PathBuf,
    _lock: File,
}

/// Stores blobs. They are safe only after `finish`. Git is started on the first blob.
pub(super) struct Importer<'a> {
    store: &'a CheckpointStore,
    git: Option<Git>,
    compression: &'static str,
    pub bytes: u64,
}

/// Reads blobs. Git is started on the first read.
pub(super) struct Reader<'a> {
    store: &'a CheckpointStore,
    git: Option<Git>,
}

struct Git {
    process: Process,
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
}

struct Process(Child);

pub(super) fn folder(workspace: &Workspace) -> PathBuf {
    workspace.state_dir().join("checkpoints")
}

/// As git computes it.
pub(super) fn blob_id(bytes: &[u8]) -> String {
    let mut digest = digest_for(bytes.len() as u64);
    digest.update(bytes);
    hex::encode(digest.finish().as_ref())
}

/// Copies just `size` bytes, and returns their id as a blob.
pub(super) fn copy_blob(mut from: impl Read, size: u64, to: &mut dyn Write) -> io::Result<String> {
    let mut digest = digest_for(size);
    let mut buffer = vec![0; size.min(1 << 16) as usize];
    let mut left = size;
    while left > 0 {
        let piece = &mut buffer[..left.min(1 << 16) as usize];
        from.read_exact(piece)?;
        digest.update(piece);
        to.write_all(piece)?;
        left -= piece.len() as u64;
    }
    Ok(hex::encode(digest.finish().as_ref()))
}

fn digest_for(size: u64) -> Context {
    let mut digest = Context::new(&SHA256);
    digest.update(format!("blob {size}\0").as_bytes());
    digest
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Deletes the temporary files of a git that failed or was killed.
impl Drop for CheckpointStore {
    fn drop(&mut self) {
        for file in files_in(&self.path.join("objects/pack")).chain(files_in(&self.path)) {
            let name = file.file_name().unwrap_or_default().to_string_lossy();
            if ["tmp_", ".tmp-", "fast_import_crash_"].iter().any(|it| name.starts_with(it)) {
                let _ = fs::remove_file(&file);
            }
        }
    }
}

impl CheckpointStore {
    pub(super) fn open(workspace: &Workspace) -> io::Result<Self> {
        let program = find_program(workspace.root(), "git")
            .ok_or_else(|| io::Error::other("git is not installed"))?;
        let _lock = private::lock(&folder(workspace).join("lock")).map_err(io::Error::other)?;
        let path = folder(workspace).join("git");
        let mut store = Self { workspace: workspace.clone(), program, path, _lock };
        if !store.path.exists() {
            // Create it under another name, so that a crash leaves no half-made repository.
            let draft = store.path.with_extension("new");
            let path = std::mem::replace(&mut store.path, draft.clone());
            let _ = fs::remove_dir_all(&draft);
            private::folder(&draft)?;
            let init = ["init", "--quiet", "--bare", "--template=", "--object-format=sha256"];
            store.start(&init)?.finish()?;
            fs::rename(draft, &path)?;
            store.path = path;
        }
        Ok(store)
    }

    pub(super) fn root(&self) -> &Path {
        self.workspace.root()
    }

    pub(super) fn importer(&self) -> Importer<'_> {
        Importer { store: self, git: None, compression: "core.compression=1", bytes: 0 }
    }

    /// An importer for data that is compressed already.
    pub(super) fn pack_importer(&self) -> Importer<'_> {
        Importer { compression: "core.compression=0", ..self.importer() }
    }

    /// If `work` fails, as on a full disk, the blobs that it has stored are deleted.
    pub(super) fn all_or_nothing<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let stored = || files_in(&self.path.join("objects")).flat_map(|folder| files_in(&folder));
        let before: HashSet<_> = stored().collect();
        work().inspect_err(|_| {
            stored().filter(|file| !before.contains(file)).for_each(|it| drop(fs::remove_file(it)));
        })
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { store: self, git: None }
    }

    pub(super) fn blobs(&self) -> io::Result<HashSet<String>> {
        let list = ["cat-file", "--batch-all-objects", "--batch-check=%(objectname)", "--buffer"];
        Ok(self.start(&list)?.finish()?.lines().map(str::to_owned).collect())
    }

    /// Packs these blobs, and deletes all else.
    pub(super) fn keep_only(&self, blobs: &HashSet<String>) -> io::Result<()> {
        let mut git =
            self.start(&["pack-objects", "--quiet", "--window=0", "objects/pack/pack"])?;
        let sent = blobs.iter().try_for_each(|blob| writeln!(git.input, "{blob}"));
        let pack = format!("pack-{}", git.finish()?.trim());
        sent?;
        for entry in fs::read_dir(self.path.join("objects"))? {
            let folder = entry?.path();
            if !folder.ends_with("pack") {
                fs::remove_dir_all(folder)?;
                continue;
            }
            for file in fs::read_dir(folder)? {
                let file = file?.path();
                if file.file_stem() != Some(pack.as_ref()) {
                    fs::remove_file(file)?;
                }
            }
        }
        Ok(())
    }

    /// Starts git with no configuration but that of this repository.
    fn start(&self, arguments: &[&str]) -> io::Result<Git> {
        let mut command = Command::new(&self.program);
        // Git streams any blob above this threshold, and does not hold it in memory.
        command.args(["-c", "core.compression=1", "-c", "core.bigFileThreshold=50m"]);
        command.args(arguments).current_dir(&self.path);
        command.env_clear().env("PATH", safe_path(self.root())).env("GIT_DIR", &self.path);
        command.env("GIT_CONFIG_NOSYSTEM", "1");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // In its own process group, since the checkpoint must still be stored after Ctrl-C ends the
        // turn.
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let spawn = || confine(&self.path).and_then(|()| command.spawn());
        let spawned = std::thread::scope(|scope| scope.spawn(spawn).join());
        let mut child = spawned.map_err(|_| io::Error::other("git could not be started"))??;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let (input, output) = (BufWriter::new(input), BufReader::new(output));
        Ok(Git { process: Process(child), input, output })
    }
}

/// Denies this thread and its children TCP, and all writes outside `folder`.
#[cfg(target_os = "linux")]
fn confine(folder: &Path) -> io::Result<()> {
    use landlock::{
        ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreatedAttr,
        path_beneath_rules,
    };
    let restrict = || {
        let writing = AccessFs::from_write(ABI::V4);
        Ruleset::default()
            .handle_access(writing)?
            .handle_access(AccessNet::from_all(ABI::V4))?
            .create()?
            .add_rules(path_beneath_rules([folder, Path::new("/dev/null")], writing))?
            .restrict_self()
    };
    restrict().map(drop).map_err(io::Error::other)
}

#[cfg(not(target_os = "linux"))]
fn confine(_folder: &Path) -> io::Result<()> {
    Ok(())
}

impl Git {
    /// Ends its input, and returns its output.
    fn finish(self) -> io::Result<String> {
        let Self { mut process, mut input, output } = self;
        let sent = input.flush();
        drop(input);
        let printed = io::read_to_string(output)?;
        let complaint = process.0.stderr.take().map(io::read_to_string).transpose()?;
        if !process.0.wait()?.success() {
            let complaint = complaint.unwrap_or_default();
            let cause = complaint.lines().next().unwrap_or("it gave no reason");
            return Err(io::Error::other(format!("git failed: {cause}")));
        }
        sent.map(|()| printed)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Importer<'_> {
    /// `write` must write exactly `size` bytes.
    pub fn add<T>(
        &mut self,
        size: u64,
        write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
    ) -> io::Result<T> {
        let import = ["-c", self.compression, "fast-import", "--quiet", "--done", "--depth=0"];
        let mut git = self.git.take().map_or_else(|| self.store.start(&import), Ok)?;
        let sent = write!(git.input, "blob\ndata {size}\n").and_then(|()| write(&mut git.input));
        match sent.and_then(|value| git.input.write_all(b"\n").map(|()| value)) {
            // Git's own error says more than a broken pipe.
            Err(error) => Err(git.finish().err().unwrap_or(error)),
            sent => {
                (self.git, self.bytes) = (Some(git), self.bytes + size);
                sent
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        let Some(mut git) = self.git else { return Ok(()) };
        let sent = git.input.write_all(b"done\n");
        git.finish().and(sent)
    }
}

impl Reader<'_> {
    pub fn read(&mut self, blob: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(blob, &mut bytes).map(|()| bytes)
    }

    pub fn copy(&mut self, blob: &str, to: &mut dyn Write) -> io::Result<()> {
        let batch = || self.store.start(&["cat-file", "--batch=%(objectsize)"]);
        let mut git = self.git.take().map_or_else(batch, Ok)?;
        writeln!(git.input, "{blob}")?;
        git.input.flush()?;
        let mut header = String::new();
        git.output.read_line(&mut header)?;
        let copied = header.trim().parse().ok().map(|size| copy_blob(&mut git.output, size, to));
        if copied.transpose()?.as_deref() != Some(blob) {
            return Err(io::Error::other("its copy in the checkpoint is missing or damaged"));
        }
        git.output.read_line(&mut header)?;
        self.git = Some(git);
        Ok(())
    }
}

//! The repository that a request names: its folders, its refs and its commits.

use std::ffi::OsStr;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use planck_protocol::board::KEPT_BRANCH_PREFIX;
use planck_protocol::git::{Change, Diff, GitError};
use planck_protocol::guarded::OF_OTHER_TOOLS;

use super::process::Git;
use super::{Result, failed_on};
use crate::scratch::Scratch;
use crate::shell::capture::Capture;

/// For commits in a repository whose user has no name or no address.
const FALLBACK_IDENTITY: [(&str, &str); 4] = [
    ("GIT_AUTHOR_NAME", "Planck"),
    ("GIT_AUTHOR_EMAIL", "planck@localhost"),
    ("GIT_COMMITTER_NAME", "Planck"),
    ("GIT_COMMITTER_EMAIL", "planck@localhost"),
];

pub struct Repository<'a> {
    /// Runs in the project's folder, which is a real path.
    pub git: Git<'a>,
    /// The git folder of this work tree, which has its index.
    pub git_dir: PathBuf,
    /// The git folder that all work trees share.
    pub common_dir: PathBuf,
    /// The project's folder, relative to the top of the checkout.
    pub prefix: PathBuf,
}

impl<'a> Repository<'a> {
    pub async fn open(mut git: Git<'a>) -> Result<Self> {
        git.folder = real_path(&git.folder)?;
        let identity = git.command(&["config", "--null", "--get-regexp", r"^user\.(name|email)$"]);
        let ([git_dir, common_dir, prefix], identity) =
            tokio::try_join!(folders(&git), identity.optional_text())?;
        let identity = identity.unwrap_or_default();
        let value_of = |key| identity.rsplit('\0').find_map(|setting| setting.strip_prefix(key));
        if ["user.name\n", "user.email\n"]
            .into_iter()
            .any(|key| value_of(key).is_none_or(str::is_empty))
        {
            git.variables.extend(FALLBACK_IDENTITY.map(|(name, value)| (name, value.into())));
        }
        let (git_dir, common_dir) =
            (real_path(&git.folder.join(git_dir))?, real_path(&git.folder.join(common_dir))?);
        Ok(Self { git, git_dir, common_dir, prefix })
    }

    /// The top of the checkout.
    pub fn top(&self) -> PathBuf {
        let folder = &self.git.folder;
        folder.ancestors().nth(self.prefix.iter().count()).unwrap_or(folder).to_owned()
    }

    /// Whether only a person may change `path`, which is relative to the top of the checkout.
    pub fn is_guarded(&self, path: &Path) -> bool {
        let mut names = OF_OTHER_TOOLS.into_iter().chain([".planck"]);
        names.any(|name| path.starts_with(self.prefix.join(name)))
    }

    pub async fn set_ref(&self, name: &str, value: &str) -> Result<()> {
        self.update_ref(name, &[name, value]).await
    }

    /// Sets the ref only if it is at `old`, or does not exist if `old` is empty.
    pub async fn swap_ref(&self, name: &str, value: &str, old: &str) -> Result<()> {
        self.update_ref(name, &[name, value, old]).await
    }

    pub async fn delete_ref(&self, name: &str) -> Result<()> {
        if self.git.command(&["update-ref", "-d", name]).succeeds().await? {
            return Ok(());
        }
        self.unlock_packed_refs()?;
        self.update_ref(name, &["-d", name]).await
    }

    /// To delete a ref, git locks it and then `packed-refs`. The user's own git may hold the second
    /// lock for long, so that is removed only if it was taken just after a lock on a bead's ref.
    fn unlock_packed_refs(&self) -> Result<()> {
        let packed = self.common_dir.join("packed-refs.lock");
        let made = |path: &Path| path.metadata().and_then(|status| status.modified()).ok();
        let folders = ["refs/heads", "refs/planck/footing"]
            .map(|refs| self.common_dir.join(refs).join(KEPT_BRANCH_PREFIX));
        let files = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
        let mut locks =
            files.map(|it| it.path()).filter(|it| it.extension() == Some("lock".as_ref()));
        let gap = |lock: PathBuf| made(&packed)?.duration_since(made(&lock)?).ok();
        match locks.any(|lock| gap(lock).is_some_and(|gap| gap.as_secs() < 2)) {
            true => remove_file(&packed),
            false => Ok(()),
        }
    }

    /// A lock that outlasts git's wait for it was left by a git that was killed.
    async fn update_ref(&self, name: &str, arguments: &[&str]) -> Result<()> {
        let update = || self.git.command(&["update-ref"]).args(arguments);
        if update().succeeds().await? {
            return Ok(());
        }
        self.unlock_ref(name)?;
        update().run().await
    }

    pub fn unlock_ref(&self, name: &str) -> Result<()> {
        remove_file(&self.common_dir.join(format!("{name}.lock")))
    }

    /// The folder in which the branch is checked out, if there is one.
    pub async fn checkout_of(&self, branch: &str) -> Result<Option<String>> {
        let arguments = ["for-each-ref", "--format=%(worktreepath)", &branch_ref(branch)];
        let folder = self.git.command(&arguments).text().await?;
        Ok(Some(folder.trim().to_owned()).filter(|folder| !folder.is_empty()))
    }

    pub async fn refuse_if_checked_out(&self, branch: &str) -> Result<()> {
        match self.checkout_of(branch).await? {
            Some(folder) => Err(GitError::CheckedOut { branch: branch.to_owned(), folder }),
            None => Ok(()),
        }
    }

    pub async fn describe(&self, base: String, commit: String) -> Result<Change> {
        let arguments = ["diff-tree", "-r", "--numstat", &base, &commit];
        let table = self.git.command(&arguments).text().await?;
        // A binary file has `-` in both columns.
        let sum = |column: usize| -> u64 {
            table.lines().filter_map(|row| row.split('\t').nth(column)?.parse::<u64>().ok()).sum()
        };
        let files = table.lines().count();
        let plural = if files == 1 { "" } else { "s" };
        let summary = format!("{files} file{plural}, +{} -{}", sum(0), sum(1));
        Ok(Change { base, commit, summary })
    }

    pub async fn diff(&self, request: &Diff, scratch: &Scratch) -> Result<String> {
        let mut capture = Capture::new(request.max_bytes, scratch);
        let diff = self.git.command(&["diff-tree", "-r", "-p", "-M", "--end-of-options"]);
        diff.args([&request.base, &request.commit]).stream(&mut capture).await?;
        Ok(capture.into_output())
    }
}

/// The git folder, the common one and the prefix. One process prints all three, a line for each.
async fn folders(git: &Git<'_>) -> Result<[PathBuf; 3]> {
    const OPTIONS: [&str; 3] = ["--git-dir", "--git-common-dir", "--show-prefix"];
    let all = git.command(&["rev-parse"]).args(OPTIONS).bytes().await?;
    if let [own, common, prefix, []] = Vec::from_iter(all.split(|byte| *byte == b'\n'))[..] {
        return Ok([own, common, prefix].map(|line| OsStr::from_bytes(line).into()));
    }
    // A name has a line break in it.
    let [own, common, prefix] = OPTIONS.map(|option| git.command(&["rev-parse", option]).path());
    Ok(tokio::try_join!(own, common, prefix)?.into())
}

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub fn real_path(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(failed_on(path))
}

/// A file that is missing already is no error.
pub fn remove_file(path: &Path) -> Result<()> {
    match std::fs::remove_file(path) {
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(failed_on(path)(error))
        }
        _ => Ok(()),
    }
}

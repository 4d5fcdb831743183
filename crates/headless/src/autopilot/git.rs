//! Work trees and branches. `git.sh` and `branch.sh` do the work, in the workbench.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use crate::config::permissions::Level;
use crate::planck::Core;
use crate::tools::workbench::Script;
use crate::{Error, sha256_hex};

/// Starts the name of each of autopilot's work trees.
pub(crate) const TREE_PREFIX: &str = "autopilot-";
const SCRIPT: &str = concat!(include_str!("git.sh"), include_str!("branch.sh"));
const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_OUTPUT_BYTES: usize = 20_000;
const MAX_DIFF_BYTES: usize = 1_000_000;
const MAX_SLUG_CHARS: usize = 60;

/// The workspace's repository, and its integration branch.
#[derive(Clone)]
pub(super) struct Repository {
    pub core: Arc<Core>,
    pub branch: String,
}

impl Core {
    /// Git obeys what agents have written, and autopilot has no call for a person to approve.
    async fn may_run_unasked(&self) -> Result<(), String> {
        let config = self.library.current().config.clone();
        let is_allowed =
            config.permissions.names("bash") && config.permissions.level("bash") == Level::Allow;
        match self.unconfined_because().await.filter(|_| !is_allowed && !self.host.approves_all) {
            None => Ok(()),
            Some(why) => Err(format!(
                "autopilot runs git without asking, and {why}. Install bubblewrap, start Planck with \
                 `--yes`, or allow `bash` under `permissions` in config.json"
            )),
        }
    }
}

/// One bead's work tree and branch, or the work tree of the checks.
#[derive(Clone)]
pub(super) struct Worktree {
    repository: Repository,
    slug: String,
    holder: String,
}

/// What an operation has printed.
pub(super) struct Answer(String);

/// The commits from `base` to `commit`.
#[derive(Clone)]
pub(super) struct Change {
    pub base: String,
    pub commit: String,
    pub summary: String,
}

impl Answer {
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut values =
            self.0.lines().filter_map(|line| line.strip_prefix("planck:")?.split_once('='));
        values.find(|(name, value)| *name == key && !value.is_empty()).map(|(_, value)| value)
    }

    /// All but the keys and their values.
    pub fn text(&self) -> String {
        let is_said = |line: &&str| {
            !line.starts_with("planck:") && !line.starts_with("[The command failed with exit code")
        };
        self.0.lines().filter(is_said).collect::<Vec<_>>().join("\n").trim().to_owned()
    }

    pub fn change(&self) -> Option<Change> {
        let value = |key| self.get(key).map(str::to_owned);
        Some(Change { base: value("base")?, commit: value("commit")?, summary: value("summary")? })
    }
}

impl Repository {
    /// With the configured branch. None in a plain folder.
    pub fn find(core: &Arc<Core>) -> Option<Self> {
        let is_there = core.workspace.root().ancestors().any(|above| above.join(".git").exists());
        let branch = core.library.current().config.autopilot.branch.clone();
        is_there.then(|| Self { core: core.clone(), branch })
    }

    pub fn worktree(&self, bead: &str, holder: &str) -> Worktree {
        Worktree { repository: self.clone(), slug: slug(bead), holder: holder.to_owned() }
    }

    /// Held from a bead's merge, through its check, to its landing.
    pub async fn landing_lock(&self) -> Result<File, String> {
        self.lock("landing").await
    }

    /// Where checks run, under the landing lock. The dot keeps it apart from every bead's, and the
    /// hash from that of another workspace in the repository.
    pub fn check_tree(&self) -> Worktree {
        let workspace = sha256_hex(self.core.workspace.root().as_os_str().as_encoded_bytes());
        let slug = format!("checks.{}", &workspace[..8]);
        Worktree { repository: self.clone(), slug, holder: String::new() }
    }

    /// Unless a check of another run is using it: that run will.
    pub async fn remove_check_tree(&self) -> Result<(), String> {
        if let Some(_unused) = super::try_lock(&self.core, "landing", 1).await? {
            self.check_tree().run("remove_check", &[]).await?;
        }
        Ok(())
    }

    async fn lock(&self, name: &str) -> Result<File, String> {
        let taken = super::try_lock(&self.core, name, u32::MAX).await?;
        taken.ok_or_else(|| format!("the {name} lock is never let go"))
    }

    /// One at a time, since git trips over a work tree that is half made.
    pub async fn run(&self, operation: &str, data: &[(&str, &str)]) -> Result<Answer, String> {
        let _alone = self.lock("git").await?;
        self.read(operation, data, MAX_OUTPUT_BYTES).await
    }

    /// For an operation that changes nothing.
    pub async fn read(
        &self,
        operation: &str,
        data: &[(&str, &str)],
        max_bytes: usize,
    ) -> Result<Answer, String> {
        self.core.may_run_unasked().await?;
        let (command, data) =
            (format!("{SCRIPT}\n{operation}"), [data, &[("AP_BRANCH", &self.branch)]].concat());
        let script =
            Script { command: &command, root: None, variables: &data, timeout: TIMEOUT, max_bytes };
        // The workbench may have been replaced under it, and every operation can be repeated.
        let ran = match self.core.run_script(&script).await {
            Err(_) => self.core.run_script(&script).await?,
            Ok(ran) => ran,
        };
        ran.map(Answer).map_err(|said| Answer(said).text())
    }

    pub async fn diff(&self, base: &str, commit: &str) -> Result<String, Error> {
        let range = [("AP_BASE", base), ("AP_COMMIT", commit)];
        let gone = |said| Error::NotFound(format!("the repository cannot show that work: {said}"));
        let Answer(said) = self.read("show_diff", &range, MAX_DIFF_BYTES).await.map_err(gone)?;
        Ok(said.split_once("planck:diff=follows\n").map_or("", |(_, diff)| diff).to_owned())
    }
}

impl Worktree {
    pub fn branch(&self) -> String {
        format!("autopilot/{}", self.slug)
    }

    pub async fn run(&self, operation: &str, data: &[(&str, &str)]) -> Result<Answer, String> {
        let (name, branch) = (format!("{TREE_PREFIX}{}", self.slug), self.branch());
        let own = [("AP_NAME", &*name), ("AP_OWN", &branch), ("AP_HOLDER", &self.holder)];
        self.repository.run(operation, &[data, &own].concat()).await
    }

    /// The worker's files that git ignores, a line each, as `operation` lists them.
    pub async fn left_out(&self, operation: &str) -> Option<String> {
        let answer = self.run(operation, &[]).await.ok()?;
        answer.get("ignored").map(|_| answer.text())
    }

    /// Makes a work tree that has just been opened ready for use. The inner error is set-up's.
    pub async fn set_up(&self, bead: &str, root: &str) -> Result<Result<(), String>, String> {
        let core = &self.repository.core;
        if let Some(setup) = &core.library.current().config.autopilot.setup
            && let Err(said) = super::run_command(core, setup, bead, Some(root)).await
        {
            return Ok(Err(format!("the command in `autopilot.setup` failed:\n{said}")));
        }
        self.run("seal_tree", &[]).await.map(|_| Ok(()))
    }
}

/// An imported bead may have any id, and this is part of a path and of a branch's name.
fn slug(id: &str) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let plain = id.chars().take(MAX_SLUG_CHARS).map(|c| if is_plain(c) { c } else { '_' });
    match plain.collect::<String>() {
        same if same == id => same,
        other => format!("{other}_{}", &sha256_hex(id.as_bytes())[..8]),
    }
}

/// For the commit of a bead's work.
pub(super) fn message(id: &str, title: &str) -> String {
    let line = |text: &str| text.replace(char::is_control, " ");
    format!("{}\n\nBead: {}", line(title), line(id))
}

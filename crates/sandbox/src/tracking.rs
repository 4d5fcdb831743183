//! Saves which branch tracks which in git's configuration, for commands, which cannot write it.
//!
//! The user's own git obeys that file, and any command can ask for any change. So this is the whole
//! guard: a setting is taken only if it is a branch's, and names neither a program nor an address.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use planck_config::{Workspace, find_program, read_plain, replace_in_place};
use planck_protocol::tracking::{Change, Poll, TOOL};
use rmcp::{Peer, RoleClient};
use serde_json::json;

use crate::launch::Failure;
use crate::layout::Access;
use crate::mcp;
use crate::sandbox::Sandbox;

const MAX_CHANGED_SETTINGS: usize = 200;
const MAX_NAME_BYTES: usize = 1_000;
const LOCK_ATTEMPTS: usize = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// The values of each key. A key that is to be removed has none.
type Settings = BTreeMap<String, Vec<String>>;

/// Answers the workbench's git, until the workbench ends.
pub(crate) async fn serve(peer: Peer<RoleClient>, sandbox: Arc<Sandbox>) -> Option<()> {
    let mut poll = Poll::default();
    loop {
        let answer = peer.call_tool(mcp::request(TOOL, json!(poll), None::<()>)).await.ok()?;
        let change: Change = serde_json::from_value(answer.structured_content?).ok()?;
        // On a thread, which finishes the write and frees git's lock even if this task is ended.
        let writer = sandbox.clone();
        let saved =
            tokio::task::spawn_blocking(move || writer.save_tracking(&change)).await.ok()?;
        // A file with a credential is shown as a copy, which must follow before git goes on.
        sandbox.project.app_secrets.refresh(sandbox.project.config()).await;
        poll.refusal = saved.err().map(|why| sandbox.project.mask(&why.to_string()).into_owned());
    }
}

impl Sandbox {
    pub(crate) fn relays_tracking(&self) -> bool {
        self.mechanism.has_mounts() && !self.repository.configs.is_empty()
    }

    fn save_tracking(&self, change: &Change) -> Result<(), Failure> {
        let config = Path::new(&change.config);
        let is_open = self.layout.access(&config.with_file_name("refs")) == Access::Write;
        if !is_open || !self.repository.configs.iter().any(|known| known == config) {
            return Err("it is not the configuration of the project's repository".into());
        }
        let wanted = difference(parse(&change.before), parse(&change.after));
        if wanted.len() > MAX_CHANGED_SETTINGS {
            return Err(format!("it changes over {MAX_CHANGED_SETTINGS} settings at once").into());
        }
        let _lock = Lock::take(config)?;
        let old = read_plain(config)?;
        let draft = Draft::new(self.workspace(), &old)?;
        let current = parse(&draft.config(&["--list", "--null"])?);
        for (key, values) in &wanted {
            check(key, values, &current)?;
            if current.contains_key(key) {
                draft.config(&["--unset-all", key])?;
            }
            values.iter().try_for_each(|value| draft.config(&["--add", key, value]).map(drop))?;
        }
        // Replacing the file, as git does, would take the sandbox's mount off it.
        replace_in_place(config, &old, &fs::read(&draft.file)?)?;
        self.watch.accept_rewrite(config);
        Ok(())
    }
}

fn parse(listing: &str) -> Settings {
    let mut settings = Settings::new();
    for entry in listing.split_terminator('\0') {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        settings.entry(key.to_owned()).or_default().push(value.to_owned());
    }
    settings
}

fn difference(before: Settings, after: Settings) -> Settings {
    let keys = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let changed = keys.into_iter().filter(|key| before.get(*key) != after.get(*key));
    changed.map(|key| (key.clone(), after.get(key).cloned().unwrap_or_default())).collect()
}

/// Refuses to give `key` these values, unless that is harmless beside the `current` settings.
fn check(key: &str, values: &[String], current: &Settings) -> Result<(), String> {
    let Some((_, name)) = of_branch(key).filter(|(branch, _)| is_plain(branch)) else {
        return Err("only what a branch tracks can be changed from the sandbox".to_owned());
    };
    // Renaming or copying a branch takes along whatever the user has set for it.
    let is_users = |(other, its): (&String, &Vec<String>)| {
        of_branch(other).is_some_and(|(_, other)| other == name) && its == values
    };
    let is_harmless = match (name, values) {
        (_, []) => true,
        // Git takes any other word for an address, and runs the hooks of a repository on this disk.
        // Even an address that another branch has may be a stranger's fork.
        ("remote" | "pushremote", remotes) => remotes
            .iter()
            .all(|remote| remote == "." || current.contains_key(&format!("remote.{remote}.url"))),
        _ if current.iter().any(is_users) => true,
        ("merge", [target]) => target.starts_with("refs/") && is_plain(target),
        ("rebase", [way]) => ["true", "false", "merges"].contains(&way.as_str()),
        _ => false,
    };
    is_harmless.then_some(()).ok_or_else(|| {
        "a branch can only be given a branch to track, of a remote that the user has added"
            .to_owned()
    })
}

/// The branch and the setting that a key such as `branch.main.remote` names.
fn of_branch(key: &str) -> Option<(&str, &str)> {
    key.strip_prefix("branch.")?.rsplit_once('.')
}

/// Whether it has only what the name of a branch can have.
fn is_plain(name: &str) -> bool {
    let is_special = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(is_special)
}

/// A copy of the configuration, out of agents' sight, for git to edit.
struct Draft {
    git: PathBuf,
    file: tempfile::TempPath,
}

impl Draft {
    fn new(workspace: &Workspace, content: &[u8]) -> Result<Self, Failure> {
        let git = find_program(workspace.root(), "git").ok_or("git is not installed")?;
        let file = tempfile::NamedTempFile::new_in(workspace.state_dir())?.into_temp_path();
        fs::write(&file, content)?;
        Ok(Self { git, file })
    }

    /// Runs outside any repository, and so reads nothing that agents can write.
    fn config(&self, arguments: &[&str]) -> Result<String, Failure> {
        let mut git = Command::new(&self.git);
        git.args(["config", "--file"]).arg(&*self.file).args(arguments).current_dir("/");
        git.env_clear().envs(planck_sidecar_kit::inherited_environment()).stdin(Stdio::null());
        let output = git.output()?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(format!("`git config` ended with {}", output.status).into()),
        }
    }
}

/// Git's own lock on the file, which keeps the user's git and other harnesses from writing too.
struct Lock(PathBuf);

impl Lock {
    fn take(config: &Path) -> Result<Self, String> {
        let path = config.with_extension("lock");
        for _ in 0..LOCK_ATTEMPTS {
            if File::create_new(&path).is_ok() {
                return Ok(Self(path));
            }
            std::thread::sleep(LOCK_PAUSE);
        }
        Err(format!("{} cannot be made; another git may be running", path.display()))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

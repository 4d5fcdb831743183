//! The harness's own bare repository, from which it fetches and pushes.
//!
//! It is the one place where the harness runs git. No agent can reach it, it has no work tree, and
//! git reads no configuration and no hook there. The token is only in the environment of a git that
//! talks to the forge.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use planck_config::{ForgeSettings, find_program, private, safe_path, sha256_hex};
use planck_forge::text::without_controls;
use tokio::process::Command;

use super::connection::{address, end_of};

/// The first fetch takes the base branch's whole history.
const TIMEOUT: Duration = Duration::from_secs(1_800);
const MAX_ERROR_BYTES: usize = 1_500;
const SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    // The ledger names trees that no ref leads to.
    "gc.pruneExpire=never",
    "http.followRedirects=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
    "protocol.allow=never",
    "protocol.http.allow=always",
    "protocol.https.allow=always",
];
const PROXY_VARIABLES: [&str; 6] =
    ["http_proxy", "https_proxy", "HTTPS_PROXY", "ALL_PROXY", "no_proxy", "NO_PROXY"];

pub(super) struct Mirror {
    pub folder: PathBuf,
    git: Option<PathBuf>,
    path: OsString,
    remote: String,
    is_local: bool,
    /// For HTTP's Basic scheme.
    credentials: String,
    lock: File,
}

/// A commit, as far as it is copied.
pub(super) struct Commit {
    pub hash: String,
    pub parents: Vec<String>,
    pub tree: String,
    /// The name, the address and the time.
    pub author: [String; 3],
    pub message: String,
}

impl Mirror {
    pub fn open(
        folder: PathBuf,
        workspace: &Path,
        settings: &ForgeSettings,
        lock: File,
    ) -> Result<Self, String> {
        // This is all that `git init` has to make.
        if !folder.join("HEAD").exists() {
            let made =
                ["objects", "refs"].iter().try_for_each(|it| private::folder(&folder.join(it)));
            made.map_err(|error| format!("{}: {error}", folder.display()))?;
            private::save(&folder.join("HEAD"), "ref: refs/heads/none\n")
                .map_err(|it| it.to_string())?;
        }
        Ok(Self {
            folder,
            git: find_program(workspace, "git"),
            path: safe_path(workspace),
            remote: format!("{}.git", address(settings)),
            is_local: matches!(settings.url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")),
            // All three forges take a token as the password of any user.
            credentials: BASE64_STANDARD.encode(format!("x-access-token:{}", settings.token)),
            lock,
        })
    }

    /// Fails unless git can read the forge's repository.
    pub async fn try_remote(&self) -> Result<(), String> {
        self.text(self.remote_command(&["ls-remote", &self.remote, "HEAD"])?).await.map(drop)
    }

    /// The last commit of the forge's branch, or None if there is no such branch.
    pub async fn fetch(&self, branch: &str) -> Result<Option<String>, String> {
        let copy = format!("refs/fetched/{}", sha256_hex(branch.as_bytes()));
        // Only a git that was killed can have left it.
        let _ = fs::remove_file(self.folder.join(format!("{copy}.lock")));
        let refspec = format!("+refs/heads/{branch}:{copy}");
        let fetch = self.remote_command(&["fetch", "--quiet", "--no-tags", &self.remote, &refspec]);
        match self.text(fetch?).await {
            Ok(_) => self.run(&["rev-parse", "--verify", &copy]).await.map(Some),
            Err(why) if why.contains("couldn't find remote ref") => Ok(None),
            Err(why) => Err(format!("{branch} cannot be fetched: {why}")),
        }
    }

    /// It is never forced, so it cannot overwrite a commit.
    pub async fn push(&self, commit: &str, branch: &str) -> Result<(), String> {
        let refspec = format!("{commit}:refs/heads/{branch}");
        let pushed =
            self.text(self.remote_command(&["push", "--quiet", &self.remote, &refspec])?);
        pushed.await.map(drop).map_err(|why| format!("the push to {branch} failed: {why}"))
    }

    pub async fn is_ancestor(&self, older: &str, newer: &str) -> Result<bool, String> {
        let output =
            self.output(self.command(&["merge-base", "--is-ancestor", older, newer])?).await?;
        match output.status.code() {
            Some(code @ (0 | 1)) => Ok(code == 0),
            _ => Err(self.complaint(&output)),
        }
    }

    pub async fn tree_of(&self, commit: &str) -> Result<String, String> {
        self.run(&["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).await
    }

    /// The commits after `base` up to `tip`, the oldest first.
    pub async fn commits(&self, base: &str, tip: &str) -> Result<Vec<Commit>, String> {
        let format = "--format=%H%n%P%n%T%n%an%n%ae%n%aI%n%B";
        let log = self.run(&["log", "-z", "--reverse", format, &format!("{base}..{tip}")]).await?;
        let parse = |entry: &str| {
            let fields: Vec<_> = entry.splitn(7, '\n').map(str::to_owned).collect();
            let [hash, parents, tree, name, email, time, message] = fields.try_into().ok()?;
            let parents = parents.split(' ').map(str::to_owned).collect();
            Some(Commit { hash, parents, tree, author: [name, email, time], message })
        };
        Ok(log.split('\0').filter_map(parse).collect())
    }

    /// The files that a commit changes. `filters` are options of `git diff-tree`.
    pub async fn changed_files(
        &self,
        commit: &str,
        filters: &[&str],
    ) -> Result<Vec<String>, String> {
        let list = ["diff-tree", "-r", "-z", "--name-only", "--no-commit-id"];
        let names = self.run(&[&list[..], filters, &[commit]].concat()).await?;
        Ok(names.split_terminator('\0').map(str::to_owned).collect())
    }

    pub async fn commit(
        &self,
        tree: &str,
        parents: &[&str],
        [name, email, time]: &[String; 3],
        message: &str,
    ) -> Result<String, String> {
        let mut command = self.command(&["commit-tree", "-m", message, tree])?;
        command.args(parents.iter().flat_map(|parent| ["-p", parent]));
        command.envs([("GIT_AUTHOR_NAME", name), ("GIT_COMMITTER_NAME", name)]);
        command.envs([("GIT_AUTHOR_EMAIL", email), ("GIT_COMMITTER_EMAIL", email)]);
        command.env("GIT_AUTHOR_DATE", time);
        self.text(command).await
    }

    /// The tree with the changes from `base` to each of `sides`, and the files that conflict. Those
    /// have git's markers in the tree.
    pub async fn merge_trees(
        &self,
        base: &str,
        sides: [&str; 2],
        author: &[String; 3],
    ) -> Result<(String, Vec<String>), String> {
        let base = self.commit(base, &[], author, "Base").await?;
        let first = self.commit(sides[0], &[&base], author, "First").await?;
        let second = self.commit(sides[1], &[&base], author, "Second").await?;
        let merge = ["merge-tree", "--write-tree", "--name-only", "--no-messages", &first, &second];
        let output = self.output(self.command(&merge)?).await?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut lines = text.lines().map(str::to_owned);
        match (output.status.code(), lines.next()) {
            (Some(0), Some(tree)) => Ok((tree, Vec::new())),
            (Some(1), Some(tree)) => {
                // Git names no file for some conflicts of folders.
                let first = lines.next().unwrap_or_else(|| "a folder".to_owned());
                Ok((tree, [first].into_iter().chain(lines).collect()))
            }
            _ => Err(self.complaint(&output)),
        }
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String, String> {
        self.text(self.command(arguments)?).await
    }

    pub fn command(&self, arguments: &[&str]) -> Result<Command, String> {
        let mut command = Command::new(self.git.as_ref().ok_or("git is not installed")?);
        command.env_clear().env("PATH", &self.path).env("HOME", &self.folder);
        command.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_TERMINAL_PROMPT", "0"), ("LC_ALL", "C")]);
        command.arg("--bare").args(SETTINGS.iter().flat_map(|it| ["-c", it])).args(arguments);
        command.current_dir(&self.folder).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(command)
    }

    fn remote_command(&self, arguments: &[&str]) -> Result<Command, String> {
        let mut command = self.command(arguments)?;
        command.envs([("GIT_CONFIG_COUNT", "1"), ("GIT_CONFIG_KEY_0", "http.extraHeader")]);
        command.env("GIT_CONFIG_VALUE_0", format!("Authorization: Basic {}", self.credentials));
        let proxies = PROXY_VARIABLES.iter().filter(|_| !self.is_local).map(|name| (*name, *name));
        let authorities = [("SSL_CERT_FILE", "GIT_SSL_CAINFO"), ("SSL_CERT_DIR", "GIT_SSL_CAPATH")];
        for (ours, gits) in proxies.chain(authorities) {
            command.envs(std::env::var_os(ours).map(|value| (gits, value)));
        }
        // A git that outlives a killed harness keeps the lock, so the next one sees what it did.
        command.stdin(self.lock.try_clone().map_err(|error| error.to_string())?);
        Ok(command)
    }

    /// What it prints, without the final line break.
    pub async fn text(&self, command: Command) -> Result<String, String> {
        let output = self.output(command).await?;
        if !output.status.success() {
            return Err(self.complaint(&output));
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
    }

    async fn output(&self, mut command: Command) -> Result<Output, String> {
        let not_run = |error| format!("git could not be run: {error}");
        let running = command.spawn().map_err(not_run)?.wait_with_output();
        let output = tokio::time::timeout(TIMEOUT, running).await;
        output.map_err(|_| "git took more than 30 minutes, and was killed")?.map_err(not_run)
    }

    fn complaint(&self, output: &Output) -> String {
        let said = String::from_utf8_lossy(&output.stderr).replace(&self.credentials, "[token]");
        match without_controls(&said).trim() {
            "" => format!("git failed ({})", output.status),
            // With the token refused, git would ask a person.
            said if said.contains("could not read Username") => "the token is refused".to_owned(),
            said => end_of(said, MAX_ERROR_BYTES),
        }
    }
}

//! `planck secret` and `planck credential`.

use std::fs::DirBuilder;
use std::io::{self, BufRead, IsTerminal, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use planck_headless::{CredentialRule, Error, Planck, Reach, RuleLayer, Workspace};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};
use serde_json::{Value, json};

use crate::terminal;

/// More than any secret may have, so that a longer one is refused and never cut.
const MAX_INPUT_BYTES: u64 = 64 << 10;
/// A terminal cuts a line here, in silence.
const MAX_TYPED_BYTES: usize = if cfg!(target_os = "linux") { 4_095 } else { 1_023 };

#[derive(Subcommand)]
pub enum Command {
    /// Save, list or remove secrets, which nothing shows again
    #[command(subcommand)]
    Secret(Secret),
    /// Choose which hosts are sent which secret, when an agent calls them
    #[command(subcommand)]
    Credential(Credential),
}

#[derive(Subcommand)]
pub enum Secret {
    /// Save a secret, typed at a prompt or piped in
    Set {
        /// Such as GITHUB_TOKEN
        name: String,
        /// Taken only to be refused, as the usual complaint would repeat it.
        #[arg(hide = true)]
        value: Vec<String>,
        #[command(flatten)]
        place: Place,
    },
    /// List the names of secrets, and where each is
    List,
    /// Remove a saved secret
    Remove {
        name: String,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(Subcommand)]
pub enum Credential {
    /// Send a secret with every request to a host
    Add {
        /// Such as api.github.com; it may carry http:// and a port
        host: String,
        /// The name of the secret, not its value
        secret: String,
        /// The header to set, in place of Authorization
        #[arg(long)]
        header: Option<String>,
        /// What goes before the secret, in place of "Bearer "
        #[arg(long)]
        prefix: Option<String>,
        /// Use basic authentication, with the secret as this user's password
        #[arg(long)]
        username: Option<String>,
        #[command(flatten)]
        place: Place,
    },
    /// List the rules that are in force
    List,
    /// Remove the saved rules for a host
    Remove {
        host: String,
        /// Only the rule that sets this header
        #[arg(long)]
        header: Option<String>,
        #[command(flatten)]
        place: Place,
    },
    /// Show the latest requests that agents made, oldest first
    Log {
        /// How many
        #[arg(long, default_value_t = 50)]
        limit: usize,
    },
}

#[derive(Args)]
pub struct Place {
    /// For all workspaces, not just this one
    #[arg(long)]
    global: bool,
}

impl Place {
    fn reach(&self) -> Reach {
        if self.global { Reach::Global } else { Reach::Workspace }
    }

    fn words(&self) -> &'static str {
        if self.global { "all workspaces" } else { "this workspace" }
    }
}

impl Command {
    pub async fn run(self, folder: &Path) -> anyhow::Result<()> {
        let workspace =
            match std::env::home_dir().filter(|home| self.is_global() && is_same(home, folder)) {
                // The home folder is no workspace, yet it is where people set things up.
                Some(home) => {
                    let stand_in = home.join(".planck");
                    DirBuilder::new().recursive(true).mode(0o700).create(&stand_in)?;
                    Workspace::open(stand_in)?
                }
                None => Workspace::open(folder)?,
            };
        match self {
            Self::Secret(command) => command.run(&workspace).await,
            Self::Credential(command) => {
                command.run(&Planck::builder(workspace).build().await?).await
            }
        }
    }

    /// Whether it makes sense with no workspace.
    fn is_global(&self) -> bool {
        match self {
            Self::Secret(Secret::Set { place, .. } | Secret::Remove { place, .. })
            | Self::Credential(Credential::Add { place, .. } | Credential::Remove { place, .. }) => {
                place.global
            }
            Self::Secret(Secret::List) | Self::Credential(Credential::List) => true,
            Self::Credential(Credential::Log { .. }) => false,
        }
    }
}

fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

impl Secret {
    async fn run(self, workspace: &Workspace) -> anyhow::Result<()> {
        match self {
            Self::Set { name, value, place } => {
                ensure!(
                    value.is_empty() && !name.contains('='),
                    "give only the name, then type or pipe the value: an argument stays in your \
                     shell's history, and other users can see it"
                );
                let warning = workspace.save_secret(&name, &read_value().await?, place.reach())?;
                warning.inspect(|warning| terminal::complain(warning));
                terminal::say(&format!("Saved {name} for {}.", place.words()))
            }
            Self::List => {
                let rows = workspace.secrets()?.into_iter().map(|secret| {
                    let shadow = secret.shadowed_by.map(|winner| format!("shadowed by {winner}"));
                    let bond = secret.address.map(|address| format!("only for {address}"));
                    let remarks: Vec<_> = shadow.into_iter().chain(bond).collect();
                    [secret.name, secret.source.to_string(), remarks.join("; ")]
                });
                table(
                    rows.collect(),
                    "There are no secrets. Save one with `planck secret set NAME`.",
                )
            }
            Self::Remove { name, place } => {
                workspace.remove_secret(&name, place.reach())?;
                terminal::say(&format!("Removed {name} for {}.", place.words()))
            }
        }
    }
}

impl Credential {
    async fn run(self, planck: &Planck) -> anyhow::Result<()> {
        match self {
            Self::Add { host, secret, header, prefix, username, place } => {
                let entry = rule_entry(&host, &secret, header, prefix, username);
                let warnings = planck.save_rule(entry, place.reach()).await?;
                // The log has just told of those that are notices too.
                let notices = planck.notices().await;
                let is_new = |warning: &&String| !notices.iter().any(|it| it.ends_with(*warning));
                warnings.iter().filter(is_new).for_each(|warning| terminal::complain(warning));
                terminal::say(&format!("Saved the rule for {host}, for {}.", place.words()))
            }
            Self::List => {
                let rows = planck.credential_rules().await.into_iter().map(|rule| {
                    [
                        rule.written.clone(),
                        rule_effect(&rule),
                        rule_place(&rule).to_owned(),
                        if rule.has_value { "" } else { "no value" }.to_owned(),
                    ]
                });
                table(
                    rows.collect(),
                    "There are no rules. Add one with `planck credential add HOST SECRET`.",
                )
            }
            Self::Remove { host, header, place } => {
                planck.remove_rule(&host, header.as_deref(), place.reach()).await?;
                terminal::say(&format!("Removed the rule for {host}, for {}.", place.words()))
            }
            Self::Log { limit } => {
                let rows = planck.audit(limit).await?.into_iter().rev().map(|entry| {
                    let remark = entry.refusal.unwrap_or_else(|| entry.secrets.join(", "));
                    [
                        format!("{:.0}", entry.time),
                        entry.status.to_string(),
                        entry.method,
                        entry.host + &entry.path,
                        remark,
                    ]
                });
                table(rows.collect(), "Agents have made no requests yet.")
            }
        }
    }
}

/// An entry of `credentials`, with only the fields that are given.
pub fn rule_entry(
    host: &str,
    secret: &str,
    header: Option<String>,
    prefix: Option<String>,
    username: Option<String>,
) -> Value {
    let mut entry = json!({"host": host.trim(), "secret": secret.trim()});
    for (name, value) in [("header", header), ("prefix", prefix), ("username", username)] {
        if let Some(value) = value {
            entry[name] = value.into();
        }
    }
    entry
}

/// The header that a rule sets, with the secret's name for its value.
pub fn rule_effect(rule: &CredentialRule) -> String {
    let CredentialRule { header, prefix, secret, .. } = rule;
    match &rule.username {
        Some(user) => format!("{header}: Basic {user}:${secret}"),
        None => format!("{header}: {prefix}${secret}"),
    }
}

pub fn rule_place(rule: &CredentialRule) -> &'static str {
    match rule.layer {
        RuleLayer::Global => "all workspaces",
        RuleLayer::Workspace => "this workspace",
        RuleLayer::Project => "the project's config.json",
        _ => "the host program",
    }
}

fn table<const N: usize>(rows: Vec<[String; N]>, if_empty: &str) -> anyhow::Result<()> {
    if rows.is_empty() {
        terminal::complain(if_empty);
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        terminal::say(cells.collect::<Vec<_>>().join("  ").trim_end())
    })
}

async fn read_value() -> anyhow::Result<String> {
    const UNREADABLE: &str = "cannot read the value as text";
    if !io::stdin().is_terminal() {
        return io::read_to_string(io::stdin().take(MAX_INPUT_BYTES)).context(UNREADABLE);
    }
    // Listened for first, so that Ctrl-C cannot leave the terminal without its echo.
    let stop = crate::stop_signal()?;
    let _hidden = HiddenTyping::start()?;
    terminal::complain("Paste the value, which is not shown, and press Enter:");
    let line = tokio::task::spawn_blocking(|| io::stdin().lock().lines().next().transpose());
    let line = tokio::select! {
        line = line => line?.context(UNREADABLE)?.unwrap_or_default(),
        () = stop => return Err(Error::Interrupted.into()),
    };
    ensure!(
        line.len() < MAX_TYPED_BYTES && rustix::io::ioctl_fionread(io::stdin())? == 0,
        "a prompt takes one short line, so nothing was saved; pipe this in, as in `planck secret set NAME < file`"
    );
    Ok(line)
}

/// Holds the terminal's earlier settings.
struct HiddenTyping(Termios);

impl HiddenTyping {
    fn start() -> io::Result<Self> {
        let earlier = tcgetattr(io::stdin())?;
        let mut hidden = earlier.clone();
        hidden.local_modes.remove(LocalModes::ECHO);
        tcsetattr(io::stdin(), OptionalActions::Now, &hidden)?;
        Ok(Self(earlier))
    }
}

impl Drop for HiddenTyping {
    /// Unread input is dropped, or the shell would run the further lines of a paste.
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Flush, &self.0);
    }
}

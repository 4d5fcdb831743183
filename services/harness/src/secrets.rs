//! `planck secret` and `planck credential`.

use std::io::{self, BufRead, IsTerminal, Read};

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use planck_headless::{Error, Reach, Workspace};
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcsetattr};

use crate::terminal;

/// More than any secret may have, so that a longer one is refused and never cut.
const MAX_INPUT_BYTES: u64 = 64 << 10;

#[derive(Subcommand)]
pub enum Command {
    /// Save, list or remove secrets, which nothing shows again
    #[command(subcommand)]
    Secret(Secret),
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
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        match self {
            Self::Secret(command) => command.run(&workspace).await,
        }
    }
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
    tokio::select! {
        line = line => Ok(line?.context(UNREADABLE)?.unwrap_or_default()),
        () = stop => Err(Error::Interrupted.into()),
    }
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

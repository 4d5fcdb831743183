//! `planck secret`.

use anyhow::ensure;
use clap::Subcommand;
use clap::error::ErrorKind;
use planck_headless::Workspace;

use super::input::read_value;
use super::{ScopeArgs, table};
use crate::terminal;

const NAME_ONLY: &str = "give only the name, then type or pipe the value: an argument stays in \
    your shell's history, and other users can see it";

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
        scope: ScopeArgs,
    },
    /// List the names of secrets, and where each is
    List,
    /// Remove a saved secret
    Remove {
        name: String,
        #[command(flatten)]
        scope: ScopeArgs,
    },
}

/// A value that starts with a hyphen passes for an unknown option, which clap would quote.
pub fn refuse_value_as_option(error: &clap::Error) -> anyhow::Result<()> {
    let arguments = Vec::from_iter(std::env::args_os());
    let sets_secret = arguments.windows(2).any(|pair| pair == ["secret", "set"]);
    ensure!(!sets_secret || error.kind() != ErrorKind::UnknownArgument, NAME_ONLY);
    Ok(())
}

impl Secret {
    pub async fn run(self, workspace: &Workspace) -> anyhow::Result<()> {
        match self {
            Self::Set { name, value, scope } => {
                ensure!(value.is_empty() && !name.contains('='), NAME_ONLY);
                let warning =
                    workspace.save_secret(&name, &read_value().await?, scope.setting_scope())?;
                warning.inspect(|warning| terminal::eprintln(warning));
                terminal::println(&format!("Saved {name} for {}.", scope.label()))
            }
            Self::List => {
                let rows = workspace.secrets()?.into_iter().map(|secret| {
                    let shadow = secret.shadowed_by.map(|winner| format!("shadowed by {winner}"));
                    let restriction = secret.address.map(|address| format!("only for {address}"));
                    let remarks: Vec<_> = shadow.into_iter().chain(restriction).collect();
                    [secret.name, secret.source.to_string(), remarks.join("; ")]
                });
                table(
                    rows.collect(),
                    "There are no secrets. Save one with `planck secret set NAME`.",
                )
            }
            Self::Remove { name, scope } => {
                workspace.remove_secret(&name, scope.setting_scope())?;
                terminal::println(&format!("Removed {name} for {}.", scope.label()))
            }
        }
    }
}

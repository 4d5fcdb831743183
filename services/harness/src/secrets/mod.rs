//! `planck secret` and `planck credential`.

mod input;
mod rules;
mod values;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use clap::{Args, Subcommand};
use planck_headless::Planck;
use planck_headless::unstable::{Backend, SettingScope};

use self::rules::Credential;
use self::values::Secret;
use crate::terminal;

pub use self::rules::{rule_effect, rule_entry, rule_source};
pub use self::values::refuse_value_as_option;

#[derive(Subcommand)]
pub enum Command {
    /// Save, list or remove secrets, which nothing shows again
    #[command(subcommand)]
    Secret(Secret),
    /// Choose which hosts are sent which secret, when an agent calls them
    #[command(subcommand)]
    Credential(Credential),
}

#[derive(Args)]
pub struct ScopeArgs {
    /// For all workspaces, not just this one
    #[arg(long)]
    global: bool,
}

impl ScopeArgs {
    fn setting_scope(&self) -> SettingScope {
        if self.global { SettingScope::Global } else { SettingScope::Workspace }
    }

    fn label(&self) -> &'static str {
        if self.global { "all workspaces" } else { "this workspace" }
    }
}

impl Command {
    pub async fn run(self, folder: &Path) -> anyhow::Result<()> {
        let workspace =
            match std::env::home_dir().filter(|home| self.is_global() && is_same(home, folder)) {
                // The home folder cannot be a workspace, but people run global set-up commands
                // there.
                Some(home) => {
                    let placeholder = home.join(".planck");
                    DirBuilder::new().recursive(true).mode(0o700).create(&placeholder)?;
                    crate::open_workspace(&placeholder)?
                }
                None => crate::open_workspace(folder)?,
            };
        match self {
            Self::Secret(command) => command.run(&workspace).await,
            Self::Credential(command) => {
                command.run(&Backend::open(Planck::builder(workspace)).await?).await
            }
        }
    }

    /// Whether the command makes sense with no workspace.
    fn is_global(&self) -> bool {
        match self {
            Self::Secret(Secret::Set { scope, .. } | Secret::Remove { scope, .. })
            | Self::Credential(Credential::Add { scope, .. } | Credential::Remove { scope, .. }) => {
                scope.global
            }
            Self::Secret(Secret::List) | Self::Credential(Credential::List) => true,
            Self::Credential(Credential::Log { .. }) => false,
        }
    }
}

fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}

fn table<const N: usize>(rows: Vec<[String; N]>, if_empty: &str) -> anyhow::Result<()> {
    if rows.is_empty() {
        terminal::eprintln(if_empty);
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}"));
        terminal::println(cells.collect::<Vec<_>>().join("  ").trim_end())
    })
}

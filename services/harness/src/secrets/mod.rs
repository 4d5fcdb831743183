//! `planck secret` and `planck credential`.

mod rules;
mod typing;
mod values;

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use clap::{Args, Subcommand};
use planck_headless::{Planck, Reach, Workspace};

use self::rules::Credential;
pub use self::rules::{rule_effect, rule_entry, rule_place};
use self::values::Secret;
pub use self::values::refuse_value_as_option;
use crate::terminal;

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

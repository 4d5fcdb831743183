//! `planck database`.

use planck_headless::unstable::copy_store;
use planck_headless::{Error, Workspace};

use crate::terminal;

#[derive(clap::Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Copy this workspace's SQLite store to the empty PostgreSQL database that `database_url` names
    Copy {
        /// Succeed without copying if there is no SQLite store, or the database is not empty
        #[arg(long)]
        if_needed: bool,
    },
}

impl Command {
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        let Action::Copy { if_needed } = self.action;
        let copy = match copy_store(&workspace).await {
            Err(Error::NotFound(why) | Error::Invalid(why)) if if_needed => {
                return terminal::println(&why);
            }
            copied => copied?,
        };
        terminal::println(&format!(
            "Copied to {}, and checked. Sessions: {}. Rows: {}.\n{} is as it was, \
             and is not used while `database_url` is set.",
            copy.to,
            copy.sessions,
            copy.rows,
            copy.from.display()
        ))
    }
}

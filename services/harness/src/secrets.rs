//! `planck secret` and `planck credential`.

use clap::Subcommand;
use planck_headless::Workspace;

#[derive(Subcommand)]
pub enum Command {}

impl Command {
    pub async fn run(self, _: Workspace) -> anyhow::Result<()> {
        match self {}
    }
}

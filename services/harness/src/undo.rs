//! `planck undo`.

use planck_headless::Workspace;

#[derive(clap::Args)]
pub struct Command {}

impl Command {
    pub async fn run(self, _workspace: Workspace) -> anyhow::Result<()> {
        anyhow::bail!("this command is not built yet")
    }
}

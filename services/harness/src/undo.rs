//! `planck undo`.

use planck_headless::{ChangeKind, Error, Planck, Session, UndoOptions, Undone, Workspace};

use crate::terminal;

#[derive(clap::Args)]
pub struct Command {
    /// The session; by default, the one with your latest prompt, or with --redo the latest undo
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Bring back what was undone last
    #[arg(long)]
    redo: bool,
    /// Also restore the turn's files that have changed since
    #[arg(long)]
    force: bool,
    /// Restore this path, from the workspace, though it would be left as it is
    #[arg(long, value_name = "PATH")]
    overwrite: Vec<String>,
    /// Only say what would happen
    #[arg(long)]
    dry_run: bool,
}

impl Command {
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        let planck = crate::builder(workspace, false)?.build().await?;
        let done = self.obey(&planck).await;
        planck.shutdown().await;
        let (session, undone) = done?;
        terminal::say(&undone.summary())?;
        for file in &undone.files {
            let verb = match file.kind {
                ChangeKind::Deleted => "remove",
                _ => "restore",
            };
            let from = file.from.as_ref().map(|from| format!(" from {from}")).unwrap_or_default();
            terminal::say(&terminal::spelled_out(&format!("  {verb:7} {}{from}", file.path)))?;
        }
        if !self.dry_run && !self.redo {
            let id = session.id();
            terminal::complain(&format!("To reverse this: planck undo --redo --session {id}"));
        }
        Ok(())
    }

    async fn obey(&self, planck: &Planck) -> Result<(Session, Undone), Error> {
        let session = match &self.session {
            Some(id) => planck.session(id).await?,
            None if self.redo => planck.last_undone().await?,
            None => planck.last_prompted().await?,
        };
        let mut options = UndoOptions::default();
        (options.force, options.dry_run) = (self.force, self.dry_run);
        options.overwrite.clone_from(&self.overwrite);
        let undone =
            if self.redo { session.redo(&options).await } else { session.undo(&options).await };
        Ok((session, undone?))
    }
}

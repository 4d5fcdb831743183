//! `planck undo`.

use std::io::{self, IsTerminal};

use planck_headless::unstable::Backend;
use planck_headless::{ChangeKind, Error, Session, UndoOptions, Undone, Workspace};

use crate::terminal;

#[derive(clap::Args)]
pub struct Command {
    /// The session; by default, the one with your latest prompt, or with --redo the latest undo
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Bring back what was undone last
    #[arg(long)]
    redo: bool,
    /// Also restore the turn's files that have changed since, or whose HEAD has moved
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
        let planck = Backend::open(crate::builder(workspace, false)?).await?;
        let done = self.execute(&planck).await;
        planck.shutdown().await;
        let (session, undone) = done?;
        terminal::println(&undone.summary())?;
        for file in &undone.files {
            let verb = match file.kind {
                ChangeKind::Deleted => "remove",
                _ => "restore",
            };
            let from = file.from.as_ref().map(|from| format!(" from {from}")).unwrap_or_default();
            terminal::println(&terminal::escape_invisible(&format!(
                "  {verb:7} {}{from}",
                file.path
            )))?;
        }
        if self.dry_run {
            return Ok(());
        }
        let id = session.id();
        let reverse = if self.redo { "" } else { " --redo" };
        terminal::eprintln(&format!("To reverse this: planck undo{reverse} --session {id}"));
        if undone.is_complete() {
            return Ok(());
        }
        let can_force = undone.kept.iter().any(|file| file.can_overwrite && !file.is_foreign);
        let advice = "; to insist, reverse this and repeat it with --force or --overwrite PATH";
        let advice = if can_force { advice } else { "" };
        Err(Error::Failed(format!("not all files were restored{advice}")).into())
    }

    async fn execute(&self, planck: &Backend) -> anyhow::Result<(Session, Undone)> {
        let session = match &self.session {
            Some(id) => planck.session(id).await?,
            None if self.redo => planck.last_undone().await?,
            None => planck.last_prompted().await?,
        };
        let mut options = UndoOptions::default();
        options.force = self.force;
        options.dry_run = true;
        options.overwrite.clone_from(&self.overwrite);
        if !self.dry_run && io::stdin().is_terminal() && io::stderr().is_terminal() {
            let plan = self.undo_or_redo(&session, &options).await?;
            options.overwrite.extend(ask(&plan).await?);
            // Another prompt may have come while the question waited.
            options.message = Some(plan.message_id);
        }
        options.dry_run = self.dry_run;
        let stopped = crate::stop_signal()?;
        tokio::select! {
            biased;
            undone = self.undo_or_redo(&session, &options) => Ok((session.clone(), undone?)),
            () = stopped => {
                terminal::eprintln("This may be half done. The same command finishes it.");
                Err(Error::Interrupted.into())
            }
        }
    }

    async fn undo_or_redo(
        &self,
        session: &Session,
        options: &UndoOptions,
    ) -> Result<Undone, Error> {
        if self.redo { session.redo(options).await } else { session.undo(options).await }
    }
}

/// Asks about the files that `plan` would leave alone, and returns those to restore anyway.
async fn ask(plan: &Undone) -> Result<Vec<String>, Error> {
    let overwritable: Vec<_> =
        plan.kept.iter().filter(|it| it.can_overwrite && !it.is_foreign).collect();
    if overwritable.is_empty() {
        return Ok(Vec::new());
    }
    for file in &overwritable {
        terminal::eprintln(&terminal::escape_invisible(&format!(
            "  {}: {}",
            file.path, file.reason
        )));
    }
    terminal::discard_typed();
    terminal::eprintln(
        "Restore these too? [y]es, [n]o, only the rest, or Enter to change nothing:",
    );
    match terminal::read_line().await.unwrap_or_default().trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(overwritable.iter().map(|file| file.path.clone()).collect()),
        "n" | "no" => Ok(Vec::new()),
        _ => Err(Error::Failed("nothing was changed".to_owned())),
    }
}

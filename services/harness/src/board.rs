//! `planck board`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Subcommand};
use planck_headless::unstable::{Backend, Bead, Board, BoardError, Imported, NewBead};
use planck_headless::{Error, Workspace};

use crate::terminal;

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// List the unfinished beads (the default)
    List {
        /// Closed ones too
        #[arg(long, conflicts_with = "ready")]
        all: bool,
        /// Only those that are open and wait for nothing
        #[arg(long)]
        ready: bool,
    },
    /// Add a bead, and print its id
    Add {
        title: String,
        /// The task in full
        #[arg(long, allow_hyphen_values = true)]
        description: Option<String>,
        /// From 0, the first, to 4
        #[arg(long)]
        priority: Option<i64>,
        /// The beads that it waits for
        #[arg(long, value_name = "ID", value_delimiter = ',', visible_alias = "depends-on")]
        after: Vec<String>,
        /// A command that must pass before an agent can close it
        #[arg(long, value_name = "COMMAND")]
        check: Option<String>,
    },
    /// Take in Beads' JSONL, as `bd export` writes it
    Import {
        /// `-` reads standard input
        file: PathBuf,
    },
    /// Print the board as Beads' JSONL, which `bd import` reads
    Export,
}

impl Command {
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        let planck = Backend::open(crate::builder(workspace, false)?).await?;
        let action = self.action.unwrap_or(Action::List { all: false, ready: false });
        let outcome = action.run(&planck.board()).await;
        planck.shutdown().await;
        // The exit code is chosen by the kind of `Error`.
        let outcome = outcome.map_err(|error| match error.downcast::<BoardError>() {
            Ok(error) => Error::from(error).into(),
            Err(other) => other,
        });
        outcome?.lines().try_for_each(terminal::println)
    }
}

impl Action {
    async fn run(self, board: &Board) -> anyhow::Result<String> {
        Ok(match self {
            Self::List { all, ready } => {
                let mut beads = if ready { board.ready().await? } else { board.list().await? };
                beads.retain(|bead| all || !bead.is_closed());
                let width = beads.iter().map(|bead| bead.id.len()).max().unwrap_or_default();
                beads.iter().map(|bead| row(bead, width)).collect()
            }
            Self::Add { title, description, priority, after, check } => {
                let new = NewBead { title, description, priority, depends_on: Some(after), check };
                board.create(new).await?.id
            }
            Self::Import { file } => {
                let jsonl =
                    read(&file).with_context(|| format!("cannot read {}", file.display()))?;
                let Imported { created, updated, unchanged, skipped } =
                    board.import(&jsonl).await?;
                format!(
                    "{created} created, {updated} updated, {unchanged} unchanged, {skipped} skipped"
                )
            }
            Self::Export => board.export().await?,
        })
    }
}

fn row(bead: &Bead, width: usize) -> String {
    let Bead { id, priority, status, title, .. } = bead;
    let holder = bead.holder.as_ref().map(|name| format!("  ({name})")).unwrap_or_default();
    let waits = match bead.blocked_by.join(", ") {
        blockers if blockers.is_empty() => blockers,
        blockers => format!("  (waits for {blockers})"),
    };
    format!("{id:width$}  P{priority}  {status:11}  {title}{holder}{waits}").replace('\n', " ")
        + "\n"
}

/// Reads up to one byte past the limit, so that a longer file is refused and not truncated.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(Board::MAX_IMPORT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

//! `planck board`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, Subcommand};
use planck_headless::unstable::{
    Backend, Bead, BeadEdit, Board, BoardError, Imported, NewBead, Proof, Stage,
};
use planck_headless::{Error, Workspace};

use crate::terminal;

const TIME: &str = "%F %R UTC";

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
    /// Show a bead in full, with what its checks printed, its comments and its history
    Show { id: String },
    /// Comment on a bead. Agents that read the bead see it
    Comment {
        id: String,
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Change or reopen a bead. An empty text clears a field
    Edit {
        id: String,
        #[command(flatten)]
        edit: Changes,
    },
    /// Take in Beads' JSONL, as `bd export` writes it
    Import {
        /// `-` reads standard input
        file: PathBuf,
    },
    /// Print the board as Beads' JSONL, which `bd import` reads
    Export,
}

#[derive(Args)]
#[group(required = true)]
struct Changes {
    /// One line
    #[arg(long)]
    title: Option<String>,
    /// The task in full
    #[arg(long, allow_hyphen_values = true)]
    description: Option<String>,
    /// From 0, the first, to 4
    #[arg(long)]
    priority: Option<i64>,
    /// All the beads that it waits for
    #[arg(long, value_name = "ID", value_delimiter = ',', visible_alias = "depends-on")]
    after: Option<Vec<String>>,
    /// A command that must pass before an agent can close it
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// `open` reopens it, and `closed` runs no check
    #[arg(long, value_parser = ["open", "in_progress", "blocked", "deferred", "closed"])]
    status: Option<String>,
    /// What has been learnt about it
    #[arg(long, allow_hyphen_values = true)]
    notes: Option<String>,
    /// Reply to a bead that needs a person, and reopen it
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    answer: Option<String>,
}

impl From<Changes> for BeadEdit {
    fn from(edit: Changes) -> Self {
        let Changes { title, description, priority, after, check, status, notes, answer } = edit;
        let (depends_on, status) = (after, status.map(Into::into));
        Self {
            title,
            description,
            priority,
            depends_on,
            check,
            status,
            notes,
            answer,
            ..Self::default()
        }
    }
}

impl Command {
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        let planck = Backend::open(crate::builder(workspace, false)?).await?;
        let action = self.action.unwrap_or(Action::List { all: false, ready: false });
        let outcome = action.run(&planck).await;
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
    async fn run(self, planck: &Backend) -> anyhow::Result<String> {
        let board = &planck.board();
        Ok(match self {
            Self::List { all, ready } => {
                let mut beads = planck.cards().await?;
                beads.retain(|bead| if ready { bead.ready } else { all || !bead.is_closed() });
                let width = beads.iter().map(|bead| bead.id.len()).max().unwrap_or_default();
                beads.iter().map(|bead| row(bead, width)).collect()
            }
            Self::Add { title, description, priority, after, check } => {
                let new = NewBead { title, description, priority, depends_on: Some(after), check };
                board.create(new).await?.id
            }
            Self::Show { id } => in_full(&planck.card(&id).await?) + &activity(board, &id).await?,
            Self::Comment { id, text } => {
                board.comment(&id, &text).await?;
                row(&board.get(&id).await?, 0)
            }
            Self::Edit { id, edit } => {
                board.update(&id, edit.into()).await?;
                let bead = planck.card(&id).await?;
                row(&bead, 0) + &unlanded_warning(&bead).unwrap_or_default()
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
    let stage = bead.stage.map(|stage| format!("  [{}]", stage.as_str())).unwrap_or_default();
    let comments = match bead.comment_count {
        0 => String::new(),
        1 => "  (1 comment)".to_owned(),
        count => format!("  ({count} comments)"),
    };
    let line =
        format!("{id:width$}  P{priority}  {status:11}  {title}{stage}{holder}{waits}{comments}");
    line.replace('\n', " ") + "\n"
}

fn unlanded_warning(bead: &Bead) -> Option<String> {
    (bead.is_closed() && bead.stage == Some(Stage::Kept)).then(|| {
        format!(
            "Its work stays unlanded, so no merge takes it. To land it: planck review land {}\n",
            bead.id
        )
    })
}

/// The bead's comments, and then its history.
async fn activity(board: &Board, id: &str) -> Result<String, BoardError> {
    let (comments, history) = (board.comments(id).await?, board.history(id).await?);
    let comments = comments.iter().map(|it| {
        let label = format!("Comment by {}, {}", it.author, it.created_at.strftime(TIME));
        field(&label.replace('\n', " "), &it.text)
    });
    let history =
        history.iter().map(|it| format!("{}  {} {}\n", it.at.strftime(TIME), it.actor, it.text));
    Ok(comments.chain([field("History", &history.collect::<String>())]).collect())
}

pub fn in_full(bead: &Bead) -> String {
    let work = &bead.work;
    let if_stuck = |text: &Option<String>| text.clone().filter(|_| bead.needs_person());
    let fields = [
        ("Description", Some(bead.description.clone())),
        ("Design", Some(bead.design.clone())),
        ("Acceptance criteria", Some(bead.acceptance_criteria.clone())),
        ("Notes", Some(bead.notes.clone())),
        ("After", Some(bead.depends_on.join(", "))),
        ("Check", bead.check.clone()),
        ("An agent changed its check, which was", work.replaced_check.clone()),
        ("Waits for approval to use", bead.awaits_approval.clone()),
        ("Needs you", if_stuck(&work.needs_person)),
        ("Held back", bead.review.held_back.clone()),
        ("Merged into", bead.review.merged_into.clone()),
        ("Its worker said", if_stuck(&work.last_words)),
        ("Closed", Some(bead.close_reason.clone())),
        ("Model", work.model.clone()),
        ("Cost", (work.cost > 0.0).then(|| format!("${:.4}", work.cost))),
        ("Changes", work.diff_summary.clone()),
        ("Session", work.session.clone()),
    ];
    let given = fields.into_iter().filter_map(|(label, text)| Some((label, text?)));
    let given = given.filter(|(_, text)| !text.trim().is_empty());
    let fields: String = given.map(|(label, text)| field(label, &text)).collect();
    let never_run = bead.check.as_ref().map(|_| "Its check has not run yet.\n".to_owned());
    row(bead, 0) + &fields + &work.proof.as_ref().map(receipt).or(never_run).unwrap_or_default()
}

fn receipt(proof: &Proof) -> String {
    let notes = proof.notes.iter().map(|note| field("Note", note));
    let runs = proof.runs.iter().map(|run| {
        let output = terminal::without_escapes(&run.output);
        field(&run.in_words(), &format!("$ {}\n{output}", run.command))
    });
    [field("Proof", &proof.in_words())].into_iter().chain(notes).chain(runs).collect()
}

/// Several lines are set off by a bar, so that none can pass for a field of its own.
pub fn field(label: &str, text: &str) -> String {
    match Vec::from_iter(text.trim_end().lines())[..] {
        [line] => format!("{label}: {line}\n"),
        ref lines => {
            lines.iter().fold(format!("{label}:\n"), |all, line| all + "  | " + line + "\n")
        }
    }
}

/// Reads up to one byte past the limit, so that a longer file is refused and not truncated.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(Board::MAX_IMPORT_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

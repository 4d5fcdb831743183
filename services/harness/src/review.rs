//! `planck review`.

use clap::{Args, Subcommand};
use planck_headless::agent::Actor;
use planck_headless::unstable::{Backend, Bead, DecisionKind, LineComment, ReviewRequest};
use planck_headless::{Error, Workspace};

use crate::autopilot::as_failure;
use crate::{board, terminal};

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Show a card's concerns, its worker's summary, its receipt and its diff
    Show {
        /// [default: the riskiest that waits]
        id: Option<String>,
        /// In the diff, only what has changed since it was sent back
        #[arg(long)]
        new: bool,
    },
    /// Let a merge take the work, whatever its concerns
    Accept {
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Take the work off the integration branch. It stays on the card's own branch
    Reject {
        id: String,
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: Option<String>,
    },
    /// Send the work back to a worker
    Rework {
        id: String,
        /// What is to change
        #[arg(required_unless_present = "line")]
        comment: Option<String>,
        /// A comment on one line. Give it as often as you need
        #[arg(long, value_name = "PATH:LINE:TEXT", value_parser = line_comment)]
        line: Vec<LineComment>,
    },
    /// Check a card's kept work, and land it if it passes
    Land { id: String },
}

impl Command {
    pub async fn run(self, workspace: Workspace) -> anyhow::Result<()> {
        // No agent runs, so the git commands that the person has asked for need no approval.
        let planck = Backend::open(crate::builder(workspace, false)?.approve_all(true)).await?;
        let outcome = execute(&planck, self.action).await;
        planck.shutdown().await;
        outcome
    }
}

async fn execute(planck: &Backend, action: Option<Action>) -> anyhow::Result<()> {
    let decide = async |id: &str, decision, comment: Option<String>, lines| {
        let comment = comment.unwrap_or_default();
        let request = ReviewRequest { decision, comment, lines, commit: None };
        let decided = planck.decide(id, request, &Actor::OWNER).await;
        terminal::println(&decided.map_err(as_failure)?.message)
    };
    match action {
        None => terminal::println(&list(&planck.review_queue().await?)),
        Some(Action::Show { id, new }) => {
            terminal::println(show(planck, id, new).await?.trim_end())
        }
        Some(Action::Accept { ids }) => {
            let mut refusals = Vec::new();
            for id in ids {
                let refusal = decide(&id, DecisionKind::Accept, None, Vec::new()).await.err();
                refusals.extend(refusal.map(|why| why.to_string()));
            }
            if refusals.is_empty() {
                Ok(())
            } else {
                Err(Error::Failed(refusals.join("\n")).into())
            }
        }
        Some(Action::Reject { id, reason }) => {
            decide(&id, DecisionKind::Reject, reason, Vec::new()).await
        }
        Some(Action::Rework { id, comment, line }) => {
            decide(&id, DecisionKind::Rework, comment, line).await
        }
        Some(Action::Land { id }) => {
            terminal::println(&planck.land_kept(&id, &Actor::OWNER).await.map_err(as_failure)?)
        }
    }
}

const NOTHING: &str = "No work waits for review.";

fn list(cards: &[Bead]) -> String {
    if cards.is_empty() {
        return NOTHING.to_owned();
    }
    let row = |card: &Bead| {
        let size = card.work.diff_summary.as_deref().unwrap_or("no change");
        let row = format!("{}  {}  ({size})", card.id, card.title);
        format!("{}\n  {}\n", terminal::escape_invisible(&row), verdict(card))
    };
    cards.iter().map(row).collect::<String>()
        + "Read one with `planck review show ID`. Then accept, reject or rework it."
}

/// The level of proof and the concerns, on one line.
fn verdict(card: &Bead) -> String {
    let mut words = card.work.proof.clone().unwrap_or_default().in_words();
    words.extend(card.work.replaced_check.as_ref().map(|_| " An agent changed its check."));
    terminal::escape_invisible(&words)
}

async fn show(planck: &Backend, id: Option<String>, only_new: bool) -> Result<String, Error> {
    let card = match id {
        Some(id) => Some(planck.card(&id).await?),
        None => planck.review_queue().await?.into_iter().next(),
    };
    let Some(card) = card else { return Ok(NOTHING.to_owned()) };
    let diff = if only_new {
        let none = || format!("{} has no earlier version to compare with", card.id);
        planck.bead_diff_since_review(&card.id).await?.ok_or_else(|| Error::NotFound(none()))?
    } else if card.work.commit.is_some() {
        planck.bead_diff(&card.id).await?
    } else {
        String::new()
    };
    let summary = card.work.summary.iter().map(|it| board::field("Its worker's summary", it));
    let (summary, details) = (String::from_iter(summary), board::in_full(&card));
    let (title, details) = details.split_once('\n').unwrap_or_default();
    Ok(format!("{title}\n{}\n{summary}{details}\n{diff}", verdict(&card)))
}

/// The line is the first number between colons, since both the path and the text may have colons.
fn line_comment(given: &str) -> Result<LineComment, &'static str> {
    let split_at = |(at, _): (usize, &str)| {
        let (line, text) = given[at + 1..].split_once(':')?;
        let (path, text) = (given[..at].to_owned(), text.to_owned());
        Some(LineComment { path, line: line.parse().ok()?, text })
    };
    given.match_indices(':').find_map(split_at).ok_or("write it as src/lib.rs:12:Name this better")
}

//! The title and the text of a pull request. All that comes from a card stays text there.

use planck_forge::text::{block, inline, plain};
use planck_protocol::board::{RunKind, RunOutcome, Stage, one_line};

use super::connection::{Connection, end_of, start_of};
use crate::board::Bead;

/// Planck replaces only what is between these two lines.
const START: &str = "<!-- planck -->\n";
const END: &str = "<!-- /planck -->";
/// GitHub takes 65,536 characters, and people may add some of their own.
const MAX_BODY_BYTES: usize = 55_000;
const MAX_TITLE_BYTES: usize = 200;
const MAX_TEXT_BYTES: usize = 2_000;
const MAX_OUTPUT_BYTES: usize = 800;

/// How much is said of each card.
#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Outputs,
    Commands,
    Verdicts,
}

impl Connection {
    /// `is_shared` says that the branch also has other people's changes.
    pub(super) fn describe(&self, cards: &[Bead], is_shared: bool) -> (String, String) {
        let first =
            cards.first().map(|card| one_line(&self.clean(&card.title))).unwrap_or_default();
        let mut title = start_of(&plain(&first), MAX_TITLE_BYTES);
        title.extend((cards.len() > 1).then(|| format!(", and {} more", cards.len() - 1)));

        let mut head =
            "Made by Planck's autopilot. Each receipt lists what Planck ran itself.\n\n".to_owned();
        head.extend(is_shared.then_some(
            "Planck's checks ran without the commits that others have pushed here.\n\n",
        ));
        for number in cards.iter().flat_map(|card| self.ledger.issues_of(&card.id)) {
            head += &format!("Closes #{number}\n\n");
        }
        let sections = |detail| Vec::from_iter(cards.iter().map(|it| self.section(it, detail)));
        let fits = |all: &Vec<String>| head.len() + all.concat().len() <= MAX_BODY_BYTES;
        let fitting = [Detail::Outputs, Detail::Commands].into_iter().map(sections).find(fits);
        let sections = fitting.unwrap_or_else(|| sections(Detail::Verdicts));
        let mut body = head;
        for (place, section) in sections.iter().enumerate() {
            if body.len() + section.len() > MAX_BODY_BYTES {
                body +=
                    &format!("There is no room for the other {} cards.\n\n", cards.len() - place);
                break;
            }
            body += section;
        }
        (title, format!("{START}{body}{END}"))
    }

    fn section(&self, card: &Bead, detail: Detail) -> String {
        let line = |text: &str| inline(&start_of(&self.clean(text), MAX_TEXT_BYTES));
        let code = |text: &str| block(&start_of(&self.clean(text), MAX_TEXT_BYTES));
        let proof = card.work.proof.clone().unwrap_or_default();
        let review =
            match card.review.decision.as_ref().filter(|_| card.stage == Some(Stage::Accepted)) {
                Some(_) => "A person has accepted it.",
                None => "No person has reviewed it in Planck.",
            };
        let (title, id, verdict) = (line(&card.title), line(&card.id), line(&proof.in_words()));
        let mut text = format!("### {title}\n\nCard {id}. {verdict} {review}\n\n");
        if detail == Detail::Verdicts {
            return text;
        }
        for note in &proof.notes {
            text += &format!("Note: {}\n\n", line(note));
        }
        if let Some(summary) = card.work.summary.as_deref().filter(|it| !it.trim().is_empty()) {
            text += &format!("Its worker says:\n\n{}\n", code(summary));
        }
        // The other cards may not be in this pull request, so their passes are left out.
        let runs = proof.runs.iter();
        for run in
            runs.filter(|it| (it.kind, it.outcome) != (RunKind::Standing, RunOutcome::Passed))
        {
            text +=
                &format!("{}:\n\n{}", line(&run.in_words()), code(&format!("$ {}", run.command)));
            if detail == Detail::Outputs {
                // The project's path often has the person's name in it.
                let root = self.autopilot.project.workspace.root().to_string_lossy();
                let output = self.clean(&run.output).replace(&*root, ".");
                text += &block(&end_of(output.trim_end(), MAX_OUTPUT_BYTES));
            }
            text.push('\n');
        }
        text
    }
}

/// A pull request's `text` with `own` as Planck's part of it.
pub(super) fn with_own_part(text: &str, own: &str) -> String {
    // A browser changes the ends of the lines when a person edits them.
    let text = text.replace("\r\n", "\n");
    let parts = text
        .split_once(START)
        .and_then(|(before, rest)| Some((before, rest.split_once(&format!("\n{END}"))?.1)));
    match parts {
        Some((before, after)) => format!("{before}{own}{after}"),
        None => format!("{text}\n\n{own}").trim_start().to_owned(),
    }
}

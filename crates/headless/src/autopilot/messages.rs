//! The texts that autopilot shows to agents and to people.

use std::fmt::Write;
use std::time::Duration;

use planck_agent::{Assignment, TurnOutcome};
use planck_protocol::board::DecisionKind;
use planck_protocol::git::{FilePath, Obstacle, Readiness};
use planck_protocol::shell::{Exit, Finished};

use crate::board::{Bead, Work};

pub(super) const WORKER: &str = include_str!("../../teams/autopilot-worker.md");

/// Such as `1 bead` or `2 beads`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What the lead is told when autopilot is switched on.
pub(super) fn for_lead(branch: Option<&str>) -> String {
    let (work, checks) = match branch {
        Some(branch) => (
            format!(" Their work lands on the branch {branch}, not in the workspace."),
            " in a fresh sandbox, on the committed files and with no server running",
        ),
        None => (String::new(), ""),
    };
    format!(
        "Autopilot is on: it gives each ready bead to a worker.{work} So put work on the board with \
         bd_create, and do not edit files, or claim or delegate beads, yourself.\n\
         - A worker sees only its bead. Describe the goal, the files, the constraints and what done \
         looks like.\n\
         - Make each bead one small change. Beads run side by side, so give one `depends_on` if it \
         builds on another or edits the same lines.\n\
         - Give each a `check`: a shell command that fails before the work and passes after it, such \
         as the test that the bead must add. It runs at the project's root{checks}. Later beads must \
         keep it passing, so test behaviour, and not wording.\n\
         - A bead may start as soon as it is made, so make it whole. bd_update corrects or reopens one."
    )
}

/// The prompt that gives a bead to a worker.
pub(super) fn task(bead: &Bead, has_worktree: bool, is_resumed: bool) -> String {
    let mut parts = vec![format!("Implement {}: {}", bead.id, bead.title)];
    let texts = [
        ("", &bead.description),
        ("Design: ", &bead.design),
        ("Acceptance criteria: ", &bead.acceptance_criteria),
        ("", &bead.notes),
    ];
    let given = texts.into_iter().filter(|(_, text)| !text.trim().is_empty());
    parts.extend(given.map(|(label, text)| format!("{label}{}", text.trim())));
    parts.extend(bead.check.iter().map(|check| format!("This check must pass:\n{check}")));
    parts.extend(earlier_tries(&bead.work));
    let asked = bead.review.decision.as_ref().filter(|it| it.kind == DecisionKind::Rework);
    parts.extend(asked.map(|it| {
        format!(
            "The work was reviewed, and sent back by {}. Make these changes:\n{}",
            it.by, it.comment
        )
    }));
    let mut closing = String::new();
    if is_resumed && asked.is_some() {
        closing += "Your folder holds the work that was reviewed. ";
    } else if is_resumed {
        closing += "Your folder holds an earlier, unfinished try at this. ";
    }
    let _ = write!(closing, "When it is finished, call bd_done with the id {}", bead.id);
    closing += ", and as its reason a summary for the person who will review it.";
    if has_worktree {
        closing += " That commits and merges your work: do neither yourself, and neither stash nor \
            switch branches.";
    }
    closing += " If only a person can settle something, call ask_user. That ends your work, and \
        their answer may take hours.";
    parts.push(closing);
    parts.join("\n\n")
}

/// What the card knows of the workers that had the bead before.
fn earlier_tries(work: &Work) -> impl Iterator<Item = String> {
    let known = [
        ("An earlier try failed:", &work.failure),
        ("The last worker said:", &work.last_words),
        ("The last worker asked a person:", &work.question),
    ];
    known.into_iter().filter_map(|(label, text)| Some(format!("{label}\n{}", text.as_ref()?)))
}

pub(super) fn reminder(id: &str, ending: TurnOutcome) -> String {
    let what =
        if ending == TurnOutcome::Failed { "Your turn failed" } else { "You ended your turn" };
    format!("{what}, and {id} is not closed. Finish it and call bd_done, or say what blocks you.")
}

pub(super) fn gave_up(agent: &str, ending: TurnOutcome, error: &str) -> String {
    match ending {
        TurnOutcome::Interrupted => format!("{agent} was interrupted."),
        TurnOutcome::Failed => format!("{agent} failed: {error}"),
        _ => format!("{agent} stopped without closing it."),
    }
}

pub(super) fn out_of_money(assignment: &Assignment, limit: f64) -> String {
    format!(
        "It has cost ${:.2}, and reached `autopilot.bead_usd`. Reopen it to allow ${limit} more.",
        assignment.cost
    )
}

/// Why a worker's work cannot land, and what it is to do.
pub(super) fn obstacle(obstacle: &Obstacle) -> (String, &'static str) {
    let lines = |files: &[FilePath]| FilePath::join_all(files, "\n");
    let (what, list, fix) = match obstacle {
        Obstacle::OffBranch(branch) => (
            "What is checked out in your folder lacks commits of your branch",
            branch.clone(),
            "Finish what git is doing, switch back to that branch with your changes, then call bd_done again.",
        ),
        Obstacle::Stashed(entries) => (
            "Work of yours is in git's stash, and would not land",
            entries.join("\n"),
            "Pop or drop those entries and no others, then call bd_done again.",
        ),
        Obstacle::Nested(files) => (
            "Files in a submodule or in a repository of their own cannot land, as in",
            lines(files),
            "Move them out, or remove that folder's .git, then call bd_done again.",
        ),
        Obstacle::Undecided(files) => (
            "These conflict with work that has landed, and have no markers to show it",
            lines(files),
            "Compare the two sides, put the right version in place and `git add` it, or delete it. Then call bd_done again.",
        ),
        Obstacle::Conflict(files) => (
            "Work that has landed meanwhile was merged into your folder, and conflicts with yours in",
            lines(files),
            "Edit each file so that it keeps both sides' intent and has no conflict markers, then call bd_done again.",
        ),
        Obstacle::Markers(files) => {
            ("Conflict markers are left in", lines(files), "Resolve them, then call bd_done again.")
        }
        Obstacle::Dependencies(files) => (
            "Installed dependencies cannot be committed, nor can the `.env` files that you were given",
            lines(files),
            "Undo that with `git rm --cached`, then call bd_done again.",
        ),
        Obstacle::Guarded(files) => (
            "Only a person may change Planck's own files, .claude, .agents or .mcp.json, and you \
             have changed",
            lines(files),
            "Undo that, then call bd_done again. But never undo a commit of the user's: if one has \
             changed them, say that the user must merge this branch, and end your turn.",
        ),
    };
    (format!("{what}:\n{list}"), fix)
}

/// The output of a set-up command or a check, followed by how it ended.
pub(super) fn command_failed(Finished { exit, output }: &Finished, timeout: Duration) -> String {
    let end = match exit {
        Exit::Code(code) => format!("failed with exit code {code}"),
        Exit::Signal(signal) => format!("was killed by signal {signal}"),
        Exit::TimedOut => format!(
            "timed out after {} ms and was killed. A person can raise `autopilot.timeout_ms`",
            timeout.as_millis()
        ),
        Exit::Interrupted => "was interrupted".to_owned(),
    };
    let line_break = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    format!("{output}{line_break}[The command {end}.]")
}

/// What a person is told about the repository when a run starts, if anything.
pub(super) fn start_warning(readiness: &Readiness, branch: &str) -> Option<String> {
    let in_place = |why| Some(format!("autopilot works in place, one bead at a time: {why}"));
    match readiness {
        Readiness::Ready => None,
        Readiness::Diverged => Some(format!(
            "beads start from {branch}, which has work that is not merged, and does not follow \
             your latest commit. Merge it, or delete it to start afresh"
        )),
        Readiness::NoCommit => in_place("the repository has no commit yet"),
        Readiness::FolderNotCommitted => in_place("no file of this folder is committed"),
        Readiness::NoGit => in_place("git is not installed"),
    }
}

//! The texts that autopilot shows to agents and to people.

use std::fmt::Write;
use std::time::Duration;

use planck_agent::{Autopilot, TurnOutcome};
use planck_protocol::git::{FilePath, Obstacle, Readiness};
use planck_protocol::shell::{Exit, Finished};

use super::git::Change;
use crate::board::{Bead, Status};

pub(super) const WORKER: &str = include_str!("../../teams/autopilot-worker.md");
const MAX_LISTED: usize = 20;

/// Such as `1 bead` or `2 beads`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// What the lead is told when autopilot is switched on.
pub(super) fn for_lead(branch: Option<&str>) -> String {
    let place = branch
        .map(|branch| format!(" Their work lands on the branch {branch}, not in the workspace."));
    format!(
        "Autopilot is on: it gives each ready bead to a worker, so do not claim or delegate beads \
         yourself. A worker sees only its bead.{}",
        place.unwrap_or_default()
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
    let mut closing = String::new();
    if is_resumed {
        closing += "Your folder holds an earlier, unfinished try at this. ";
    }
    let _ = write!(closing, "When it is finished, call bd_done with the id {}.", bead.id);
    if has_worktree {
        closing += " That commits and merges your work: do neither yourself, and neither stash nor \
            switch branches, as others share the repository.";
    }
    parts.push(closing);
    parts.join("\n\n")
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
        _ => format!("{agent} stopped without closing it. Its conversation may say why."),
    }
}

/// `ignored` lists the worker's files that git ignores. It is None if the check ran in place.
pub(super) fn check_failed(check: &str, output: &str, ignored: Option<&str>) -> String {
    let on = ignored.map_or("", |_| " on your work, merged with all that has landed");
    let lacked = ignored.filter(|files| !files.is_empty()).map(|files| {
        format!(
            "It ran in a checkout of its own. {}Dependencies must come from the check, or from a \
             person's `autopilot.setup`.\n",
            ignored_files(files)
        )
    });
    format!(
        "The check failed{on}.\n$ {check}\n{}\n{}Fix the cause, then call bd_done again.",
        output.trim_end(),
        lacked.unwrap_or_default()
    )
}

pub(super) fn ignored_files_warning(id: &str, ignored: &str) -> String {
    format!("{id} is not closed yet. {}Then call bd_done again.", ignored_files(ignored))
}

fn ignored_files(files: &str) -> String {
    format!(
        "Git ignores these files of yours, so they do not land:\n{files}\nIf any is part of the \
         work, move it or `git add -f` it. "
    )
}

/// Tells a worker why its work cannot land, and what to do.
pub(super) fn obstacle(obstacle: &Obstacle) -> String {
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
        Obstacle::Guarded(files) => (
            "Only a person may change Planck's own files, and you have changed",
            lines(files),
            "Undo that, then call bd_done again.",
        ),
    };
    format!("{what}:\n{list}\n{fix}")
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

pub(super) fn closed(bead: &Bead, landed: Option<(&str, &Change)>) -> String {
    let checked = if bead.check.is_some() { " Its check passed." } else { "" };
    let landed = match landed {
        None => String::new(),
        Some((_, change)) if change.base == change.commit => {
            " It had nothing more to land. End your turn.".to_owned()
        }
        Some((branch, change)) => {
            format!(" It has landed on {branch} ({}). End your turn.", change.summary)
        }
    };
    format!("Closed {}.{checked}{landed}", bead.id)
}

/// The report at the end of a run, and whether the run is complete: it was not aborted, no bead is
/// still ready, and none needs a person.
pub(super) fn report(run: &Autopilot, beads: Result<&[Bead], &String>) -> (String, bool) {
    let reason = run.reason.as_deref().unwrap_or("nothing more is ready");
    let cost = if run.cost > 0.0 { format!(", and spent ${:.4}", run.cost) } else { String::new() };
    let mut lines = vec![
        format!("Autopilot has stopped: {}.", reason.trim_end().trim_end_matches('.')),
        format!("It closed {}{cost}.", counted(run.closed.len(), "bead")),
    ];
    if let Some(branch) = run.branch.as_ref().filter(|_| !run.closed.is_empty()) {
        lines.push(format!(
            "The work is on the branch {branch}. `planck autopilot merge` brings it into yours."
        ));
    }
    let Ok(beads) = beads else {
        lines.push("The board cannot be read, and may still show beads as held.".to_owned());
        return (lines.join("\n"), false);
    };
    let stuck: Vec<_> = beads.iter().filter(|bead| bead.needs_person()).collect();
    for bead in stuck.iter().take(MAX_LISTED) {
        let why =
            bead.work.needs_person.iter().flat_map(|why| why.lines()).next().unwrap_or_default();
        lines.push(format!(
            "{} ({}) needs a person: {}",
            bead.id,
            bead.title,
            why.trim_end_matches(':')
        ));
    }
    let count = |wanted: fn(&Bead) -> bool| beads.iter().filter(|bead| wanted(bead)).count();
    let ready = count(|bead| bead.ready && bead.assignee.is_none());
    let left = [
        (stuck.len(), "for a person"),
        (ready, "ready"),
        (
            count(|bead| {
                bead.status == Status::InProgress || bead.ready && bead.assignee.is_some()
            }),
            "held by others",
        ),
        (
            count(|bead| {
                matches!(bead.status, Status::Open | Status::Blocked)
                    && !bead.ready
                    && !bead.needs_person()
            }),
            "blocked",
        ),
    ];
    let left: Vec<_> = left
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, how)| format!("{count} {how}"))
        .collect();
    lines.extend((!left.is_empty()).then(|| format!("Left on the board: {}.", left.join(", "))));
    (lines.join("\n"), !run.aborted && stuck.is_empty() && ready == 0)
}

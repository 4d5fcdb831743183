//! What `bd_done` tells a worker.

use planck_protocol::board::{ConcernKind, Proof, RunKind, RunOutcome};

use super::git::Change;
use super::trials::{Check, Trial};

/// `ignored` lists the worker's files that git ignores. It is None if the check ran in place.
pub(super) fn check_failed(check: &Check, trial: &Trial, ignored: Option<&str>) -> String {
    let which = match check.kind {
        RunKind::Project => "The project's check".to_owned(),
        RunKind::Reviewer => "The reviewer's check".to_owned(),
        RunKind::Standing => {
            format!("The check of {}, which is finished and must keep working,", check.bead)
        }
        _ => "The check".to_owned(),
    };
    let on = ignored.map_or("", |_| " on your work, merged with all that has landed");
    let lacked = ignored.filter(|files| !files.is_empty()).map(|files| {
        format!(
            "It ran in a sandbox of its own. {}New dependencies must be installed by the check, or \
             by a person.\n",
            ignored_files(files)
        )
    });
    format!(
        "{which} failed{on}.\n$ {}\n{}\n{}Fix the cause, then call bd_done again.",
        check.command,
        trial.output.trim_end(),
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

pub(super) fn closed(id: &str, proof: &Proof, landed: Option<(&str, &Change)>) -> String {
    let mut sentences = vec![format!("Closed {id}.")];
    let told = proof.runs.iter().filter(|run| {
        run.kind == RunKind::Bead
            || matches!(run.outcome, RunOutcome::Flaky | RunOutcome::AlreadyFailing)
    });
    sentences.extend(told.map(|run| format!("{}.", run.in_words())));
    let changed_tests = proof.concerns.iter().filter(|it| it.kind == ConcernKind::TestsChanged);
    sentences.extend(
        changed_tests.map(|it| format!("{it}, so a person will read it before any merge.")),
    );
    sentences.extend(landed.map(|(branch, change)| match change.base == change.commit {
        true => "It had nothing more to land. End your turn.".to_owned(),
        false => format!("It has landed on {branch} ({}). End your turn.", change.summary),
    }));
    sentences.join(" ")
}

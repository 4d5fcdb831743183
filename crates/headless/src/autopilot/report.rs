//! The report at the end of a run.

use planck_agent::{Autopilot, RunSummary};
use planck_protocol::board::{CheckRun, Proof, ProofLevel, RunKind, RunOutcome, one_line};

use super::messages::counted;
use crate::board::{Bead, Status};
use crate::text::truncate;

const MAX_LISTED: usize = 20;
const MAX_QUOTED_CHARS: usize = 500;
const MAX_COMMAND_CHARS: usize = 160;

/// The report, and whether the run is complete: it was not aborted, no bead is still ready, and
/// none needs a person. `beads` is the whole board, if that can be read.
pub(super) fn report(run: &Autopilot, beads: Option<&[Bead]>) -> (String, bool) {
    let RunSummary { reason, cost, .. } = run.summary();
    let cost = if cost > 0.0 { format!(", and spent ${cost:.4}") } else { String::new() };
    let mut lines = vec![
        format!("Autopilot has stopped: {reason}."),
        format!("It closed {}{cost}.", counted(run.closed.len(), "bead")),
    ];
    if let Some(branch) = run.branch.as_ref().filter(|_| !run.closed.is_empty()) {
        lines.push(format!(
            "The work is on the branch {branch}. Read it with `planck review`, and bring it into yours with `planck autopilot merge`."
        ));
    }
    let Some(beads) = beads else {
        lines.push("The board cannot be read, and may still show beads as held.".to_owned());
        return (lines.join("\n"), false);
    };
    if run.prompted_at.is_some_and(|time| beads.iter().all(|bead| bead.created_at < time)) {
        let warning = "The lead made no bead from the prompt. If it changed files itself, no check \
            has run on them.";
        lines.push(warning.to_owned());
    }
    let stuck: Vec<_> = beads.iter().filter(|bead| bead.needs_person()).collect();
    lines.extend(stuck.iter().take(MAX_LISTED).flat_map(|bead| describe_stuck(bead)));
    lines.extend(left_on_board(beads));
    lines.extend(describe_closed(beads.iter().filter(|bead| run.closed.contains(&bead.id))));
    (lines.join("\n"), !run.aborted && stuck.is_empty() && !beads.iter().any(is_free))
}

fn is_free(bead: &Bead) -> bool {
    bead.ready && bead.assignee.is_none()
}

fn describe_stuck(bead: &Bead) -> Vec<String> {
    let work = &bead.work;
    let reason = work.needs_person.as_deref().unwrap_or_default();
    // After its first line, the reason for a failed try has the output and advice for the worker.
    let first_line = reason.lines().next().unwrap_or_default().trim_end_matches(':');
    let why = quote(if work.question.is_some() { reason } else { first_line });
    let mut lines = vec![format!("{} ({}) needs a person: {why}", bead.id, bead.title)];
    let runs = work.proof.iter().filter(|proof| proof.failed).flat_map(|proof| &proof.runs);
    lines.extend(runs.filter(|run| run.outcome == RunOutcome::Failed).map(describe_run));
    let worker = work.agent.as_deref().unwrap_or("Its worker");
    lines.extend(work.last_words.iter().map(|words| format!("  {worker} said: {}", quote(words))));
    lines
}

fn left_on_board(beads: &[Bead]) -> Option<String> {
    let count = |wanted: fn(&Bead) -> bool| beads.iter().filter(|bead| wanted(bead)).count();
    let is_held =
        |bead: &Bead| bead.status == Status::InProgress || bead.ready && bead.assignee.is_some();
    let is_blocked = |bead: &Bead| {
        matches!(bead.status, Status::Open | Status::Blocked) && !bead.ready && !bead.needs_person()
    };
    let left = [
        (count(Bead::needs_person), "for a person"),
        (count(is_free), "ready"),
        (count(is_held), "held by others"),
        (count(is_blocked), "blocked"),
    ];
    let left = left.into_iter().filter(|(count, _)| *count > 0);
    let left: Vec<_> = left.map(|(count, how)| format!("{count} {how}")).collect();
    (!left.is_empty()).then(|| format!("Left on the board: {}.", left.join(", ")))
}

/// The riskiest first. A bead that has a concern is listed however many there are.
fn describe_closed<'a>(closed: impl Iterator<Item = &'a Bead>) -> Vec<String> {
    let has_concern = |bead: &Bead| {
        bead.work.replaced_check.is_some()
            || bead.work.proof.as_ref().is_some_and(|proof| !proof.concerns.is_empty())
    };
    let level = |bead: &Bead| bead.work.proof.as_ref().map(|it| it.level).unwrap_or_default();
    let mut closed: Vec<_> = closed.collect();
    closed.sort_by_key(|bead| (!has_concern(bead), level(bead)));
    let listed = closed.iter().filter(|bead| has_concern(bead)).count().max(MAX_LISTED);
    let (listed, rest) = closed.split_at(listed.min(closed.len()));
    let mut lines: Vec<_> = listed.iter().flat_map(|bead| describe_proof(bead)).collect();
    if !rest.is_empty() {
        let proven = rest.iter().filter(|bead| level(bead) == ProofLevel::Proven).count();
        let more = rest.len();
        lines
            .push(format!("And {more} more, {proven} of them proven. See `planck board show ID`."));
    }
    lines
}

fn describe_proof(bead: &Bead) -> Vec<String> {
    let unchecked = Proof::default();
    let proof = bead.work.proof.as_ref().unwrap_or(&unchecked);
    let mut lines = vec![format!("{} ({}): {}", bead.id, bead.title, one_line(&proof.in_words()))];
    let replaced = bead.work.replaced_check.iter().map(|check| quote(check));
    lines.extend(replaced.map(|check| format!("  An agent changed its check, which was: {check}")));
    lines.extend(proof.notes.iter().map(|note| format!("  {}", quote(note))));
    // Each bead repeats the checks of all before it, so those are named only if they are unsound.
    let is_news =
        |run: &&CheckRun| (run.kind, run.outcome) != (RunKind::Standing, RunOutcome::Passed);
    lines.extend(proof.runs.iter().filter(is_news).map(describe_run));
    lines
}

/// With the last line of its output.
fn describe_run(run: &CheckRun) -> String {
    let brief = |text: &str| truncate(&one_line(text), MAX_COMMAND_CHARS);
    // The harness adds a line in brackets that says how a command ended.
    let is_output = |line: &&str| !line.trim().is_empty() && !line.starts_with("[The command ");
    let end = run.output.lines().rfind(is_output).map(|line| format!(": {}", brief(line)));
    format!("  {} (`{}`){}", run.in_words(), brief(&run.command), end.unwrap_or_default())
}

fn quote(text: &str) -> String {
    truncate(&one_line(text), MAX_QUOTED_CHARS)
}

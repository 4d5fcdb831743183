//! A bead's history, which is worked out from each change that the board applies.
//!
//! Each entry is a key of its own in the issue's metadata: `planck_history_<nanoseconds>`, with
//! `[actor, text]`. Both stores merge a change into the metadata key by key, so entries that are
//! written at the same time are all kept.

use jiff::Timestamp;
use planck_protocol::board::{Bead, DecisionKind, HistoryEntry, Proof, Stage, Status, one_line};
use serde_json::{Map, Value, json};

use super::issue::Issue;
use super::view::without_session;

const KEY_PREFIX: &str = "planck_history_";
/// A list of the board reads every entry, so old ones are dropped.
const MAX_ENTRIES: usize = 50;
const MAX_TEXT_CHARS: usize = 200;
pub const CREATED: &str = "created the card";
const CLAIMED: &str = "claimed the card";
pub const RELEASED: &str = "put the card back in Ready";

/// The oldest first.
pub fn read(issue: &Issue) -> Vec<HistoryEntry> {
    let entry = |(at, _, value): (Timestamp, &str, &Value)| {
        let actor = name_of(value[0].as_str()?);
        Some(HistoryEntry { at, actor, text: value[1].as_str()?.to_owned() })
    };
    let mut entries = Vec::from_iter(stored(issue).into_iter().filter_map(entry));
    // Planck did not make this bead, or made it before it kept histories.
    if entries.iter().all(|entry| entry.text != CREATED) {
        let actor = name_of(issue.field("created_by").as_str().unwrap_or("someone"));
        let at = issue.time("created_at").unwrap_or_default();
        entries.insert(0, HistoryEntry { at, actor, text: CREATED.to_owned() });
    }
    entries
}

/// An agent can have any name, also one under which a person or Planck signs.
fn name_of(actor: &str) -> String {
    let name = without_session(actor);
    let is_reserved = ["person", "planck"].iter().any(|it| it.eq_ignore_ascii_case(name));
    if is_reserved && name != actor { format!("{name} (an agent)") } else { name.to_owned() }
}

/// The entry for a claim that `by` makes for `holder`.
pub fn claim(holder: &str, by: &str) -> String {
    match holder == by {
        true => CLAIMED.to_owned(),
        false => format!("assigned the card to {}", one_line(without_session(holder))),
    }
}

/// The change to `issue`'s metadata that adds `texts`, and drops old entries to make room. The
/// first entry is never dropped.
pub fn additions(issue: &Issue, actor: &str, texts: &[impl AsRef<str>]) -> Map<String, Value> {
    if texts.is_empty() {
        return Map::new();
    }
    let stored = stored(issue);
    let excess = (stored.len() + texts.len()).saturating_sub(MAX_ENTRIES);
    let dropped = stored.iter().skip(1).take(excess).map(|it| (it.1.to_owned(), Value::Null));
    let added = texts.iter().zip(Timestamp::now().as_nanosecond()..).map(|(text, time)| {
        (format!("{KEY_PREFIX}{time}"), json!([actor, shorten(text.as_ref())]))
    });
    dropped.chain(added).collect()
}

/// The time, key and value of each entry, the oldest first.
fn stored(issue: &Issue) -> Vec<(Timestamp, &str, &Value)> {
    let metadata = issue.field("metadata").as_object().into_iter().flatten();
    let entries = metadata.filter_map(|(key, value)| {
        let nanoseconds: i64 = key.strip_prefix(KEY_PREFIX)?.parse().ok()?;
        Some((Timestamp::from_nanosecond(nanoseconds.into()).ok()?, key.as_str(), value))
    });
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|entry| entry.0);
    entries
}

fn shorten(text: &str) -> String {
    let line = one_line(text);
    let cut = line.char_indices().nth(MAX_TEXT_CHARS).map(|(end, _)| format!("{}…", &line[..end]));
    cut.unwrap_or(line)
}

/// What was done to turn `before` into `after`, in words that follow the actor's name.
pub fn describe(before: &Bead, after: &Bead, is_answer: bool) -> Vec<String> {
    let mut steps = Vec::from_iter(is_answer.then(|| "answered, and reopened the card".to_owned()));
    steps.extend(failed_try(before, after));
    let outcomes = outcomes(before, after);
    // An answer or an outcome says more than the change of status that comes with it.
    if outcomes.is_empty() && !is_answer {
        steps.extend(change_of_status(before, after).map(str::to_owned));
    }
    edits(before, after, is_answer).into_iter().chain(steps).chain(outcomes).collect()
}

fn edits(before: &Bead, after: &Bead, is_answer: bool) -> Option<String> {
    let fields = [
        ("title", before.title != after.title),
        ("description", before.description != after.description),
        ("notes", before.notes != after.notes && !is_answer),
        ("priority", before.priority != after.priority),
        ("check", before.check != after.check),
        ("dependencies", before.depends_on != after.depends_on),
    ];
    let names = Vec::from_iter(fields.iter().filter(|field| field.1).map(|field| field.0));
    Some(match names.split_last()? {
        (only, []) => format!("edited the {only}"),
        (last, others) => format!("edited the {} and {last}", others.join(", ")),
    })
}

fn failed_try(before: &Bead, after: &Bead) -> Option<String> {
    // Reopening a card takes the commit out of its proof, and is no new verdict.
    let verdict = |bead: &Bead| bead.work.proof.clone().map(|it| Proof { commit: None, ..it });
    let is_counted = after.work.attempts.unwrap_or(0) > before.work.attempts.unwrap_or(0);
    let is_new = verdict(before) != verdict(after) || is_counted && before.work.is_verifying;
    match &after.work.proof {
        Some(proof) if proof.failed && is_new => Some(match proof.failed_run() {
            Some(run) => format!("sent the work back: `{:.80}` failed", run.command),
            None => "sent the work back before it could land".to_owned(),
        }),
        _ => is_counted.then(|| "counted a failed try".to_owned()),
    }
}

/// What has become of the work.
fn outcomes(before: &Bead, after: &Bead) -> Vec<String> {
    let has_landed =
        |bead: &Bead| matches!(bead.stage, Some(Stage::Landed | Stage::Accepted | Stage::Merged));
    let (old, new) = (&before.review, &after.review);
    let decision = changed(&old.decision, &new.decision).map(|decision| match decision.kind {
        DecisionKind::Accept => "accepted the work",
        DecisionKind::Reject => "rejected the work",
        DecisionKind::Rework => "sent the work back",
    });
    let pull_request = changed(&before.pull_request, &after.pull_request).map(|it| {
        let state = it.state.as_str();
        format!("noted that its pull request #{} is {state}", it.number)
    });
    let is_left = after.needs_person() && !before.needs_person();
    let plea = after.work.needs_person.as_deref().filter(|_| is_left);
    let texts = [
        (has_landed(after) && !has_landed(before)).then(|| "landed the work".to_owned()),
        decision.map(str::to_owned),
        pull_request,
        changed(&old.held_back, &new.held_back).map(|why| format!("held the work back: {why}")),
        changed(&old.merged_into, &new.merged_into).map(|it| format!("merged the work into {it}")),
        plea.map(|why| format!("left it to a person: {}", why.lines().next().unwrap_or_default())),
    ];
    texts.into_iter().flatten().collect()
}

fn changed<'a, T: PartialEq>(old: &Option<T>, new: &'a Option<T>) -> Option<&'a T> {
    new.as_ref().filter(|_| old != new)
}

fn change_of_status(before: &Bead, after: &Bead) -> Option<&'static str> {
    Some(match &after.status {
        same if *same == before.status => return None,
        Status::Open if before.status == Status::InProgress => RELEASED,
        Status::Open => "reopened the card",
        Status::InProgress => CLAIMED,
        Status::Blocked => "marked the card as blocked",
        Status::Deferred => "deferred the card",
        Status::Closed if after.stage == Some(Stage::Kept) => {
            "closed the card, and left its work unlanded"
        }
        Status::Closed => "closed the card",
        Status::Other(_) => return None,
    })
}

/// `bead` as it will be once it is closed.
pub fn closed(bead: Bead) -> Bead {
    let bead = Bead { status: Status::Closed, ..bead };
    Bead { stage: Stage::of(&bead), ..bead }
}

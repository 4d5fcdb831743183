//! Validates changes and applies them to a store, in the same way for every store.

use std::collections::HashSet;
use std::sync::Arc;

use planck_protocol::board::{Bead, BeadEdit, BoardError, NewBead, Status, Work, one_line};
use planck_sidecar_kit::Widget;
use serde_json::{Map, Value, json};

use super::graph::Graph;
use super::issue::{APPROVAL, CHECK, DEFAULT_PRIORITY, Issue, PARENT, REVIEW, WORK, is_id};
use super::store::{Patch, Result, Store, cycle, found, missing};
use super::watch::Watch;
use super::{history, view};

// Beads' own limits, so that any board can be imported there.
const MAX_LINE_CHARS: usize = 255;
const MAX_TEXT_BYTES: usize = 65_535;
const MAX_DEPENDENCIES: usize = 100;

pub struct Service {
    pub store: Arc<dyn Store>,
    pub kanban: Widget,
    pub watch: Watch,
}

impl Service {
    pub async fn beads(&self) -> Result<Vec<Bead>> {
        Ok(view::ranked(&self.store.all().await?))
    }

    pub async fn bead(&self, id: &str) -> Result<Bead> {
        Ok(self.read(id).await?.0)
    }

    /// The bead, and the issue that stores it. Reads only that and the issues that could block it.
    async fn read(&self, id: &str) -> Result<(Bead, Issue)> {
        let mut issues = vec![self.issue(id).await?];
        let mut family = vec![0];
        let mut seen = HashSet::new();
        while let Some(member) = family.pop() {
            let edges = issues[member].edges().filter(|it| it.blocks() || it.kind == PARENT);
            let edges: Vec<_> = edges.map(|it| (it.target.to_owned(), it.kind == PARENT)).collect();
            for (target, is_parent) in edges {
                if seen.insert((target.clone(), is_parent))
                    && let Some(issue) = found(self.issue(&target).await)?
                {
                    family.extend(is_parent.then_some(issues.len()));
                    issues.push(issue);
                }
            }
        }
        if !issues[0].is_closed() {
            let children = self.store.children(issues[0].id()).await?;
            issues.extend(children);
        }
        let bead = view::bead(&issues[0], &Graph::of(&issues));
        Ok((bead, issues.swap_remove(0)))
    }

    pub async fn create(&self, actor: &str, draft: NewBead) -> Result<Bead> {
        let mut issue = Issue::default();
        issue.set("title", title(&draft.title)?);
        issue.set("description", text("description", draft.description.unwrap_or_default())?);
        issue.set("priority", draft.priority.map_or(Ok(DEFAULT_PRIORITY), priority)?);
        issue.set("issue_type", "task");
        issue.set_metadata(CHECK, check(draft.check.unwrap_or_default())?);
        for (key, entry) in history::additions(&issue, actor, &[history::CREATED]) {
            issue.set_metadata(&key, entry);
        }
        let depends_on = self.dependencies(draft.depends_on.unwrap_or_default(), &[]).await?;
        let id = self.notify_after(self.store.create(actor, issue, &depends_on)).await?;
        self.bead(&id).await
    }

    /// Any change of status is allowed here, since it comes from a person or from the harness.
    pub async fn update(&self, actor: &str, id: &str, mut edit: BeadEdit) -> Result<Bead> {
        let (bead, issue) = self.read(id).await?;
        let depends_on = edit.depends_on.take();
        let (closes, is_answer) = (edit.status == Some(Status::Closed), edit.answer.is_some());
        let decider = edit.review.as_ref().and_then(|review| review.decision.clone());
        let decider = decider.filter(|new| bead.review.decision.as_ref() != Some(new));
        let mut patch = patch(edit, actor, &bead)?;
        let mut patched = issue.clone();
        patch.apply_to(&mut patched);
        let mut after = view::bead(&patched, &Graph::of([]));
        self.notify_after(async {
            // Dependencies go first, so that a cycle is refused before anything is written.
            if let Some(depends_on) = depends_on {
                after.depends_on = self.set_dependencies(actor, &bead, depends_on).await?;
            }
            let after = if closes { history::closed(after) } else { after };
            let author = decider.as_ref().map_or(actor, |decision| &decision.by);
            let steps = history::describe(&bead, &after, is_answer);
            // A history must not tell of a close that then fails.
            if !closes {
                patch.metadata.extend(history::additions(&issue, author, &steps));
            }
            if !patch.fields.is_empty() || !patch.metadata.is_empty() {
                self.store.update(actor, &bead.id, patch).await?;
            }
            if closes {
                self.store.close(actor, &bead.id, "Closed by hand", true).await?;
                self.record(&issue, author, &steps).await;
            }
            Ok::<_, BoardError>(())
        })
        .await?;
        self.bead(id).await
    }

    /// If `take_from` holds the bead, it passes to `actor`. `by` may claim it in `actor`'s name.
    pub async fn claim(
        &self,
        actor: &str,
        id: &str,
        take_from: Option<&str>,
        by: Option<&str>,
    ) -> Result<Bead> {
        let (bead, issue) = self.read(id).await?;
        require_name(actor)?;
        let holder = bead.assignee.as_deref();
        if holder != Some(actor) {
            bead.require_unblocked()?;
        }
        self.notify_after(async {
            if holder.is_some() && holder == take_from && bead.status.is_active() {
                let fields = Map::from_iter([("assignee".to_owned(), actor.into())]);
                let patch = Patch { fields, holder: bead.assignee.clone(), ..Patch::default() };
                self.store.update(actor, &bead.id, patch).await?;
            }
            self.store.claim(actor, &bead.id).await?;
            if !bead.is_held_by(actor) {
                let by = by.unwrap_or(actor);
                self.record(&issue, by, &[history::claim(actor, by)]).await;
            }
            Ok::<_, BoardError>(())
        })
        .await?;
        self.bead(id).await
    }

    pub async fn release(&self, actor: &str, id: &str) -> Result<Bead> {
        let issue = self.issue(id).await?;
        self.notify_after(async {
            self.store.release(actor, issue.id()).await?;
            self.record(&issue, actor, &[history::RELEASED]).await;
            Ok::<_, BoardError>(())
        })
        .await?;
        self.bead(id).await
    }

    pub async fn close(&self, actor: &str, id: &str, reason: &str) -> Result<Bead> {
        let (bead, issue) = self.read(id).await?;
        bead.require_unblocked()?;
        let reason = match one_line(reason) {
            none if none.is_empty() => "Done".to_owned(),
            short if short.len() <= MAX_LINE_CHARS => short,
            long => format!("{}…", crate::head(&long, MAX_LINE_CHARS - '…'.len_utf8())),
        };
        let steps = history::describe(&bead, &history::closed(bead.clone()), false);
        self.notify_after(async {
            self.store.close(actor, &bead.id, &reason, false).await?;
            self.record(&issue, actor, &steps).await;
            Ok::<_, BoardError>(())
        })
        .await?;
        self.bead(id).await
    }

    pub async fn delete(&self, actor: &str, id: &str) -> Result<()> {
        self.notify_after(self.store.delete(actor, valid_id(id)?)).await
    }

    /// Runs `change`, and then tells the board's watchers. It does so even if the change fails or is
    /// cancelled, since a part of it may have been made.
    pub async fn notify_after<T>(&self, change: impl Future<Output = T>) -> T {
        struct NotifyOnDrop<'a>(&'a Widget);
        impl Drop for NotifyOnDrop<'_> {
            fn drop(&mut self) {
                self.0.changed();
            }
        }
        let _notify = NotifyOnDrop(&self.kanban);
        change.await
    }

    /// Adds `steps` to the history. They have been made, so a failure here must not fail them.
    async fn record(&self, issue: &Issue, actor: &str, steps: &[impl AsRef<str> + Sync]) {
        let patch = Patch { metadata: history::additions(issue, actor, steps), ..Patch::default() };
        if !steps.is_empty()
            && let Err(error) = self.store.update(actor, issue.id(), patch).await
        {
            tracing::warn!("the history of {} lacks an entry: {error}", issue.id());
        }
    }

    pub async fn issue(&self, id: &str) -> Result<Issue> {
        self.store.get(valid_id(id)?).await
    }

    /// The ids in `wanted` that are not in `present`, without duplicates. Each must exist.
    async fn dependencies(&self, wanted: Vec<String>, present: &[String]) -> Result<Vec<String>> {
        let mut seen: HashSet<_> = present.iter().map(String::as_str).collect();
        let new = wanted.iter().map(|id| id.trim()).filter(|id| !id.is_empty() && seen.insert(id));
        let new: Vec<_> = new.map(str::to_owned).collect();
        if new.len() > MAX_DEPENDENCIES {
            return Err(BoardError::Invalid(format!(
                "Name at most {MAX_DEPENDENCIES} dependencies."
            )));
        }
        for id in &new {
            found(self.issue(id).await)?.ok_or_else(|| {
                BoardError::Invalid(format!("There is no bead `{id:.80}` to depend on."))
            })?;
        }
        Ok(new)
    }

    /// Returns all that the bead then depends on.
    async fn set_dependencies(
        &self,
        actor: &str,
        bead: &Bead,
        wanted: Vec<String>,
    ) -> Result<Vec<String>> {
        let is_gone = |id: &&String| !wanted.iter().any(|kept| kept.trim() == *id);
        let gone: Vec<_> = bead.depends_on.iter().filter(is_gone).collect();
        let new = self.dependencies(wanted, &bead.depends_on).await?;
        if new.contains(&bead.id) {
            return Err(cycle(&[&bead.id, &bead.id]));
        }
        // The stores miss a cycle that runs through a parent's wait for its child.
        if !new.is_empty() {
            let all = self.store.all().await?;
            let graph = Graph::of(&all);
            if let Some(target) = new.iter().find(|target| graph.waits_for(target, &bead.id)) {
                return Err(cycle(&[&bead.id, target, &bead.id]));
            }
            self.store.add_dependencies(actor, &bead.id, &new).await?;
        }
        for target in &gone {
            self.store.remove_dependency(actor, &bead.id, target).await?;
        }
        Ok(bead.depends_on.iter().filter(|id| !gone.contains(id)).cloned().chain(new).collect())
    }
}

/// Validates `edit`, and adds what its change of status implies. Closing is left to the caller.
fn patch(mut edit: BeadEdit, actor: &str, bead: &Bead) -> Result<Patch> {
    let mut work = bead.work.clone();
    if let Some(answer) = edit.answer.take() {
        let notes = edit.notes.as_ref().unwrap_or(&bead.notes);
        edit.notes = Some(with_answer(notes, work.take_question(&answer), &answer, bead)?);
        edit.status.get_or_insert(Status::Open);
    }
    if edit.check.is_some() {
        work.replaced_check = None;
    }
    match edit.status {
        Some(Status::Closed) => edit.status = None,
        // Anyone can take it again, and autopilot starts counting its tries and its cost afresh.
        Some(Status::Open) => {
            edit.assignee.get_or_insert_default();
            edit.awaits_approval = bead.awaits_approval.as_ref().map(|_| String::new());
            edit.review = edit.review.or(Some(bead.review.reopened()));
            work = Work { cost_at_reopening: work.cost, ..work.reopened() };
        }
        Some(Status::InProgress) if bead.status != Status::InProgress => {
            edit.assignee.get_or_insert_with(|| actor.to_owned());
        }
        Some(Status::Other(_)) => {
            let known = Status::KNOWN.map(String::from).join(", ");
            return Err(BoardError::Invalid(format!("A status is one of {known}.")));
        }
        _ => {}
    }
    let long = |name, given: Option<String>| given.map(|it| text(name, it)).transpose();
    let fields = [
        ("title", edit.title.as_deref().map(title).transpose()?.map(Value::from)),
        ("description", long("description", edit.description)?),
        ("notes", long("note", edit.notes)?),
        ("priority", edit.priority.map(priority).transpose()?.map(Value::from)),
        ("status", edit.status.map(|status| json!(status))),
        ("assignee", edit.assignee.map(Value::from)),
    ];
    // Only the harness sends `work`, and then it has made these changes itself if it wants them.
    let work = edit.work.or(Some(work).filter(|work| *work != bead.work));
    let metadata = [
        (super::issue::PULL_REQUEST, edit.pull_request.map(|it| json!(it))),
        (CHECK, edit.check.map(check).transpose()?),
        (WORK, work.map(|work| json!(work))),
        (REVIEW, edit.review.filter(|review| *review != bead.review).map(|review| json!(review))),
        (APPROVAL, edit.awaits_approval.map(|tool| json!(Some(tool).filter(|it| !it.is_empty())))),
    ];
    let given = |(name, value): (&str, Option<Value>)| Some((name.to_owned(), value?));
    Ok(Patch {
        fields: fields.into_iter().filter_map(given).collect(),
        metadata: metadata.into_iter().filter_map(given).collect(),
        holder: None,
    })
}

/// `notes`, followed by a person's answer. Every later worker is given the notes.
fn with_answer(notes: &str, question: Option<String>, answer: &str, bead: &Bead) -> Result<String> {
    if !bead.needs_person() {
        return Err(BoardError::Conflict(format!("{} does not wait for an answer.", bead.id)));
    }
    let added = match (question, answer.trim()) {
        (_, "") => return Err(BoardError::Invalid("The answer is empty.".to_owned())),
        (Some(question), answer) => format!("A worker asked: {question}\nThe answer: {answer}"),
        (None, answer) => format!("From a person: {answer}"),
    };
    Ok(format!("{}\n\n{added}", notes.trim_end()).trim_start().to_owned())
}

pub fn require_name(actor: &str) -> Result<()> {
    if actor.len() > MAX_LINE_CHARS || actor.contains(char::is_control) {
        return Err(BoardError::Invalid(
            "An assignee or author is a short name, on one line.".to_owned(),
        ));
    }
    Ok(())
}

pub fn valid_id(id: &str) -> Result<&str> {
    Some(id.trim()).filter(|id| is_id(id)).ok_or_else(|| missing(id))
}

fn title(given: &str) -> Result<String> {
    let title = one_line(given);
    if !(1..=MAX_LINE_CHARS).contains(&title.chars().count()) {
        let fix = "Put the details in the description";
        return Err(BoardError::Invalid(format!(
            "A title has 1 to {MAX_LINE_CHARS} characters. {fix}."
        )));
    }
    Ok(title)
}

pub fn text(name: &str, given: String) -> Result<Value> {
    if given.len() > MAX_TEXT_BYTES {
        return Err(BoardError::Invalid(format!("A {name} holds 64 KB. Put the rest in a file.")));
    }
    Ok(given.into())
}

/// Null for an empty check.
fn check(given: String) -> Result<Value> {
    if given.trim().is_empty() { Ok(Value::Null) } else { text("check", given) }
}

fn priority(given: i64) -> Result<u8> {
    let priority = u8::try_from(given).ok().filter(|priority| *priority <= 4);
    priority.ok_or_else(|| BoardError::Invalid("A priority is from 0 (first) to 4.".to_owned()))
}

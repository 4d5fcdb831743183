//! The rules of the board, which are the same on every store.

use std::collections::HashSet;
use std::sync::Arc;

use planck_sidecar_kit::Widget;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::card::Card;
use super::graph::Graph;
use super::issue::{
    CHECK, CLOSED, DEFAULT_PRIORITY, IN_PROGRESS, Issue, OPEN, PARENT, STATUSES, WORK, is_id,
};
use super::store::{Fault, Patch, Result, Store, found};
use super::watch::Watch;

// Beads' own limits, so that any board can move there.
const MAX_LINE_CHARS: usize = 255;
const MAX_TEXT_BYTES: usize = 65_535;
const MAX_DEPENDENCIES: usize = 100;

pub struct Backlog {
    pub store: Arc<dyn Store>,
    pub widget: Widget,
    pub watch: Watch,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Draft {
    title: String,
    description: Option<String>,
    /// 0 (first) to 4
    #[schemars(with = "Option<u64>")]
    priority: Option<i64>,
    depends_on: Option<Vec<String>>,
    /// Shell command that must pass
    pub check: Option<String>,
}

/// An empty text clears its field.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub title: Option<String>,
    pub description: Option<String>,
    pub notes: Option<String>,
    pub priority: Option<i64>,
    pub status: Option<String>,
    pub assignee: Option<String>,
    pub check: Option<String>,
    pub depends_on: Option<Vec<String>>,
    pub work: Option<Map<String, Value>>,
}

impl Backlog {
    pub async fn cards(&self) -> Result<Vec<Card>> {
        Ok(Card::all(&self.store.all().await?))
    }

    /// Reads only the bead and what it could wait for.
    pub async fn card(&self, id: &str) -> Result<Card> {
        let mut issues = vec![self.issue(id).await?];
        let (mut family, mut seen) = (vec![0], HashSet::new());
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
        Ok(Card::of(&issues[0], &Graph::of(&issues)))
    }

    pub async fn create(&self, actor: &str, draft: Draft) -> Result<Card> {
        let mut issue = Issue::default();
        issue.set("title", title(&draft.title)?);
        issue.set("description", text("description", draft.description.unwrap_or_default())?);
        issue.set("priority", draft.priority.map_or(Ok(DEFAULT_PRIORITY), priority)?);
        issue.set("issue_type", "task");
        issue.set_metadata(CHECK, check(draft.check.unwrap_or_default())?);
        let depends_on = self.dependencies(draft.depends_on.unwrap_or_default(), &[]).await?;
        let id = self.announce(self.store.create(actor, issue, &depends_on)).await?;
        self.card(&id).await
    }

    /// A change of status here is a person's or the harness's, so nothing stands in its way.
    pub async fn update(&self, actor: &str, id: &str, mut edit: Edit) -> Result<Card> {
        let card = self.card(id).await?;
        let (depends_on, closes) = (edit.depends_on.take(), edit.status.as_deref() == Some(CLOSED));
        let patch = edit.patch(actor, &card)?;
        self.announce(async {
            // First, as this is what the state of the board can refuse.
            if let Some(depends_on) = depends_on {
                self.set_dependencies(actor, &card, depends_on).await?;
            }
            if !patch.fields.is_empty() || !patch.metadata.is_empty() {
                self.store.update(actor, &card.id, patch).await?;
            }
            if closes {
                self.store.close(actor, &card.id, "Closed by hand", true).await
            } else {
                Ok(())
            }
        })
        .await?;
        self.card(id).await
    }

    /// If `giver` holds the bead, it passes to `actor`.
    pub async fn claim(&self, actor: &str, card: &Card, giver: Option<&str>) -> Result<()> {
        if actor.len() > MAX_LINE_CHARS || actor.contains(char::is_control) {
            return Err(Fault::Invalid("An assignee is a short name, on one line.".to_owned()));
        }
        let holder = card.assignee.as_deref();
        if holder != Some(actor) {
            unblocked(card)?;
        }
        self.announce(async {
            if holder.is_some() && holder == giver && matches!(&*card.status, OPEN | IN_PROGRESS) {
                let fields = Map::from_iter([("assignee".to_owned(), actor.into())]);
                let patch = Patch { fields, holder: card.assignee.clone(), ..Patch::default() };
                self.store.update(actor, &card.id, patch).await?;
            }
            self.store.claim(actor, &card.id).await
        })
        .await
    }

    pub async fn release(&self, actor: &str, id: &str) -> Result<()> {
        self.announce(self.store.release(actor, exact(id)?)).await
    }

    pub async fn close(&self, actor: &str, card: &Card, reason: &str) -> Result<()> {
        unblocked(card)?;
        let reason = match one_line(reason) {
            none if none.is_empty() => "Done".to_owned(),
            short if short.len() <= MAX_LINE_CHARS => short,
            long => format!("{}…", crate::head(&long, MAX_LINE_CHARS - '…'.len_utf8())),
        };
        self.announce(self.store.close(actor, &card.id, &reason, false)).await
    }

    pub async fn delete(&self, actor: &str, id: &str) -> Result<()> {
        self.announce(self.store.delete(actor, exact(id)?)).await
    }

    /// Tells of it even if it fails or is interrupted, since a part of it may have been made.
    pub async fn announce<T>(&self, change: impl Future<Output = T>) -> T {
        struct Notice<'a>(&'a Widget);
        impl Drop for Notice<'_> {
            fn drop(&mut self) {
                self.0.changed();
            }
        }
        let _notice = Notice(&self.widget);
        change.await
    }

    async fn issue(&self, id: &str) -> Result<Issue> {
        self.store.get(exact(id)?).await
    }

    /// Those of `wanted` that are not among `present`, once each.
    async fn dependencies(&self, wanted: Vec<String>, present: &[String]) -> Result<Vec<String>> {
        let mut seen: HashSet<_> = present.iter().map(String::as_str).collect();
        let new = wanted.iter().map(|id| id.trim()).filter(|id| !id.is_empty() && seen.insert(id));
        let new: Vec<_> = new.map(str::to_owned).collect();
        if new.len() > MAX_DEPENDENCIES {
            return Err(Fault::Invalid(format!("Name at most {MAX_DEPENDENCIES} dependencies.")));
        }
        for id in &new {
            found(self.issue(id).await)?.ok_or_else(|| {
                Fault::Invalid(format!("There is no bead `{id:.80}` to depend on."))
            })?;
        }
        Ok(new)
    }

    async fn set_dependencies(&self, actor: &str, card: &Card, wanted: Vec<String>) -> Result<()> {
        let is_gone = |id: &&String| !wanted.iter().any(|kept| kept.trim() == *id);
        let gone: Vec<_> = card.depends_on.iter().filter(is_gone).collect();
        let new = self.dependencies(wanted, &card.depends_on).await?;
        if new.contains(&card.id) {
            return Err(Fault::cycle(&[&card.id, &card.id]));
        }
        // A store sees no cycle that closes through a parent's wait for its child.
        if !new.is_empty() {
            let all = self.store.all().await?;
            let graph = Graph::of(&all);
            if let Some(target) = new.iter().find(|target| graph.waits_for(target, &card.id)) {
                return Err(Fault::cycle(&[&card.id, target, &card.id]));
            }
            self.store.add_dependencies(actor, &card.id, &new).await?;
        }
        for target in gone {
            self.store.remove_dependency(actor, &card.id, target).await?;
        }
        Ok(())
    }
}

impl Edit {
    fn patch(mut self, actor: &str, card: &Card) -> Result<Patch> {
        match self.status.as_deref() {
            None => {}
            Some(CLOSED) => self.status = None,
            // It is up for anyone again, with all of autopilot's tries.
            Some(OPEN) => {
                self.assignee.get_or_insert_default();
                if self.work.is_none() && !card.work.is_empty() {
                    let mut work = card.work.clone();
                    work.retain(|key, _| {
                        !["attempts", "autopilot", "needs_person"].contains(&&**key)
                    });
                    self.work = Some(work);
                }
            }
            Some(IN_PROGRESS) if card.status != IN_PROGRESS => {
                self.assignee.get_or_insert_with(|| actor.to_owned());
            }
            Some(status) if STATUSES.contains(&status) => {}
            Some(_) => {
                return Err(Fault::Invalid(format!("A status is one of {}.", STATUSES.join(", "))));
            }
        }
        let long = |name, given: Option<String>| given.map(|it| text(name, it)).transpose();
        let fields = [
            ("title", self.title.as_deref().map(title).transpose()?.map(Value::from)),
            ("description", long("description", self.description)?),
            ("notes", long("note", self.notes)?),
            ("priority", self.priority.map(priority).transpose()?.map(Value::from)),
            ("status", self.status.map(Value::from)),
            ("assignee", self.assignee.map(Value::from)),
        ];
        let metadata =
            [(CHECK, self.check.map(check).transpose()?), (WORK, self.work.map(Value::from))];
        let given = |(name, value): (&str, Option<Value>)| Some((name.to_owned(), value?));
        Ok(Patch {
            fields: fields.into_iter().filter_map(given).collect(),
            metadata: metadata.into_iter().filter_map(given).collect(),
            holder: None,
        })
    }
}

pub fn unblocked(card: &Card) -> Result<()> {
    match card.blocked_by.join(", ") {
        blockers if blockers.is_empty() => Ok(()),
        blockers => Err(Fault::Conflict(format!("{} is blocked by {blockers}.", card.id))),
    }
}

fn exact(id: &str) -> Result<&str> {
    Some(id.trim()).filter(|id| is_id(id)).ok_or_else(|| Fault::missing(id))
}

pub fn one_line(text: &str) -> String {
    let is_break = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
    let parts = text.split(is_break).map(str::trim).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join(" ")
}

fn title(given: &str) -> Result<String> {
    let title = one_line(given);
    if !(1..=MAX_LINE_CHARS).contains(&title.chars().count()) {
        let fix = "Put the details in the description";
        return Err(Fault::Invalid(format!(
            "A title has 1 to {MAX_LINE_CHARS} characters. {fix}."
        )));
    }
    Ok(title)
}

fn text(name: &str, given: String) -> Result<Value> {
    if given.len() > MAX_TEXT_BYTES {
        return Err(Fault::Invalid(format!("A {name} holds 64 KB. Put the rest in a file.")));
    }
    Ok(given.into())
}

/// Null for none.
fn check(given: String) -> Result<Value> {
    if given.trim().is_empty() { Ok(Value::Null) } else { text("check", given) }
}

fn priority(given: i64) -> Result<u8> {
    let priority = u8::try_from(given).ok().filter(|priority| *priority <= 4);
    priority.ok_or_else(|| Fault::Invalid("A priority is from 0 (first) to 4.".to_owned()))
}

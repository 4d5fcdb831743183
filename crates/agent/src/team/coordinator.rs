//! The task that owns a team's ledger and log. It does one job at a time, stores what the job
//! changed, and only then lets anyone act on it.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use planck_ai::Usage;
use tokio::sync::{mpsc, oneshot, watch};

use super::journal::Journal;
use super::ledger::Ledger;
use super::link::Job;
use super::pauses::Pauses;
use super::seat::Seat;
use super::{Link, TeamError, TeamSetup, TeamState};
use crate::history::History;
use crate::masking::mask;
use crate::record::{Body, CallOutcome, Change, Entry, InputMessage};
use crate::spec::AgentKind;
use crate::transcript::CallView;
use crate::{Actor, CompactionLevel, EventKind, Record, Resources};

pub(crate) struct Coordinator {
    pub(super) id: String,
    pub(super) lead: String,
    pub(super) ledger: Ledger,
    pub resources: Arc<dyn Resources>,
    pub(super) seats: HashMap<String, Seat>,
    /// Tool calls that wait for an outcome, by agent id and call key.
    pub(super) waiters: HashMap<(String, String), oneshot::Sender<CallOutcome>>,
    pub(super) pauses: Pauses,
    /// The actor that new records name. Set only inside `acting_as`.
    actor: Option<Actor>,
    journal: Journal,
    pub(super) link: Link,
    pub(super) parent: Option<Link>,
    busy: watch::Sender<bool>,
    revision: watch::Sender<u64>,
    /// What to do once the current job's records are stored.
    effects: Vec<Box<dyn FnOnce() + Send>>,
}

impl Coordinator {
    pub(super) fn spawn(
        setup: TeamSetup,
    ) -> Result<(Link, watch::Receiver<bool>, watch::Receiver<u64>), TeamError> {
        let TeamSetup { id, records, next_event_id, store, resources, on_event, parent } = setup;
        let (mut ledger, mut histories) = (Ledger::default(), HashMap::<_, History>::new());
        for record in records {
            ledger.apply(&record);
            if let Body::Entry(entry) = record.body {
                histories.entry(record.agent).or_default().apply(entry);
            }
        }
        let no_lead = || TeamError::Refused("the team has no orchestrator".to_owned());
        let lead = ledger.lead().ok_or_else(no_lead)?.clone();
        let needed = ledger.members.iter().filter(|(_, m)| !m.has_left || m.turn.is_some());
        let needed: Vec<_> = needed.map(|(id, _)| id.clone()).collect();
        let (link, jobs) = Link::new();
        let (busy, watcher) = watch::channel(ledger.is_busy());
        let (revision, revisions) = watch::channel(ledger.revision);
        let mut team = Self {
            id,
            lead,
            ledger,
            resources,
            seats: HashMap::new(),
            waiters: HashMap::new(),
            pauses: Pauses::new(),
            actor: None,
            journal: Journal::new(store, on_event, next_event_id),
            link: link.clone(),
            parent,
            busy,
            revision,
            effects: Vec::new(),
        };
        for agent in needed {
            team.seat(&agent, histories.remove(&agent).unwrap_or_default());
        }
        tokio::spawn(team.run(jobs));
        Ok((link, watcher, revisions))
    }

    async fn run(mut self, mut jobs: mpsc::Receiver<Job>) {
        let stop = self.link.stop_token();
        let mut stopped = pin!(stop.cancelled());
        while let Some(job) = tokio::select! {
            biased;
            () = &mut stopped => None,
            job = jobs.recv() => job,
        } {
            let was_busy = self.ledger.is_busy();
            job(&mut self);
            self.start_turns();
            self.release_retired();
            let busy = self.ledger.is_busy();
            if was_busy && !busy {
                if let Some(text) = self.resources.come_to_rest(&self.id).await {
                    self.emit(&self.lead.clone(), EventKind::Notice { text });
                }
                self.journal.emit(&self.lead, EventKind::Idle {});
            }
            if let Err(cause) = self.journal.commit(!busy).await {
                let reason =
                    format!("the session could not be stored, so its work has stopped: {cause}");
                tracing::error!(session = self.id, "{reason}");
                self.link.fail(&reason);
                return self.journal.abandon(&self.lead, reason);
            }
            self.busy.send_if_modified(|state| std::mem::replace(state, busy) != busy);
            let revision = self.ledger.revision;
            self.revision.send_if_modified(|known| std::mem::replace(known, revision) != revision);
            self.effects.drain(..).for_each(|effect| effect());
        }
    }

    pub(super) fn once_stored(&mut self, effect: impl FnOnce() + Send + 'static) {
        self.effects.push(Box::new(effect));
    }

    /// Runs `job`, and names `actor` in every record that it makes.
    pub(super) fn acting_as<T>(
        &mut self,
        actor: Option<Actor>,
        job: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = std::mem::replace(&mut self.actor, actor);
        let value = job(self);
        self.actor = outer;
        value
    }

    fn new_record(&self, agent: &str, body: Body) -> Record {
        Record { agent: agent.to_owned(), body, actor: self.actor.clone() }
    }

    /// Applies a change to the ledger, and adds it to the log.
    pub(super) fn record_change(&mut self, agent: &str, change: Change) {
        let record = self.new_record(agent, Body::Team(change));
        self.ledger.apply(&record);
        self.journal.record(record);
    }

    pub(super) fn record_usage(
        &mut self,
        agent: &str,
        model: String,
        usage: Usage,
        purpose: Option<String>,
    ) {
        let by = self.ledger.members.get(agent).map(|member| match member.spec.kind {
            AgentKind::Subagent => member.spec.role.clone(),
            _ => member.spec.name.clone(),
        });
        self.record_change(agent, Change::Spent { model, usage, purpose, by });
    }

    pub fn emit(&mut self, agent: &str, mut kind: EventKind) {
        if let EventKind::Notice { text } | EventKind::Retry { reason: text, .. } = &mut kind {
            mask(&*self.resources, text);
        }
        self.journal.emit(agent, kind);
    }

    /// Stores a step of an agent's conversation, with the events that announce it.
    pub fn record_entry(&mut self, agent: &str, entry: Entry) {
        match &entry {
            Entry::Input(InputMessage { from: None, .. }) => {
                let (resources, team) = (self.resources.clone(), self.id.clone());
                self.once_stored(move || resources.note_prompt(&team));
            }
            Entry::KeyUsed(key) => drop(self.ledger.prompt_keys.insert(key.clone())),
            Entry::Reply(reply) => {
                self.record_usage(agent, reply.origin.clone(), reply.usage, None);
                let total = self.ledger.members[agent].usage;
                self.emit(agent, EventKind::UsageDelta { delta: reply.usage, total });
                for CallView { id, name, args } in reply.calls().map(CallView::of) {
                    self.emit(agent, EventKind::ToolStart { id, name, args });
                }
            }
            Entry::Result { name, result, ui } => {
                self.withdraw_approvals(agent, Some(&result.call_id));
                self.withdraw_questions_during(agent, &result.call_id);
                let (id, name, error) = (result.call_id.clone(), name.clone(), result.is_error);
                let result = planck_ai::Content::to_text(&result.content);
                self.emit(agent, EventKind::ToolEnd { id, name, result, error, ui: ui.clone() });
            }
            Entry::ResultsCleared { .. } => {
                self.emit(agent, EventKind::Compacted { level: CompactionLevel::Results })
            }
            Entry::Summarized { .. } => {
                self.emit(agent, EventKind::Compacted { level: CompactionLevel::Summary })
            }
            Entry::Cleared => self.emit(agent, EventKind::Cleared {}),
            Entry::Failed { reason } => {
                self.emit(agent, EventKind::Error { reason: reason.clone() })
            }
            _ => {}
        }
        self.journal.record(self.new_record(agent, Body::Entry(entry)));
    }

    pub(super) fn state(&self) -> TeamState {
        self.ledger.state()
    }

    pub(super) fn set_default_model(&mut self, model: String) {
        self.record_change(&self.lead.clone(), Change::DefaultModel(model));
    }
}

//! Undo, redo, resend and fork, as they affect a team's shared state. The store rewinds the
//! conversations.

use super::ledger::{Ledger, Member};
use super::{Coordinator, TeamError};
use crate::record::{Body, Change, Source};
use crate::spec::AgentKind;
use crate::{EventKind, Prompt, Record};

impl Coordinator {
    pub(super) fn resend(
        &mut self,
        replaced: u64,
        newcomers: &[String],
        prompt: Prompt,
    ) -> Result<String, TeamError> {
        self.rewind(replaced, newcomers, u64::MAX)?;
        self.submit(Source::Person, prompt)
    }

    /// Removes the workers that were spawned after `message`, and empties the inboxes. A person's
    /// inputs with an id of `keep_from` or more stay.
    pub(super) fn rewind(
        &mut self,
        message: u64,
        newcomers: &[String],
        keep_from: u64,
    ) -> Result<(), TeamError> {
        if self.ledger.is_busy() {
            return Err(TeamError::Refused("the team is working; stop it first".to_owned()));
        }
        self.cancel_all_delegations();
        for agent in self.ledger.present().map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.discard_inputs(&agent, keep_from);
            if newcomers.contains(&agent)
                && self.ledger.members[&agent].spec.kind == AgentKind::Spawned
            {
                self.leave(&agent);
            }
        }
        let lead = self.lead.clone();
        self.record_change(&lead, Change::Rewound(message));
        self.emit(&lead, EventKind::Rewound { message_id: message });
        Ok(())
    }

    pub(super) fn redo(&mut self, message: u64, newcomers: &[String]) {
        for agent in newcomers {
            let Some(Member { spec, has_left: true, .. }) = self.ledger.members.get(agent) else {
                continue;
            };
            if spec.kind == AgentKind::Spawned && self.ledger.named(&spec.name).is_none() {
                let (name, role) = (spec.name.clone(), spec.role.clone());
                self.record_change(agent, Change::Rejoined);
                self.emit(agent, EventKind::WorkerSpawned { name, role });
            }
        }
        self.emit(&self.lead.clone(), EventKind::Redone { message_id: message });
    }
}

pub(super) fn fork(mut records: Vec<Record>) -> Vec<Record> {
    let mut ledger = Ledger::default();
    records.iter().for_each(|record| ledger.apply(record));
    records.retain(|record| matches!(record.body, Body::Entry(_)) && record.used_key().is_none());
    let roster = ledger.members.iter().flat_map(|(agent, member)| {
        let default_model = ledger.default_model.clone().filter(|_| member.spec.is_lead());
        let changes = [
            Some(Change::Joined(member.spec.clone().into())),
            default_model.map(Change::DefaultModel),
            ledger.default_effort.filter(|_| member.spec.is_lead()).map(Change::DefaultEffort),
            member.model.clone().map(Change::ModelSet),
            member.effort.is_some().then_some(Change::EffortSet(member.effort)),
            Some(Change::ContextMeasured(member.context_tokens)),
            member.reset_due.then_some(Change::ResetDue),
            (member.has_left || member.retiring).then_some(Change::Left),
        ];
        let record =
            |change| Record { agent: agent.clone(), body: Body::Team(change), actor: None };
        changes.into_iter().flatten().map(record)
    });
    roster.chain(records).collect()
}

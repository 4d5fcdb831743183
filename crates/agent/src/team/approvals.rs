//! Calls that wait for a person's approval. The request, the decision and the start of the call are
//! each in the log, so after a restart it is known whether the call may have run.

use tokio::sync::oneshot;

use super::Coordinator;
use crate::record::{Approval, CallOutcome, Change};
use crate::{Decision, EventKind};

const WITHDRAWN: &str = "Not started: the turn was interrupted before the user approved it.";
const GO_AHEAD: CallOutcome = Ok(String::new());

impl Coordinator {
    /// Returns a receiver for the verdict on a call. A person is asked if approval is `needed`, has
    /// not been given already, and someone is there to give it.
    pub fn seek_approval(
        &mut self,
        agent: &str,
        approval: Approval,
        needed: bool,
    ) -> oneshot::Receiver<CallOutcome> {
        let (waiter, verdict) = oneshot::channel();
        self.waiters.insert((agent.to_owned(), approval.call.clone()), waiter);
        let open = self.approvals_where(|asker, open| asker == agent && open.call == approval.call);
        match (self.verdict_without_asking(agent, &approval, needed), open.first()) {
            (Some(verdict), Some(id)) => {
                let decision = if verdict.is_ok() { Decision::Allow } else { Decision::Withdrawn };
                self.close_approval(*id, decision, verdict);
            }
            (Some(verdict), None) => self.deliver(agent.to_owned(), approval.call, verdict),
            (None, Some(_)) => {}
            (None, None) => {
                let id = self.ledger.last_id + 1;
                let Approval { call_id, name, args, reason, .. } = approval.clone();
                self.record_change(agent, Change::ApprovalAsked { id, approval });
                let bead = self.ledger.current_assignment(agent).map(|it| it.bead.clone());
                let id = id.to_string();
                self.emit(agent, EventKind::Approval { id, call_id, name, args, reason, bead });
            }
        }
        verdict
    }

    /// As [`seek_approval`](Self::seek_approval), for something that a running call can do without.
    /// `None` if nobody is there, or autopilot is on and so nobody may be.
    pub fn seek_optional_approval(
        &mut self,
        agent: &str,
        approval: Approval,
    ) -> Option<oneshot::Receiver<CallOutcome>> {
        let is_attended = self.resources.has_approver() && self.ledger.autopilot.is_none();
        is_attended.then(|| self.seek_approval(agent, approval, true))
    }

    fn verdict_without_asking(
        &self,
        agent: &str,
        approval: &Approval,
        needed: bool,
    ) -> Option<CallOutcome> {
        let turn = self.ledger.members[agent].turn.as_ref();
        if let Some(known) = turn.and_then(|turn| turn.verdicts.get(&approval.call)) {
            Some(known.clone())
        } else if self.is_interrupted(agent) {
            Some(Err(WITHDRAWN.to_owned()))
        } else if !needed || self.ledger.approved_tools.contains(&approval.name) {
            Some(GO_AHEAD)
        } else if !self.resources.has_approver() {
            Some(Err(format!(
                "Not run: it needs approval, and nobody is there to give it ({}). The user can \
                 start Planck with `--yes`, or allow `{}` under `permissions` in config.json.",
                approval.reason, approval.name
            )))
        } else {
            None
        }
    }

    /// Decides the approval with the id `wanted`. Returns false if no such approval is open.
    pub(super) fn decide(&mut self, wanted: &str, decision: Decision, message: &str) -> bool {
        let found = self.ledger.approvals.iter().find(|(id, _)| id.to_string() == wanted);
        let Some((&id, (_, Approval { name, .. }))) = found else { return false };
        let ids = match decision {
            Decision::AllowSession => self.approvals_where(|_, open| open.name == *name),
            _ => vec![id],
        };
        let verdict = match (decision, self.resources.mask(message.trim()).as_ref()) {
            (Decision::Allow | Decision::AllowSession, _) => GO_AHEAD,
            (Decision::Withdrawn, _) => Err(WITHDRAWN.to_owned()),
            (Decision::Deny, "") => Err("Not run: the user denied it.".to_owned()),
            (Decision::Deny, why) => Err(format!("Not run: the user denied it, and said: {why}")),
        };
        ids.into_iter().for_each(|id| self.close_approval(id, decision, verdict.clone()));
        true
    }

    /// Records that an approved call starts. Returns false if the turn has been interrupted, and
    /// the call must not start.
    pub fn begin_call(&mut self, agent: &str, key: String) -> bool {
        let may_begin = !self.is_interrupted(agent);
        if may_begin && self.unstarted_calls(agent).contains(&key) {
            self.record_change(agent, Change::CallBegun(key));
        }
        may_begin
    }

    /// The keys of the agent's calls that have asked for approval, and have not started.
    pub fn unstarted_calls(&self, agent: &str) -> Vec<String> {
        let open = self.ledger.approvals.values().filter(|(asker, _)| asker == agent);
        let decided = self.ledger.members[agent].turn.iter().flat_map(|turn| turn.verdicts.keys());
        open.map(|(_, approval)| &approval.call).chain(decided).cloned().collect()
    }

    /// Withdraws the open approvals of the call with this id, or all of the agent's if there is no
    /// id.
    pub(super) fn withdraw_approvals(&mut self, agent: &str, call_id: Option<&str>) {
        let is_meant = |open: &Approval| call_id.is_none_or(|id| id == open.call_id);
        for id in self.approvals_where(|asker, open| asker == agent && is_meant(open)) {
            self.close_approval(id, Decision::Withdrawn, Err(WITHDRAWN.to_owned()));
        }
    }

    fn approvals_where(&self, wanted: impl Fn(&str, &Approval) -> bool) -> Vec<u64> {
        let found = self.ledger.approvals.iter().filter(|(_, (asker, open))| wanted(asker, open));
        found.map(|(id, _)| *id).collect()
    }

    fn close_approval(&mut self, id: u64, decision: Decision, verdict: CallOutcome) {
        let (agent, approval) = &self.ledger.approvals[&id];
        let (agent, key) = (agent.clone(), approval.call.clone());
        self.record_change(
            &agent,
            Change::ApprovalClosed { id, decision, verdict: verdict.clone() },
        );
        self.emit(&agent, EventKind::ApprovalClosed { id: id.to_string(), decision });
        self.deliver(agent, key, verdict);
    }
}

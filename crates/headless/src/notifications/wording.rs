//! What a person's phone says of a wait, or of the end of a run.

use planck_agent::{EventKind, RunSummary};
use planck_config::WebhookEvent;
use planck_protocol::board::{ProofLevel, Stage, one_line};
use planck_store::{News, RunStatus, ScheduleRun};
use serde_json::json;

use super::message::workspace_name;
use super::{Message, Notifications};
use crate::board::Bead;

impl Notifications {
    /// None for the end of autopilot in a scheduled run, whose own end is told instead.
    pub(super) async fn message_for(
        &self,
        news: &News,
        run: Option<ScheduleRun>,
    ) -> Option<Message> {
        let (source, subject) = match &run {
            Some(run) => (&run.id, run.schedule.clone()),
            None => (&news.session, workspace_name(&self.project)),
        };
        let id = format!("{source}-{}", news.event.id);
        let in_session = |need, detail| Message {
            path: vec!["sessions".to_owned(), news.session.clone()],
            ..needs_person(id.clone(), &subject, need, detail)
        };
        let message = match &news.event.kind {
            EventKind::Question { question, .. } => in_session("question", question.clone()),
            // The call's arguments are left out, as the receiver must not see them.
            EventKind::Approval { name, bead: None, .. } => {
                in_session("approval", format!("May it use `{name}`?"))
            }
            EventKind::Approval { name, bead: Some(bead), .. } => {
                let title = self.card(bead).await.title;
                let mut message =
                    in_session("approval", format!("May it use `{name}`? For {bead}: {title}"));
                message.fields["bead"] = json!(bead);
                message
            }
            EventKind::BeadReleased { bead, .. } => {
                blocked_card(id, &subject, &self.card(bead).await)
            }
            EventKind::AutopilotStopped { complete, summary: Some(summary), .. }
                if run.is_none() =>
            {
                let (event, status) = match complete {
                    true => (WebhookEvent::RunDone, RunStatus::Done),
                    false => (WebhookEvent::RunFailed, RunStatus::Incomplete),
                };
                let title = format!("{subject}: autopilot {}", status.in_words());
                Message {
                    detail: self.stop_in_words(summary).await,
                    fields: json!({"status": status.id(), "cost": summary.cost}),
                    ..Message::new(id, event, title)
                }
            }
            EventKind::AutopilotWaiting { summary, .. } => {
                let title = format!("{subject}: autopilot has run out of cards");
                Message {
                    detail: format!("{} It stays on.", self.digest(summary).await),
                    fields: json!({"status": RunStatus::Running.id(), "cost": summary.cost}),
                    ..Message::new(id, WebhookEvent::RunDone, title)
                }
            }
            _ => return None,
        };
        Some(Message { session: Some(news.session.clone()), run, ..message })
    }

    /// What autopilot has done, and why it has stopped. Unlike its report, it quotes no check.
    pub(crate) async fn stop_in_words(&self, summary: &RunSummary) -> String {
        format!("{} It stopped: {}.", self.digest(summary).await, without_output(&summary.reason))
    }

    /// With only its id if the board does not answer, which is no reason to keep silent.
    async fn card(&self, id: &str) -> Bead {
        self.board.get(id).await.unwrap_or_else(|_| Bead { id: id.to_owned(), ..Bead::default() })
    }

    /// Such as `3 cards closed, for $1.20. 3 to review (2 proven, 1 with a concern). 1 needs you.`
    async fn digest(&self, summary: &RunSummary) -> String {
        let cards = self.board.list_briefly().await.unwrap_or_default();
        let waits = |card: &&Bead| card.stage == Some(Stage::Landed);
        let to_review: Vec<_> =
            cards.iter().filter(waits).filter(|card| summary.closed.contains(&card.id)).collect();
        let proofs = || to_review.iter().filter_map(|card| card.work.proof.as_ref());
        let proven = proofs().filter(|proof| proof.level == ProofLevel::Proven).count();
        let concerning = proofs().filter(|proof| !proof.concerns.is_empty()).count();

        let mut text = match summary.closed.len() {
            1 => "1 card closed".to_owned(),
            count => format!("{count} cards closed"),
        };
        text.extend((summary.cost >= 0.005).then(|| format!(", for ${:.2}", summary.cost)));
        if !to_review.is_empty() {
            text += &format!(". {} to review ({proven} proven", to_review.len());
            text.extend((concerning > 0).then(|| format!(", {concerning} with a concern")));
            text.push(')');
        }
        match cards.iter().filter(|card| card.needs_person()).count() {
            0 => text + ".",
            1 => text + ". 1 needs you.",
            count => format!("{text}. {count} need you."),
        }
    }
}

/// The first line of one of autopilot's reasons. The rest may quote a command's output.
pub(crate) fn without_output(reason: &str) -> &str {
    reason.lines().next().unwrap_or_default().trim_end_matches(':')
}

/// Of why it is blocked, only a question is told. Any other reason may quote a check's output.
pub(super) fn blocked_card(id: String, subject: &str, card: &Bead) -> Message {
    let mut detail = format!("{} is blocked: {}", card.id, card.title);
    detail.extend(card.work.question.iter().map(|question| format!(". {}", one_line(question))));
    let mut message = needs_person(id, subject, "blocked_card", detail);
    message.path = vec!["board".to_owned(), card.id.clone()];
    message.fields["bead"] = json!(card.id);
    message
}

pub(super) fn needs_person(id: String, subject: &str, need: &str, detail: String) -> Message {
    let message = Message::new(id, WebhookEvent::NeedsPerson, format!("{subject} needs you"));
    Message { detail, fields: json!({"need": need}), ..message }
}

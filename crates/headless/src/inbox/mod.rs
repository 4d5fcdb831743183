//! All that waits for a person, and the reports of the latest runs.
//!
//! The inbox stores nothing. It reads the board, the proposals, the sessions that have an unfinished
//! turn and the latest reports, so the number of old sessions does not matter.

mod reports;

use std::sync::Arc;
use std::time::Duration;

use planck_agent::{OpenApproval, OpenQuestion, TeamState};
use planck_config::{Error, Proposal};
use planck_protocol::board::Stage;
use planck_store::SessionInfo;
use tokio::time::timeout;

pub use self::reports::{Progress, RunReport};
use crate::autopilot::{Autopilot, InterruptedRun, Unfinished, UnreadableSession, risk_order};
use crate::board::{Bead, BoardError};
use crate::forge::{Forge, ForgeStatus, PullStatus};
use crate::session::Sessions;

/// For the board, and again for git. Neither may hide an agent's question by hanging.
const TIMEOUT: Duration = Duration::from_secs(5);

/// What waits for a person now.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inbox {
    /// Calls that an agent may not make until a person decides.
    pub approvals: Vec<Waiting<OpenApproval>>,
    /// Questions that hold up an agent.
    pub questions: Vec<Waiting<OpenQuestion>>,
    /// Runs that wait to be resumed or stopped.
    pub interrupted: Vec<InterruptedRun>,
    /// Cards that autopilot has left to a person, by priority.
    pub blocked: Vec<Bead>,
    /// Work that has landed, riskiest first.
    pub to_review: Vec<Bead>,
    /// Work that is accepted, and neither merged nor in an open pull request.
    pub to_merge: Vec<Bead>,
    /// The open pull requests, and strangers' issues.
    pub forge: ForgeStatus,
    /// Oldest first.
    pub proposals: Vec<Proposal>,
    /// The runs under way, then those that have ended and are not dismissed, newest first.
    pub reports: Vec<RunReport>,
    /// Why no card is listed, if the board could not be read.
    pub board_problem: Option<String>,
    /// Sessions in which more may wait.
    pub unreadable: Vec<UnreadableSession>,
}

/// What an agent waits for.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waiting<T> {
    /// The agent's session.
    pub session: SessionInfo,
    /// The agent's name.
    pub agent: String,
    /// The card that is held up, under autopilot.
    pub card: Option<Bead>,
    /// The question or the approval.
    pub request: T,
}

impl Inbox {
    /// With `asks_git`, the cards' stages are first made true against git.
    pub(crate) async fn read(
        sessions: &Arc<Sessions>,
        autopilot: &Autopilot,
        forge: &Forge,
        asks_git: bool,
    ) -> Result<Self, Error> {
        let mut inbox =
            Self { proposals: autopilot.project.workspace.proposals(), ..Self::default() };
        let cards = read_cards(autopilot, asks_git).await.unwrap_or_else(|error| {
            inbox.board_problem = Some(format!("The board cannot be read: {error}"));
            Vec::new()
        });
        let Unfinished { teams, runs, interrupted, unreadable } =
            Unfinished::read(sessions).await?;
        (inbox.interrupted, inbox.unreadable) = (interrupted, unreadable);
        inbox.add_waiting_agents(teams, &cards);
        inbox.reports = reports::latest(sessions, runs, &cards).await?;
        inbox.forge = forge.status_with(&cards);
        // A setting that cannot be used is for the notices and the doctor to report.
        inbox.forge.problem.take_if(|_| inbox.forge.forge.is_none());
        for card in cards {
            let is_pushed = inbox.forge.pulls.iter().any(|pull| pull.cards.contains(&card.id));
            match card.stage {
                _ if card.needs_person() => inbox.blocked.push(card),
                Some(Stage::Landed) => inbox.to_review.push(card),
                Some(Stage::Accepted) if !is_pushed => inbox.to_merge.push(card),
                _ => {}
            }
        }
        risk_order(&mut inbox.to_review);
        Ok(inbox)
    }

    /// How many things wait. Reports are only to be read, and do not count.
    pub fn count(&self) -> usize {
        let cards = self.blocked.len() + self.to_review.len() + self.to_merge.len();
        let forge = self.forge.issues.len() + self.waiting_pulls().count();
        let in_sessions = self.approvals.len() + self.questions.len() + self.interrupted.len();
        in_sessions + cards + forge + self.proposals.len()
    }

    /// The pull requests that need a push, or need autopilot while that is off.
    pub fn waiting_pulls(&self) -> impl Iterator<Item = &PullStatus> {
        let is_on = self.reports.iter().any(|it| matches!(it.progress, Progress::UnderWay(_)));
        self.forge.pulls.iter().filter(move |pull| pull.needs_push || pull.needs_worker && !is_on)
    }

    fn add_waiting_agents(&mut self, teams: Vec<(SessionInfo, TeamState)>, cards: &[Bead]) {
        for (info, state) in teams {
            let name_of = |id: &str| {
                let agent = state.agents.iter().find(|agent| agent.id == id);
                agent.map_or("An agent", |agent| &agent.name).to_owned()
            };
            self.approvals.extend(state.approvals.iter().map(|approval| Waiting {
                session: info.clone(),
                agent: name_of(&approval.agent_id),
                card: cards.iter().find(|card| Some(&card.id) == approval.bead.as_ref()).cloned(),
                request: approval.clone(),
            }));
            self.questions.extend(state.questions.iter().map(|question| Waiting {
                session: info.clone(),
                agent: name_of(&question.agent_id),
                card: None,
                request: question.clone(),
            }));
        }
    }
}

/// Git is asked only if some card's stage depends on it, since that starts the workbench. If git
/// is slow, the cards are shown as the board has them.
async fn read_cards(autopilot: &Autopilot, asks_git: bool) -> Result<Vec<Bead>, BoardError> {
    let list = async || match timeout(TIMEOUT, autopilot.board.list_briefly()).await {
        Ok(Err(BoardError::NoBoard)) => Ok(Vec::new()),
        Ok(answer) => answer,
        Err(_) => Err(BoardError::Unavailable(format!("no answer in {TIMEOUT:?}"))),
    };
    let stored = list().await?;
    if !asks_git || stored.iter().all(|card| card.work.commit.is_none()) {
        return Ok(stored);
    }
    // In a task, so that it is finished even if that is too late for this reader.
    let reconciler = autopilot.clone();
    let reconciled = tokio::spawn(async move { reconciler.reconcile_if_idle().await });
    match timeout(TIMEOUT, reconciled).await {
        Ok(Ok(true)) => list().await,
        _ => Ok(stored),
    }
}

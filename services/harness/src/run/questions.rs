//! Puts the agents' questions and requests for approval to the person at the terminal, one at a time.

use planck_headless::agent::{Decision, Event, EventKind, OpenApproval, OpenQuestion, TeamState};
use planck_headless::{Error, Session};
use serde_json::Value;
use tokio::sync::watch;

use crate::terminal;

pub struct Questions {
    session: Session,
    is_attended: bool,
    /// Wakes the task that asks, which starts when it is first needed.
    changed: Option<watch::Sender<()>>,
}

impl Questions {
    pub fn new(session: &Session, is_attended: bool) -> Self {
        Self { session: session.clone(), is_attended, changed: None }
    }

    pub fn follow(&mut self, event: &Event) {
        // A turn that resumes after a restart emits `retry`, and may have approvals left from
        // before.
        let is_relevant = matches!(
            event.kind,
            EventKind::Question { .. }
                | EventKind::QuestionClosed { .. }
                | EventKind::Approval { .. }
                | EventKind::ApprovalClosed { .. }
                | EventKind::Retry { .. }
        );
        if is_relevant && self.is_attended {
            let changed = self.changed.get_or_insert_with(|| {
                let (changed, changes) = watch::channel(());
                tokio::spawn(ask_pending(self.session.clone(), changes));
                changed
            });
            changed.send_replace(());
        }
    }
}

async fn ask_pending(session: Session, mut changes: watch::Receiver<()>) {
    while let Ok(state) = session.state().await {
        let asked = if let Some(approval) = state.approvals.first() {
            approve(&session, &state, approval, &mut changes).await
        } else if let Some(question) = state.questions.first() {
            answer(&session, question, &mut changes).await
        } else if changes.changed().await.is_ok() {
            Ok(())
        } else {
            return;
        };
        if let Err(error) = asked {
            terminal::eprintln(&format!("planck: {error}"));
        }
    }
}

async fn answer(
    session: &Session,
    question: &OpenQuestion,
    changes: &mut watch::Receiver<()>,
) -> Result<(), Error> {
    let numbered =
        question.options.iter().zip(1..).map(|(option, number)| format!("\n  {number}. {option}"));
    terminal::eprintln(&format!("{}{}", question.question, numbered.collect::<String>()));
    let answer = match line_for(session, &question.id, changes).await? {
        Some(line) => chosen(question, line.trim()),
        None => planck_headless::agent::NO_ANSWER.to_owned(),
    };
    if answer.is_empty() { Ok(()) } else { session.answer(Some(&question.id), &answer).await }
}

async fn approve(
    session: &Session,
    state: &TeamState,
    approval: &OpenApproval,
    changes: &mut watch::Receiver<()>,
) -> Result<(), Error> {
    let OpenApproval { id, agent_id, name, args, reason, .. } = approval;
    let caller = state.agents.iter().find(|agent| agent.id == *agent_id);
    let caller = terminal::escape_invisible(caller.map_or(agent_id, |agent| &agent.name));
    let (verb, for_session) = match approval.is_for_host() {
        true => ("reach", String::new()),
        false => ("use", format!(" a: every {name} in this session,")),
    };
    terminal::eprintln(&format!(
        "{caller} wants to {verb} {name}: {reason}{}",
        format_arguments(args)
    ));
    loop {
        terminal::discard_typed();
        terminal::eprintln(&format!("Allow it? y: yes,{for_session} n [why]: no"));
        let line = line_for(session, id, changes).await?.unwrap_or_else(|| "n".to_owned());
        let (word, why) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let decision = match (word.trim_end_matches([',', ':']).to_lowercase().as_str(), why) {
            ("y" | "yes", "") => Decision::Allow,
            ("a", "") if !approval.is_for_host() => Decision::AllowSession,
            ("n" | "no", _) => Decision::Deny,
            _ => continue,
        };
        return session.decide(id, decision, Some(why)).await;
    }
}

/// The next line typed, or `None` at the end of input. Fails once nothing with this id waits.
async fn line_for(
    session: &Session,
    id: &str,
    changes: &mut watch::Receiver<()>,
) -> Result<Option<String>, Error> {
    let withdrawn = async {
        while changes.changed().await.is_ok() {
            let TeamState { questions, approvals, .. } = session.state().await?;
            if questions.iter().all(|it| it.id != id) && approvals.iter().all(|it| it.id != id) {
                return Err(Error::NotFound("that no longer needs an answer".to_owned()));
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        line = terminal::read_line() => Ok(line),
        error = withdrawn => error,
    }
}

/// Prefixes every line, so that an argument cannot pass for Planck's own output.
fn format_arguments(args: &Value) -> String {
    let mut shown = String::new();
    for (name, value) in args.as_object().into_iter().flatten() {
        shown.extend(["\n  ", &terminal::escape_invisible(name), ":"]);
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        text.split('\n')
            .for_each(|line| shown.extend(["\n  | ", &terminal::escape_invisible(line)]));
    }
    shown
}

/// A number picks the option at that position, unless it is itself the text of an option.
fn chosen(question: &OpenQuestion, typed: &str) -> String {
    let number = typed
        .parse::<usize>()
        .ok()
        .filter(|_| !question.options.iter().any(|option| option == typed));
    let option = number.and_then(|number| question.options.get(number.checked_sub(1)?));
    option.map_or(typed, String::as_str).to_owned()
}

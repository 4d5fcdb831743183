//! Puts the agents' questions to the person at the terminal, one at a time.

use std::io;

use planck_headless::Session;
use planck_headless::agent::{Event, EventKind, OpenQuestion};
use tokio::sync::watch;

use crate::terminal;

pub struct Questions {
    session: Session,
    /// Pokes the task that asks, which starts with the first question.
    changed: Option<watch::Sender<()>>,
}

impl Questions {
    pub fn new(session: &Session) -> Self {
        Self { session: session.clone(), changed: None }
    }

    pub fn follow(&mut self, event: &Event) {
        match (&event.kind, &self.changed) {
            (EventKind::Question { .. } | EventKind::QuestionClosed { .. }, Some(changed)) => {
                changed.send_replace(())
            }
            (EventKind::Question { .. }, None) => {
                let (changed, changes) = watch::channel(());
                tokio::spawn(interview(self.session.clone(), changes));
                self.changed = Some(changed);
            }
            _ => {}
        }
    }
}

async fn interview(session: Session, mut changes: watch::Receiver<()>) {
    while let Ok(state) = session.state().await {
        let Some(question) = state.questions.first() else {
            if changes.changed().await.is_err() {
                return;
            }
            continue;
        };
        let numbered = question
            .options
            .iter()
            .zip(1..)
            .map(|(option, number)| format!("\n  {number}. {option}"));
        terminal::complain(&format!("{}{}", question.question, numbered.collect::<String>()));
        let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await;
        let answer = match line {
            Ok(Some(Ok(line))) => chosen(question, line.trim()),
            _ => "The user has left without answering.".to_owned(),
        };
        if !answer.is_empty()
            && let Err(error) = session.answer(Some(&question.id), &answer).await
        {
            terminal::complain(&format!("planck: {error}"));
        }
    }
}

/// A number picks an option, unless it is one itself.
fn chosen(question: &OpenQuestion, typed: &str) -> String {
    let number = typed
        .parse::<usize>()
        .ok()
        .filter(|_| !question.options.iter().any(|option| option == typed));
    let option = number.and_then(|number| question.options.get(number.checked_sub(1)?));
    option.map_or(typed, String::as_str).to_owned()
}

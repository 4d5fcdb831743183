//! `planck run`: one prompt, to the end.

mod input;
mod progress;
mod questions;

use std::io::{self, IsTerminal};
use std::pin::pin;
use std::time::Duration;

use anyhow::ensure;
use planck_headless::agent::{Event, EventKind, ModelChoice, RunLimits};
use planck_headless::unstable::{Backend, run_limits};
use planck_headless::{Error, NewSession, Session, Workspace};
use serde_json::json;

use self::input::Pipe;
use self::progress::Progress;
use self::questions::Questions;
use crate::cli::Run;
use crate::terminal;

pub use self::input::read_prompt;

/// How long a run that was interrupted waits for the webhook.
const LAST_MESSAGE_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn run(workspace: Workspace, options: Run) -> anyhow::Result<()> {
    let (prompt, pipe) = input::gather(&options.prompt).await?;
    let planck = Backend::open(
        crate::builder(workspace, false)?
            .attended(is_attended(&options))
            .exits_at_rest()
            .approve_all(options.yes),
    )
    .await?;
    let result = run_session(&planck, &options, prompt.as_deref(), pipe).await;
    planck.shutdown().await;
    result
}

fn is_attended(options: &Run) -> bool {
    io::stdin().is_terminal() && !input::asks_for_input(&options.prompt)
}

async fn run_session(
    planck: &Backend,
    options: &Run,
    prompt: Option<&str>,
    pipe: Option<Pipe>,
) -> anyhow::Result<()> {
    let mut stop = pin!(crate::stop_signal()?);
    let limits = run_limits(options.budget_usd, options.deadline.as_deref())?;
    let autopilot = options.autopilot.then_some(limits);
    if options.autopilot {
        tokio::select! {
            () = crate::forge::catch_up(planck, false) => {}
            () = &mut stop => return Err(Error::Interrupted.into()),
        }
    }
    let session = open_session(planck, options).await?;
    let mut display = match options.json {
        true => Display::Json(terminal::println(
            &json!({"event": "session", "session_id": session.id()}).to_string(),
        )),
        false => Display::Progress(Progress::new(&session.state().await?)),
    };
    let mut idle = None;
    let mut report = None;
    let mut questions = Questions::new(&session, is_attended(options));
    let mut watcher = |event: &Event| {
        match &event.kind {
            EventKind::Idle { .. } => idle = Some(event.clone()),
            EventKind::AutopilotStopped { report: text, complete, .. } => {
                report = Some((text.clone(), *complete))
            }
            _ => {}
        }
        display.show(event);
        questions.follow(event);
    };
    let mut answer = ask(&session, prompt, autopilot, &mut stop, &mut watcher).await;
    if let Some(pipe) = pipe.filter(|_| answer.is_ok()) {
        tokio::select! {
            late = pipe.late_prompt() => if let Some(late) = late? {
                answer = ask(&session, Some(&late), autopilot, &mut stop, watcher).await;
            },
            () = &mut stop => answer = Err(Error::Interrupted),
        }
    }
    let was_interrupted = matches!(answer, Err(Error::Interrupted));
    let printed = display.print_result(answer, report);
    if let Some(idle) = idle.filter(|_| !was_interrupted) {
        // The answer is out, so a signal now only cuts short what follows the turn.
        let finish = async {
            planck.settle().await;
            if options.autopilot {
                crate::forge::catch_up(planck, true).await;
            }
        };
        tokio::select! {
            () = finish => {}
            () = stop => {}
        }
        show_late_events(&session, &idle, &mut display).await?;
    } else {
        let _ = tokio::time::timeout(LAST_MESSAGE_TIMEOUT, planck.notifications().flush()).await;
    }
    match display {
        Display::Json(streamed) => printed.and(streamed),
        Display::Progress(progress) => {
            progress.finish(session.id());
            printed
        }
    }
}

enum Display {
    /// Holds the first error in printing, if there has been one.
    Json(anyhow::Result<()>),
    Progress(Progress),
}

impl Display {
    /// Prints the lead's answer, then autopilot's report. The report is printed even after a
    /// failure.
    fn print_result(
        &self,
        answer: Result<String, Error>,
        report: Option<(String, bool)>,
    ) -> anyhow::Result<()> {
        if let Self::Progress(_) = self {
            let said = answer.iter().filter(|text| report.is_none() || !text.trim().is_empty());
            said.chain(report.iter().map(|(text, _)| text))
                .try_for_each(|text| terminal::println(text.strip_suffix('\n').unwrap_or(text)))?;
        }
        answer?;
        let is_complete = report.is_none_or(|(_, complete)| complete);
        ensure!(is_complete, Error::Failed("autopilot has left work undone".to_owned()));
        Ok(())
    }
    fn show(&mut self, event: &Event) {
        match self {
            Self::Json(printed @ Ok(())) => {
                *printed = serde_json::to_string(event)
                    .map_err(Into::into)
                    .and_then(|line| terminal::println(&line))
            }
            Self::Json(Err(_)) => {}
            Self::Progress(progress) => progress.show(event),
        }
    }
}

/// Shows the events that side agents have added since `idle`. Then repeats `idle`, since scripts
/// expect it last.
async fn show_late_events(
    session: &Session,
    idle: &Event,
    display: &mut Display,
) -> Result<(), Error> {
    let latest = session.events(None).await?.position();
    let mut events = session.events(Some(idle.id)).await?;
    while events.position() < latest
        && let Some(event) = events.next().await?
    {
        display.show(&event);
    }
    if latest > idle.id {
        display.show(idle);
    }
    Ok(())
}

/// Checks the models first, so that a mistake is a usage error and leaves no empty session.
async fn open_session(planck: &Backend, options: &Run) -> Result<Session, Error> {
    if let Some(id) = &options.session {
        let session = planck.session(id).await?;
        if let Some(model) = &options.model {
            session.set_default_model(model).await?;
        }
        if let Some(effort) = options.effort {
            session.set_default_effort(effort).await?;
        }
        if let Some(lead) = session.state().await?.lead() {
            planck.model(&lead.model)?;
        }
        return Ok(session);
    }
    for member in &planck.team(options.team.as_deref()).await?.members {
        let follows_default = member.model.provider.is_none() && member.model.model_id.is_none();
        let choice = options.model.as_deref().filter(|_| follows_default).map(ModelChoice::named);
        match planck.model(choice.as_ref().unwrap_or(&member.model)) {
            Err(error) if member.is_lead() => return Err(error),
            Err(error) if !follows_default => {
                tracing::warn!("{} cannot work: {error}", member.name)
            }
            _ => {}
        }
    }
    let mut new = NewSession::default();
    new.team = options.team.clone();
    new.model = options.model.clone();
    new.effort = options.effort;
    planck.create_session(new).await
}

/// With `autopilot`, it starts a run that has those limits.
async fn ask(
    session: &Session,
    prompt: Option<&str>,
    autopilot: Option<RunLimits>,
    stop: impl Future<Output = ()>,
    watcher: impl FnMut(&Event),
) -> Result<String, Error> {
    let mut asking = pin!(async {
        let Some(limits) = autopilot else {
            return session.ask_watching(prompt.unwrap_or_default(), watcher).await;
        };
        match session.run_autopilot_within(limits, prompt, watcher).await {
            // A limit interrupts the lead, and the exit code must not look like Ctrl-C's.
            Err(Error::Interrupted) if limits != RunLimits::default() => {
                Err(Error::Failed("the run has stopped before the lead was done".to_owned()))
            }
            answer => answer,
        }
    });
    tokio::select! {
        answer = &mut asking => return answer,
        () = stop => {}
    }
    tokio::select! {
        _ = asking => {}
        () = keep_aborting(session) => {}
    }
    Err(Error::Interrupted)
}

/// Aborts repeatedly, because the signal may have arrived before the prompt was stored.
pub async fn keep_aborting(session: &Session) {
    while session.abort().await.is_ok() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

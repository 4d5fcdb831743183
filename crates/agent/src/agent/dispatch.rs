//! Runs the calls of a reply, and sees that each gets exactly one result.

use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use planck_ai::{Content, ToolCall, ToolResult};
use tokio_util::task::AbortOnDropHandle;

use super::clearance::{Cleared, await_approval};
use super::{Agent, Halt, Turn};
use crate::masking::mask_output;
use crate::notes::Notes;
use crate::record::Entry;
use crate::text::head_and_tail;
use crate::{AgentSpec, Caller, TeamError, ToolContext, ToolOutput};

const MAX_RESULT_BYTES: usize = 50_000;
const MIN_RESULT_BYTES: usize = 1_000;
/// How long an interrupted tool has to say how far it got.
const GRACE: Duration = Duration::from_secs(1);

pub(super) const NOT_STARTED: &str = "Not started: the turn was interrupted first.";
const NOT_STARTED_BEFORE_RESTART: &str = "Not started: Planck was restarted first.";
const NOT_STARTED_BEFORE_STOP: &str =
    "Not started: Planck was being stopped. It is back now, so you can make the call again.";
const CUT_BY_RESTART: &str = "Interrupted: Planck was restarted while this call was open, and its \
    output is lost. It may have had effects: check before you repeat it.";

const CUT_BY_END: &str =
    "Interrupted: the turn ended before this call did. It may have had effects.";

impl Agent {
    pub(super) async fn run_open_calls(&mut self, turn: &Turn) -> Result<(), Halt> {
        let calls = self.history.open_calls();
        if calls.is_empty() {
            return Ok(());
        }
        let Ok(max_bytes) = self.max_result_bytes(turn, calls.len()).await else {
            return Ok(self.close_all(&calls, NOT_STARTED).await?);
        };
        for wave in waves(&calls, turn) {
            if self.effort.is_winding_down() {
                // Left open, they could not be told from calls that a crash has cut.
                self.close_all(wave, NOT_STARTED_BEFORE_STOP).await?;
                continue;
            }
            let cleared = self.clear(wave, turn, false).await?;
            self.run_wave(wave, cleared, turn, max_bytes).await?;
        }
        Ok(())
    }

    /// After a restart. A call that waits for a teammate or for approval goes on waiting; no tool
    /// runs again.
    pub(super) async fn recover_open_calls(&mut self, turn: &Turn) -> Result<(), Halt> {
        let calls = self.history.open_calls();
        let mut waves = waves(&calls, turn);
        let Some(first) = waves.next() else { return Ok(()) };
        let (held, begun) = self.part_held(first).await?;
        if !held.is_empty() {
            let max_bytes = self.max_result_bytes(turn, calls.len()).await?;
            let cleared = self.clear(&held, turn, true).await?;
            self.run_wave(&held, cleared, turn, max_bytes).await?;
        }
        for call in &begun {
            let (id, key) = (self.id.clone(), self.history.key(call));
            let output = match self.link.ask(move |team| team.outcome_of(&id, &key)).await? {
                Some(outcome) => {
                    let outcome = self.effort.aside(outcome).await;
                    let output = outcome.map_err(|_| self.link.stopped())?.into();
                    self.bound(output, self.max_result_bytes(turn, calls.len()).await?).await
                }
                None => ToolOutput::error(CUT_BY_RESTART),
            };
            self.close(call, output).await?;
        }
        for wave in waves {
            self.close_all(wave, NOT_STARTED_BEFORE_RESTART).await?;
        }
        Ok(())
    }

    /// For a turn that failed or crashed with calls still open.
    pub(super) async fn close_open_calls(&mut self) -> Result<(), TeamError> {
        let calls = self.history.open_calls();
        if calls.is_empty() {
            return Ok(());
        }
        let (held, others) = self.part_held(&calls).await?;
        self.close_all(&held, NOT_STARTED).await?;
        self.close_all(&others, CUT_BY_END).await
    }

    async fn run_wave(
        &mut self,
        wave: &[ToolCall],
        cleared: Vec<Result<Cleared, String>>,
        turn: &Turn,
        max_bytes: usize,
    ) -> Result<(), TeamError> {
        let (mut running, began) = (FuturesUnordered::new(), Instant::now());
        for (call, cleared) in wave.iter().zip(cleared) {
            match cleared {
                Err(refusal) => {
                    report(call, turn, "refused", Duration::ZERO);
                    self.close(call, ToolOutput::error(refusal)).await?
                }
                Ok(cleared) => {
                    let context = self.context(call, turn, max_bytes);
                    let effort = context.effort.clone();
                    running.push(start(cleared, context).map(move |output| (call, output, effort)));
                }
            }
        }
        // With no call left to stand in for it, the turn must not step aside even for a moment.
        while !running.is_empty()
            && let Some((call, output, _until_stored)) = self.effort.aside(running.next()).await
        {
            report(call, turn, if output.is_error { "error" } else { "ok" }, began.elapsed());
            let output = self.bound(output, max_bytes).await;
            self.close(call, output).await?;
        }
        Ok(())
    }

    async fn close_all(&mut self, calls: &[ToolCall], why: &str) -> Result<(), TeamError> {
        for call in calls {
            self.close(call, ToolOutput::error(why)).await?;
        }
        Ok(())
    }

    async fn close(&mut self, call: &ToolCall, output: ToolOutput) -> Result<(), TeamError> {
        self.progress.note(call, &output, self.history.rewrites);
        let result = ToolResult::new(&call.id, output.content, output.is_error);
        self.record_all(
            [Entry::Result { name: call.name.clone(), result, ui: output.ui }]
                .into_iter()
                .chain(output.effect)
                .collect(),
        )
        .await
    }

    pub(super) fn caller(&self, spec: &AgentSpec) -> Caller {
        let (name, role) = (spec.name.clone(), spec.role.clone());
        Caller {
            session: self.session.clone(),
            agent_id: self.id.clone(),
            name,
            role,
            root: self.root.clone(),
        }
    }

    fn context(&self, call: &ToolCall, turn: &Turn, max_bytes: usize) -> ToolContext {
        let notes = Notes { entries: self.history.notes.clone(), turn_began: Some(turn.began) };
        ToolContext {
            caller: self.caller(&turn.start.spec),
            link: self.link.with_notes(notes),
            effort: self.link.begin_effort(),
            resources: self.resources.clone(),
            max_bytes,
            takes_images: !turn.model.model.options().text_only,
            key: self.history.key(call),
            call_id: call.id.clone(),
            cancel: turn.start.cancel.clone(),
        }
    }

    /// Masks it first, since a cut could leave half of a secret.
    async fn bound(&self, mut output: ToolOutput, max_bytes: usize) -> ToolOutput {
        mask_output(&*self.resources, &mut output);
        let size = |part: &Content| if let Content::Text(text) = part { text.len() } else { 0 };
        if output.content.iter().map(size).sum::<usize>() <= max_bytes {
            return output;
        }
        let texts: Vec<_> =
            output.content.extract_if(.., |part| matches!(part, Content::Text(_))).collect();
        let text = Content::to_text(&texts);
        let note = self.resources.spill(&text).await.map(|path| format!("; `read` {path} for all"));
        output
            .content
            .insert(0, Content::Text(head_and_tail(&text, max_bytes, &note.unwrap_or_default())));
        output
    }

    /// At four bytes a token: a quarter of the window for one result, and half for a whole round.
    /// In a window that prompt and tools half fill, less, or one result would force a summary.
    async fn max_result_bytes(&self, turn: &Turn, calls: usize) -> Result<usize, Halt> {
        let window = turn.window().await?;
        let spare_tokens =
            (window / 5 * 4).saturating_sub(self.history.scaled(self.history.prefix_estimate()));
        let quarter =
            usize::try_from(window.min(spare_tokens.saturating_mul(5) / 2)).unwrap_or(usize::MAX);
        Ok(quarter.min(quarter.saturating_mul(2) / calls).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES))
    }
}

/// A name that the model made up is left out, so that a host can count calls by tool.
fn report(call: &ToolCall, turn: &Turn, outcome: &str, took: Duration) {
    let tool = turn.tools.get(&call.name).map_or("unknown", |_| &call.name);
    tracing::debug!(target: "planck_agent::call", tool, outcome, seconds = took.as_secs_f64(), "tool call");
}

/// Groups of calls that run together. An ordered call is a group of its own.
fn waves<'a>(calls: &'a [ToolCall], turn: &'a Turn) -> impl Iterator<Item = &'a [ToolCall]> {
    let ordered =
        |call: &ToolCall| turn.tools.get(&call.name).is_some_and(|tool| tool.is_ordered());
    calls.chunk_by(move |first, second| !ordered(first) && !ordered(second))
}

/// Begins the call here and now, so that calls take effect in the order in which they were made,
/// and leaves the rest to a task of its own.
fn start(cleared: Cleared, context: ToolContext) -> impl Future<Output = ToolOutput> {
    let guarded = AssertUnwindSafe(run(cleared, context)).catch_unwind();
    let mut call = Box::pin(guarded.map(|output| output.unwrap_or_else(|_| ToolOutput::crashed())));
    let begun =
        call.as_mut().now_or_never().ok_or_else(|| AbortOnDropHandle::new(tokio::spawn(call)));
    async move {
        match begun {
            Ok(output) => output,
            Err(task) => task.await.unwrap_or_else(|_| ToolOutput::stopped()),
        }
    }
}

async fn run(Cleared { tool, arguments, verdict }: Cleared, context: ToolContext) -> ToolOutput {
    if let Some(verdict) = verdict {
        if let Err(refusal) = await_approval(&tool.spec().name, verdict, &context).await {
            return ToolOutput::error(refusal);
        }
    } else if context.cancel.is_cancelled() {
        return ToolOutput::error(NOT_STARTED);
    }
    let cancel = context.cancel.clone();
    let overdue = async {
        cancel.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        output = tool.call(arguments, context) => output,
        () = overdue => ToolOutput::stopped(),
    }
}

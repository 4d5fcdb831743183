//! Runs the tool calls of a reply, and makes sure that each gets exactly one result.

use crate::{CallReport, CallResult};
use std::panic::AssertUnwindSafe;
use std::time::{Duration, Instant};

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use planck_ai::{Content, ToolCall, ToolResult};
use tokio_util::task::AbortOnDropHandle;

use super::permissions::{PermittedCall, await_approval};
use super::{Agent, Turn, TurnError};
use crate::masking::mask_output;
use crate::notes::Notes;
use crate::record::Entry;
use crate::text::head_and_tail;
use crate::{TeamError, ToolContext, ToolOutput};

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
    pub(super) async fn run_open_calls(&mut self, turn: &Turn) -> Result<(), TurnError> {
        let calls = self.history.open_calls();
        if calls.is_empty() {
            return Ok(());
        }
        let Ok(max_bytes) = self.max_result_bytes(turn, calls.len()).await else {
            return Ok(self.fail_calls(&calls, NOT_STARTED).await?);
        };
        for batch in batches(&calls, turn) {
            if self.guard.is_winding_down() {
                // If these stayed open, the next start could not tell them from calls that a crash
                // cut short.
                self.fail_calls(batch, NOT_STARTED_BEFORE_STOP).await?;
                continue;
            }
            let permitted = self.authorize(batch, turn, false).await?;
            self.run_batch(batch, permitted, turn, max_bytes).await?;
        }
        Ok(())
    }

    /// Handles the calls that were open at a restart. A call that waits for a teammate or for
    /// approval goes on waiting. No tool runs a second time.
    pub(super) async fn recover_open_calls(&mut self, turn: &Turn) -> Result<(), TurnError> {
        let calls = self.history.open_calls();
        let mut batches = batches(&calls, turn);
        let Some(first) = batches.next() else { return Ok(()) };
        let (unstarted, begun) = self.split_unstarted(first).await?;
        if !unstarted.is_empty() {
            let max_bytes = self.max_result_bytes(turn, calls.len()).await?;
            let permitted = self.authorize(&unstarted, turn, true).await?;
            self.run_batch(&unstarted, permitted, turn, max_bytes).await?;
        }
        for call in &begun {
            let (id, key) = (self.id.clone(), self.history.key(call));
            let output = match self.link.ask(move |team| team.outcome_of(&id, &key)).await? {
                Some(outcome) => {
                    let outcome = self.guard.release_during(outcome).await;
                    let output = outcome.map_err(|_| self.link.stopped())?.into();
                    self.mask_and_truncate(
                        output,
                        turn,
                        self.max_result_bytes(turn, calls.len()).await?,
                    )
                    .await
                }
                None => ToolOutput::error(CUT_BY_RESTART),
            };
            self.store_result(call, output).await?;
        }
        for batch in batches {
            self.fail_calls(batch, NOT_STARTED_BEFORE_RESTART).await?;
        }
        Ok(())
    }

    /// Gives an error result to each call that a failed or crashed turn left open.
    pub(super) async fn close_open_calls(&mut self) -> Result<(), TeamError> {
        let calls = self.history.open_calls();
        if calls.is_empty() {
            return Ok(());
        }
        let (unstarted, others) = self.split_unstarted(&calls).await?;
        self.fail_calls(&unstarted, NOT_STARTED).await?;
        self.fail_calls(&others, CUT_BY_END).await
    }

    async fn run_batch(
        &mut self,
        batch: &[ToolCall],
        permitted: Vec<Result<PermittedCall, String>>,
        turn: &Turn,
        max_bytes: usize,
    ) -> Result<(), TeamError> {
        let (mut running, began) = (FuturesUnordered::new(), Instant::now());
        for (call, permitted) in batch.iter().zip(permitted) {
            match permitted {
                Err(refusal) => {
                    self.report_call(call, turn, CallResult::Refused, Duration::ZERO);
                    self.store_result(call, ToolOutput::error(refusal)).await?
                }
                Ok(permitted) => {
                    let context = self.context(call, turn, max_bytes);
                    let guard = context.guard.clone();
                    running
                        .push(start(permitted, context).map(move |output| (call, output, guard)));
                }
            }
        }
        // The turn releases its shutdown guard only while a running call holds one. Otherwise
        // shutdown could go ahead in the gap.
        while !running.is_empty()
            && let Some((call, output, _until_stored)) =
                self.guard.release_during(running.next()).await
        {
            let result = if output.is_error { CallResult::Failed } else { CallResult::Succeeded };
            self.report_call(call, turn, result, began.elapsed());
            let output = self.mask_and_truncate(output, turn, max_bytes).await;
            self.store_result(call, output).await?;
        }
        Ok(())
    }

    async fn fail_calls(&mut self, calls: &[ToolCall], why: &str) -> Result<(), TeamError> {
        for call in calls {
            self.store_result(call, ToolOutput::error(why)).await?;
        }
        Ok(())
    }

    async fn store_result(&mut self, call: &ToolCall, output: ToolOutput) -> Result<(), TeamError> {
        self.progress.note_result(call, &output, self.history.rewrites);
        self.due_instructions.extend(output.instructions);
        let result = ToolResult::new(&call.id, output.content, output.is_error);
        self.record_all(
            [Entry::Result { name: call.name.clone(), result, ui: output.ui }]
                .into_iter()
                .chain(output.effect)
                .collect(),
        )
        .await
    }

    fn context(&self, call: &ToolCall, turn: &Turn, max_bytes: usize) -> ToolContext {
        let notes = Notes { entries: self.history.notes.clone(), turn_began: Some(turn.began) };
        ToolContext {
            caller: turn.start.caller.clone(),
            link: self.link.with_notes(notes),
            guard: self.link.shutdown_guard(),
            resources: self.resources.clone(),
            max_bytes,
            takes_images: turn.model.model.takes_images(),
            key: self.history.key(call),
            call_id: call.id.clone(),
            cancel: turn.start.cancel.clone(),
        }
    }

    /// Masks secrets, then cuts the text to `max_bytes`. In the other order, a cut could leave half
    /// of a secret.
    async fn mask_and_truncate(
        &self,
        mut output: ToolOutput,
        turn: &Turn,
        max_bytes: usize,
    ) -> ToolOutput {
        mask_output(&*self.resources, &mut output);
        let size = |part: &Content| if let Content::Text(text) = part { text.len() } else { 0 };
        if output.content.iter().map(size).sum::<usize>() <= max_bytes {
            return output;
        }
        let texts: Vec<_> =
            output.content.extract_if(.., |part| matches!(part, Content::Text(_))).collect();
        let text = Content::to_text(&texts);
        let saved = self.resources.spill(&text, turn.start.caller.root.as_deref()).await;
        let note = saved.map(|path| format!("; `read` {path} for all"));
        output
            .content
            .insert(0, Content::Text(head_and_tail(&text, max_bytes, &note.unwrap_or_default())));
        output
    }

    fn report_call(&self, call: &ToolCall, turn: &Turn, result: CallResult, took: Duration) {
        let tool = turn.tools.get(&call.name).map(|_| call.name.as_str());
        tracing::debug!(tool, ?result, seconds = took.as_secs_f64(), "tool call");
        self.resources.call_ended(&CallReport { tool, result, took });
    }

    /// The size limit of each result of a round with this many calls. At four bytes a token, one
    /// result may take a quarter of the window, and the round half of it. The limit is lower when
    /// the system prompt and tools fill much of the window, or one result would force a summary.
    async fn max_result_bytes(&self, turn: &Turn, calls: usize) -> Result<usize, TurnError> {
        let window = turn.window().await?;
        let spare_tokens =
            (window / 5 * 4).saturating_sub(self.history.scaled(self.history.prefix_estimate()));
        let quarter =
            usize::try_from(window.min(spare_tokens.saturating_mul(5) / 2)).unwrap_or(usize::MAX);
        Ok(quarter.min(quarter.saturating_mul(2) / calls).clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES))
    }
}

/// Groups of calls that run together. An ordered call is a group of its own.
fn batches<'a>(calls: &'a [ToolCall], turn: &'a Turn) -> impl Iterator<Item = &'a [ToolCall]> {
    let ordered =
        |call: &ToolCall| turn.tools.get(&call.name).is_some_and(|tool| tool.is_ordered());
    calls.chunk_by(move |first, second| !ordered(first) && !ordered(second))
}

/// Polls the call once right away, so that calls take effect in the order in which the model made
/// them. The rest of the call runs in a task of its own.
fn start(permitted: PermittedCall, context: ToolContext) -> impl Future<Output = ToolOutput> {
    let guarded = AssertUnwindSafe(run(permitted, context)).catch_unwind();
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

async fn run(
    PermittedCall { tool, arguments, verdict }: PermittedCall,
    context: ToolContext,
) -> ToolOutput {
    if let Some(verdict) = verdict {
        if let Err(refusal) = await_approval(&tool.spec().name, &arguments, verdict, &context).await
        {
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

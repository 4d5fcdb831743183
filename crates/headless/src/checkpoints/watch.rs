//! Takes a checkpoint before the first call that can change something, and stores it at rest.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use planck_agent::{Tool, ToolContext, ToolOutput};
use planck_ai::ToolSpec;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::calls::{self, Call, Journal, Note, PULSE};
use super::change::{Checkpoint, above, spell};
use super::scan::{Tree, is_off_limits};
use super::{blocking, disk, now, turn};
use crate::confinement::written_path;
use crate::planck::Core;
use crate::{Workspace, lock};

/// Pruning is then due, also where no server does the housekeeping.
const BYTES_BETWEEN_PRUNINGS: u64 = 1 << 30;

/// The turns in progress that have called such a tool, by session.
#[derive(Default)]
pub(crate) struct Checkpoints(Mutex<HashMap<String, Arc<Turn>>>);

#[derive(Default)]
struct Turn {
    /// The checkpoint of the latest prompt is open, or has failed.
    is_current: AtomicBool,
    state: Arc<tokio::sync::Mutex<State>>,
}

#[derive(Default)]
struct State {
    open: Option<Open>,
    problem: Option<String>,
}

struct Open {
    base: Tree,
    /// The ignored paths that have been added to it.
    saved: HashSet<String>,
    _pulse: AbortOnDropHandle<()>,
}

struct Watched {
    tool: Arc<dyn Tool>,
    core: Arc<Core>,
}

/// Notes the end of a call, however that comes.
struct Running<'a>(&'a Workspace, Call);

pub(crate) fn watched(core: &Arc<Core>, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
    if tool.is_read_only() { tool } else { Arc::new(Watched { tool, core: core.clone() }) }
}

#[async_trait]
impl Tool for Watched {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    fn is_ordered(&self) -> bool {
        self.tool.is_ordered()
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        // In a work tree of autopilot's, git itself keeps the history.
        if context.caller.root.is_some() {
            return self.tool.call(arguments, context).await;
        }
        let (workspace, session) = (&self.core.workspace, context.caller.session.clone());
        let is_write = matches!(&*self.spec().name, "write" | "edit");
        let given = arguments["path"].as_str().filter(|_| is_write);
        let path = given.and_then(|given| written_file(workspace, given));
        tokio::select! {
            biased;
            () = self.core.prepare_for_change(&session, path.as_deref()) => {}
            () = context.interrupted() => {
                return ToolOutput::error("Not started: the turn was interrupted first.");
            }
        }
        let found = path.as_deref().and_then(|path| disk::history_of(workspace.root(), path));
        let since = disk::file_clock().unwrap_or_else(|_| now());
        let is_background = arguments["background"] == true;
        let call = Call { session, path, found, from: now(), since, to: None, is_background };
        announce(workspace, &call);
        let _running = (!is_background).then(|| Running(workspace, call));
        self.tool.call(arguments, context).await
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.1.to = Some(now());
        announce(self.0, &self.1);
    }
}

/// Without its note, a call's changes pass for someone else's, which undo leaves alone.
fn announce(workspace: &Workspace, call: &Call) {
    let note = Note::Call(call.clone());
    calls::all(workspace).for_each(|journal| drop(note.append_to(&journal)));
}

/// The path in the workspace that a write to `given` reaches, if that is clear.
fn written_file(workspace: &Workspace, given: &str) -> Option<String> {
    let path = written_path(workspace, given);
    let existing = path.ancestors().find(|above| above.symlink_metadata().is_ok())?;
    let real = existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?);
    let inside: PathBuf = real.strip_prefix(workspace.root()).ok()?.components().collect();
    Some(spell(inside.as_os_str())).filter(|path| !path.is_empty() && !is_off_limits(path))
}

impl Checkpoints {
    /// The next change belongs to a new prompt.
    pub fn note_prompt(&self, session: &str) {
        lock(&self.0).get(session).inspect(|turn| turn.is_current.store(false, Ordering::SeqCst));
    }

    /// For a team that stopped before it came to rest. Its checkpoint stays open on the disk.
    pub fn forget(&self, session: &str) {
        lock(&self.0).remove(session);
    }
}

impl Core {
    async fn prepare_for_change(self: &Arc<Self>, session: &str, path: Option<&str>) {
        let turn = lock(&self.checkpoints.0).entry(session.to_owned()).or_default().clone();
        let mut state = turn.state.clone().lock_owned().await;
        if !turn.is_current.load(Ordering::SeqCst) {
            // In a task, so that an interrupt leaves nothing half stored.
            let (core, session, cancel) =
                (self.clone(), session.to_owned(), CancellationToken::new());
            let _interrupt = cancel.clone().drop_guard();
            let opening = tokio::spawn(async move {
                turn.is_current.store(true, Ordering::SeqCst);
                // They go on through a prompt that joins their turn.
                let journal = calls::path_of(&core.workspace, &session);
                let earlier = state.open.as_ref().and_then(|_| Journal::read(&journal).ok());
                let commands = earlier.map(Journal::into_background_commands).unwrap_or_default();
                core.close_checkpoint(&session, &mut state).await;
                core.open_checkpoint(&session, &mut state, cancel.clone()).await;
                commands.into_iter().for_each(|call| drop(Note::Call(call).append_to(&journal)));
                if state.open.is_none() && cancel.is_cancelled() {
                    turn.is_current.store(false, Ordering::SeqCst);
                }
                state
            });
            let Ok(opened) = opening.await else { return };
            state = opened;
        }
        let Some((open, path)) = state.open.as_mut().zip(path) else { return };
        let is_missing = |path: &&str| open.base.ignores(path) && !open.saved.contains(*path);
        let paths: Vec<_> =
            above(path).chain([path]).filter(is_missing).map(String::from).collect();
        if paths.is_empty() {
            return;
        }
        let (journal, wanted) = (calls::path_of(&self.workspace, session), paths.clone());
        let saving = async {
            let repository = self.repository().await?;
            blocking(move || repository.save(&journal, wanted)).await
        };
        match saving.await {
            Ok(()) => open.saved.extend(paths),
            Err(error) => state.problem = Some(format!("`{path}` could not be copied: {error}")),
        }
    }

    async fn open_checkpoint(&self, session: &str, state: &mut State, cancel: CancellationToken) {
        let prompt = match self.database.last_prompt(session, u64::MAX).await {
            Ok(Some(prompt)) => prompt,
            Ok(None) => return,
            Err(error) => return state.problem = Some(error.to_string()),
        };
        let opening = async {
            let (repository, session) = (self.repository().await?, session.to_owned());
            self.mark_shared_checkpoint()?;
            blocking(move || repository.begin(&session, prompt, &cancel)).await
        };
        match opening.await {
            Ok(base) => {
                let pulse = tokio::spawn(pulse(calls::path_of(&self.workspace, session)));
                let _pulse = AbortOnDropHandle::new(pulse);
                state.open = Some(Open { base, saved: HashSet::new(), _pulse });
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => self.give_up(session, state, (prompt, now()), &error).await,
        }
    }

    /// Stores the session's open checkpoint, if it has one. Gives what to tell the person.
    pub async fn store_checkpoint(&self, session: &str) -> Option<String> {
        let turn = lock(&self.checkpoints.0).remove(session).unwrap_or_default();
        let mut state = turn.state.lock().await;
        self.close_checkpoint(session, &mut state).await;
        let problem = state.problem.take()?;
        Some(format!("this turn's changes to files cannot be undone: {problem}"))
    }

    async fn close_checkpoint(&self, session: &str, state: &mut State) {
        let path = calls::path_of(&self.workspace, session);
        let base = state.open.take().map(|open| open.base);
        if base.is_some() {
            let _ = Note::Alive(now()).append_to(&path);
        }
        let Ok(journal) = Journal::read(&path) else { return };
        let opened = (journal.prompt, journal.opened_at);
        let added = self.store_changes(session, journal, base).await;
        if let Err(error) = &added {
            self.give_up(session, state, opened, error).await;
            turn::discard(&path);
        }
        if added.is_ok_and(|bytes| bytes > BYTES_BETWEEN_PRUNINGS)
            && let Err(error) = self.prune_checkpoints().await
        {
            tracing::warn!("{error}");
        }
    }

    /// Holds the repository until the store names the new blobs, or pruning could take them.
    async fn store_changes(
        &self,
        session: &str,
        journal: Journal,
        base: Option<Tree>,
    ) -> io::Result<u64> {
        let (repository, prompt, opened_at) =
            (self.repository().await?, journal.prompt, journal.opened_at);
        let path = calls::path_of(&self.workspace, session);
        let (held, file) = (repository.clone(), path.clone());
        let (changes, added) = blocking(move || held.end(&file, &journal, base)).await?;
        if !changes.is_empty() {
            let checkpoint = Checkpoint { prompt, opened_at, changes, problem: None };
            self.database.add_checkpoint(session, &checkpoint).await.map_err(io::Error::other)?;
        }
        turn::discard(&path);
        Ok(added)
    }

    async fn give_up(&self, session: &str, state: &mut State, of: (u64, i64), cause: &io::Error) {
        let ((prompt, opened_at), problem) = (of, Some(cause.to_string()));
        state.problem.clone_from(&problem);
        let checkpoint = Checkpoint { prompt, opened_at, changes: Vec::new(), problem };
        if let Err(error) = self.database.add_checkpoint(session, &checkpoint).await {
            tracing::warn!(session, "{error}");
        }
    }
}

async fn pulse(journal: PathBuf) {
    loop {
        tokio::time::sleep(PULSE).await;
        if Note::Alive(now()).append_to(&journal).is_err() {
            return;
        }
    }
}

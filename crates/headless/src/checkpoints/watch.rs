//! Takes a checkpoint before the first call that can change something.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use planck_agent::{Tool, ToolContext, ToolOutput};
use planck_ai::ToolSpec;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::background::{COMMAND, RunningJobs};
use super::calls::{self, Running, pulse};
use super::change::{above, spell};
use super::closing::Occasion;
use super::tree::Tree;
use super::walk::is_off_limits;
use super::{blocking, now};
use crate::confinement::written_path;
use crate::planck::Core;
use crate::{Workspace, lock};

#[derive(Default)]
pub(crate) struct Checkpoints {
    /// The turns in progress that have called such a tool, by session.
    pub(super) turns: Mutex<HashMap<String, Arc<Turn>>>,
    pub(super) jobs: RunningJobs,
    /// What each session was last told that undo does not cover.
    pub(super) omissions: Mutex<HashMap<String, String>>,
}

#[derive(Default)]
pub(super) struct Turn {
    /// The checkpoint of the latest prompt is open, or has failed.
    is_current: AtomicBool,
    /// The id of that prompt.
    pub prompt: AtomicU64,
    pub state: Arc<tokio::sync::Mutex<State>>,
}

#[derive(Default)]
pub(super) struct State {
    pub open: Option<Open>,
    /// What the person has yet to be told.
    pub notices: Vec<String>,
}

pub(super) struct Open {
    pub base: Tree,
    /// The omitted paths that have been added to it.
    saved: HashSet<String>,
    _pulse: AbortOnDropHandle<()>,
}

struct Watched {
    tool: Arc<dyn Tool>,
    core: Arc<Core>,
}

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
        let notices = tokio::select! {
            biased;
            notices = self.core.prepare_for_change(&session, path.as_deref()) => notices,
            () = context.interrupted() => {
                return ToolOutput::error("Not started: the turn was interrupted first.");
            }
        };
        for notice in notices {
            context.notify(notice).await;
        }
        let _running = Running::start(workspace, &session, path);
        let command = arguments["command"].as_str().unwrap_or_default().to_owned();
        COMMAND.scope(command, self.tool.call(arguments, context)).await
    }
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
        lock(&self.turns)
            .get(session)
            .inspect(|turn| turn.is_current.store(false, Ordering::SeqCst));
    }

    /// For a team that stopped before it came to rest. Its checkpoint stays open on the disk.
    pub fn forget(&self, session: &str) {
        lock(&self.turns).remove(session);
    }
}

impl Core {
    /// Gives what to tell the person first.
    async fn prepare_for_change(
        self: &Arc<Self>,
        session: &str,
        path: Option<&str>,
    ) -> Vec<String> {
        let turn = lock(&self.checkpoints.turns).entry(session.to_owned()).or_default().clone();
        let mut state = turn.state.clone().lock_owned().await;
        if !turn.is_current.load(Ordering::SeqCst) {
            // In a task, so that an interrupt leaves nothing half stored.
            let (core, session, cancel) =
                (self.clone(), session.to_owned(), CancellationToken::new());
            let _interrupt = cancel.clone().drop_guard();
            let opening = tokio::spawn(async move {
                turn.is_current.store(true, Ordering::SeqCst);
                core.close_checkpoint(&session, &mut state, Occasion::Replaced).await;
                let prompt = core.open_checkpoint(&session, &mut state, cancel.clone()).await;
                turn.prompt.store(prompt.unwrap_or_default(), Ordering::SeqCst);
                if state.open.is_none() && cancel.is_cancelled() {
                    turn.is_current.store(false, Ordering::SeqCst);
                }
                state
            });
            let Ok(opened) = opening.await else { return Vec::new() };
            state = opened;
        }
        if let Some((open, path)) = state.open.as_mut().zip(path)
            && let Err(error) = self.add_if_omitted(session, open, path).await
        {
            state.notices.push(format!("a change to `{path}` cannot be undone: {error}"));
        }
        std::mem::take(&mut state.notices)
    }

    async fn add_if_omitted(&self, session: &str, open: &mut Open, path: &str) -> io::Result<()> {
        let is_missing = |path: &&str| open.base.omits(path) && !open.saved.contains(*path);
        let paths: Vec<_> =
            above(path).chain([path]).filter(is_missing).map(String::from).collect();
        if !paths.is_empty() {
            let (journal, wanted) = (calls::path_of(&self.workspace, session), paths.clone());
            let repository = self.repository().await?;
            blocking(move || repository.all_or_nothing(|| repository.save(&journal, wanted)))
                .await?;
            open.saved.extend(paths);
        }
        Ok(())
    }

    /// Gives the id of its prompt.
    async fn open_checkpoint(
        &self,
        session: &str,
        state: &mut State,
        cancel: CancellationToken,
    ) -> Option<u64> {
        let last = self.database.last_prompt(session, u64::MAX).await;
        let prompt = last.inspect_err(|error| state.note_failure(error)).ok()??;
        match self.begin_checkpoint(session, prompt, false, cancel).await {
            Ok(base) => {
                if let Some(text) = base.describe_omissions() {
                    let told =
                        lock(&self.checkpoints.omissions).insert(session.into(), text.clone());
                    state.notices.extend(Some(text).filter(|text| told.as_ref() != Some(text)));
                }
                let pulse = tokio::spawn(pulse(calls::path_of(&self.workspace, session)));
                let _pulse = AbortOnDropHandle::new(pulse);
                state.open = Some(Open { base, saved: HashSet::new(), _pulse });
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => self.give_up(session, state, (prompt, now()), &error).await,
        }
        Some(prompt)
    }

    pub(super) async fn begin_checkpoint(
        &self,
        session: &str,
        prompt: u64,
        is_between_turns: bool,
        cancel: CancellationToken,
    ) -> io::Result<Tree> {
        let jobs = self.checkpoints.jobs.of(session);
        let (repository, session) = (self.repository().await?, session.to_owned());
        self.mark_shared_checkpoint()?;
        blocking(move || {
            let base = repository.scan(&Tree::default(), &cancel)?;
            repository.begin(&session, prompt, base.taken, is_between_turns)?;
            jobs.note_in(&calls::path_of(&repository.workspace, &session));
            Ok(base)
        })
        .await
    }
}

impl State {
    pub fn note_failure(&mut self, cause: &dyn std::fmt::Display) {
        self.notices.push(format!("this turn's changes to files cannot be undone: {cause}"));
    }
}

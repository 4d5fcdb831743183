//! Takes a checkpoint before the first call that can change something.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use planck_agent::{Tool, ToolContext, ToolOutput};
use planck_ai::ToolSpec;
use planck_config::{Workspace, absolute_path, lock};
use planck_protocol::changes;
use planck_sidecar_kit::as_stored;
use planck_store::Database;
use planck_store::change::{encode_path, parent_folders};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::background::RunningJobs;
use super::calls::{self, RunningCall, heartbeat};
use super::closing::CloseReason;
use super::tree::Tree;
use super::walk::is_off_limits;
use super::{blocking, lock_store, now};

pub(crate) struct Checkpoints {
    pub(super) workspace: Workspace,
    pub(super) database: Arc<Database>,
    /// The turns in progress that have called such a tool, by session.
    pub(super) turns: Mutex<HashMap<String, Arc<Turn>>>,
    pub(super) jobs: RunningJobs,
    /// By session, the last notice of what undo does not cover.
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
    /// Notices that the user has not been given yet.
    pub notices: Vec<String>,
}

pub(super) struct Open {
    pub base: Tree,
    /// The paths that `base` omitted, and that have been saved on demand.
    saved: HashSet<String>,
    _heartbeat: AbortOnDropHandle<()>,
}

struct CheckpointedTool {
    tool: Arc<dyn Tool>,
    checkpoints: Arc<Checkpoints>,
}

#[async_trait]
impl Tool for CheckpointedTool {
    fn spec(&self) -> &ToolSpec {
        self.tool.spec()
    }

    fn is_ordered(&self) -> bool {
        self.tool.is_ordered()
    }

    async fn call(&self, arguments: Value, context: ToolContext) -> ToolOutput {
        // In an autopilot work tree, git itself keeps the history.
        if context.caller.root.is_some() {
            return self.tool.call(arguments, context).await;
        }
        let (workspace, session) = (&self.checkpoints.workspace, context.caller.session.clone());
        let changes = changes::of_call(&self.spec().name, &arguments);
        let mut paths = Vec::from_iter(changes.iter().map(|it| written_file(workspace, &it.path)));
        paths.extend(paths.is_empty().then_some(None));
        for path in &paths {
            let notices = tokio::select! {
                biased;
                notices = self.checkpoints.prepare_for_change(&session, path.as_deref()) => notices,
                () = context.interrupted() => {
                    return ToolOutput::error("Not started: the turn was interrupted first.");
                }
            };
            for notice in notices {
                context.notify(notice).await;
            }
        }
        let start = |path| RunningCall::start(workspace, &session, path);
        let _running = Vec::from_iter(paths.into_iter().map(start));
        self.tool.call(arguments, context).await
    }
}

/// The workspace-relative path that a write to `raw_path` changes, if that can be determined.
fn written_file(workspace: &Workspace, raw_path: &str) -> Option<String> {
    let path = as_stored(&absolute_path(workspace, raw_path)).ok()?;
    let existing = path.ancestors().find(|above| above.symlink_metadata().is_ok())?;
    let real = existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?);
    let inside: PathBuf = real.strip_prefix(workspace.root()).ok()?.components().collect();
    Some(encode_path(inside.as_os_str())).filter(|path| !path.is_empty() && !is_off_limits(path))
}

impl Checkpoints {
    pub fn new(workspace: Workspace, database: Arc<Database>) -> Arc<Self> {
        Arc::new(Self {
            workspace,
            database,
            turns: Mutex::default(),
            jobs: RunningJobs::default(),
            omissions: Mutex::default(),
        })
    }

    /// `tool`, with a checkpoint taken before it first changes anything.
    pub fn wrap_tool(self: &Arc<Self>, tool: Arc<dyn Tool>) -> Arc<dyn Tool> {
        if tool.is_read_only() {
            tool
        } else {
            Arc::new(CheckpointedTool { tool, checkpoints: self.clone() })
        }
    }

    /// The next change belongs to a new prompt.
    pub fn note_prompt(&self, session: &str) {
        lock(&self.turns)
            .get(session)
            .inspect(|turn| turn.is_current.store(false, Ordering::SeqCst));
    }

    /// For a team that stopped mid-turn. Its checkpoint stays open on disk.
    pub fn forget(&self, session: &str) {
        lock(&self.turns).remove(session);
    }

    /// Opens a checkpoint if needed. Returns notices to give the user before the change.
    async fn prepare_for_change(
        self: &Arc<Self>,
        session: &str,
        path: Option<&str>,
    ) -> Vec<String> {
        let turn = lock(&self.turns).entry(session.to_owned()).or_default().clone();
        let mut state = turn.state.clone().lock_owned().await;
        if !turn.is_current.load(Ordering::SeqCst) {
            // In a task, so that an interrupt leaves nothing half stored.
            let checkpoints = self.clone();
            let session = session.to_owned();
            let cancel = CancellationToken::new();
            let _interrupt = cancel.clone().drop_guard();
            let opening = tokio::spawn(async move {
                turn.is_current.store(true, Ordering::SeqCst);
                checkpoints.close_checkpoint(&session, &mut state, CloseReason::Replaced).await;
                let prompt =
                    checkpoints.open_checkpoint(&session, &mut state, cancel.clone()).await;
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
            parent_folders(path).chain([path]).filter(is_missing).map(String::from).collect();
        if !paths.is_empty() {
            let (journal, wanted) = (calls::path_of(&self.workspace, session), paths.clone());
            let store = lock_store(&self.workspace).await?;
            blocking(move || store.all_or_nothing(|| store.save(&journal, wanted))).await?;
            open.saved.extend(paths);
        }
        Ok(())
    }

    /// Returns the id of the checkpoint's prompt.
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
                    let told = lock(&self.omissions).insert(session.into(), text.clone());
                    state.notices.extend(Some(text).filter(|text| told.as_ref() != Some(text)));
                }
                let heartbeat = tokio::spawn(heartbeat(calls::path_of(&self.workspace, session)));
                let _heartbeat = AbortOnDropHandle::new(heartbeat);
                state.open = Some(Open { base, saved: HashSet::new(), _heartbeat });
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => self.store_failure(session, state, (prompt, now()), &error).await,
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
        let jobs = self.jobs.of(session);
        let store = lock_store(&self.workspace).await?;
        let session = session.to_owned();
        self.mark_shared_checkpoint()?;
        blocking(move || {
            let base = store.scan(&Tree::default(), &cancel)?;
            store.begin(&session, prompt, base.taken, is_between_turns)?;
            jobs.note_in(&calls::path_of(&store.workspace, &session));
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

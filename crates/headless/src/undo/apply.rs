//! Undoes and redoes prompts. The messages change in one transaction, which also stores the steps
//! for the files, so that the work can be finished after a crash between the two halves.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use planck_agent::{Team, TeamState};
use planck_config::{Error, Project};
use planck_store::change::Change;
use planck_store::{Database, ReadSteps, Stage, Undo};

use crate::checkpoints::{
    self, CheckpointStore, Checkpoints, KeptFile, Plan, RunningCall, UndoOptions, Undone, blocking,
};
use crate::jobs::Jobs;
use crate::session::{Session, mask_paths};

/// The file half of an undo, with the checkpoint store locked until it is done.
#[derive(Default)]
struct FileWork {
    store: Option<Arc<CheckpointStore>>,
    plan: Plan,
    copies: Option<PathBuf>,
}

/// An undo or a redo in one session.
pub(super) struct SessionUndo<'a> {
    pub session: &'a Session,
    pub project: &'a Project,
    pub database: &'a Database,
    pub checkpoints: &'a Checkpoints,
    pub jobs: &'a Jobs,
}

impl SessionUndo<'_> {
    pub async fn undo(&self, options: &UndoOptions) -> Result<Undone, Error> {
        if let Some(finished) = self.finish_earlier(Stage::Undoing, options).await? {
            return Ok(finished);
        }
        self.end_abandoned_turn().await?;
        self.session.with_resting_team(async |team| self.undo_in(team, options).await).await
    }

    pub async fn redo(&self, options: &UndoOptions) -> Result<Undone, Error> {
        if let Some(finished) = self.finish_earlier(Stage::Redoing, options).await? {
            return Ok(finished);
        }
        self.end_abandoned_turn().await?;
        self.session.with_resting_team(async |team| self.redo_in(team, options).await).await
    }

    /// A turn whose process died would otherwise go on as soon as its team is started.
    async fn end_abandoned_turn(&self) -> Result<(), Error> {
        let records = self.database.team_records(self.session.key(), u64::MAX).await?;
        let is_abandoned = TeamState::of(&records).busy && !self.session.state().await?.busy;
        if is_abandoned { self.session.abort().await } else { Ok(()) }
    }

    /// Finishes an interrupted undo or redo, if one is at this stage and matches `options`.
    async fn finish_earlier(
        &self,
        stage: Stage,
        options: &UndoOptions,
    ) -> Result<Option<Undone>, Error> {
        let (database, key) = (self.database, self.session.key());
        let unreported = match stage {
            Stage::Redoing => database.unreported_redo(key).await?,
            _ => None,
        };
        let last = match unreported {
            None => database.last_undo(key, ReadSteps::IfUnfinished).await?,
            redo => redo,
        };
        let is_target = |it: &Undo| {
            it.stage != Stage::Undone
                && it.stage.is_redo() == stage.is_redo()
                && options.message.is_none_or(|id| id == it.prompt)
        };
        let Some(mut undo) = last.filter(is_target) else { return Ok(None) };
        let mut plan = Plan::from_stored(std::mem::take(&mut undo.steps));
        if !options.dry_run {
            // Starting the team calls `Extension::recover`, which finishes the undo or redo through
            // `finish_interrupted`. So the closure has nothing left to do.
            self.session.with_resting_team(async |_| Ok(())).await?;
        }
        if !options.dry_run && !plan.steps.is_empty() {
            let store = self.lock_store().await?;
            let check = move || {
                plan.not_restored.extend(checkpoints::verify_applied(&store, &mut plan.steps));
                Ok(plan)
            };
            plan = blocking(check).await.map_err(restore_error)?;
        }
        if !options.dry_run {
            undo.stage = stage;
            database.end_undo(key, &undo).await?;
        }
        let undone = self.describe(&undo, plan, self.session.undone_files(), options);
        Ok(Some(Undone { is_resumed: true, ..undone }))
    }

    async fn undo_in(&self, team: &Team, options: &UndoOptions) -> Result<Undone, Error> {
        let (database, key) = (self.database, self.session.key());
        let last = database.last_prompt(self.session.id(), u64::MAX).await?;
        let prompt = options.message.or(last).ok_or_else(nothing_to_undo)?;
        let text = self.session.own_prompt(prompt).await?.message.text;
        let agents_joined_since = self.session.joined_since(prompt, team.state().await?).await?;
        if !options.dry_run {
            self.jobs.stop_since(self.session.id(), prompt).await;
        }
        self.checkpoints.store_job_changes(self.session.id()).await;
        let stored = database.checkpoints(key, prompt, u64::MAX).await?;
        let mut work = self.plan(Change::merged(&stored), options).await?;
        work.plan.problem = work.plan.problem.or(stored.into_iter().find_map(|it| it.problem));
        let undo = Undo {
            prompt,
            stage: Stage::Undoing,
            newcomers: agents_joined_since,
            steps: work.plan.to_stored(),
        };
        if !options.dry_run {
            database.begin_undo(key, &undo, checkpoints::now()).await?;
            work.plan = self.apply_to_files_and_team(team, &undo, work.plan, work.store).await?;
        }
        Ok(Undone { text, ..self.describe(&undo, work.plan, work.copies, options) })
    }

    async fn redo_in(&self, team: &Team, options: &UndoOptions) -> Result<Undone, Error> {
        let (database, key) = (self.database, self.session.key());
        let is_target = |undo: &Undo| options.message.is_none_or(|id| id == undo.prompt);
        let mut undo = database
            .last_undo(key, ReadSteps::Always)
            .await?
            .filter(is_target)
            .ok_or_else(nothing_to_redo)?;
        self.checkpoints.store_job_changes(self.session.id()).await;
        let FileWork { store, plan, copies } =
            self.plan(Plan::from_stored(undo.steps).steps, options).await?;
        (undo.stage, undo.steps) = (Stage::Redoing, plan.to_stored());
        if options.dry_run {
            return Ok(self.describe(&undo, plan, copies, options));
        }
        database.begin_redo(key, &undo).await?;
        let plan = self.apply_to_files_and_team(team, &undo, plan, store).await?;
        let text = self.session.own_prompt(undo.prompt).await?.message.text;
        Ok(Undone { text, ..self.describe(&undo, plan, copies, options) })
    }

    async fn lock_store(&self) -> Result<Arc<CheckpointStore>, Error> {
        checkpoints::lock_store(&self.project.workspace).await.map_err(restore_error)
    }

    async fn plan(&self, changes: Vec<Change>, options: &UndoOptions) -> Result<FileWork, Error> {
        if changes.is_empty() {
            return Ok(FileWork::default());
        }
        let store = self.lock_store().await?;
        let (session, options) = (self.session.id().to_owned(), options.clone());
        let prepare = move || {
            let plan = Plan::to_reverse(changes, &options, &store)?;
            // Save the copies before the undo is stored, since from then on it is finished whatever
            // happens.
            let copies = match options.dry_run {
                true => None,
                false => checkpoints::back_up_overwritten(&store, &session, &plan.steps)?,
            };
            Ok(FileWork { store: Some(store), plan, copies })
        };
        blocking(prepare).await.map_err(restore_error)
    }

    fn describe(
        &self,
        undo: &Undo,
        plan: Plan,
        copies: Option<PathBuf>,
        options: &UndoOptions,
    ) -> Undone {
        let Plan { steps, not_restored: mut kept, problem } = plan;
        let mut files = checkpoints::listed(&steps);
        mask_paths(self.project, &mut files);
        kept.iter_mut().for_each(|file| file.path = self.project.mask(&file.path).into_owned());
        Undone {
            message_id: undo.prompt,
            text: String::new(),
            files,
            kept,
            problem,
            copies: copies.map(|folder| folder.display().to_string()),
            is_redo: undo.stage.is_redo(),
            is_dry_run: options.dry_run,
            is_resumed: false,
        }
    }

    /// Brings the files and the team in line with the messages. Returns the plan, with failed steps
    /// moved to `not_restored`.
    async fn apply_to_files_and_team(
        &self,
        team: &Team,
        undo: &Undo,
        mut plan: Plan,
        store: Option<Arc<CheckpointStore>>,
    ) -> Result<Plan, Error> {
        if let Some(store) = store {
            let workspace = self.project.workspace.clone();
            let session = self.session.id().to_owned();
            let apply = move || {
                let _running = RunningCall::start(&workspace, &session, None);
                plan.not_restored.extend(checkpoints::apply(&store, &mut plan.steps));
                Ok(plan)
            };
            plan = blocking(apply).await.map_err(|it| Error::Storage(it.to_string()))?;
        }
        match undo.stage.is_redo() {
            true => team.redo(undo.prompt, undo.newcomers.clone()).await?,
            false => team.undo(undo.prompt, undo.newcomers.clone()).await?,
        }
        self.database.end_undo(self.session.key(), undo).await?;
        self.checkpoints.restart_job_checkpoint(self.session.id()).await;
        Ok(plan)
    }

    /// For a team that has just been started. True if a crash had cut an undo or a redo short: the
    /// team must then be started anew.
    pub async fn finish_interrupted(&self, team: &Team) -> Result<bool, Error> {
        let database = self.database;
        self.checkpoints.forget(self.session.id());
        let last = database.last_undo(self.session.key(), ReadSteps::IfUnfinished).await?;
        let is_unfinished = |undo: &Undo| matches!(undo.stage, Stage::Undoing | Stage::Redoing);
        let Some(mut undo) = last.filter(is_unfinished) else { return Ok(false) };
        undo.stage = if undo.stage.is_redo() { Stage::RedoUnreported } else { Stage::Unreported };
        let plan = Plan::from_stored(std::mem::take(&mut undo.steps));
        let store = match plan.steps.is_empty() {
            true => None,
            false => Some(self.lock_store().await?),
        };
        for KeptFile { path, reason, .. } in
            self.apply_to_files_and_team(team, &undo, plan, store).await?.not_restored
        {
            tracing::warn!(
                session = self.session.id(),
                "an undo has left {path} as it is: {reason}"
            );
        }
        Ok(true)
    }
}

pub(super) fn nothing_to_undo() -> Error {
    Error::Invalid("there is no prompt to undo".to_owned())
}

pub(super) fn nothing_to_redo() -> Error {
    Error::Invalid("there is nothing to redo; an undo can be reversed until the next prompt".into())
}

fn restore_error(cause: io::Error) -> Error {
    Error::Storage(format!("the files cannot be restored: {cause}"))
}

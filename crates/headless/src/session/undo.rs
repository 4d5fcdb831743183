//! Takes prompts back, and brings them back. The messages go in one transaction, which also stores
//! what is to be done to the files, so that a crash between the two halves can be made good.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use planck_agent::{Team, TeamState};
use serde::Serialize;

use super::Session;
use crate::checkpoints::{self, Change, Plan, Repository, Running, blocking};
use crate::store::{Stage, Undo};
use crate::{ChangedFile, Error, KeptFile, Planck};

/// How to undo or redo. Start from `default()`, which takes the last prompt and overwrites nothing.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct UndoOptions {
    /// The id of the prompt's message. An undo takes all later prompts with it.
    pub message: Option<u64>,
    /// Also restores the turn's files that someone has changed since, or whose `HEAD` has moved.
    pub force: bool,
    /// Paths to restore, though they would be [kept](Undone::kept).
    pub overwrite: Vec<String>,
    /// Only says what would happen.
    pub dry_run: bool,
}

/// What an undo or a redo has done.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Undone {
    /// The id of the prompt's message.
    pub message_id: u64,
    /// The prompt. It is empty for a redo that is only a dry run.
    pub text: String,
    /// What this has done to the workspace.
    pub files: Vec<ChangedFile>,
    /// What it has left as it is.
    pub kept: Vec<KeptFile>,
    /// Why some or all files are in neither list, and stay as they are.
    pub problem: Option<String>,
    /// The folder that holds, for 30 days, the files that this has replaced or removed.
    pub copies: Option<String>,
    #[serde(skip)]
    is_redo: bool,
    #[serde(skip)]
    is_dry_run: bool,
    /// It has only finished one that was cut short.
    #[serde(skip)]
    is_resumed: bool,
}

/// The files' half, with the repository held until it is done.
#[derive(Default)]
struct FileWork {
    repository: Option<Arc<Repository>>,
    plan: Plan,
    copies: Option<PathBuf>,
}

impl Undone {
    /// Whether the files are rid of every change that may be the prompt's, or have them all back.
    pub fn is_complete(&self) -> bool {
        self.problem.is_none() && self.kept.iter().all(|file| file.is_foreign)
    }

    /// In a few lines, for a person.
    pub fn summary(&self) -> String {
        const LISTED: usize = 20;
        let verb = match (self.is_redo, self.is_dry_run) {
            (false, false) if self.is_resumed => "Finished taking back",
            (true, false) if self.is_resumed => "Finished bringing back",
            (false, false) => "Took back",
            (false, true) => "Would take back",
            (true, false) => "Brought back",
            (true, true) => "Would bring back",
        };
        let prompt = match super::names::first_line(&self.text) {
            line if line.is_empty() => "the prompt".to_owned(),
            line => format!("“{line}”"),
        };
        let mut lines = vec![match self.files.len() {
            0 => format!("{verb} {prompt}."),
            1 => format!("{verb} {prompt}, with its change to 1 file."),
            count => format!("{verb} {prompt}, with its changes to {count} files."),
        }];
        let kept = self.kept.iter().take(LISTED);
        lines.extend(kept.map(|file| format!("{} stays as it is: {}.", file.path, file.reason)));
        let more = self.kept.len().saturating_sub(LISTED);
        lines.extend((more > 0).then(|| format!("So do {more} more.")));
        lines.extend(self.problem.iter().map(|why| format!("Files stay as they are: {why}.")));
        if let Some(folder) = &self.copies {
            lines.push(format!("What this replaced or removed is kept for 30 days in {folder}"));
        }
        lines.join("\n")
    }
}

impl Planck {
    /// The session whose undo was cut short, or else the one with the latest prompt that has not
    /// been undone, and that no schedule gave.
    pub async fn last_prompted(&self) -> Result<Session, Error> {
        let id = match self.0.database.half_undone().await? {
            None => self.0.database.last_prompted().await?,
            found => found,
        };
        self.session(&id.ok_or_else(nothing_to_undo)?).await
    }

    /// The session with the latest undo.
    pub async fn last_undone(&self) -> Result<Session, Error> {
        let id = self.0.database.last_undone().await?;
        self.session(&id.ok_or_else(nothing_to_redo)?).await
    }
}

impl Session {
    /// Takes back a prompt: every message from it on, and what its tools did to the workspace. The
    /// team must be at rest. If the last undo was cut short, this only finishes and reports it.
    pub async fn undo(&self, options: &UndoOptions) -> Result<Undone, Error> {
        if let Some(finished) = self.resume_travel(Stage::Undoing, options).await? {
            return Ok(finished);
        }
        self.end_abandoned_turn().await?;
        self.0.with_resting_team(async |team| self.undo_in(team, options).await).await
    }

    /// Reverses the latest undo, if no prompt has come since. If the last redo was cut short, this
    /// only finishes it.
    pub async fn redo(&self, options: &UndoOptions) -> Result<Undone, Error> {
        if let Some(finished) = self.resume_travel(Stage::Redoing, options).await? {
            return Ok(finished);
        }
        self.end_abandoned_turn().await?;
        self.0.with_resting_team(async |team| self.redo_in(team, options).await).await
    }

    /// The id of the prompt that [`redo`](Self::redo) would bring back.
    pub async fn redoable(&self) -> Result<Option<u64>, Error> {
        Ok(self.0.core.database.last_undo(self.0.key, false).await?.map(|undo| undo.prompt))
    }

    /// The folder that holds the [`copies`](Undone::copies) of all its undos, if there are any.
    pub fn undone_files(&self) -> Option<PathBuf> {
        Some(checkpoints::rescued_from(&self.0.core.workspace, self.id())).filter(|it| it.exists())
    }

    /// A turn whose process died would otherwise go on as soon as its team is started.
    async fn end_abandoned_turn(&self) -> Result<(), Error> {
        let records = self.0.core.database.team_records(self.0.key, u64::MAX).await?;
        let is_abandoned = TeamState::of(&records).busy && !self.state().await?.busy;
        if is_abandoned { self.abort().await } else { Ok(()) }
    }

    /// Finishes the undo or the redo that is at this stage, if there is one and it is the one meant.
    async fn resume_travel(
        &self,
        stage: Stage,
        options: &UndoOptions,
    ) -> Result<Option<Undone>, Error> {
        let (core, key) = (&self.0.core, self.0.key);
        let is_meant = |it: &Undo| {
            (it.stage == stage || (it.stage, stage) == (Stage::Unreported, Stage::Undoing))
                && options.message.is_none_or(|id| id == it.prompt)
        };
        let Some(mut undo) = core.database.last_undo(key, false).await?.filter(is_meant) else {
            return Ok(None);
        };
        let mut plan = Plan::from_stored(std::mem::take(&mut undo.steps));
        if !options.dry_run {
            // Starting the team does the work.
            self.0.with_resting_team(async |_| Ok(())).await?;
        }
        if !options.dry_run && !plan.steps.is_empty() {
            let repository = core.repository().await.map_err(unchanged)?;
            let check = move || {
                plan.kept.extend(checkpoints::outcome(&repository, &mut plan.steps));
                Ok(plan)
            };
            plan = blocking(check).await.map_err(unchanged)?;
        }
        if !options.dry_run && stage == Stage::Undoing {
            undo.stage = Stage::Undone;
            core.database.end_undo(key, &undo).await?;
        }
        let undone = self.describe(&undo, plan, self.undone_files(), options);
        Ok(Some(Undone { is_resumed: true, ..undone }))
    }

    async fn undo_in(&self, team: &Team, options: &UndoOptions) -> Result<Undone, Error> {
        let (core, key) = (&self.0.core, self.0.key);
        let last = core.database.last_prompt(self.id(), u64::MAX).await?;
        let prompt = options.message.or(last).ok_or_else(nothing_to_undo)?;
        let text = self.own_prompt(prompt).await?.message.text;
        let newcomers = self.joined_since(prompt, team.state().await?).await?;
        if !options.dry_run {
            core.take_back_jobs(self.id(), prompt).await;
        }
        core.store_job_changes(self.id()).await;
        let checkpoints = core.database.checkpoints(key, prompt, u64::MAX).await?;
        let mut work = self.plan(Change::merged(&checkpoints), options).await?;
        work.plan.problem = work.plan.problem.or(checkpoints.into_iter().find_map(|it| it.problem));
        let undo = Undo { prompt, stage: Stage::Undoing, newcomers, steps: work.plan.to_stored() };
        if !options.dry_run {
            core.database.begin_undo(key, &undo, checkpoints::now()).await?;
            work.plan = self.follow_through(team, &undo, work.plan, work.repository).await?;
        }
        Ok(Undone { text, ..self.describe(&undo, work.plan, work.copies, options) })
    }

    async fn redo_in(&self, team: &Team, options: &UndoOptions) -> Result<Undone, Error> {
        let (database, key) = (&self.0.core.database, self.0.key);
        let is_meant = |undo: &Undo| options.message.is_none_or(|id| id == undo.prompt);
        let mut undo =
            database.last_undo(key, true).await?.filter(is_meant).ok_or_else(nothing_to_redo)?;
        self.0.core.store_job_changes(self.id()).await;
        let FileWork { repository, plan, copies } =
            self.plan(Plan::from_stored(undo.steps).steps, options).await?;
        (undo.stage, undo.steps) = (Stage::Redoing, plan.to_stored());
        if options.dry_run {
            return Ok(self.describe(&undo, plan, copies, options));
        }
        database.begin_redo(key, &undo).await?;
        let plan = self.follow_through(team, &undo, plan, repository).await?;
        let text = self.own_prompt(undo.prompt).await?.message.text;
        Ok(Undone { text, ..self.describe(&undo, plan, copies, options) })
    }

    async fn plan(&self, changes: Vec<Change>, options: &UndoOptions) -> Result<FileWork, Error> {
        if changes.is_empty() {
            return Ok(FileWork::default());
        }
        let repository = self.0.core.repository().await.map_err(unchanged)?;
        let (session, options) = (self.id().to_owned(), options.clone());
        let prepare = move || {
            let plan = Plan::to_reverse(changes, &options, &repository)?;
            // Before the undo is stored, since from then on it is finished whatever happens.
            let copies = match options.dry_run {
                true => None,
                false => checkpoints::rescue(&repository, &session, &plan.steps)?,
            };
            Ok(FileWork { repository: Some(repository), plan, copies })
        };
        blocking(prepare).await.map_err(unchanged)
    }

    fn describe(
        &self,
        undo: &Undo,
        plan: Plan,
        copies: Option<PathBuf>,
        options: &UndoOptions,
    ) -> Undone {
        let Plan { steps, mut kept, problem } = plan;
        let mut files = checkpoints::listed(&steps);
        self.mask_paths(&mut files);
        kept.iter_mut().for_each(|file| file.path = self.0.core.mask(&file.path).into_owned());
        Undone {
            message_id: undo.prompt,
            text: String::new(),
            files,
            kept,
            problem,
            copies: copies.map(|folder| folder.display().to_string()),
            is_redo: undo.stage == Stage::Redoing,
            is_dry_run: options.dry_run,
            is_resumed: false,
        }
    }

    /// The files and the team follow the messages. Gives the plan, with the steps that failed among
    /// what is kept.
    async fn follow_through(
        &self,
        team: &Team,
        undo: &Undo,
        mut plan: Plan,
        repository: Option<Arc<Repository>>,
    ) -> Result<Plan, Error> {
        if let Some(repository) = repository {
            let (workspace, session) = (self.0.core.workspace.clone(), self.id().to_owned());
            let apply = move || {
                let _running = Running::start(&workspace, &session, None);
                plan.kept.extend(checkpoints::apply(&repository, &mut plan.steps));
                Ok(plan)
            };
            plan = blocking(apply).await.map_err(|it| Error::Storage(it.to_string()))?;
        }
        match undo.stage {
            Stage::Redoing => team.redo(undo.prompt, undo.newcomers.clone()).await?,
            _ => team.undo(undo.prompt, undo.newcomers.clone()).await?,
        }
        self.0.core.database.end_undo(self.0.key, undo).await?;
        self.0.core.restart_job_checkpoint(self.id()).await;
        Ok(plan)
    }

    /// For a team that has just been started. True if a crash had cut an undo or a redo short: the
    /// team must then be started anew.
    pub(super) async fn finish_undo(&self, team: &Team) -> Result<bool, Error> {
        let core = &self.0.core;
        core.checkpoints.forget(self.id());
        let last = core.database.last_undo(self.0.key, false).await?;
        let is_unfinished = |undo: &Undo| matches!(undo.stage, Stage::Undoing | Stage::Redoing);
        let Some(mut undo) = last.filter(is_unfinished) else { return Ok(false) };
        if undo.stage == Stage::Undoing {
            undo.stage = Stage::Unreported;
        }
        let plan = Plan::from_stored(std::mem::take(&mut undo.steps));
        let repository = match plan.steps.is_empty() {
            true => None,
            false => Some(core.repository().await.map_err(unchanged)?),
        };
        for KeptFile { path, reason, .. } in
            self.follow_through(team, &undo, plan, repository).await?.kept
        {
            tracing::warn!(session = self.id(), "an undo has left {path} as it is: {reason}");
        }
        Ok(true)
    }
}

fn nothing_to_undo() -> Error {
    Error::Invalid("there is no prompt to undo".to_owned())
}

fn nothing_to_redo() -> Error {
    Error::Invalid("there is nothing to redo; an undo can be reversed until the next prompt".into())
}

fn unchanged(cause: io::Error) -> Error {
    Error::Storage(format!("the files cannot be restored: {cause}"))
}

//! The answers that people have given, on a bead's card, to the questions of servers.

use std::sync::Arc;

use planck_config::Project;
use planck_protocol::board::{Bead, BoardService, Request, ServerAnswer};
use tokio::sync::Mutex;

/// With the two endings below, this stays within what a card quotes.
const MAX_TEXT_BYTES: usize = 1_800;
const DID_NOT_FIT: &str = "\nThe last answer did not fit.";

/// Keeps two calls of this process from taking the same answer.
static EDITING: Mutex<()> = Mutex::const_new(());

/// For one call of a tool.
pub(super) struct CardAnswers {
    project: Arc<Project>,
    board: Option<Box<dyn BoardService>>,
    taken: Mutex<Vec<ServerAnswer>>,
}

impl CardAnswers {
    pub fn new(project: Arc<Project>, board: Option<Box<dyn BoardService>>) -> Self {
        Self { project, board, taken: Mutex::default() }
    }

    /// `text` as a card keeps it. `digest` tells it from questions that differ in a part that is cut.
    pub fn wording(&self, text: &str, digest: &str) -> String {
        let text = self.project.mask(text);
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        format!("{text}\n(The answer is used once, when this call is made again: {digest:.16})")
    }

    pub fn asked_as(question: &str, is_retry: bool) -> String {
        format!("{question}{}", if is_retry { DID_NOT_FIT } else { "" })
    }

    /// Removes the answer from the card, so that one consent allows one call.
    pub async fn take(&self, bead: &str, question: &str) -> Option<String> {
        let is_for_it = |it: &ServerAnswer| it.question.trim_end_matches(DID_NOT_FIT) == question;
        let taken = self.edit(bead, |answers| {
            let latest = answers.iter().rfind(|it| is_for_it(it))?.clone();
            answers.retain(|it| !is_for_it(it));
            Some(latest)
        });
        let taken = taken.await?;
        self.taken.lock().await.push(taken.clone());
        Some(taken.answer)
    }

    /// For a call that has met a further question. Its next try will need the earlier answers too.
    pub async fn put_back(&self, bead: &str) {
        let taken = std::mem::take(&mut *self.taken.lock().await);
        self.edit(bead, |answers| (!taken.is_empty()).then(|| answers.extend(taken))).await;
    }

    /// Stores the change unless `change` gives none. None too if the board fails.
    async fn edit<T>(
        &self,
        bead: &str,
        change: impl FnOnce(&mut Vec<ServerAnswer>) -> Option<T>,
    ) -> Option<T> {
        let (board, _alone) = (self.board.as_ref()?, EDITING.lock().await);
        let card = board.answer(Request::Get { id: bead.to_owned() }).await.ok()?;
        let mut work = serde_json::from_str::<Bead>(&card).ok()?.work;
        let result = change(&mut work.server_answers)?;
        let (edit, actor) = (Box::new(work.into()), Some("planck".to_owned()));
        board.answer(Request::Update { id: bead.to_owned(), edit, actor }).await.ok()?;
        Some(result)
    }
}

//! A bead's comments. They are Beads' own, and have Beads' format in the built-in store too.

use planck_protocol::board::{BoardError, Comment};
use serde_json::Value;

use super::issue::Issue;
use super::service::{Service, require_name, text, valid_id};
use super::store::Result;
use super::view::without_session;

/// All the comments of a bead go in one message.
const MAX_BYTES_PER_BEAD: usize = 2_000_000;

impl Service {
    pub async fn comments(&self, id: &str) -> Result<Vec<Comment>> {
        let issue = self.store.get_with_comments(valid_id(id)?).await?;
        let mut comments =
            Vec::from_iter(issue.comments().iter().filter_map(|it| read(it, &issue)));
        comments.sort_by_key(|comment| comment.created_at);
        Ok(comments)
    }

    pub async fn comment(&self, author: &str, id: &str, given: String) -> Result<Comment> {
        require_name(author)?;
        let given = given.trim_end().trim_start_matches(['\r', '\n']);
        if given.is_empty() {
            return Err(BoardError::Invalid("The comment is empty.".to_owned()));
        }
        text("comment", given.to_owned())?;
        let issue = self.store.get_with_comments(valid_id(id)?).await?;
        if issue.field("comments").to_string().len() + given.len() > MAX_BYTES_PER_BEAD {
            let why = format!("{} has 2 MB of comments, and takes no more.", issue.id());
            return Err(BoardError::TooLarge(why));
        }
        let stored = self.notify_after(self.store.add_comment(author, issue.id(), given)).await?;
        let unreadable = || BoardError::Unavailable("The board gave no comment back.".to_owned());
        read(&stored, &issue).ok_or_else(unreadable)
    }
}

/// An imported comment may lack its author or its time.
fn read(stored: &Value, issue: &Issue) -> Option<Comment> {
    let time = stored["created_at"].as_str().and_then(|time| time.parse().ok());
    Some(Comment {
        author: without_session(stored["author"].as_str().unwrap_or("someone")).to_owned(),
        text: stored["text"].as_str()?.to_owned(),
        created_at: time.or_else(|| issue.time("created_at")).unwrap_or_default(),
    })
}

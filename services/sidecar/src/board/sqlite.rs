//! The built-in store. `board.db` is a stored format: each row is a line of Beads' JSONL.

use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use planck_protocol::board::{BoardError, Status};
use serde_json::{Value, json};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{ConnectOptions, Connection, SqliteConnection, Transaction};
use tokio::sync::{Mutex, MutexGuard, OnceCell};

use super::graph::Graph;
use super::issue::{APPROVAL, BLOCKS, Edge, Issue, PARENT, now};
use super::store::{Patch, Result, Store, found, missing, not_claimable, not_held};
use crate::{blocking, state};

const VERSION: u32 = 1;
const SCHEMA: &str = "BEGIN IMMEDIATE;
    CREATE TABLE beads (id TEXT PRIMARY KEY NOT NULL, issue TEXT NOT NULL) STRICT;
    PRAGMA user_version = 1;
    COMMIT;";
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
const ID_DIGITS: &[u8; 36] = b"0123456789abcdefghijklmnopqrstuvwxyz";

pub struct Sqlite {
    path: PathBuf,
    connection: OnceCell<Mutex<SqliteConnection>>,
}

impl Sqlite {
    /// Opens nothing yet.
    pub fn new(state_dir: &Path) -> Self {
        Self { path: state_dir.join("board.db"), connection: OnceCell::new() }
    }

    async fn connection(&self) -> Result<MutexGuard<'_, SqliteConnection>> {
        let opened = self.connection.get_or_try_init(async || self.open().await.map(Mutex::new));
        let named = |error| BoardError::Unavailable(format!("{error} ({})", self.path.display()));
        Ok(opened.await.map_err(named)?.lock().await)
    }

    async fn open(&self) -> Result<SqliteConnection> {
        // SQLite does not wait for another process that is turning on write-ahead logging.
        let lock = self.path.with_extension("lock");
        let take = move || state::lock_file(&lock).and_then(|file| file.lock().map(|()| file));
        let _locked =
            blocking(move || take().map_err(|it| it.to_string())).await.map_err(unusable)?;
        let options = SqliteConnectOptions::new().filename(&self.path).create_if_missing(true);
        let options = options.journal_mode(SqliteJournalMode::Wal).busy_timeout(BUSY_TIMEOUT);
        let mut database = options.disable_statement_logging().connect().await.map_err(failed)?;
        let version = sqlx::query_scalar("PRAGMA user_version").fetch_one(&mut database).await;
        match version.map_err(failed)? {
            0 => sqlx::raw_sql(SCHEMA).execute(&mut database).await.map(drop).map_err(failed)?,
            VERSION => {}
            _ => return Err(unusable("a newer Planck wrote it; upgrade to open it")),
        }
        Ok(database)
    }

    async fn change(&self, id: &str, edit: impl FnOnce(&mut Issue) -> Result<()>) -> Result<()> {
        let mut database = self.connection().await?;
        let mut transaction = begin(&mut database).await?;
        let mut issue = read(&mut transaction, id).await?;
        let before = issue.clone();
        edit(&mut issue)?;
        // A wait for an approval is no edit, and must not make the bead look newer to an import.
        let mut unedited = before.clone();
        unedited.set_metadata(APPROVAL, issue.field("metadata")[APPROVAL].clone());
        if issue.0 != before.0 {
            match issue.0 == unedited.0 {
                true => write(&mut transaction, &issue).await?,
                false => touch(&mut transaction, &mut issue).await?,
            }
        }
        transaction.commit().await.map_err(failed)
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn describe(&self) -> Result<String> {
        self.connection().await.map(|_| "the built-in board".to_owned())
    }

    async fn all(&self) -> Result<Vec<Issue>> {
        read_all(&mut *self.connection().await?).await
    }

    async fn get(&self, id: &str) -> Result<Issue> {
        read(&mut *self.connection().await?, id).await
    }

    async fn add_comment(&self, author: &str, id: &str, text: &str) -> Result<Value> {
        let comment = json!({"issue_id": id, "author": author, "text": text, "created_at": now()});
        let mut database = self.connection().await?;
        let mut transaction = begin(&mut database).await?;
        let mut issue = read(&mut transaction, id).await?;
        issue.set_comments([issue.comments(), std::slice::from_ref(&comment)].concat());
        // A comment is no edit, and must not make the bead look newer to an import.
        write(&mut transaction, &issue).await?;
        transaction.commit().await.map_err(failed)?;
        Ok(comment)
    }

    async fn children(&self, id: &str) -> Result<Vec<Issue>> {
        let rows =
            sqlx::query_scalar("SELECT issue FROM beads WHERE instr(issue, ?) AND instr(issue, ?)");
        let rows = rows.bind(PARENT).bind(id).fetch_all(&mut *self.connection().await?).await;
        rows.map_err(failed)?.into_iter().map(parse).collect()
    }

    async fn create(&self, actor: &str, mut issue: Issue, depends_on: &[String]) -> Result<String> {
        let mut database = self.connection().await?;
        let mut transaction = begin(&mut database).await?;
        let id = unused_id(&mut transaction).await?;
        issue.0.shift_insert(0, "id".to_owned(), id.clone().into());
        issue.set("status", Status::Open.as_str());
        issue.set("created_at", now());
        issue.set("created_by", actor);
        link(&mut issue, actor, depends_on);
        touch(&mut transaction, &mut issue).await?;
        transaction.commit().await.map_err(failed)?;
        Ok(id)
    }

    async fn update(&self, _actor: &str, id: &str, patch: Patch) -> Result<()> {
        self.change(id, |issue| {
            if let Some(holder) = patch.holder.as_ref().filter(|it| *it != issue.assignee()) {
                return Err(not_held(id, holder));
            }
            patch.apply_to(issue);
            Ok(())
        })
        .await
    }

    async fn claim(&self, actor: &str, id: &str) -> Result<()> {
        self.change(id, |issue| match (issue.status(), issue.assignee()) {
            (Status::InProgress, holder) if holder == actor => Ok(()),
            (Status::Open, holder) if holder.is_empty() || holder == actor => {
                issue.set("status", Status::InProgress.as_str());
                issue.set("assignee", actor);
                issue.set("started_at", now());
                Ok(())
            }
            _ => Err(not_claimable(issue)),
        })
        .await
    }

    async fn release(&self, actor: &str, id: &str) -> Result<()> {
        self.change(id, |issue| {
            if issue.assignee() != actor || !issue.status().is_active() {
                return Err(not_held(id, actor));
            }
            issue.set("status", Status::Open.as_str());
            issue.set("assignee", "");
            issue.set("started_at", "");
            Ok(())
        })
        .await
    }

    async fn close(&self, _actor: &str, id: &str, reason: &str, _force: bool) -> Result<()> {
        self.change(id, |issue| {
            if !issue.is_closed() {
                issue.set("status", Status::Closed.as_str());
                issue.set("closed_at", now());
                issue.set("close_reason", reason);
            }
            Ok(())
        })
        .await
    }

    async fn add_dependencies(&self, actor: &str, id: &str, targets: &[String]) -> Result<()> {
        let mut database = self.connection().await?;
        let mut transaction = begin(&mut database).await?;
        let mut issue = read(&mut transaction, id).await?;
        if let Some(edge) = issue.edges().find(|it| targets.iter().any(|to| to == it.target)) {
            let Edge { target, kind } = edge;
            return Err(BoardError::Conflict(format!(
                "{id} already has a {kind} link to {target}."
            )));
        }
        link(&mut issue, actor, targets);
        let others = read_all(&mut transaction).await?;
        Graph::of(others.iter().chain([&issue])).topological_order([&issue])?;
        touch(&mut transaction, &mut issue).await?;
        transaction.commit().await.map_err(failed)
    }

    async fn remove_dependency(&self, _actor: &str, id: &str, target: &str) -> Result<()> {
        self.change(id, |issue| {
            unlink(issue, target);
            Ok(())
        })
        .await
    }

    async fn delete(&self, _actor: &str, id: &str) -> Result<()> {
        let mut database = self.connection().await?;
        let mut transaction = begin(&mut database).await?;
        read(&mut transaction, id).await?;
        let delete = sqlx::query("DELETE FROM beads WHERE id = ?").bind(id);
        delete.execute(&mut *transaction).await.map_err(failed)?;
        let mentions = sqlx::query_scalar("SELECT issue FROM beads WHERE instr(issue, ?)").bind(id);
        for row in mentions.fetch_all(&mut *transaction).await.map_err(failed)? {
            let mut issue: Issue = parse(row)?;
            if issue.edges().any(|edge| edge.target == id) {
                unlink(&mut issue, id);
                touch(&mut transaction, &mut issue).await?;
            }
        }
        transaction.commit().await.map_err(failed)
    }

    async fn import(&self, _actor: &str, issues: Vec<Issue>) -> Result<()> {
        let mut database = self.connection().await?;
        let mut transaction = begin(&mut database).await?;
        for issue in &issues {
            write(&mut transaction, issue).await?;
        }
        transaction.commit().await.map_err(failed)
    }

    async fn version(&self) -> Result<u64> {
        let mut database = self.connection().await?;
        sqlx::query_scalar("PRAGMA data_version").fetch_one(&mut *database).await.map_err(failed)
    }

    fn poll_interval(&self) -> Duration {
        Duration::from_millis(250)
    }
}

/// Takes the write lock before the first read, so that what is read is still true at the commit.
async fn begin(database: &mut SqliteConnection) -> Result<Transaction<'_, sqlx::Sqlite>> {
    database.begin_with("BEGIN IMMEDIATE").await.map_err(failed)
}

async fn read(database: &mut SqliteConnection, id: &str) -> Result<Issue> {
    let row = sqlx::query_scalar("SELECT issue FROM beads WHERE id = ?").bind(id);
    parse(row.fetch_optional(database).await.map_err(failed)?.ok_or_else(|| missing(id))?)
}

/// Reads all rows as one text, which is faster: sqlx sends each row from its thread separately.
async fn read_all(database: &mut SqliteConnection) -> Result<Vec<Issue>> {
    let rows =
        sqlx::query_scalar("SELECT '[' || ifnull(group_concat(issue), '') || ']' FROM beads");
    parse(rows.fetch_one(database).await.map_err(failed)?)
}

fn parse<T: serde::de::DeserializeOwned>(json: String) -> Result<T> {
    serde_json::from_str(&json).map_err(unusable)
}

async fn write(database: &mut SqliteConnection, issue: &Issue) -> Result<()> {
    let row = serde_json::to_string(issue).map_err(unusable)?;
    let insert = sqlx::query("INSERT OR REPLACE INTO beads VALUES (?, ?)");
    insert.bind(issue.id()).bind(row).execute(database).await.map(drop).map_err(failed)
}

async fn touch(database: &mut SqliteConnection, issue: &mut Issue) -> Result<()> {
    issue.set("updated_at", now());
    write(database, issue).await
}

/// Ids get longer as the board grows, so that a mistyped id is seldom that of another bead.
async fn unused_id(database: &mut SqliteConnection) -> Result<String> {
    let count = sqlx::query_scalar("SELECT ifnull(max(rowid), 0) FROM beads");
    let count: u64 = count.fetch_one(&mut *database).await.map_err(failed)?;
    let length = 3.max((count.max(1) * 100).ilog(36) as usize + 1);
    loop {
        let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
        let random = random.map_err(|_| unusable("the system gives no random numbers"))?.expose();
        let digits = random.iter().map(|byte| ID_DIGITS[usize::from(*byte) % 36] as char);
        let id = format!("planck-{}", digits.take(length).collect::<String>());
        if found(read(database, &id).await)?.is_none() {
            return Ok(id);
        }
    }
}

fn link(issue: &mut Issue, actor: &str, targets: &[String]) {
    let new = targets.iter().map(|target| Edge { target, kind: BLOCKS }.to_json(issue.id(), actor));
    let edges: Vec<_> = issue.dependencies().iter().cloned().chain(new).collect();
    issue.set("dependencies", edges);
}

fn unlink(issue: &mut Issue, target: &str) {
    let mut edges = issue.dependencies().to_vec();
    edges.retain(|edge| edge["depends_on_id"] != target);
    issue.set("dependencies", edges);
}

fn unusable(cause: impl std::fmt::Display) -> BoardError {
    BoardError::Unavailable(format!("The board's database cannot be used: {cause}."))
}

fn failed(error: sqlx::Error) -> BoardError {
    error.as_database_error().map_or_else(|| unusable(&error), |it| unusable(it.message()))
}
